"""Builds the Cython kernels. rtasr/ext and rtasr/models are links to ext/ and models/."""

import os
import platform
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

# No -march and no -ffast-math: kernels.h picks its instruction set at run time. Python's own -fwrapv is turned
# off, because it makes every array index in a loop cost an extra sign extension.
FLAGS = ["-O3", "-g0", "-fstrict-overflow", "-fno-math-errno", "-fno-trapping-math"]
# A 32-bit Raspberry Pi OS compiles for ARMv6, and may run on a 64-bit kernel. GCC puts floats in ARMv7's NEON only
# with "unsafe" maths, as it flushes denormals; the rest of that option is turned off again.
if sysconfig.get_config_var("MULTIARCH") == "arm-linux-gnueabihf" and platform.machine() != "armv6l":
    FLAGS += ["-march=armv7-a", "-mfpu=neon", "-funsafe-math-optimizations"]
    FLAGS += ["-fno-associative-math", "-fno-reciprocal-math", "-fsigned-zeros"]
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "initializedcheck": False,
    "cdivision": True,
    "auto_pickle": False,
}
HEADERS = sorted(map(str, Path("rtasr/ext/simd").glob("*.h")))
SHARED = "rtasr.ext._cyutility"  # one copy of Cython's memoryview code for all modules

sources = {".".join(path.with_suffix("").parts): str(path) for path in sorted(Path("rtasr/ext").rglob("*.pyx"))}
sources[SHARED] = "rtasr/ext/_cyutility.c"
extensions = [
    Extension(name, [source], include_dirs=["rtasr/ext/simd"], depends=HEADERS, extra_compile_args=FLAGS)
    for name, source in sources.items()
]
setup(
    ext_modules=cythonize(
        extensions, compiler_directives=DIRECTIVES, build_dir="build/cython", shared_utility_qualified_name=SHARED
    ),
    options={"build_ext": {"parallel": min(os.cpu_count() or 1, 4)}},
)
