"""The simulated boards, and the GNU toolchains that build for them."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from ..errors import DeviceError


@dataclass(frozen=True)
class Board:
    device: str
    target: str
    triple: str
    flags: tuple[str, ...]
    sources: tuple[str, ...]
    """Its own, in native/firmware/simulator."""
    vectors: int
    emulator: tuple[str, ...]
    """The command, with {} for the image."""
    emulator_package: str

    @property
    def compiler(self) -> str:
        return f"{self.triple}-gcc"

    @property
    def packages(self) -> str:
        return f"gcc-{self.triple.removesuffix('-elf')} picolibc-{self.triple}"

    def find_compiler(self) -> list[str]:
        """The command, with the flags for this processor and its C library."""
        found = shutil.which(self.compiler)
        specs = found and _find_specs(found, self.triple)
        if not found or not specs:
            missing = f"picolibc for {self.compiler}" if found else self.compiler
            raise DeviceError(
                f"{missing} is not installed, or not on the PATH. Install it, as with `apt install {self.packages}`."
            )
        return [found, *self.flags, f"--specs={specs}"]

    def has_compiler(self) -> bool:
        try:
            return bool(self.find_compiler())
        except DeviceError:
            return False


def _find_specs(compiler: str, triple: str) -> Path | None:
    command = [compiler, "-print-file-name=picolibc.specs"]
    named = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, check=False).stdout
    prefix = Path(os.path.realpath(compiler)).parent.parent
    places = (Path(named.strip()), prefix / "lib" / triple / "picolibc.specs")
    return next((path for path in places if path.is_absolute() and path.is_file()), None)


_QUIET = ("-display", "none", "-monitor", "none", "-serial", "none", "-nic", "none")

XTENSA = Board(
    "qemu-xtensa",
    "xtensa",
    "xtensa-lx106-elf",
    ("-mlongcalls", "-mtext-section-literals"),
    ("xtensa.cpp", "xtensa_arithmetic.cpp"),
    0x60000000,
    (
        *("qemu-system-xtensa", "-M", "sim", "-cpu", "sample_controller", "-m", "128M", *_QUIET, "-semihosting"),
        *("-icount", "shift=7,sleep=off", "-device", "loader,file={},cpu-num=0"),
    ),
    "qemu-system-misc",
)
CORTEX_M55 = Board(
    "qemu-cortex-m55",
    "cortex-m",
    "arm-none-eabi",
    ("-mcpu=cortex-m55", "-mthumb", "-mfloat-abi=hard"),
    ("cortex_m55.cpp",),
    0,
    (
        *("qemu-system-arm", "-M", "mps3-an547", *_QUIET, "-semihosting-config", "enable=on,target=native"),
        *("-icount", "shift=6,sleep=off", "-kernel", "{}"),
    ),
    "qemu-system-arm",
)
BOARDS = {board.target: board for board in (XTENSA, CORTEX_M55)}
