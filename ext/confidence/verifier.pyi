from typing import Any

from rtasr.ext.acoustic.network import Network
from rtasr.ext.acoustic.utterance import UtteranceScorer
from rtasr.ext.features.environment import Environment
from rtasr.storage import Array

INPUTS: int

class Describer:
    def __init__(self, center: Array, scale: Array) -> None: ...
    def rows(self, environment: Environment, spans: Array) -> Array: ...

class Verifier:
    def __init__(
        self, describer: Describer | None = ..., network: Network | None = ..., typical: Array | None = ...
    ) -> None: ...
    def words(self, environment: Environment, origin: int, path: Array, known: dict[int, float]) -> list[Any]: ...

class PosteriorVerifier(Verifier):
    def __init__(self, scorer: UtteranceScorer, phone_of_pdf: Array) -> None: ...
