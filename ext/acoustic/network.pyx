"""Runs a small network a step at a time: dense, time-delay and LSTM layers with 8-bit weights."""

cimport cython
from libc.math cimport logf
from libc.stdint cimport int32_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

from rtasr.ext.simd.kernels cimport BLOCK, simd

import numpy as np

from rtasr.ext.simd.kernels import matrix, zeros

cdef enum:
    LINEAR
    RELU
    LSTM
KINDS = {"linear": LINEAR, "relu": RELU, "lstm": LSTM}
cdef int LONGEST_DELAY = 64
cdef int SAFE_ROWS = 500  # so many products of 16 and 8 bits cannot overflow 32


@cython.final
cdef class Network:
    """Before its first step, every layer has seen zeros."""

    def __init__(self, int inputs, stored):
        cdef const int8_t[:, ::1] weights
        cdef const float[::1] scales, biases
        cdef const int[::1] offsets
        cdef Layer *layer
        cdef Py_ssize_t floats = 0, deepest = 1, widest = BLOCK
        self.inputs = self.outputs = inputs
        self.layers, self.arrays = <Layer *>calloc(len(stored) + 1, sizeof(Layer)), []
        if self.layers == NULL:
            raise MemoryError()
        for one in stored:
            if one.kind not in KINDS or not one.offsets or min(one.offsets) < 0 or max(one.offsets) > LONGEST_DELAY:
                raise ValueError("a layer of the network is malformed")
            weights, offsets = one.padded_weights, np.array(one.offsets, np.intc)
            scales, biases = matrix(one.scales, 128), matrix(one.biases, 128)
            self.arrays.append((weights, offsets, scales, biases))
            layer, self.count = &self.layers[self.count], self.count + 1
            layer.kind, layer.residual, layer.inputs = KINDS[one.kind], one.residual, self.outputs
            layer.outputs = self.outputs = len(one.scales) // (4 if layer.kind == LSTM else 1)
            layer.depth, layer.width = weights.shape[0], weights.shape[1]
            layer.taps, layer.span = offsets.shape[0], 1 + max(one.offsets)
            if (layer.depth != layer.taps * layer.inputs + layer.outputs * (layer.kind == LSTM) or layer.outputs < 1
                    or not layer.width == scales.shape[0] == biases.shape[0]
                    or layer.residual and layer.inputs != layer.outputs
                    or layer.kind == LSTM and layer.outputs % BLOCK):
                raise ValueError("the network's layers do not fit together")
            layer.weights, layer.offsets = &weights[0, 0], &offsets[0]
            layer.scales, layer.biases = &scales[0], &biases[0]
            floats += layer.span * layer.inputs + 2 * layer.outputs
            deepest, widest = max(deepest, layer.depth), max(widest, layer.width)
            self.memory += layer.span - 1
        self.remembered, self.gathered, self.activations = zeros(floats + 1), zeros(deepest), zeros(2, widest)
        self.places, self.values = np.zeros(deepest + 1, np.intc), np.zeros(deepest + 1, np.int16)
        floats = 0
        for i in range(self.count):
            layer = &self.layers[i]
            layer.history, layer.state = &self.remembered[floats], &self.remembered[floats + layer.span * layer.inputs]
            floats += layer.span * layer.inputs + 2 * layer.outputs

    def __dealloc__(self):
        free(self.layers)

    def run(self, const float[:, ::1] inputs):
        """The outputs for these steps, carrying on from the earlier ones."""
        cdef Py_ssize_t i
        if inputs.shape[1] != self.inputs:
            raise ValueError(f"the network takes {self.inputs} inputs")
        result = np.empty((inputs.shape[0], self.outputs), np.float32)
        cdef float[:, ::1] out = result
        with nogil:
            for i in range(inputs.shape[0]):
                memcpy(&out[i, 0], self.step(&inputs[i, 0]), self.outputs * sizeof(float))
        return result

    cdef void clear(self) noexcept nogil:
        memset(&self.remembered[0], 0, self.remembered.shape[0] * sizeof(float))

    cdef const float *step(self, const float *inputs) noexcept nogil:
        cdef int i, j
        cdef Layer *layer
        cdef float *out
        cdef float *gathered = &self.gathered[0]
        for i in range(self.count):
            layer, out = &self.layers[i], &self.activations[i % 2, 0]
            layer.newest = (layer.newest + 1) % layer.span
            memcpy(layer.history + layer.newest * layer.inputs, inputs, layer.inputs * sizeof(float))
            for j in range(layer.taps):
                memcpy(gathered + j * layer.inputs,
                       layer.history + (layer.newest + layer.span - layer.offsets[j]) % layer.span * layer.inputs,
                       layer.inputs * sizeof(float))
            if layer.kind == LSTM:
                memcpy(gathered + layer.taps * layer.inputs, layer.state, layer.outputs * sizeof(float))
            activate(layer, self.multiply(layer, out), out)
            for j in range(layer.outputs if layer.residual else 0):
                out[j] += inputs[j]
            inputs = out
        return inputs

    cdef float multiply(self, const Layer *layer, float *out) noexcept nogil:
        """`gathered` times the weights, in units that it returns. Zeros, most of a rectifier's output, cost nothing."""
        cdef float *inputs = &self.gathered[0]
        cdef int *places = &self.places[0]
        cdef int16_t *values = &self.values[0]
        cdef int i, count = 0
        cdef int32_t bits = 0
        cdef float value, gain
        for i in range(layer.depth):
            value = inputs[i]
            places[count], inputs[count] = i, value
            count += value != 0
        for i in range(count):  # sizes compare as their bits do, and so a vector at a time
            bits = max(bits, size_bits(inputs[i]))
        memcpy(&value, &bits, sizeof(float))
        gain = 32767.0 * SAFE_ROWS / max(count, SAFE_ROWS) / max(value, 1e-20)
        for i in range(count):
            values[i] = <int16_t>(inputs[i] * gain)
        places[count] = values[count] = 0
        simd.product_int8(values, places, count + count % 2, layer.weights, layer.width, out)
        return 1 / gain


