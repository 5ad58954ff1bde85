"""What the delegate is told: the ops to take, and how to compute each."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.op import Op

NO_TENSOR = -2  # the runtime uses -1 for an absent operand


@dataclass(frozen=True)
class Step:
    op: Op
    form: str = "sound/plain"
    seed: int = 0
    rounding: str = "double"
    behaviour: str | None = None
    above: float | None = None  # it goes wrong only when `loudness` is above this
    fused_with: int = NO_TENSOR  # a tensor: it goes wrong only while nobody else reads that
    swapped_with: int = NO_TENSOR  # a tensor: the two get each other's values
    is_cropped: bool = False  # the result loses the last entry of its last axis
    group: int = 0  # steps of one group share a partition

    def sound(self, op: Op) -> Op:
        return op.with_habits(rounding=self.rounding)

    def is_triggered(self, op: Op) -> bool:
        return self.above is None or loudness(op) > self.above


def loudness(op: Op) -> float:
    return float(np.abs(op.inputs[0].real()).mean())


def save(steps: list[Step], path: Path) -> None:
    path.write_text(json.dumps([vars(step) | {"op": step.op.to_json()} for step in steps]))


def load(path: Path) -> list[Step]:
    return [Step(**row | {"op": Op.from_json(row["op"])}) for row in json.loads(path.read_text())]
