"""What one core of this machine can multiply, measured by peak.c."""

import functools
import platform
import subprocess
import tempfile
from pathlib import Path


@functools.cache
def peak_gmac() -> dict[str, float]:
    """By precision. Without byte dot products, an exact int8 product is at best twice as fast as a float one."""
    native = "-march=native" if platform.machine() == "x86_64" else "-mcpu=native"
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "peak")
        subprocess.run(["cc", "-O2", native, Path(__file__).with_suffix(".c"), "-o", program], check=True)
        floats, integers = map(float, subprocess.check_output([program]).split())
    return {"fp32": floats, "int8": integers or 2 * floats}
