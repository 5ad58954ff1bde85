"""The vector loops are chosen for the processor and give the scalar code's bits, under qemu."""

import os
import shutil
import subprocess

import pytest
from support.program import ROOT, missing

SOURCES = [ROOT / "tests/unit/simd_driver.c", *sorted((ROOT / "src/oracle/simd").glob("*.c"))]
FLAGS = ["-std=c11", "-O2", "-Wall", "-Werror", "-ffp-contract=off", "-static", f"-I{ROOT}/src"]


def build(architecture, folder):
    compiler, emulator = f"{architecture}-linux-gnu-gcc", f"qemu-{architecture}"
    for tool in (compiler, emulator):
        if not shutil.which(tool):
            missing(f"{tool} is not installed")
    driver = folder / "simd_driver"
    subprocess.run([compiler, *FLAGS, *SOURCES, "-lm", "-o", driver], check=True)

    def run(processor, wanted=""):
        command = [emulator, "-cpu", processor, driver]
        environment = {**os.environ, "OPBLAME_SIMD": wanted}
        done = subprocess.run(command, capture_output=True, text=True, env=environment, check=True)
        return done.stdout

    return run


def test_neon_gives_the_scalar_bits(tmp_path):
    assert build("aarch64", tmp_path)("cortex-a53") == "neon: 0 differ\n"


@pytest.fixture(scope="module")
def run_on_x86(tmp_path_factory):
    return build("x86_64", tmp_path_factory.mktemp("x86"))


@pytest.mark.parametrize(
    ("processor", "wanted", "chosen"),
    [("Haswell", "avx512", "avx2"), ("Haswell", "scalar", "scalar"), ("Nehalem", "", "scalar")],
)
def test_x86_uses_only_what_the_processor_has(run_on_x86, processor, wanted, chosen):
    assert run_on_x86(processor, wanted) == f"{chosen}: 0 differ\n"
