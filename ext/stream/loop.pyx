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

    def __init__(self, Stream stream not None, rules=None):
        self.environment, self.settings, self.peaks = stream.environment, stream.tracking, PeakPicker()
        self.endpointer = Endpointer(rules, stream.seconds) if rules else None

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
        self.voiced = self.not_before = 0
        self.peaks.restart()

    cdef int step(self) except -1 nogil:
        """Searches the frame before `frame`, and returns a signal."""

    cdef int finish(self) except -1 nogil:
        """The stream has ended: DECIDE or QUIET."""
        return Signal.DECIDE if self.peaks.take() else Signal.QUIET


@cython.final
cdef class Stream:
    cdef readonly FrontEnd front
    cdef readonly Environment environment
    cdef readonly Watcher watcher
    cdef readonly bint open
    cdef public int64_t deadline    # a frame, or 0 for none
    cdef readonly object settings   # in frames
    cdef readonly double seconds    # of a frame
    cdef Settings tracking
    cdef Frames frames
    cdef Gate gate
    cdef bint stale
    cdef int64_t onset          # the one being waited out or searched, or -1
    cdef int64_t scanned        # the gate has no new onset before it
    cdef int64_t noise_since    # when the background last changed
    cdef float adapted_level, first_level, first_noise_level
    cdef float adapted_noise[MAX_DIMS]

    def __init__(self, FrontEnd front not None, Environment environment not None, settings, double seconds):
        self.front, self.frames, self.environment = front, front.frames, environment
        self.settings, self.tracking, self.seconds = settings, vars(settings), seconds
        self.gate = Gate(front, settings.gate_rise, settings.gate_swings)
        self.reset()

    def reset(self):
        self.front.reset()
        self.gate.reset()
        self.open = False
        self.onset, self.scanned, self.noise_since, self.deadline = -1, 0, 0, 0

    @property
    def ended(self):
        return self.frames.ended

    def watch(self, Watcher watcher not None, int64_t earliest, int64_t listen_from, bint at_once=False):
        """Closes the gate. It opens for `watcher` at the next onset from `listen_from` on, or else `at_once`."""
        self.watcher, self.open, self.scanned = watcher, False, listen_from
        self.onset = earliest if at_once else -1
        watcher.earliest = earliest

    def hand_over(self, Watcher watcher not None):
        """Another watcher takes over, from the start of any search that is under way."""
        watcher.earliest, self.watcher, self.open = self.watcher.earliest, watcher, False

    def measure(self, int64_t start, int64_t end):
        """Measures the environment for speech in these frames, with all that is known by now."""
        self.measure_noise(start)
        self.environment.measure_level(start, end)
        self.stale = True

    def feed(self, source, decide):
        """Returns the events that `decide(signal, events)` appends, or None if the samples need converting."""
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
        self.frames.ended = True
        # A clip cut close to its word has no onset, or one at which the word itself was taken for the noise.
        cdef int brief = self.tracking.cold_start if self.onset < 0 else self.tracking.bare_word
        if 0 < self.gate.heard < brief and self.watcher.earliest <= self.gate.origin:
            self.onset, self.open = self.gate.origin, False
        return self.run(&none, decide)

    cdef list run(self, Samples *samples, decide):
        cdef int signal
        cdef list events = []
        while True:
            with nogil:
                signal = self.catch_up()
                while not signal and self.front.push(samples):
                    self.gate.update()
                    signal = self.catch_up()
            if not signal:
                return events
            decide(signal, events)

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
        self.first_level, self.first_noise_level = self.environment.level, self.environment.noise_level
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
        if self.watcher.frame - self.watcher.start < self.tracking.young and (
                self.watcher.start >= self.watcher.earliest and self.tracking.misjudged < max(
                    self.environment.level - self.first_level,
                    fabsf(self.environment.noise_level - self.first_noise_level))):
            self.restart()
            return True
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
