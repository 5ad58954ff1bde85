"""Runs the fuzz targets for a while each: python tests/fuzz/fuzzing.py BUILD SECONDS [TARGET...]

What they learn stays in BUILD/fuzz/corpus, and inputs that fail go to BUILD/fuzz/findings.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
TARGETS = ["log", "protocol", "array", "trace", "dump", "tflite", "onnx"]
LIMITS = ["-max_len=18000", "-timeout=60", "-malloc_limit_mb=1024", "-rss_limit_mb=3072"]


def write_seeds(folder, is_thorough):
    """A folder for each target, and `models`."""
    sys.path += [str(TESTS / name) for name in ("", "../tools", "ops", "onnx", "place")]
    import model_seeds
    import parcel_seeds

    with tempfile.TemporaryDirectory() as scratch:
        seeds = parcel_seeds.make(folder / "models", Path(scratch), is_thorough)
    for target, files in (seeds | model_seeds.make(is_thorough)).items():
        (folder / target).mkdir(exist_ok=True)
        for number, data in enumerate(files):
            (folder / target / f"{number:04}").write_bytes(data)


def fuzz(programs, target, seeds, work, *options, **how):
    corpus, findings = work / "corpus" / target, work / "findings"
    corpus.mkdir(parents=True, exist_ok=True)
    findings.mkdir(exist_ok=True)
    command = [programs / f"fuzz_{target}", corpus, seeds / target, *LIMITS, *options]
    command.append(f"-artifact_prefix={findings}/{target}-")
    environment = {
        **os.environ,
        "OB_FUZZ_MODELS": str(seeds / "models"),
        "UBSAN_OPTIONS": "print_stacktrace=1",
    }
    return subprocess.run(command, env=environment, **how)


def main():
    folder, seconds, targets = Path(sys.argv[1]).resolve() / "fuzz", sys.argv[2], sys.argv[3:]
    write_seeds(folder / "seeds", is_thorough=True)
    options = [f"-max_total_time={seconds}", "-print_final_stats=1"]
    failed = [
        target
        for target in targets or TARGETS
        if fuzz(folder, target, folder / "seeds", folder, *options).returncode
    ]
    if failed:
        sys.exit(f"{', '.join(failed)} failed on the inputs in {folder / 'findings'}")


if __name__ == "__main__":
    main()
