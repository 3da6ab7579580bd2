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


def utterance_rules(settings: StreamSettings, pause: float) -> list[Rule]:
    """`pause` ends a sentence that could go on."""
    unfinished = max(pause, settings.unfinished_wait)
    # A path that is stuck in a word can explain any length of noise with one of its phones.
    rules = [
        Rule("stuck", Path.POOR_FIT, 0, 0, settings.stuck_wait),
        Rule("stuck", 0, 0, 0, unfinished + settings.stuck_wait),
        Rule("no words", Path.SILENT, Path.BEGUN, 0, settings.no_match_wait),
    ]
    for noise, complete in ((0, pause), (Path.NOISY, pause + settings.noisy_wait)):
        for name, needs, unless, wait in (
            ("finished", Path.FINISHED, 0, settings.finished_wait),
            ("complete", Path.COMPLETE, Path.FINISHED, complete),
            ("unfinished", Path.BEGUN, Path.COMPLETE, unfinished),
        ):
            needs, unless = needs | noise | Path.SILENT, unless | Path.NOISY - noise
            rules.append(Rule(name, needs, unless | Path.POOR_FIT, wait, min(wait, complete) - settings.vad_slack))
            rules.append(Rule("no match", needs | Path.POOR_FIT, unless, wait, settings.no_match_wait))
    return rules


def template_rules(settings: StreamSettings) -> list[Rule]:
    return [
        Rule("talk", Path.POOR_FIT, 0, 0, settings.word_wait),
        Rule("finished", Path.FINISHED, 0, settings.peak_wait, settings.word_wait),
        Rule("unfinished", 0, 0, 0, settings.half_word_wait),
    ]
