"""Work on whole recordings: aligning a known transcript, and decoding with several models at once."""

from collections.abc import Sequence
from typing import Any

from rtasr.acoustic.blend import blend
from rtasr.acoustic.model import Model
from rtasr.audio.samples import RATE, check_rate, resample, to_mono
from rtasr.confidence import evidence
from rtasr.events import Word
from rtasr.language.arpa import LanguageModel
from rtasr.language.compiled import compile_target
from rtasr.language.compiler import WordAutomaton
from rtasr.language.grammar import Grammar
from rtasr.language.pronouncer import UserLexicon, tokens
from rtasr.language.vocabulary import compile_for, vocabulary
from rtasr.search.alignment import best_path
from rtasr.search.combination import METHODS
from rtasr.search.decoder import Decoder, Hypothesis
from rtasr.storage import Array, StrPath, require

HYPOTHESES = 20
LONGEST_ALIGNED = 3600  # seconds
LONGEST_DECODED = 120


def _checked(samples: Any, sample_rate: float, longest: float) -> Array:
    check_rate(sample_rate)
    audio = to_mono(samples)
    require(len(audio) <= longest * sample_rate, f"the recording is too long: the limit is {longest} s")
    return resample(audio, sample_rate)


def align(
    samples: Any,
    text: str,
    sample_rate: float = RATE,
    *,
    model: "StrPath | Model | None" = None,
    lexicon: UserLexicon | None = None,
) -> list[Word]:
    """When each word of `text` is said. Raises ValueError if the audio cannot hold it."""
    loaded, said = Model.load(model), tokens(text)
    require(said, "the transcript has no words")
    graph = compile_for(loaded, WordAutomaton.chain(said), vocabulary(loaded).pronouncer(lexicon))
    decoder = Decoder(loaded)
    environment = loaded.features.measured(loaded.features.analyse(_checked(samples, sample_rate, LONGEST_ALIGNED)))
    decoder.scorer.adapt(environment)
    path = best_path(graph, decoder.scorer, 0, environment.frames.count)
    if decoder.fit_channel(environment, path, 0):
        decoder.scorer.follow(environment)
        path = best_path(graph, decoder.scorer, 0, environment.frames.count)
    if path is None:
        raise ValueError("the audio does not fit the transcript")
    found = evidence.verify([Hypothesis(0, path)], decoder.verifier, environment, 0, 0)
    return evidence.make_event(loaded, said, found, [1], 1, evidence.word_evidence(found, [1], environment)).words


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
    audio, loaded = _checked(samples, sample_rate, LONGEST_DECODED), [Model.load(model) for model in models]
    target, opinions = target if isinstance(target, Grammar | LanguageModel) else Grammar(target), []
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
