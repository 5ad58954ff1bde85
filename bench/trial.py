"""Puts one case before opblame, live and as a dump."""

import json
import os
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.cases import Case, draw_case
from bench.score import Report, Score, score_report

ROOT = Path(__file__).resolve().parents[1]
HANG_TIMEOUT = 4  # seconds; a Python runner must be able to start in that time


@dataclass(frozen=True)
class Outcome:
    mode: str  # "live" or "dump"
    command: str
    score: Score


class Workshop:
    """A folder with the delegate, the models and a subfolder for each case."""

    def __init__(self, folder: Path, program: Path, seed: int) -> None:
        self.folder, self.program, self.seed = folder.resolve(), program.resolve(), seed
        self.library = self.folder / "libfaulty.so"
        self.written: set[Path] = set()
        (self.folder / "models").mkdir(parents=True, exist_ok=True)
        root = f"-DSOURCE_ROOT={json.dumps(str(ROOT), ensure_ascii=False)}"
        flags = ["-shared", "-fPIC", "-D_GNU_SOURCE", "-Wall", "-Wextra", root]
        source = ROOT / "bench" / "delegate.c"
        subprocess.run(["cc", *flags, "-o", self.library, source, "-ldl"], check=True)

    def draw(self, name: str) -> Case:
        (self.folder / name).mkdir(parents=True, exist_ok=True)
        return draw_case(name, self.seed, self.library, self.folder / name / "plan.json")

    def subject_files(self, case: Case) -> tuple[Path, Path]:
        subject = case.subject
        model = self.folder / "models" / f"{subject.name}.tflite"
        inputs = model.with_name(f"{subject.name}-inputs{subject.input_seed}.npz")
        if inputs not in self.written:
            self.written.add(inputs)
            model.write_bytes(subject.network.content)
            arrays = {
                f"{n}/t{port.index}": array
                for n, sample in enumerate(subject.samples)
                for port, array in zip(subject.network.inputs, sample, strict=True)
            }
            np.savez(inputs, **arrays)
        return model, inputs

    def write_dump(self, case: Case, path: Path) -> None:
        network = case.subject.network
        arrays = {
            f"{n}/t{index}": array
            for n, run in enumerate(case.dump)
            for index, array in run.items()
            if index not in network.constants | network.decoders.keys()
        }
        np.savez(path, **arrays)

    def diff(self, arguments: list[str]) -> Report:
        settings = {"OPBLAME_PYTHON": sys.executable, "ASAN_OPTIONS": "exitcode=99"}
        done = subprocess.run(
            [*arguments, "--threads", "1", "--json", "-"],
            capture_output=True,
            text=True,
            env=os.environ | settings | {"UBSAN_OPTIONS": "exitcode=99"},
            timeout=900,
        )
        if done.returncode in (0, 1, 3) and done.stdout:
            return dict(json.loads(done.stdout))
        summary = " ".join(done.stderr.split())[:300]
        return {"verdict": f"exit {done.returncode}", "summary": summary, "findings": [], "ops": []}

    def judge(self, name: str, case: Case, keeps_dump: bool) -> list[Outcome]:
        model, inputs = self.subject_files(case)
        plan, dump = self.folder / name / "plan.json", self.folder / name / "dump.npz"
        live = [f"litert:external,via=python,delegate={self.library},plan={plan}", "-i", inputs]
        if any(fault.causes[0] == "hang" for fault in case.faults):
            live += ["--timeout", HANG_TIMEOUT]
        modes = {"live": live}
        if case.dump:
            self.write_dump(case, dump)
            modes["dump"] = [f"dump:{dump}"]
        outcomes, decoders = [], set(case.subject.network.decoders.values())
        for mode, backend in modes.items():
            arguments = list(map(str, [self.program, "diff", model, "--on", *backend]))
            score = score_report(self.diff(arguments), case.faults, decoders)
            outcomes.append(Outcome(mode, shlex.join(arguments), score))
        if not keeps_dump and not outcomes[-1].score.misses:
            dump.unlink(missing_ok=True)
        return outcomes
