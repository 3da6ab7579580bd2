"""Teaches a word from three recordings, and looks for it in a fourth: python teach.py 1.wav 2.wav 3.wav 4.wav"""

import sys

import soundfile

import rtasr

*takes, (samples, rate) = map(soundfile.read, sys.argv[1:])
templates = rtasr.Templates()
for take, take_rate in takes:
    templates.add("my word", take, sample_rate=take_rate)

recognizer = rtasr.Recognizer(templates, sample_rate=rate)
for event in recognizer.feed(samples) + recognizer.flush():
    print(event.kind, event.text, event.start, event.end)
