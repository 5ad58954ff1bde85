"""The program under test, and the files that the rows make once and keep."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from PIL import Image

from bench.network import ROOT
from bench.speed.measure import Cost, Invalid, measure_success

CORPUS = ROOT.parent / "shared" / "corpus"
PHOTOS = CORPUS / "inputs" / "images"
Result = TypeVar("Result")


@dataclass
class Workplace:
    program: Path
    folder: Path
    repeats: int

    def file(self, name: str, write: Callable[[Path], None]) -> Path:
        path = self.folder / name
        if not path.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            partial = path.with_name(f"partial-{name}")
            write(partial)
            partial.rename(path)
        return path

    def crops(self, count: int, side: int, dtype: str) -> Path:
        """A stack of different crops of the photos: bytes, or floats from -1 to 1."""

        def write(path: Path) -> None:
            random = np.random.default_rng(0)
            photos = [
                np.asarray(Image.open(photo).convert("RGB").resize((side * 3 // 2,) * 2))
                for photo in sorted(PHOTOS.iterdir())
            ]
            stack = np.empty((count, 1, side, side, 3), dtype)
            for index, (top, left) in enumerate(random.integers(0, side // 2, (count, 2))):
                crop = photos[index % len(photos)][top : top + side, left : left + side]
                stack[index] = crop if dtype == "uint8" else crop / 127.5 - 1
            np.save(path, stack)

        return self.file(f"crops-{count}-{side}-{dtype}.npy", write)

    def in_turn(self, *runs: Callable[[], Result]) -> list[tuple[Result, ...]]:
        """Each one's results. They take turns, so that a slow spell of the machine meets all."""
        return list(zip(*([run() for run in runs] for _ in range(self.repeats)), strict=True))

    def fastest(self, *runs: Callable[[], Cost]) -> list[Cost]:
        return [min(costs, key=lambda cost: cost.wall) for costs in self.in_turn(*runs)]

    def diff(self, model: Path, on: str, samples: int, *options: object) -> Cost:
        """One run on a sound backend, which must have done the whole job."""
        command = [self.program, "diff", model, "--on", on, "--samples", samples, "--json", "-"]
        cost = measure_success([*command, *options])
        shortfall = find_shortfall(json.loads(cost.output), samples)
        if shortfall:
            raise Invalid(f"diff of {model.name} on {on}: {shortfall}")
        return cost


def find_shortfall(report: dict[str, Any], samples: int) -> str | None:
    always_judged = 32
    unchecked = sum(op["status"] == "unchecked" for op in report["ops"])
    if report["verdict"] not in ("identical", "rounding"):
        return f"the verdict is {report['verdict']}"
    if unchecked or not report["ops"]:
        return f"{unchecked} of {len(report['ops'])} ops are unchecked"
    if report["samples"] != samples:
        return f"{report['samples']} of {samples} samples were screened"
    if report["samples_judged"] < min(samples, always_judged):
        return f"only {report['samples_judged']} samples were judged"
    return None
