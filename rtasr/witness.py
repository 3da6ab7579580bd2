"""A recognizer that shows its verdicts, with their evidence, for fitting a confidence."""

from rtasr.events import Event
from rtasr.recognizer import Recognizer
from rtasr.storage import Array
from rtasr.stream.listener import Verdict


class Witness(Recognizer):
    def verdicts(self, samples: Array) -> list[Verdict]:
        """Of one stream, from a cold start."""
        self._seen: list[Verdict] = []
        self.reset()
        self.feed(samples)
        self.flush()
        return [verdict for verdict in self._seen if verdict.evidence]

    def _on_verdict(self, verdict: Verdict, events: list[Event]) -> None:
        self._seen.append(verdict)
        super()._on_verdict(verdict, events)
