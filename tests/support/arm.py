"""LiteRT's builtin kernels for 64-bit Arm, as a backend that runs under QEMU."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from support.program import ROOT, missing
from support.runners import script

COMPILER, EMULATOR = "aarch64-linux-gnu-gcc", "qemu-aarch64"
LIBRARY = Path(sys.prefix) / "arm64" / "ai_edge_litert" / "libLiteRt.so"

# The library reads this file, and crashes on the host's. It describes a Cortex-A76.
CPU_INFO = """\
processor	: 0
Features	: fp asimd aes pmull sha1 sha2 crc32 atomics fphp asimdhp asimdrdm asimddp
CPU implementer	: 0x41
CPU architecture: 8
CPU variant	: 0x4
CPU part	: 0xd0b
CPU revision	: 1

"""


def arm_root(folder):
    """What QEMU puts in place of the host's libraries and /proc/cpuinfo."""
    (folder / "proc").mkdir(parents=True)
    (folder / "proc" / "cpuinfo").write_text(CPU_INFO)
    (folder / "lib").symlink_to("/usr/aarch64-linux-gnu/lib")
    return folder


def arm_builtin_kernels(folder):
    """An `exec:` backend. Its script adds the variant to opblame's first message."""
    if not (shutil.which(COMPILER) and shutil.which(EMULATOR) and LIBRARY.exists()):
        missing("the cross compiler, QEMU or LiteRT for Arm is not installed; run tools/setup.sh")
    runner = folder / "opblame-runner"
    sources = sorted((ROOT / "runner").glob("*.c"))
    subprocess.run([COMPILER, "-D_GNU_SOURCE", "-o", runner, *sources], check=True)
    command = [EMULATOR, "-cpu", "cortex-a76", "-L", arm_root(folder / "root")]
    command += [runner, "compiled-model", LIBRARY]
    return script(
        folder / "arm",
        f"""
        #!/bin/bash
        requests() {{ read -r kind && printf '%s\\nvariant 3\\ncpu\\n' "$kind" && exec cat; }}
        exec {shlex.join(map(str, command))} < <(requests)
        """,
    )
