"""Each kernel against float64, at every width that this machine can run, and for NEON under emulation."""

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
    "product_int8",
    "log",
    "exp",
    "gaussians",
    "shorten",
    "best_gaussian",
    "widen",
    "fold",
    "accumulate",
]
# Calls one entry of the table on arguments from standard input, and writes its arrays back.
DRIVER = """
#include <stdio.h>
#include <stdlib.h>
#include "kernels.h"
int main(int count, char **words) {
    const Kernels *kernels = widest_kernels(atoi(words[1]));
    long head[17], a[8] = {0};
    if (count == 2) return puts(kernels->name) < 0;
    if (!fread(head, sizeof head, 1, stdin)) return 1;
    for (int i = 0; i < 8; i++) {
        a[i] = head[9 + i];
        char *data = head[1 + i] ? malloc(head[1 + i]) : 0;
        if (data && fread(data, head[1 + i], 1, stdin)) a[i] += (long)data;
    }
    typedef void (*Kernel)(long, long, long, long, long, long, long, long);
    ((const Kernel *)kernels)[head[0]](a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]);
    for (int i = 0; i < 8; i++) if (head[1 + i]) fwrite((char *)a[i] - head[9 + i], head[1 + i], 1, stdout);
    return 0;
}
"""


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    (folder / "driver.c").write_text(DRIVER)

    def compile_with(compiler, *flags):
        if not (folder / compiler).exists():
            subprocess.run(
                [compiler, "-O3", *flags, f"-I{HEADER}", folder / "driver.c", "-o", folder / compiler], check=True
            )
        return folder / compiler

    return compile_with


@pytest.fixture(scope="module", params=["sse", "avx2", "avx512", "neon"])
def call(request, build):
    name = request.param
    if name == "neon" and platform.machine() not in ("aarch64", "arm64"):
        if not (shutil.which("aarch64-linux-gnu-gcc") and shutil.which("qemu-aarch64-static")):
            assert not os.environ.get("RTASR_CI")
            pytest.skip("needs gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user-static")
        program = ["qemu-aarch64-static", build("aarch64-linux-gnu-gcc", "-static"), "4"]
    else:
        program = [build("cc"), {"avx2": "8", "avx512": "16"}.get(name, "4")]
    if subprocess.check_output(program, text=True).strip() != name:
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
