"""Each kernel against float64, at every width that this machine runs, from each compiler, and on emulated ARM."""

import functools
import os
import platform
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

HEADER = Path(__file__).parents[2] / "ext" / "simd"
KERNELS = [
    "spectrum",
    "product",
    "dot",
    "product_int8",
    "log",
    "exp",
    "gaussians",
    "shorten",
    "best_gaussian",
    "widen",
    "fold",
    "accumulate",
    "dense",
]
# Calls one entry of the table on arguments from standard input, and writes its arrays back.
DRIVER = """
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef PORTABLE
#undef __x86_64__
#undef __aarch64__
#undef __ARM_NEON
#endif
#include "kernels.h"
int main(int count, char **words) {
    int lanes = atoi(words[1]);
    const Kernels *kernels = widest_kernels(lanes, atoi(words[2]));
    int64_t head[17];
    long a[8] = {0};
    if (count == 3) return printf("%s%s", kernels->name, kernels == widest_kernels(lanes, 0) ? "" : "+dot") < 0;
    if (!fread(head, sizeof head, 1, stdin)) return 1;
    for (int i = 0; i < 8; i++) {
        a[i] = head[9 + i];
        char *data = head[1 + i] ? malloc(head[1 + i]) : 0;
        if (data && fread(data, head[1 + i], 1, stdin)) a[i] += (long)data;
    }
    typedef void (*Kernel)(long, long, long, long, long, long, long, long);
    Kernel kernel = ((const Kernel *)kernels)[head[0]];
    if (kernel == (Kernel)kernels->dense) {
        const int *n = (int *)a[0];
        uint8_t *weights = (uint8_t *)a[1];
        for (int i = 0; i < head[2]; i++) weights[i] += WEIGHT_OFFSET;
        DenseLayer layer = {n[0], n[1], n[2], weights, (float *)a[2], (float *)a[3]};
        kernels->dense(&layer, (float *)a[4], n[3], n[4], (float *)a[5], n[5], a[6], a[7]);
    } else if (kernel == (Kernel)kernels->dot)
        *(float *)a[3] = kernels->dot((float *)a[0], (float *)a[1], a[2]);
    else
        kernel(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]);
    for (int i = 0; i < 8; i++) if (head[1 + i]) fwrite((char *)a[i] - head[9 + i], head[1 + i], 1, stdout);
    return 0;
}
"""
ARM64 = "aarch64-linux-gnu-gcc -static"
ARM32 = "arm-linux-gnueabihf-gcc -static -march=armv7-a -mfpu=neon -funsafe-math-optimizations -fno-associative-math"
# For each build: its compiler, its emulator, the most lanes, and the kernels that it must then choose.
BUILDS = {
    "narrowest": ("cc", "", 4, "sse" if platform.machine() == "x86_64" else "neon"),
    "avx2": ("cc", "", 8, "avx2"),
    "avx512": ("cc", "", 16, "avx512"),
    "vnni": ("cc", "", 16, "avx512+dot"),
    "portable": ("cc -DPORTABLE", "", 4, "portable"),
    "gcc-11": ("gcc-11", "", 4, "sse"),
    "clang": ("clang", "", 8, "avx2"),
    "cortex-a53": (ARM64, "qemu-aarch64-static -cpu cortex-a53", 4, "neon"),
    "cortex-a76": (ARM64, "qemu-aarch64-static -cpu cortex-a76", 4, "neon+dot"),
    "cortex-a7": (ARM32, "qemu-arm-static -cpu cortex-a7", 4, "neon"),
}


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    @functools.cache
    def compile_with(compiler):
        driver = tmp_path_factory.mktemp("kernels") / "driver"
        command = [*compiler.split(), "-O3", f"-I{HEADER}", "-xc", "-", "-o", driver]
        subprocess.run(command, input=DRIVER, text=True, check=True)
        return driver

    return compile_with


