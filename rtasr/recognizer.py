from rtasr.acoustic.model import Model
from rtasr.ext.frontend import FrontEnd
from rtasr.ext.stream import Stream, Signal
from rtasr.language.grammar import Grammar
from rtasr.language.vocabulary import vocabulary, compile_for
from rtasr.search.commands import CommandListener
from rtasr.search.decoder import Decoder, X
from rtasr import storage
from pathlib import Path
class Recognizer:
    def __init__(self, target, sample_rate=16000, model=None, threshold=0.5, compensation=None):
        m = storage.load(model, Model); m.folder = Path(model).parent.parent
        for k, v in X.items():
            if hasattr(m.search, k): setattr(m.search, k, v)
        if "jud" in X:
            from rtasr.train import jud
            for k, v in X["jud"].items(): setattr(jud, k, v)
            m = jud.with_jud(m, jud.CLASSES, jud.KNOTS)
        m.acoustics.channel_deviations = [d * (X.get("dev", 1) if i else X.get("dev0", 1)) for i, d in enumerate(m.acoustics.channel_deviations)]
        g = target if isinstance(target, Grammar) else Grammar(target)
        front = FrontEnd(m.features, 4096, 2200)
        self.stream = Stream(front, m.features.environment(front.frames))
        self.decoder = Decoder(m, self.stream, compensation)
        self.listener = CommandListener(self.decoder, g, compile_for(m, g.automaton, vocabulary(m).pronouncer()))
        self.reset()
    def reset(self):
        self.stream.reset(); self.decoder.reset(); self.stream.watch(self.listener.watcher, 0, 0)
    def feed(self, s): return self.stream.feed(s, self.decide)
    def flush(self): return self.stream.flush(self.decide)
    def decide(self, signal, events):
        if signal == Signal.DECIDE:
            v = self.listener.conclude(0)
            self.listener.settle(v, True)
            if v.event.text: events.append(v.event)
            self.stream.watch(self.listener.watcher, v.end, self.listener.watcher.frame)
