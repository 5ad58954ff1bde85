"""Without VNNI, x86 kernels add pairs of byte products in 16 bits, where they can clip."""

import shutil
from pathlib import Path

from support.program import missing

HAS_VNNI = any(
    flag in Path("/proc/cpuinfo").read_text().split() for flag in ("avx512_vnni", "avx_vnni")
)


def without_vnni():
    """Arguments that give the target a processor without VNNI."""
    if not HAS_VNNI:
        return []
    if not shutil.which("qemu-x86_64"):
        missing("qemu-x86_64 is not installed")
    return ["--launcher", "qemu-x86_64 -cpu Haswell"]
