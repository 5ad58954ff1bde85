"""One op with its operands, and the habits of the kernel that is to compute it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

Array = Any
Values = dict[int, Array]  # by tensor index


@dataclass(frozen=True)
class Tensor:
    index: int
    name: str
    dtype: str
    shape: list[int]
    scales: list[float]  # empty unless it is quantised
    zero_point: int
    data: Array = None
    order: list[int] | None = None  # of its axes for the kernels, if the file has another

    @property
    def scale(self) -> float:
        return self.scales[0]

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    def reordered(self) -> "Tensor":
        if self.order is None:
            return self
        data = None if self.data is None else self.data.transpose(self.order)
        return replace(self, shape=[self.shape[a] for a in self.order], data=data, order=None)

    def as_in_file(self, values: Array) -> Array:
        """From the kernels' order of axes."""
        values = np.reshape(values, self.reordered().shape)
        return values if self.order is None else values.transpose(np.argsort(self.order))

    def centred(self) -> Array:
        return self.data.astype(np.int64) - self.zero_point if self.scales else self.data

    def real(self) -> Array:
        return self.centred().astype(np.float32) * np.float32(self.scale if self.scales else 1)


def saturate(values: Array, dtype: str) -> Array:
    return np.clip(values, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def plain_sum(_op: "Op", patches: Array, weights: Array) -> Array:
    return patches @ weights


@dataclass(frozen=True)
class Habits:
    """Where kernels differ. The defaults are sound."""

    rounding: str = "double"  # see rounding.py
    # [groups, positions, terms] by [groups, terms, channels], both less their zero points.
    accumulate: Callable[["Op", Array, Array], Array] = plain_sum
    accumulator: Callable[[Array], Array] = np.asarray  # what becomes of a finished sum
    narrow: Callable[[Array, str], Array] = saturate
    border: float | str | None = None  # a stored value, or "edge"
    leading_pad: Callable[[int], int] | None = None  # from the total

    summed: Callable[[int], Array] = lambda count: np.ones(count, bool)  # which terms of a window


@dataclass(frozen=True)
class Op:
    index: int
    kind: str
    options: dict[str, Any]  # as TFLite's schema module names them, if it has them
    inputs: list[Tensor]
    output: Tensor
    # Where several nodes state one integer op: the others, and the names of the floats inside.
    company: list[int] = field(default_factory=list)
    inner: list[str] = field(default_factory=list)
    habits: Habits = field(default_factory=Habits)

    @property
    def is_quantized(self) -> bool:
        return bool(self.output.scales)

    @property
    def numbers(self) -> str:
        return (
            "integer" if self.is_quantized else "plain" if "int" in self.output.dtype else "float"
        )

    def reordered(self) -> "Op":
        """The same op with its channels last, as the kernels take it."""
        inputs = [tensor.reordered() for tensor in self.inputs]
        return replace(self, inputs=inputs, output=self.output.reordered())

    def with_input(self, position: int, **changes: Any) -> "Op":
        inputs = list(self.inputs)
        inputs[position] = replace(inputs[position], **changes)
        return replace(self, inputs=inputs)

    def with_output(self, **changes: Any) -> "Op":
        return replace(self, output=replace(self.output, **changes))

    def with_options(self, **changes: Any) -> "Op":
        return replace(self, options=self.options | changes)

    def with_habits(self, **changes: Any) -> "Op":
        return replace(self, habits=replace(self.habits, **changes))

    def fed(self, value_of: Callable[[Tensor], Array]) -> "Op":
        return replace(self, inputs=[replace(t, data=value_of(t)) for t in self.inputs])

    def to_json(self) -> dict[str, Any]:
        return {
            "index": self.index,
            "kind": self.kind,
            "options": self.options,
            "inputs": [vars(tensor) for tensor in self.inputs],
            "output": vars(self.output),
            "company": self.company,
            "inner": self.inner,
        }

    @staticmethod
    def from_json(fields: dict[str, Any]) -> "Op":
        inputs = [Tensor(**tensor) for tensor in fields["inputs"]]
        output = Tensor(**fields["output"])
        return replace(Op(**fields), inputs=inputs, output=output)
