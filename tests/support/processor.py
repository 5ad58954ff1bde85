"""Without VNNI, x86 kernels add pairs of byte products in 16 bits, where they can clip."""

import shutil
from pathlib import Path

from support.program import assert_sound, missing

FLAGS = set(Path("/proc/cpuinfo").read_text().split())
HAS_VNNI = bool(FLAGS & {"avx512_vnni", "avx_vnni"})
HAS_AVX512 = "avx512f" in FLAGS


def assert_sound_but_for_saturation(report):
    """Only a processor without VNNI may have faults, and then all are that one, proven."""
    faults = [finding for finding in report["findings"] if finding["severity"] == "fault"]
    if HAS_VNNI or not faults:
        assert_sound(report)
        return
    assert {(fault["cause"], fault["confidence"]) for fault in faults} == {("saturation", "proven")}
    assert all(op["status"] != "unchecked" for op in report["ops"])


def without_vnni():
    """Arguments that give the target a processor without VNNI."""
    if not HAS_VNNI:
        return []
    if not shutil.which("qemu-x86_64"):
        missing("qemu-x86_64 is not installed")
    return ["--launcher", "qemu-x86_64 -cpu Haswell"]