@pytest.fixture(scope="module", params=BUILDS)
def call(request, build):
    compiler, emulator, lanes, name = BUILDS[request.param]
    for tool in compiler.split()[:1] + emulator.split()[:1]:
        if not shutil.which(tool):
            assert not os.environ.get("RTASR_CI")
            pytest.skip(f"needs {tool}")
    # An emulated CPU is always offered dot products, so that it must find out for itself whether it has them.
    program = [*emulator.split(), build(compiler), str(lanes), str(int(bool(emulator) or name.endswith("+dot")))]
    if subprocess.check_output(program, text=True) != name:
        assert not emulator
        pytest.skip(f"this CPU has no {name}")

    def run(kernel, *arguments, skip=0):
        """Returns the arrays afterwards. `skip` bytes of the first lie before its pointer."""
        arrays = [
            np.ascontiguousarray(one, "f4" if one.dtype == float else None)
            for one in arguments
            if isinstance(one, np.ndarray)
        ]
        sizes = iter(array.nbytes for array in arrays)
        head = np.zeros(17, np.int64)
        head[0] = 1 + KERNELS.index(kernel)
        for place, one in enumerate(arguments):
            head[[1 + place, 9 + place]] = (
                (next(sizes), skip * (place == 0)) if isinstance(one, np.ndarray) else (0, one)
            )
        data = subprocess.check_output([*program, "run"], input=b"".join(one.tobytes() for one in (head, *arrays)))
        starts = np.cumsum([0, *(array.nbytes for array in arrays)])
        return [
            np.frombuffer(data, one.dtype, one.size, start).reshape(one.shape)
            for one, start in zip(arrays, starts, strict=False)
        ]

    return run


@pytest.fixture
def random():
    return np.random.default_rng(1)


def block_of(means, variances, weight_costs):
    constants = weight_costs + (means**2 / variances + np.log(2 * np.pi * variances)).sum(axis=-1) / 2
    return np.concatenate([constants[..., None], -means / variances, 0.5 / variances], axis=-1).swapaxes(-1, -2)


def moments_of(frames):
    return np.pad(np.hstack([frames, frames**2]), [(0, 0), (0, 128 - 2 * frames.shape[1])])


def costs_of(frames, means, variances, weight_costs):
    return weight_costs + ((frames[:, None] - means) ** 2 / variances + np.log(2 * np.pi * variances)).sum(axis=2) / 2


@pytest.mark.parametrize("length", [400, 512, 208])
def test_spectrum(call, random, length):
    samples, window = random.normal(300, 1000, length), np.hanning(length)
    square, half = np.outer(range(16), range(16)).ravel() * np.pi / 128, np.arange(256) * np.pi / 256
    twiddles = np.concatenate([np.cos(square), np.sin(square), np.cos(half), np.sin(half)])
    power = call("spectrum", np.append(samples[0], samples), length, window, twiddles, np.zeros(256), skip=4)[-1]
    centred = samples - samples.mean()
    expected = np.abs(np.fft.rfft((centred - 0.97 * np.append(centred[0], centred[:-1])) * window, 512))[:256] ** 2
    np.testing.assert_allclose(power, expected, rtol=1e-3, atol=1e-6 * expected.max())


@pytest.mark.parametrize(("rows", "depth", "width"), [(1, 1, 16), (3, 9, 16), (4, 64, 48), (9, 37, 32)])
def test_product(call, random, rows, depth, width):
    x, matrix = random.normal(size=(rows, depth + 3)), random.normal(size=(depth, width))
    out = call("product", x, depth + 3, rows, matrix, depth, width, np.ones((rows, width)))[-1]
    np.testing.assert_allclose(out, x[:, :depth] @ matrix, atol=1e-4)


@pytest.mark.parametrize("count", [32, 160])
def test_dot(call, random, count):
    first, second = random.normal(size=(2, count))
    assert call("dot", first, second, count, np.zeros(1))[-1] == pytest.approx(first @ second, abs=1e-4)


@pytest.mark.parametrize("count", [0, 2, 300])
def test_product_int8(call, random, count):
    values, places = random.integers(-32767, 32768, count + 1), random.integers(700, size=count + 1)
    matrix = random.integers(-128, 128, (700, 256))
    found = call(
        "product_int8", values.astype("i2"), places.astype("i4"), count, matrix.astype("i1"), 256, np.ones(256)
    )
    np.testing.assert_array_equal(found[-1], (values[:count] @ matrix[places[:count]]).astype("f4"))


def test_log_and_exp(call, random):
    logs = random.uniform(-59, 59, 1024)
    np.testing.assert_allclose(call("log", np.exp(logs), 1024)[0], logs, atol=2e-5)
    np.testing.assert_allclose(call("exp", logs, 1024)[0], np.exp(logs), rtol=2e-5)
    assert np.all(np.isfinite(call("exp", np.tile([-1e30, 1e30], 8), 16)[0]))


