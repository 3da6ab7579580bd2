"""When an utterance is over: a table of rules, the first of which to hold ends it."""

from typing import NamedTuple

from rtasr.ext.stream.endpoint import PathState as Path
from rtasr.settings import StreamSettings


class Rule(NamedTuple):
    name: str
    needs: int  # the best path has all of these properties
    unless: int  # and none of these
    path_quiet: float  # seconds since its last word
    vad_quiet: float  # seconds since the VAD heard speech


def utterance_waits(settings: StreamSettings, pause: float | None) -> dict[str, float]:
    """The seconds of quiet after each kind of speech. `pause` is for a sentence that could go on."""
    pause = pause or settings.complete_wait
    return {
        "finished": settings.finished_wait,
        "complete": pause,
        "unfinished": max(pause, settings.unfinished_wait),
        "no match": settings.clear_pause,
    }


def utterance_rules(settings: StreamSettings, waits: dict[str, float]) -> list[Rule]:
    """For the first pass. The second may then find that the speech was of a kind with a longer wait."""
    kinds = {
        "finished": (Path.FINISHED, 0),
        "complete": (Path.COMPLETE, Path.FINISHED),
        "unfinished": (Path.BEGUN, Path.COMPLETE),
    }
    return [
        Rule("nearer voice", Path.NEARER, 0, 0, 0),  # it ends the utterance only if the second pass accepts it
        Rule("talk", Path.HOPELESS, 0, 0, settings.no_match_wait),
        Rule("no words", Path.SILENT, Path.BEGUN, 0, settings.no_match_wait),
        Rule("no match", Path.SILENT | Path.POOR_FIT, 0, waits["finished"], settings.no_match_wait),
        *(
            Rule(
                name,
                needs | Path.SILENT,
                unless | Path.POOR_FIT,
                waits[name],
                min(waits[name], waits["complete"]) - settings.vad_slack,
            )
            for name, (needs, unless) in kinds.items()
        ),
        Rule("background", Path.COMPLETE | Path.FAINT, 0, max(waits["complete"], settings.faint_wait), 0),
        Rule("background", Path.BEGUN | Path.FAINT, Path.POOR_FIT, 0, 0),  # the first pass may hear words in it
        # A path that is stuck in a word can explain any length of noise with one of its phones.
        Rule("stuck", Path.POOR_FIT, 0, 0, settings.stuck_wait),
        Rule("stuck", 0, 0, 0, waits["unfinished"]),
    ]


def template_rules(settings: StreamSettings, pause: float | None) -> list[Rule]:
    pause = pause or settings.word_wait
    return [
        Rule("talk", Path.POOR_FIT, 0, 0, pause),
        Rule("finished", Path.FINISHED, 0, settings.peak_wait, pause),
        Rule("unfinished", 0, 0, 0, max(pause, settings.half_word_wait)),
        Rule("background", Path.FAINT, 0, pause, 0),
    ]
