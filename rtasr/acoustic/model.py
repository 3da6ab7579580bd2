"""A model: a folder with the acoustic model, the lexicon and, if it has one, the spelling-to-sound model."""

from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

from rtasr import storage
from rtasr.acoustic.discrete import Discrete
from rtasr.acoustic.gmm import Gmm
from rtasr.acoustic.hybrid import Hybrid
from rtasr.acoustic.layers import SpeechNetwork
from rtasr.acoustic.open_vocabulary import OpenVocabulary
from rtasr.acoustic.tree import STATES, ContextTree
from rtasr.acoustic.utterance import UtteranceNetwork
from rtasr.confidence.classifier import Confidence
from rtasr.ext.acoustic.gmm import GmmScorer
from rtasr.ext.acoustic.scorer import Scorer
from rtasr.features.config import FeatureConfig
from rtasr.settings import StreamSettings
from rtasr.storage import Array, StrPath, array, require

SHIPPED = Path(__file__).parent.parent / "models"
DEFAULT = "en"
ACOUSTIC_FILE, LEXICON_FILE, G2P_FILE = "acoustic.npz", "lexicon.npz", "g2p.npz"


@dataclass(repr=False)
class SearchSettings:
    """In nats of this model's scores."""

    beam: float = 120.0
    word_beam: float = 100.0  # for leaving a word
    max_active: int = 170  # HMMs, in a small grammar; a larger one gets more
    lattice_beam: float = 50.0
    lm_scale: float = 10.0
    word_cost: float = 0.0
    silence_cost: float = 10.0
    silence_bonus: float = 3.0  # for each frame
    detector_weight: float = 1.0  # that silence pays for each of the detector's log odds of speech
    garbage_cost: float = 4.0  # for each frame of speech that no word explains
    verifier_weight: float = 6.0  # in choosing among the best hypotheses
    speech_odds: float = 0.0  # above which, as a log, a frame is taken for the foreground talker's
    open_beam: float = 45.0  # of the open vocabulary's search
    open_active: int = 150
    keyword_cost: float = 10.0  # the most that a candidate may cost against the background
    keyword_leeway: float = 0.0  # and so much more if it is loud, with no talk round it

    def __post_init__(self) -> None:
        require(min(self.beam, self.word_beam, self.max_active, self.lattice_beam) > 0, "the beams must be positive")


@dataclass(eq=False, repr=False)
class SecondPass:
    """Its searches use the first pass's graphs, so the language and word costs are not its own to set."""

    network: UtteranceNetwork
    search: SearchSettings
    confidence: Confidence


@dataclass(eq=False, repr=False)
class Model:
    """Read-only, so that any number of recognizers, in any threads, can share it."""

    features: FeatureConfig
    tree: ContextTree
    stay: Array = array("f4", "pdfs")  # each pdf's self-loop probability
    acoustics: Gmm | Hybrid | Discrete = field()  # type: ignore[misc]  # mypy takes `array` for a default
    search: SearchSettings = field(default_factory=SearchSettings)
    speech: SpeechNetwork | None = None
    confidence: Confidence = field(default_factory=Confidence)
    stream: StreamSettings = field(default_factory=StreamSettings)
    second_pass: SecondPass | None = None
    open_vocabulary: OpenVocabulary | None = None
    skip_words: list[str] = field(default_factory=list)  # courtesy and hesitation, which commands may have anywhere
    weak_words: list[str] = field(default_factory=list)  # articles: two readings that differ only in them are one
    states: int = STATES  # in a phone, left to right
    words_from: str = ""  # a shipped model whose lexicon this one shares
    folder: Path = field(default=Path(), metadata={"stored": False})

    def __post_init__(self) -> None:
        require(self.states == STATES, f"phones of {self.states} states are not supported")
        require(len(self.stay) >= self.tree.pdf_count and 0 < self.stay.min() <= self.stay.max() < 1, "bad transitions")
        require(not self.words_from or self.words_from in shipped(), "it refers to a model that is not installed")

    @staticmethod
    def load(name: "StrPath | Model | None" = None) -> "Model":
        """A shipped model by name, or any by its folder."""
        if isinstance(name, Model):
            return name
        if name is None or name in shipped():
            return _load_shipped(str(name or DEFAULT))
        if not (Path(name) / ACOUSTIC_FILE).is_file():
            raise FileNotFoundError(
                f"no model at {name}: expected {' or '.join(shipped())}, or a folder with {ACOUSTIC_FILE}"
            )
        return _load(Path(name).resolve())

    def save(self, folder: StrPath) -> None:
        storage.save(Path(folder) / ACOUSTIC_FILE, self)

    def scorer(self, compensation: str | None = None) -> Scorer:
        scorer = self.acoustics.scorer(self.stay, compensation)
        scorer.silence_bonus, scorer.detector_weight = self.search.silence_bonus, self.search.detector_weight
        scorer.detector = self.speech.detector() if self.speech else None
        return scorer

    def gmm_scorer(self, compensation: str | None = None) -> GmmScorer:
        scorer = self.scorer(compensation)
        assert isinstance(scorer, GmmScorer)
        return scorer

    @property
    def gmm(self) -> Gmm:
        if not isinstance(self.acoustics, Gmm):
            raise ValueError("this needs a model of Gaussian mixtures")
        return self.acoustics

    @cached_property
    def words_folder(self) -> Path:
        return SHIPPED / self.words_from if self.words_from else self.folder


def shipped() -> list[str]:
    return sorted(path.parent.name for path in SHIPPED.glob(f"*/{ACOUSTIC_FILE}"))


@cache
def _load_shipped(name: str) -> Model:
    return _load(SHIPPED / name)


def _load(folder: Path) -> Model:
    model = storage.load(folder / ACOUSTIC_FILE, Model)
    model.folder = folder
    return model
