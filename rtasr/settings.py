"""The waits and thresholds by which a stream is followed. A model stores them, so tuning them needs no compiler."""

from dataclasses import dataclass, field, fields
from types import SimpleNamespace
from typing import Any

from rtasr.storage import require


def seconds(default: float) -> Any:
    return field(default=default, metadata={"seconds": True})


@dataclass(repr=False)
class StreamSettings:
    """Levels are in nats of power: 1 is 4.3 dB."""

    # The gate opens when a band stays above its floor by `gate_rise` plus so many of its usual swings.
    gate_rise: float = 0.7
    gate_swings: float = 1.8
    gate_lead: float = seconds(0.2)  # replayed from before an onset, so that weak first sounds survive
    gate_delay: float = seconds(0.16)  # waited after an onset, to hear how loud the talker is
    cold_start: float = seconds(1)  # an onset so soon may belong to a word that the stream began in
    bare_word: float = seconds(0.45)  # a stream so short has no room for noise beside its word

    # The noise and the level.
    noise_before: float = seconds(1.5)  # of an onset
    noise_span: float = seconds(5)
    level_span: float = seconds(3)
    steady_span: float = seconds(0.8)  # no speech stays within `steady_range` for so long
    steady_range: float = 0.9
    level_moved: float = 0.7  # the model is compensated again after such a change
    noise_moved: float = 0.5
    misjudged: float = 1.6  # so much louder is a nearer voice; so much other noise restarts a young search
    young: float = seconds(1.5)

    # The VAD. Its evidence is a running sum of the log odds of speech, each at most `evidence_step` in size.
    voice_bias: float = 1.0
    evidence_step: float = 3.0
    evidence_needed: float = 7.0
    evidence_most: float = 10.0
    least_speech: float = seconds(0.04)  # that starts a search
    search_lead: float = seconds(0.24)  # searched before that speech
    least_listen: float = seconds(0.2)  # after an onset

    # The quiet that ends an utterance; see stream/endpoint.py.
    finished_wait: float = seconds(0.12)  # after a command that nothing can follow; a stop's closure can last as long
    finished_share: float = 0.1  # of its length is added, up to `no_match_wait`, as sentences have pauses
    complete_wait: float = seconds(0.72)  # after one that may go on; people hesitate for 0.6 s
    unfinished_wait: float = seconds(1)
    dictation_wait: float = seconds(0.6)
    no_match_wait: float = seconds(0.3)  # by the VAD; the verdict then waits for a `clear_pause`
    stuck_wait: float = seconds(0.55)  # whatever state the best path is in
    faint_wait: float = seconds(0.7)  # of speech that is `faint_below` the command, and so may be a television
    faint_below: float = 1.6
    faint_heard: float = seconds(0.25)  # more of it is heard, in case it is the talker again
    soft_end: float = seconds(0.4)  # and so much more before the first verdict, since speech fades out
    background_range: float = 2.5  # it is at most so much louder than what was heard before the command
    vad_slack: float = seconds(0.08)  # how much later than the search the VAD may hear the end
    word_wait: float = seconds(0.22)  # after a taught word
    half_word_wait: float = seconds(0.6)  # while one is still half matched
    wary_wait: float = seconds(0.7)  # after speech shorter than `wary_length`, soon after other talk
    wary_length: float = seconds(1)
    talk_memory: float = seconds(1.5)
    longest_utterance: float = seconds(20)
    rival_beam: float = 30.0  # a path that could go on counts if it is within so many nats of the best

    # The second pass.
    heard_before: float = seconds(0.22)  # the margins that the network gets round the speech
    heard_after: float = seconds(0.5)
    clear_pause: float = seconds(0.4)  # what was said before such a pause does not count against a command

    # Once the first pass's best path has lost so many nats, it is other talk, and only its end is sought.
    hopeless_cost: float = 350.0
    cost_in_talk: float = 90.0  # soon after other talk
    mismatch_cost: float = 0.7  # more for each frame that a command can last, as a telephone's may cost that
    skim_wait: float = seconds(0.24)  # between the VAD's turns then, while the sound stays `loud_within` the talker
    near_span: float = seconds(0.2)  # only the loss so soon after a loud frame counts; the rest may be a television
    loud_within: float = 4.0
    nearer_lead: float = seconds(1)  # searched before a nearer voice that breaks into speech with any loss

    # The second pass is spared noises, and in running talk what the first pass fits badly.
    least_word: float = seconds(0.13)  # of speech; less is a noise, unless the first pass fits it
    far_below: float = 3.45  # and so is a sound this much fainter than the command before it
    spare_cost: float = 90.0  # nats that a command in talk may lose, as to its courtesy; one cut short must gain them
    gain_in_talk: float = 0.2  # nats a frame that its words must gain
    false_start: float = 50.0  # when the best path has lost so many nats, the first pass also tries starting again

    # Keywords and wake words.
    peak_wait: float = seconds(0.1)  # for a better match of the same taught word
    keyword_wait: float = seconds(0.2)  # likewise for a typed one, which the second pass must hear to its end
    keyword_lead: float = seconds(0.13)  # it hears so much more before one, since the first pass may start late
    longest_keyword: float = seconds(4)
    least_reply: float = seconds(0.85)  # shorter speech after a wake word does not use up the wait

    def __post_init__(self) -> None:
        require(all(0 <= value <= 1000 for value in vars(self).values()), "the stream's settings must be 0 to 1000")
        require(0.5 <= self.longest_keyword <= self.longest_utterance <= 20, "an utterance can last 0.5 to 20 s")

    def in_frames(self, frame_seconds: float) -> SimpleNamespace:
        """The same, with the times as counts of frames."""
        times = {item.name: round(vars(self)[item.name] / frame_seconds) for item in fields(self) if item.metadata}
        return SimpleNamespace(**vars(self) | times)
