"""Time-synchronous Viterbi search with beam and histogram pruning.

Every HMM that finishes within the beam leaves a record. The records are the back-pointers, the state alignment and,
with the graph, the lattice. A self-loop's cost comes with the emission and a state's exit with its node, so the inner
loop has no transition costs.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdlib cimport free
from libc.string cimport memmove, memset

from rtasr.ext.search.graph cimport NO_WORD, Node
from rtasr.ext.search.lattice cimport new_segments
from rtasr.ext.acoustic.scorer cimport emission, seek
from rtasr.ext.simd.kernels cimport grow

cdef enum:
    BINS = 64
    WIDE_FAN = 8  # successors
cdef float DEAD = 1e30


@cython.final
cdef class Viterbi:
    def __init__(self, Graph graph not None, Scorer scorer not None, float beam, float word_beam, int max_active,
                 Ngrams ngrams=None, float lm_scale=0):
        """With `ngrams`, the graph is a loop of its words that already charges their unigram costs."""
        if graph.pdfs > scorer.pdfs or ngrams is not None and graph.words > ngrams.size:
            raise ValueError("the graph was compiled for another model")
        self.graph, self.scorer, self.ngrams, self.lm_scale = graph, scorer, ngrams, lm_scale
        self.beam, self.word_beam, self.max_active = beam, word_beam, max_active

    def __dealloc__(self):
        free(self.tokens)
        free(self.records)
        free(self.slots)

    def search(self, int64_t first, int64_t end):
        """Starts afresh and runs over frames [first, end) of the scorer's environment."""
        if self.scorer.frames is None or not 0 <= first <= end <= self.scorer.frames.count:
            raise ValueError("the scorer does not have these frames")
        with nogil:
            self.restart(first)
            while self.origin + self.time < end:
                self.step()

    def spot(self, int64_t first, int64_t end):
        """The segments of the best path that may start and stop at any frame of [first, end), or None."""
        self.spotting = True
        self.search(first, end)
        return self.trace(self.best_among(0, self.recorded))

    def sentences(self, int64_t first, int64_t end, float cost):
        """The best reading of [first, end) as paths end to end, the last first. Each further one has this cost."""
        self.again = cost
        self.search(first, end)
        self.again = 0
        cdef int since, record = self.close()
        found = []
        while record >= 0:
            found.append(self.trace(record))
            while self.records[record].node >= 0:
                record = self.records[record].previous
            since = record
            while since and self.records[since - 1].end == self.records[record].end:
                since -= 1
            record = self.best_among(since, record)
        return found

    def path(self):
        """The segments of the best path that may stop here, or None."""
        return self.trace(self.close())

    def leading_path(self):
        """As `path`, but if none may stop here, the finished phones of the best."""
        cdef int last = self.close()
        return self.trace(last if last >= 0 else max(self.leading_record(), 0))

    def shortfall(self):
        """What the best path that may stop here costs more than the best, which may be half a sentence."""
        cdef int record = self.close()
        return INFINITY if record < 0 else self.records[record].cost + self.final_cost(record) - self.best

    cdef object trace(self, int last):
        cdef int record, count = 0
        cdef Segment *segments
        if last < 0:
            return None
        record = last
        while self.records[record].node >= 0:
            record, count = self.records[record].previous, count + 1
        result = new_segments(count, &segments)
        record = last
        while count:
            count -= 1
            self.describe(record, &segments[count])
            if record == last and self.final_cost(last) < DEAD:
                segments[count].graph += self.final_cost(last)
            record = self.records[record].previous
        return result

    def words(self):
        """The finished words on the best path so far, each with the frames it starts and ends at."""
        cdef int record = self.leading_record()
        cdef const Record *at
        found = []
        while record >= 0 and self.records[record].node >= 0:
            at = &self.records[record]
            if self.graph.node[at.node].word != NO_WORD:
                found.append([self.graph.node[at.node].word, 0, self.origin + at.end])
            if found and self.graph.node[at.node].unit:
                found[len(found) - 1][1] = self.origin + self.records[at.previous].end
            record = at.previous
        return found[::-1]

    cdef int restart(self, int64_t origin) except -1 nogil:
        self.origin, self.best, self.least_best = origin, 0, 0
        self.time = self.active = self.recorded = self.newest = self.leader = 0
        self.reindex()
        return self.open_path(0, DEAD)

    cdef int step(self) except -1 nogil:
        cdef float cutoff, cost
        cdef int i, record
        cdef const Node *node
        seek(self.scorer, self.origin + self.time)
        cdef bint fans_out = not self.coarse or self.scorer.phase == self.scorer.batch - 1
        self.best = self.advance()
        self.time, self.steps, self.visited = self.time + 1, self.steps + 1, self.visited + self.active
        cutoff = self.best + self.beam
        if self.active > self.max_active:
            cutoff = self.histogram_cutoff()
        self.prune(cutoff)
        self.newest = self.recorded
        for i in range(self.active):
            cost = self.tokens[i].costs[3]
            if cost < cutoff:
                node = &self.graph.node[self.tokens[i].node]
                if node.count > WIDE_FAN and not fans_out:
                    continue
                if node.word == NO_WORD or cost < self.best + self.word_beam:
                    record = self.finish(i)
                    self.enter(record, node.first, node.count, cutoff)
        if self.spotting:
            self.open_path(0, cutoff)
        if self.again and (record := self.best_ending()) >= 0:
            self.open_path(self.records[record].cost + self.final_cost(record) + self.again, cutoff)
        self.least_best = min(self.least_best, self.best)
        if self.false_start and self.best > self.least_best + self.false_start:
            self.least_best = self.best
            self.open_path(self.best + self.false_start, DEAD)
        return 0

    cdef float advance(self) noexcept nogil:
        """Moves every token on by a frame, last state first, and returns the best cost."""
        cdef uint64_t now = self.time & 0xffff, mark
        cdef float cost, least, best = DEAD
        cdef int i, state
        cdef Token *token
        cdef const Node *node
        cdef bint moves, ready = self.scorer.logits != NULL
        for i in range(self.active):
            token = &self.tokens[i]
            node, least = &self.graph.node[token.node], DEAD
            for state in range(3, 0, -1):
                moves = token.costs[state - 1] < token.costs[state]
                mark = now << (16 * state) if state > 1 else 0
                cost = min(token.costs[state - 1], token.costs[state])
                token.backs[state] = token.backs[state - moves] | (mark & -<uint64_t>moves)
                if ready or cost < DEAD:
                    cost += emission(self.scorer, node.pdfs[state - 1])
                token.costs[state] = cost
                least = min(least, cost)
            token.costs[0] = least  # until `prune` has read it
            best = min(best, least)
        return min(best, 0) if self.spotting else best

    cdef float histogram_cutoff(self) noexcept nogil:
        cdef int counts[BINS + 1]
        cdef int i, kept = 0
        cdef float width = min(self.beam, 1000) / BINS
        memset(counts, 0, sizeof(counts))
        for i in range(self.active):
            counts[<int>min((self.tokens[i].costs[0] - self.best) / width, BINS)] += 1
        for i in range(BINS):
            kept += counts[i]
            if kept >= self.max_active:
                return self.best + (i + 1) * width
        return self.best + self.beam

    cdef int prune(self, float cutoff) except -1 nogil:
        cdef int i, state, kept = 0
        cdef Token *token
        cdef float least, lowest = DEAD
        self.leader = 0
        for i in range(self.active):
            token = &self.tokens[kept]
            token[0] = self.tokens[i]
            least, token.costs[0] = token.costs[0], DEAD
            for state in range(1, 4):
                token.costs[state] = token.costs[state] if token.costs[state] < cutoff else DEAD
            if least < lowest:
                lowest, self.leader = least, kept
            kept += least < cutoff
        self.active = kept
        return self.reindex()

    cdef int reindex(self) except -1 nogil:
        """Rebuilds the table. A new stamp empties it."""
        cdef Py_ssize_t size = max(self.slot_room, 256)
        cdef int i
        cdef Slot *slot
        while size < 8 * self.active:
            size *= 2
        self.stamp += 1
        if size > self.slot_room or not self.stamp:
            self.slots = <Slot *>grow(self.slots, &self.slot_room, size, sizeof(Slot))
            memset(self.slots, 0, size * sizeof(Slot))
            self.stamp = 1
        for i in range(self.active):
            slot = self.find(self.tokens[i].node, self.tokens[i].history)
            slot.stamp, slot.token = self.stamp, i
        return 0

    cdef inline Slot *find(self, int node, int history) noexcept nogil:
        """The slot that holds this token, or the free one where it belongs."""
        cdef uint32_t at = (<uint32_t>node * 2654435761U + <uint32_t>history * 2246822519U) >> 8
        cdef Slot *slot
        while True:
            slot = &self.slots[at & (self.slot_room - 1)]
            if slot.stamp != self.stamp or (self.tokens[slot.token].node == node
                                            and self.tokens[slot.token].history == history):
                return slot
            at += 1

    cdef int open_path(self, float cost, float cutoff) except -1 nogil:
        self.records = <Record *>grow(self.records, &self.record_room, self.recorded + 1, sizeof(Record))
        cdef int history = 0 if self.ngrams is None else self.ngrams.start
        self.records[self.recorded] = Record(-1, -1, history, self.time, 0, cost)
        self.recorded += 1
        return self.enter(self.recorded - 1, 0, self.graph.starts, cutoff)

    cdef inline int finish(self, int index) except -1 nogil:
        """Records that a token leaves its HMM."""
        cdef const Token *token = &self.tokens[index]
        cdef const Node *node = &self.graph.node[token.node]
        if self.recorded == self.record_room:
            self.records = <Record *>grow(self.records, &self.record_room, self.recorded + 1, sizeof(Record))
        self.records[self.recorded] = Record(
            <int><uint32_t>token.backs[3], token.node,
            token.history if self.ngrams is None or node.word == NO_WORD else node.word,
            self.time, token.backs[3] >> 32, token.costs[3] + self.graph_cost(token.node, token.history))
        self.recorded += 1
        return self.recorded - 1

    cdef inline int enter(self, int record, int first, int count, float cutoff) except -1 nogil:
        cdef float cost, base = self.records[record].cost
        cdef int i, node, history = self.records[record].history
        cdef Slot *slot
        cdef Token *token
        if self.active + count > self.token_room:
            self.tokens = <Token *>grow(self.tokens, &self.token_room, self.active + count, sizeof(Token))
        for i in range(first, first + count):
            node = self.graph.successor[i]
            cost = base + self.graph.node[node].enter
            if cost >= cutoff:
                continue
            slot = self.find(node, history)
            if slot.stamp == self.stamp:
                token = &self.tokens[slot.token]
                if cost < token.costs[0]:
                    token.costs[0], token.backs[0] = cost, record
                continue
            slot.stamp, slot.token = self.stamp, self.active
            token = &self.tokens[self.active]
            token.costs[0], token.costs[1], token.costs[2], token.costs[3] = cost, DEAD, DEAD, DEAD
            token.backs[0], token.backs[1], token.backs[2], token.backs[3] = record, 0, 0, 0
            token.node, token.history = node, history
            self.active += 1
            if 2 * self.active > self.slot_room:
                self.reindex()
        return 0

    cdef inline float graph_cost(self, int index, int history) noexcept nogil:
        """What leaving a node costs."""
        cdef const Node *node = &self.graph.node[index]
        if self.ngrams is None or node.word == NO_WORD:
            return node.leave
        return node.leave + self.lm_scale * (self.ngrams.bigram(history, node.word) - self.ngrams.costs[node.word])

    cdef float final_cost(self, int record) noexcept nogil:
        if self.records[record].node < 0:
            return INFINITY
        cdef float cost = self.graph.node[self.records[record].node].final
        if self.ngrams is None:
            return cost
        return cost + self.lm_scale * self.ngrams.bigram(self.records[record].history, self.ngrams.stop)

    cdef int best_ending(self) noexcept nogil:
        """The best record of the last frame at which a path may stop, or -1."""
        return self.best_among(self.newest, self.recorded)

    cdef int best_among(self, int first, int end) noexcept nogil:
        cdef int record, best = -1
        cdef float cost, least = DEAD
        for record in range(first, end):
            cost = self.records[record].cost + self.final_cost(record)
            if cost < least:
                best, least = record, cost
        return best

    cdef int close(self) except -2 nogil:
        """As `best_ending`, but looks outside the word beam if it must."""
        cdef int i, best = self.best_ending()
        if best >= 0:
            return best
        for i in range(self.active):
            if self.tokens[i].costs[3] < DEAD and self.graph.node[self.tokens[i].node].final < DEAD:
                self.finish(i)
        return self.best_ending()

    cdef int leading_record(self) noexcept nogil:
        """The last finished HMM on the best path."""
        cdef int state, best = 1
        if not self.active or not self.time:
            return -1
        for state in range(2, 4):
            if self.tokens[self.leader].costs[state] < self.tokens[self.leader].costs[best]:
                best = state
        return <int><uint32_t>self.tokens[self.leader].backs[best]

    cdef void describe(self, int index, Segment *segment) noexcept nogil:
        cdef const Record *record = &self.records[index]
        cdef const Record *previous = &self.records[record.previous]
        cdef const Node *node = &self.graph.node[record.node]
        segment.start, segment.end = previous.end, record.end
        segment.second = previous.end + ((record.marks - previous.end) & 0xffff)
        segment.third = previous.end + (((record.marks >> 16) - previous.end) & 0xffff)
        segment.pdfs[0], segment.pdfs[1], segment.pdfs[2] = node.pdfs[0], node.pdfs[1], node.pdfs[2]
        segment.unit, segment.word = node.unit, node.word
        segment.graph = node.enter + self.graph_cost(record.node, previous.history)
        segment.acoustic = record.cost - previous.cost - segment.graph

    cdef void forget(self, int frames) noexcept nogil:
        """Drops the first `frames` frames with every path that began in them, so that spotting can go on for ever."""
        cdef int i, state, previous, dropped = 0
        cdef uint64_t back
        cdef Record *record
        while dropped < self.newest and self.records[dropped].end < frames:
            dropped += 1
        self.recorded -= dropped
        self.newest -= dropped
        memmove(self.records, self.records + dropped, self.recorded * sizeof(Record))
        for i in range(self.recorded):
            record = &self.records[i]
            record.end -= frames
            record.marks = ((record.marks - frames) & 0xffff) | ((record.marks >> 16) - frames) << 16
            if record.node >= 0:
                record.previous -= dropped
                if record.previous < 0 or self.records[record.previous].cost >= DEAD:
                    record.previous, record.node, record.cost = -1, -1, DEAD
        for i in range(self.active):
            for state in range(4):
                back = self.tokens[i].backs[state]
                previous = <int><uint32_t>back - dropped
                if self.tokens[i].costs[state] >= DEAD or previous < 0 or self.records[previous].cost >= DEAD:
                    self.tokens[i].costs[state], self.tokens[i].backs[state] = DEAD, 0
                    continue
                self.tokens[i].backs[state] = <uint64_t>previous
                if state > 1:
                    self.tokens[i].backs[state] |= (((back >> 32) - frames) & 0xffff) << 32
                if state > 2:
                    self.tokens[i].backs[state] |= (((back >> 48) - frames) & 0xffff) << 48
        self.origin += frames
        self.time -= frames
