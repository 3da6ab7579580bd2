"""Work on whole recordings: aligning a known transcript, and decoding with several models at once."""

from collections.abc import Sequence
from typing import Any

from rtasr.acoustic.blend import blend
from rtasr.acoustic.model import Model
from rtasr.audio.samples import RATE, as_array, check_rate, converted, resample, to_mono
from rtasr.events import Word
from rtasr.language.arpa import LanguageModel
from rtasr.language.compiled import compile_target
from rtasr.language.grammar import Grammar
from rtasr.language.pronouncer import UserLexicon
from rtasr.search.aligner import Aligner
from rtasr.search.combination import METHODS
from rtasr.search.decoder import Decoder
from rtasr.storage import StrPath, require

HYPOTHESES = 20
LONGEST_DECODED = 120  # seconds
BLOCK = 1 << 16  # samples


def align(
    samples: Any,
    text: str,
    sample_rate: float = RATE,
    *,
    model: "StrPath | Model | None" = None,
    lexicon: UserLexicon | None = None,
) -> list[Word]:
    """When each word of `text` is said. Raises ValueError if the audio cannot hold it."""
    values = as_array(samples)
    blocks = converted((values[first : first + BLOCK] for first in range(0, len(values), BLOCK)), sample_rate)
    return Aligner(Model.load(model), lexicon).align(blocks, text)


def transcribe(
    samples: Any,
    target: Any,
    models: Sequence["StrPath | Model"],
    method: str = "frame-error",
    sample_rate: float = RATE,
    *,
    lexicon: UserLexicon | None = None,
) -> str:
    """The words of one utterance, by several models together. Nothing is rejected.

    The method is scores (summed in one search), rover, posteriors or frame-error. With a grammar, rover and
    frame-error can leave it; posteriors then decides.
    """
    require(method in (*METHODS, "scores"), f"the method must be scores, {', '.join(METHODS)}; not {method!r}")
    require(models, "give at least one model")
    check_rate(sample_rate)
    audio = to_mono(samples)
    require(len(audio) <= LONGEST_DECODED * sample_rate, f"the recording is too long: the limit is {LONGEST_DECODED} s")
    audio, loaded = resample(audio, sample_rate), [Model.load(model) for model in models]
    target, opinions = target if isinstance(target, Grammar | LanguageModel) else Grammar(target), []
    require(not getattr(target, "taught", None), "taught words in a grammar need a Recognizer")
    for model in [blend(loaded)] if method == "scores" else loaded:
        compiled, decoder = compile_target(target, model if method != "scores" else loaded[0], lexicon), Decoder(model)
        search = decoder.viterbi(compiled.graph, compiled.ngrams)
        decoder.decode(search, model.features.measured(model.features.analyse(audio)))
        if found := decoder.lattice(search):
            opinions.append(decoder.n_best(found, HYPOTHESES, compiled.ngrams))
    if not opinions:
        return ""
    words = [compiled.words[word] for word in METHODS.get(method, METHODS["posteriors"])(opinions)]
    if isinstance(target, Grammar) and target.meaning(words) is None:
        words = [compiled.words[word] for word in METHODS["posteriors"](opinions)]
    return " ".join(words)
