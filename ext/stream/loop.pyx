"""One stream's loop: front end, gate, tracking and search in lock step, so that chunking cannot change a result.

It runs without the GIL, and calls back into Python only when there is something to decide.
"""

cimport cython
from cpython.buffer cimport PyBuffer_Release
from libc.math cimport fabsf
from libc.string cimport memcpy

from rtasr.ext.features.frames cimport Frames
from rtasr.ext.features.frontend cimport FrontEnd, Samples, open_samples
from rtasr.ext.stream.gate cimport Gate
from rtasr.ext.simd.kernels cimport MAX_DIMS


cdef class Watcher:
    """A search that follows a stream while the gate is open."""

    def __init__(self, Lane lane not None, rules=None):
        self.environment, self.settings, self.peaks = lane.environment, lane.tracking, PeakPicker()
        self.endpointer = Endpointer(rules, lane.seconds) if rules else None

    @property
    def exhausted(self):
        """Whether the search cannot go on."""
        return self.frame - self.start >= self.settings.longest_utterance

    cdef void note_voice(self) noexcept nogil:
        """The frame before `frame` holds speech."""
        self.first_voice = self.first_voice if self.voiced else self.frame - 1
        self.last_voice = self.frame
        self.voiced += 1

    cdef int64_t needs(self) noexcept nogil:
        """How many frames the stream must have for the next step."""
        return self.frame + 1

    cdef int adapt(self) except -1 nogil:
        """The environment has changed."""

    cdef int begin(self) except -1 nogil:
        """Starts afresh at `start`."""
        self.first_voice = self.last_voice = self.start
        self.voiced = self.not_before = self.hopeless = 0
        self.loss = 0
        self.peaks.restart()

    cdef int step(self) except -1 nogil:
        """Searches the frame before `frame`, and returns a signal."""

    cdef int finish(self) except -1 nogil:
        """The stream has ended: DECIDE or QUIET."""
        return Signal.DECIDE if self.peaks.take() else Signal.QUIET


@cython.final
cdef class Stream:
    """The front end and the gate, which its lanes share."""

    cdef readonly FrontEnd front
    cdef readonly object settings   # in frames
    cdef readonly double seconds    # of a frame
    cdef Gate gate
    cdef Lane lanes                 # the newest, which leads to the others

    def __init__(self, FrontEnd front not None, settings, double seconds):
        self.front, self.settings, self.seconds = front, settings, seconds
        self.gate = Gate(front, settings.gate_rise, settings.gate_swings)

    def reset(self):
        self.front.reset()
        self.gate.reset()
        cdef Lane lane = self.lanes
        while lane is not None:
            lane.watcher, lane.onset, lane.noise_since, lane.deadline, lane = None, -1, 0, 0, lane.older

    def feed(self, source, decide):
        """Returns the events that `decide(lane, signal, events)` appends, or None if the samples need converting."""
        cdef Py_buffer buffer
        cdef Samples samples
        if not open_samples(source, &buffer, &samples):
            return None
        try:
            return self.run(&samples, decide)
        finally:
            PyBuffer_Release(&buffer)

    def flush(self, decide):
        cdef Samples none = Samples(NULL, 0, 0, False)
        cdef Lane lane = self.lanes
        self.front.frames.ended = True
        while lane is not None:
            lane.finish()
            lane = lane.older
        return self.run(&none, decide)

    cdef list run(self, Samples *samples, decide):
        cdef int signal
        cdef list events = []
        cdef Lane lane
        while self.lanes is not None:
            with nogil:
                signal = self.lanes.poll()
                while not signal and self.front.push(samples):
                    self.gate.update()
                    signal = self.lanes.poll()
            if not signal:
                break
            lane = self.lanes
            while not lane.signal:
                lane = lane.older
            decide(lane, signal, events)
        return events


