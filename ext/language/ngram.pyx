"""Look-up in a back-off n-gram model of any order, stored as a trie in flat arrays. A context is an n-gram's index."""

cimport cython

import numpy as np


@cython.final
cdef class Ngrams:
    def __init__(self, const float[::1] costs, const float[::1] backoffs, const int[::1] words,
                 const int[::1] children, int start, int stop):
        cdef int parent, child, context, count = costs.shape[0]
        if not (backoffs.shape[0] == words.shape[0] == children.shape[0] - 1 == count == children[count]
                and 0 <= start < children[0] and 0 <= stop < children[0] and np.all(np.diff(children) >= 0)
                and np.min(words) >= 0 and np.max(words) < children[0]
                and np.all(np.asarray(children[:count]) > np.arange(count))):
            raise ValueError("the n-gram tables are malformed")
        self.costs, self.backoffs, self.words, self.children = costs, backoffs, words, children
        self.size, self.start, self.stop, self.suffixes = children[0], start, stop, np.full(count, -1, np.intc)
        for parent in range(count):
            for child in range(children[parent], children[parent + 1]):
                context = self.suffixes[parent]
                while self.find(context, words[child]) < 0:
                    context = self.suffixes[context]
                self.suffixes[child] = self.find(context, words[child])

    def cost(self, const int[::1] sentence):
        """The negative log probability of these words, and of the sentence's ending after them."""
        cdef int i, context = self.start
        cdef double total = 0
        for i in range(sentence.shape[0]):
            if not 0 <= sentence[i] < self.size:
                raise ValueError("a word is out of range")
            total += self.advance(&context, sentence[i])
        return total + self.advance(&context, self.stop)

    cdef int find(self, int context, int word) noexcept nogil:
        if context < 0:
            return word
        cdef int middle, low = self.children[context], high = self.children[context + 1], end = high
        while low < high:
            middle = (low + high) >> 1
            if self.words[middle] < word:
                low = middle + 1
            else:
                high = middle
        return low if low < end and self.words[low] == word else -1

    cdef float advance(self, int *context, int word) noexcept nogil:
        """The word's cost. The context moves on to the shortest one that predicts the same."""
        cdef float cost = 0
        cdef int found = self.find(context[0], word)
        while found < 0:
            cost += self.backoffs[context[0]]
            context[0] = self.suffixes[context[0]]
            found = self.find(context[0], word)
        cost += self.costs[found]
        while found >= self.size and self.children[found] == self.children[found + 1] and self.backoffs[found] == 0:
            found = self.suffixes[found]
        context[0] = found
        return cost

    cdef float bigram(self, int previous, int word) noexcept nogil:
        return self.advance(&previous, word)
