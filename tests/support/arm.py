"""LiteRT for 64-bit Arm, as a backend that runs under QEMU."""

import shutil
import sys
from pathlib import Path

from support.program import missing

LIBRARY = Path(sys.prefix) / "arm64" / "ai_edge_litert" / "libLiteRt.so"
ARM_ROOT = Path(sys.prefix) / "arm64-root"


def arm_builtin_kernels():
    if not (shutil.which("qemu-aarch64") and LIBRARY.exists() and ARM_ROOT.exists()):
        missing(
            "QEMU or LiteRT for Arm is not installed; run tools/setup.sh and tools/setup_arm.sh"
        )
    return f"litert:cpu,lib={LIBRARY},launcher=qemu-aarch64 -cpu cortex-a76 -L {ARM_ROOT}"
