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

HANG_TIMEOUT = 4  # seconds; a Python runner must be able to start in that time


@dataclass(frozen=True)
class Outcome:
    mode: str  # "live" or "dump"
    command: str
    score: Score


class Workshop:
    """A folder with the models of one format, and a subfolder for each case."""

    def __init__(self, folder: Path, program: Path, seed: int, model_format: str) -> None:
        self.folder, self.program = folder.resolve() / model_format, program.resolve()
        self.seed, self.format = seed, model_format
        self.written: set[Path] = set()
        (self.folder / "models").mkdir(parents=True, exist_ok=True)

    def draw(self, name: str) -> Case:
        (self.folder / name).mkdir(parents=True, exist_ok=True)
        return draw_case(name, self.seed, self.format, self.folder / name / "plan.json")

    def subject_files(self, case: Case) -> tuple[Path, Path]:
        subject = case.subject
        model = self.folder / "models" / f"{subject.name}.{self.format}"
        inputs = model.with_name(f"{subject.name}-inputs{subject.input_seed}.npz")
        if inputs not in self.written:
            self.written.add(inputs)
            model.write_bytes(subject.network.content)
            arrays = {
                f"{n}/{subject.network.key(port.index)}": array
                for n, sample in enumerate(subject.samples)
                for port, array in zip(subject.network.inputs, sample, strict=True)
            }
            np.savez(inputs, **arrays)
        return model, inputs

    def write_dump(self, case: Case, path: Path) -> None:
        network = case.subject.network
        arrays = {
            f"{n}/{network.key(index)}": array
            for n, run in enumerate(case.dump)
            for index, array in run.items()
            if network.is_dumped(index)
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

    def judge(self, name: str, case: Case, only: str | None, keeps_dump: bool) -> list[Outcome]:
        model, inputs = self.subject_files(case)
        plan, dump = self.folder / name / "plan.json", self.folder / name / "dump.npz"
        live = [case.subject.network.backend(plan), "-i", inputs]
        if any(fault.causes[0] == "hang" for fault in case.faults):
            live += ["--timeout", HANG_TIMEOUT]
        modes = {"live": live}
        if case.dump:
            self.write_dump(case, dump)
            modes["dump"] = [f"dump:{dump}"]
        outcomes, decoders = [], set(case.subject.network.decoders.values())
        decoders.update(*(step.op.company for step in case.steps if case.faults))
        for mode, backend in modes.items():
            if only not in (None, mode):
                continue
            arguments = list(map(str, [self.program, "diff", model, "--on", *backend]))
            score = score_report(self.diff(arguments), case.faults, decoders)
            outcomes.append(Outcome(mode, shlex.join(arguments), score))
        if not keeps_dump and not any(outcome.score.misses for outcome in outcomes):
            dump.unlink(missing_ok=True)
        return outcomes
