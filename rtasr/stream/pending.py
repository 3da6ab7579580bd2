"""The second half of ending an utterance: when to ask for a verdict, and how long to hold it."""

from collections.abc import Callable
from typing import NamedTuple

from rtasr.ext.stream.loop import Lane, Watcher
from rtasr.ext.stream.nearer import NearerVoice
from rtasr.stream.listener import Verdict, Wait, level_before

BACKGROUND_SHARE = 0.65  # the quantile of the levels before a command that is its background, and not its wake word
PLAUSIBLE = 0.02  # the confidence below which a sentence is not waited on


class _Held(NamedTuple):
    voice: tuple[int, int] | None  # the VAD's first and last frames of speech; None if that was still going on
    frame: int  # at which it was reached
    verdict: Verdict


class Pending:
    """The second pass knows better than the first where the speech ended, and what could follow it.

    Fainter speech that goes on is a television behind a command, the talker again after a hesitation, or the rest of
    some talk. The second pass must hear enough of it to tell.
    """

    def __init__(self, lane: Lane, watcher: Watcher, waits: dict[str, float]) -> None:
        self.lane, self.watcher, self.settings = lane, watcher, lane.settings
        self.waits = {rule: round(seconds / lane.seconds) for rule, seconds in waits.items()}
        self.held: _Held | None = None
        self._background = -1, 0.0  # the first frame of some speech, and the level before it

    @property
    def rule(self) -> str | None:
        """That by which the first pass has ended the speech."""
        return self.watcher.endpointer.rule if self.watcher.endpointer else None

    def over_talk(self, voice: NearerVoice, threshold: float, judge: Callable[[range], Verdict]) -> Verdict | None:
        """The command of a voice that has risen over a television, unless the first pass must go on."""
        start, now = self.watcher.start, self.watcher.frame
        first = max(start, voice.start - self.settings.nearer_lead)
        verdict = judge(range(first, now))
        due, confidence = self._due(verdict, True), verdict.event.confidence
        if first > start and verdict.first < first + self.settings.clear_pause // 2:
            return None  # the same voice may have said more before
        if now < due and (confidence >= PLAUSIBLE or not verdict.complete):
            voice.tell_again(due)
        return None if now < due or _failed(verdict, threshold) else verdict

    def decide(self, first: int, threshold: float, judge: Callable[[], Verdict]) -> Verdict | Wait:
        """The first pass's rules have ended the speech that began at `first`."""
        watcher, settings, now = self.watcher, self.settings, self.watcher.frame
        voice, can_wait = (watcher.first_voice, watcher.last_voice), not (self.lane.ended or watcher.exhausted)
        background = self.rule == "background"
        faint = background and not self.lane.ended and now < voice[1] + settings.no_match_wait
        if can_wait and background and not self._as_before(first):
            return Wait(now + 1)
        if can_wait and faint and now < watcher.last_loud + settings.faint_wait + settings.soft_end:
            return Wait(now + 1)
        if not (held := self.held) or (held.voice != voice and not (faint and self._still_holds(held, threshold))):
            held = self.held = _Held(None if faint else voice, now, judge())
        until = self._due(held.verdict, faint)
        if faint and not self._heard_enough(held):
            until = now + settings.vad_slack if _failed(held.verdict, threshold) else max(until, now + 1)
            until = min(until, now + settings.no_match_wait)
        if can_wait and now < until:
            return Wait(until)
        return held.verdict

    def _due(self, verdict: Verdict, faint: bool) -> int:
        settings, wait = self.settings, self.waits[verdict.rule]
        if faint:
            return verdict.quiet_from + max(wait, settings.faint_wait) + settings.faint_heard
        grace = min(settings.finished_share * (verdict.end - verdict.first), settings.no_match_wait)
        return verdict.quiet_from + wait + round(grace) * (verdict.rule == "finished")

    def _heard_enough(self, held: _Held) -> bool:
        return self.watcher.last_loud <= held.frame and held.frame >= self._due(held.verdict, True)

    def _still_holds(self, held: _Held, threshold: float) -> bool:
        """While faint speech goes on. Talk is not worth judging again at every turn."""
        if _failed(held.verdict, threshold):
            return self._heard_enough(held) or self.watcher.frame < held.frame + self.settings.faint_wait
        due = self.watcher.frame >= self._due(held.verdict, True)
        return self._heard_enough(held) or (not due and self.watcher.last_loud <= held.frame)

    def _as_before(self, first: int) -> bool:
        """Whether the latest sound is about as loud as what went before the speech, and so not the talker's own."""
        levels, settings, now = self.lane.front.frames.levels, self.settings, self.watcher.frame
        if self._background[0] != first:
            self._background = first, level_before(self.lane, first, 0, BACKGROUND_SHARE)
        return bool(
            levels(max(0, now - settings.faint_wait), now).max() <= self._background[1] + settings.background_range
        )


def _failed(verdict: Verdict, threshold: float) -> bool:
    return verdict.event.confidence < max(threshold, PLAUSIBLE)
