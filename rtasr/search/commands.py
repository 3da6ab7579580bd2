"""Listens for the sentences of a grammar, each said as an utterance."""

from rtasr.events import Alternative, Event, Word
from rtasr.ext.endpoint import UtteranceWatcher
from rtasr.ext.graph import Graph
from rtasr.language.grammar import Grammar
from rtasr.search.decoder import Decoder, X
from rtasr.search.listener import Listener, Verdict


class CommandListener(Listener):
    def __init__(self, decoder: Decoder, grammar: Grammar, graph: Graph) -> None:
        self.decoder, self.grammar, self.words = decoder, grammar, grammar.automaton.words
        self.search = decoder.viterbi(graph)
        self.watcher = UtteranceWatcher(decoder.environment, self.search, *X.get("waits", (12, 35, 100)))

    def conclude(self, threshold):
        watcher, search = self.watcher, self.search
        words = search.words()
        speech = (words[0][1], max(words[-1][2], watcher.last_voice)) if words else (watcher.first_voice, watcher.last_voice)
        if words and watcher.voiced: speech = (min(speech[0], watcher.first_voice), speech[1])
        self.decoder.refine(search, watcher.start, watcher.frame, speech, search.path())
        found = self.decoder.hypotheses(search, 5)
        if not found:
            return Verdict(Event("final", "", 0, speech[0] / 100, speech[1] / 100), *speech, False)
        cost, path = found[0]
        said = [self.words[w] for w in path["word"].tolist() if w >= 0]
        spoken = path[path["unit"] > 0]
        start, end = search.origin + int(spoken["start"][0]), search.origin + int(spoken["end"][-1])
        return Verdict(Event("final", " ".join(said), 1 / (1 + 2 ** (cost / 300)), start / 100, end / 100), start, end)

    def settle(self, verdict, accepted):
        self.decoder.settle(0)
