from rtasr.recognizer import Recognizer, Grammar
