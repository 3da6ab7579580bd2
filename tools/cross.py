"""Builds a wheel for a Raspberry Pi on a Debian PC, into dist/. The Pi needs the same release of Debian."""

import os
import shutil
import subprocess
import sys
import sysconfig
from argparse import ArgumentParser
from functools import cached_property
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
PYTHON = f"python{sysconfig.get_python_version()}"
# For each machine: Debian's name for it, the compiler's, the emulator's, and the oldest Pi's CPU.
MACHINES = {
    "aarch64": ("arm64", "aarch64-linux-gnu", "qemu-aarch64-static", "cortex-a53"),
    "armv7l": ("armhf", "arm-linux-gnueabihf", "qemu-arm-static", "cortex-a7"),
}
PHRASE = "turn on the kitchen light"


def run(*command: object, **options: Any) -> None:
    subprocess.run(list(map(str, command)), check=True, **options)


class Pi:
    def __init__(self, machine: str = "aarch64") -> None:
        self.machine, self.folder = machine, ROOT / "build" / machine
        self.debian, self.triplet, self.emulator, self.cpu = MACHINES[machine]
        self.site = self.folder / "site"  # where the wheel is installed
        if not shutil.which(f"{self.triplet}-gcc"):
            raise SystemExit(f"this needs the packages gcc-{self.triplet} and libc6-dev-{self.debian}-cross")

    @cached_property
    def system(self) -> Path:
        """Debian's Python for the Pi, unpacked in a folder. Apt keeps its state there too, so it needs no root."""
        system, apt = self.folder / "system", self.folder / "apt"
        if not system.exists():
            for name in ("lists", "archives"):
                (apt / name / "partial").mkdir(parents=True, exist_ok=True)
            settings = {"APT::Architecture": self.debian, "APT::Architectures": self.debian}
            settings |= {"Dir::State": str(apt), "Dir::Cache": str(apt), "Dir::State::status": os.devnull}
            apt_get = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
            run(*apt_get, "update")
            packages = [PYTHON, f"lib{PYTHON}-dev", "libstdc++6"]
            run(*apt_get, "install", "--download-only", "--no-install-recommends", *packages)
            for package in (apt / "archives").glob("*.deb"):
                run("dpkg-deb", "--extract", package, apt / "unpacked")
            (apt / "unpacked").rename(system)
        return system

    def build(self) -> Path:
        """Setuptools takes the compiler, its flags and the files' names from the Pi's own sysconfig data."""
        data, include = f"_sysconfigdata__{self.triplet}", self.system / "usr" / "include"
        shutil.copy(self.system / "usr" / "lib" / PYTHON / f"{data}.py", self.folder)
        settings = {
            "PYTHONPATH": str(self.folder),
            "_PYTHON_SYSCONFIGDATA_NAME": data,
            "_PYTHON_HOST_PLATFORM": f"linux-{self.machine}",
            "CPPFLAGS": f"-I{include / PYTHON} -idirafter {include}",
        }
        command = [sys.executable, "-m", "build", "--wheel", "--no-isolation"]
        run(*command, cwd=ROOT, env=os.environ | settings, stdout=subprocess.DEVNULL)
        return max((ROOT / "dist").glob(f"*_{self.machine}.whl"), key=os.path.getmtime)

    def install(self, wheel: Path) -> None:
        """With its dependencies, for `python`."""
        shutil.rmtree(self.site, ignore_errors=True)
        platforms = [f"--platform={kind}_{self.machine}" for kind in ("linux", "manylinux2014", "manylinux_2_28")]
        run(sys.executable, "-m", "pip", "install", "-q", "--only-binary=:all:", *platforms, "-t", self.site, wheel)

    def python(self, *options: str) -> list[str]:
        """The command for the Pi's Python with the installed wheel, under an emulator with these options."""
        if not shutil.which(self.emulator):
            raise SystemExit("this needs the package qemu-user-static")
        machine = ["-cpu", self.cpu, "-L", str(self.system), "-E", f"PYTHONPATH={self.site}"]
        return [self.emulator, *machine, *options, str(self.system / "usr" / "bin" / PYTHON), "-P"]


def main() -> None:
    parser = ArgumentParser("python -m tools.cross", description=__doc__)
    parser.add_argument("machine", nargs="?", choices=MACHINES, default="aarch64", help="armv7l for a 32-bit system")
    parser.add_argument("--check", action="store_true", help="decode the example with the wheel, under emulation")
    args = parser.parse_args()
    if args.check and args.machine != "aarch64":
        parser.error("--check is for aarch64, as PyPI has no 32-bit numpy")
    pi = Pi(args.machine)
    print(wheel := pi.build())
    if args.check:
        pi.install(wheel)
        decode = ["-m", "rtasr", "decode", str(ROOT / "models" / "example.flac"), f"--phrase={PHRASE}"]
        print(heard := subprocess.check_output([*pi.python(), *decode], text=True), end="")
        if PHRASE not in heard:
            raise SystemExit("the wheel did not recognise the example")


if __name__ == "__main__":
    main()