cdef inline int32_t size_bits(float value) noexcept nogil:
    cdef int32_t bits
    memcpy(&bits, &value, sizeof(bits))
    return bits & 0x7fffffff


cdef void activate(const Layer *layer, float unit, float *out) noexcept nogil:
    cdef int j, size = layer.outputs, width = layer.width
    cdef float least = 0 if layer.kind == RELU else -1e30
    cdef const float *scales = layer.scales
    cdef const float *biases = layer.biases
    cdef float *cells = layer.state + size
    for j in range(width):
        out[j] = max(out[j] * unit * scales[j] + biases[j], least)
    if layer.kind != LSTM:
        return
    # The gates come as input, forget, candidate, output; and tanh(x) = 2 sigmoid(2 x) - 1.
    for j in range(2 * size, 3 * size):
        out[j] *= 2
    sigmoid(out, 4 * size)
    for j in range(size):
        cells[j] = out[size + j] * cells[j] + out[j] * (2 * out[2 * size + j] - 1)
        out[j] = 2 * cells[j]
    sigmoid(out, size)
    for j in range(size):
        layer.state[j] = out[j] = out[3 * size + j] * (2 * out[j] - 1)


cdef inline void sigmoid(float *values, int count) noexcept nogil:
    cdef int j
    simd.exp(values, count)
    for j in range(count):
        values[j] /= 1 + values[j]


cdef (float, float) exponentiate(float *values, int count) noexcept nogil:
    """Sets x = exp(x - max x), and returns that maximum and the new sum. It needs room for whole vectors."""
    cdef float lanes[BLOCK]
    cdef float top = -1e30, total = 0
    cdef int i, j, whole = (count + BLOCK - 1) // BLOCK
    for j in range(count, whole * BLOCK):
        values[j] = top
    memcpy(lanes, values, sizeof(lanes))
    for i in range(whole):
        for j in range(BLOCK):
            lanes[j] = max(lanes[j], values[i * BLOCK + j])
    for j in range(BLOCK):
        top, lanes[j] = max(top, lanes[j]), 0
    for j in range(whole * BLOCK):
        values[j] -= top
    simd.exp(values, whole * BLOCK)
    for i in range(whole):
        for j in range(BLOCK):
            lanes[j] += values[i * BLOCK + j]
    for j in range(BLOCK):
        total += lanes[j]
    return top, total


cdef float log_sum_exp(const float *values, int count, float *scratch) noexcept nogil:
    """`scratch` needs room for whole vectors."""
    cdef float top, total
    memcpy(scratch, values, count * sizeof(float))
    top, total = exponentiate(scratch, count)
    return top + logf(total)