@cython.final
cdef class Lane:
    """Where one watcher at a time follows a stream, with its own idea of the noise and the talker's level."""

    cdef readonly FrontEnd front
    cdef readonly Environment environment
    cdef readonly Watcher watcher   # or None
    cdef readonly bint open
    cdef public int64_t deadline    # a frame, or 0 for none
    cdef readonly object settings
    cdef readonly double seconds
    cdef Settings tracking
    cdef Frames frames
    cdef Gate gate
    cdef Lane older
    cdef int signal
    cdef bint stale
    cdef int64_t onset          # the one being waited out or searched, or -1
    cdef int64_t scanned        # the gate has no new onset before it
    cdef int64_t noise_since    # when the background last changed
    cdef float adapted_level, least_level, first_noise_level
    cdef float adapted_noise[MAX_DIMS]

    def __init__(self, Stream stream not None, Environment environment not None):
        self.front, self.frames, self.gate = stream.front, stream.front.frames, stream.gate
        self.settings, self.tracking, self.seconds = stream.settings, vars(stream.settings), stream.seconds
        self.environment, self.onset, self.older, stream.lanes = environment, -1, stream.lanes, self

    @property
    def ended(self):
        return self.frames.ended

    def watch(self, Watcher watcher not None, int64_t earliest, int64_t listen_from, bint at_once=False):
        """Closes the gate. It opens for `watcher` at the next onset from `listen_from` on, or else `at_once`."""
        self.watcher, self.open, self.scanned = watcher, False, listen_from
        self.onset = earliest if at_once else -1
        watcher.earliest = earliest

    def rest(self):
        """Nothing is watched for."""
        self.watcher, self.open, self.onset, self.deadline = None, False, -1, 0

    def hand_over(self, Watcher watcher not None):
        """Another watcher takes over, from the start of any search that is under way."""
        watcher.earliest, self.watcher, self.open = self.watcher.earliest, watcher, False

    def measure(self, int64_t start, int64_t end):
        """Measures the environment for speech in these frames, with all that is known by now."""
        self.measure_noise(start)
        self.environment.measure_level(start, end)
        self.stale = True

    cdef void finish(self) noexcept:
        """A clip cut close to its word has no onset, or one at which the word itself was taken for the noise."""
        cdef int brief = self.tracking.cold_start if self.onset < 0 else self.tracking.bare_word
        if self.watcher is not None and 0 < self.gate.heard < brief and self.watcher.earliest <= self.gate.origin:
            self.onset, self.open = self.gate.origin, False

    cdef int poll(self) except -1 nogil:
        """The first signal of this lane and the older ones."""
        self.signal = Signal.NOTHING if self.watcher is None else self.catch_up()
        return self.signal if self.signal or self.older is None else self.older.poll()

    cdef int catch_up(self) except -1 nogil:
        cdef int signal
        while self.open or self.opens():
            if (self.watcher.needs() <= self.frames.count
                    or self.frames.ended and self.watcher.frame < self.frames.count):
                if (self.stale or self.watcher.frame % 8 == 0) and self.track():
                    continue
                self.watcher.frame += 1
                signal = self.watcher.step()
            elif self.frames.ended:
                signal = self.watcher.finish()
            else:
                break
            if signal == Signal.QUIET:
                self.open, self.onset, self.scanned = False, -1, max(self.watcher.frame, self.onset + 1)
            elif signal:
                return signal
        if self.deadline and self.onset < 0 and (self.frames.ended or self.frames.count >= self.deadline):
            return Signal.DEADLINE
        return Signal.NOTHING

    cdef int opens(self) except -1 nogil:
        if self.onset < 0:
            self.onset = self.gate.first_onset(self.scanned)
            self.scanned = self.frames.count
        if self.onset < 0 or self.frames.count < self.onset + self.tracking.gate_delay and not self.frames.ended:
            return False
        cdef bint cold = self.onset < self.gate.origin + self.tracking.cold_start
        self.watcher.start = self.gate.origin if cold else self.onset - self.tracking.gate_lead
        self.watcher.start = min(max(self.watcher.start, self.watcher.earliest), self.frames.count)
        self.open, self.watcher.onset = True, self.onset
        self.measure_noise(self.onset)
        self.environment.measure_level(self.watcher.start, self.frames.count)
        self.restart()
        return True

    cdef void measure_noise(self, int64_t onset) noexcept nogil:
        cdef int64_t now = self.frames.count
        self.environment.measure_noise(
            max(self.noise_since, onset - self.tracking.noise_before, now - self.tracking.noise_span), now)

    cdef int restart(self) except -1 nogil:
        self.least_level, self.first_noise_level = self.environment.level, self.environment.noise_level
        self.adapt()
        self.watcher.frame = self.watcher.start
        return self.watcher.begin()

    cdef int adapt(self) except -1 nogil:
        self.adapted_level, self.stale = self.environment.level, False
        memcpy(self.adapted_noise, self.environment._noise, sizeof(self.adapted_noise))
        return self.watcher.adapt()

    cdef int track(self) except -1 nogil:
        """Follows the level and the noise. True if the search had to start again."""
        cdef int64_t now = self.frames.count
        if self.stale or now > self.environment.end + (8 if now < self.gate.origin + self.tracking.cold_start else 32):
            if self.steady(now - self.tracking.steady_span, now):
                self.noise_since = now - self.tracking.steady_span
            self.measure_noise(self.onset)
        self.environment.measure_level(max(self.watcher.start, self.noise_since, now - self.tracking.level_span), now)
        self.least_level = min(self.least_level, self.environment.level)
        if self.environment.level > self.least_level + self.tracking.misjudged:
            # A nearer voice: what came before it is judged again as its background, unless that was no command.
            self.watcher.start = max(self.watcher.start, self.watcher.frame - (
                self.tracking.nearer_lead if self.watcher.loss > 0 else self.tracking.noise_span))
        elif self.watcher.frame - self.watcher.start >= self.tracking.young or fabsf(
                self.environment.noise_level - self.first_noise_level) <= self.tracking.misjudged:
            return self.follow()
        self.restart()
        return True

    cdef int follow(self) except -1 nogil:
        if (self.stale or fabsf(self.environment.level - self.adapted_level) > self.tracking.level_moved
                or self.environment.distance(self.adapted_noise) > self.tracking.noise_moved):
            self.adapt()
        return False

    cdef bint steady(self, int64_t first, int64_t end) noexcept nogil:
        """Whether these frames are one even sound above the known noise: a fan has come on."""
        cdef float lowest = 1e30, highest = -1e30
        cdef int64_t frame
        for frame in range(max(first, 0), end):
            lowest, highest = min(lowest, self.frames.level(frame)), max(highest, self.frames.level(frame))
        return first >= 0 and highest - lowest < self.tracking.steady_range and lowest > self.environment.quiet