@pytest.mark.parametrize("dims", [1, 39, 40, 64])
def test_gaussians(call, random, dims):
    frames, means = random.normal(size=(4, dims)), random.normal(size=(48, dims))
    variances = random.uniform(0.2, 3, (48, dims))
    weights = random.uniform(0, 5, 48)
    doubt = random.uniform(0, 2, (4, 64))
    blocks = block_of(means.reshape(3, 16, -1), variances.reshape(3, 16, -1), weights.reshape(3, 16))
    expected, moments = costs_of(frames, means, variances, weights), moments_of(frames)
    each = call("gaussians", moments, blocks[0], dims, np.zeros((4, 16)))[-1]
    np.testing.assert_allclose(each, expected[:, :16], atol=0.01)
    short = np.array([call("shorten", block, dims, np.zeros((2 + dims, 16)))[-1] for block in blocks])
    pairs = np.pad(np.stack([frames, frames**2 / 8], axis=2), [(0, 0), (0, 64 - dims), (0, 0)])
    scales = (np.abs(pairs).max(axis=(1, 2)) / 32767).astype("f4")
    packed = np.append(np.rint(pairs / scales[:, None, None]).astype("i2"), scales.view("i2"))
    best = call("best_gaussian", packed, short, 3, dims, np.zeros(4))[-1]
    np.testing.assert_allclose(best, expected.min(axis=1), atol=0.002 * dims)
    widened = costs_of(frames, means[:16], variances[:16] + doubt[:, None, :dims], weights[:16])
    np.testing.assert_allclose(call("widen", moments, doubt, blocks[0], dims, each)[-1], widened, atol=0.01)
    np.testing.assert_allclose(call("widen", moments, 0 * doubt, blocks[0], dims, each)[-1], each, atol=1e-6)


@pytest.mark.parametrize("dims", [3, 39, 64])
def test_fold(call, random, dims):
    means, deviations = random.integers(-120, 128, (2, 16, dims)).astype("i1")
    classes, weights = random.integers(5, size=16).astype("u1"), random.uniform(0, 5, 16)
    table = random.uniform(0.5, 1, (5, 5, 64)) * np.array([0.02, 1, 1e-4, 0.1, 1.2e-4])[:, None]
    rows, squares = table[classes, :, :dims].transpose(1, 0, 2), (deviations + 128.0) ** 2
    expected = block_of(means * rows[0] + rows[1], np.maximum(squares * rows[2] + rows[3], squares * rows[4]), weights)
    folded = call("fold", means, deviations, weights, classes, table, dims, np.zeros((1 + 2 * dims, 16)))[-1]
    np.testing.assert_allclose(folded, expected, rtol=1e-4, atol=1e-4)


def test_accumulate(call, random):
    frames, posteriors, sums = random.normal(size=(4, 39)), random.random((4, 16)), random.normal(size=(79, 16))
    expected = sums + np.hstack([np.ones((4, 1)), frames, frames**2]).T @ posteriors
    np.testing.assert_allclose(call("accumulate", moments_of(frames), posteriors, 39, sums)[-1], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("rows", "inputs", "width", "relu", "add"),
    [(1, 1, 16, 0, 0), (37, 45, 80, 1, 1), (6, 1024, 64, 1, 0), (4, 16, 48, 0, 1)],
)
def test_dense_is_exact_on_integers_even_the_largest(call, random, rows, inputs, width, relu, add):
    x, weights = random.integers(-63, 64, (rows, inputs + 3)), random.integers(-127, 128, (inputs, width))
    x[:, :2], x[:, inputs:] = (127, 0), 1000  # so that the step is 1; and what lies between rows must not count
    x[0, 2:inputs], weights[:, :2] = np.resize([63, 64, -127, 0, -64, -63], max(inputs - 2, 0)), (127, -127)
    depth = -(-inputs // 8) * 8
    packed = np.pad(weights, [(0, depth - inputs), (0, 0)]).reshape(-1, 4, width // 16, 16).transpose(2, 0, 3, 1)
    scales, biases = 2.0 ** random.integers(-2, 1, width), 1.0 * random.integers(-99, 99, width)
    sizes, before = np.array([inputs, depth, width, inputs + 3, rows, width + 5], "i4"), np.ones((rows + 3, width + 5))
    out = call("dense", sizes, packed.astype("i1"), scales, biases, 1.0 * x, before, relu, add)[-1]
    expected = x[:, :inputs] @ weights * scales + biases
    before[:rows, :width] = add + (np.maximum(expected, 0) if relu else expected)
    np.testing.assert_array_equal(out, before)


def test_dense_does_not_saturate_when_neighbours_both_round_up(call):
    x, weights = np.outer([1, -1, 0], np.ones(8)), np.full((8, 16), 127, "i1")
    sizes = np.array([8, 8, 16, 8, 3, 16], "i4")
    out = call("dense", sizes, weights, np.ones(16), np.zeros(16), x, np.ones((3, 16)), 0, 0)[-1]
    np.testing.assert_allclose(out, x @ weights, rtol=0.0079)
