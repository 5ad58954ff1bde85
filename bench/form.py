"""A form is one way for the delegate to compute an op: broken, or sound but unusual."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from bench.kernels import KERNELS, compute
from bench.op import Array, Op

Random = np.random.Generator
# Gives the result, or a changed op for the sound kernel. `Random` starts alike on every call.
Kernel = Callable[[Op, Random], Array | Op]


class InapplicableError(Exception):
    """The form makes no sense for this op."""


def need(condition: object) -> None:
    if not condition:
        raise InapplicableError


@dataclass(frozen=True)
class Form:
    cause: str
    name: str
    kernel: Kernel
    kinds: tuple[str, ...]
    numbers: str  # "integer" (quantised), "float", "any" of the two, or "plain" integers
    same_as: tuple[str, ...]  # causes that describe these very bytes too, whatever the op
    only: str | None  # the one format that has ops for it
    sees_file_order: bool  # of the axes; otherwise channels are last

    def suits(self, op: Op) -> bool:
        is_any = self.numbers == "any" and op.numbers != "plain"
        return op.kind in self.kinds and (is_any or self.numbers == op.numbers)

    def apply(self, op: Op, seed: int) -> Array:
        with np.errstate(all="ignore"):
            given = op if self.sees_file_order else op.reordered()
            result = self.kernel(given, np.random.default_rng(seed))
            result = compute(result) if isinstance(result, Op) else result
            result = result if self.sees_file_order else op.output.as_in_file(result)
            return np.ascontiguousarray(result).astype(op.output.dtype).reshape(op.output.shape)


FORMS: dict[str, Form] = {}


def form(
    cause: str,
    kinds: Iterable[str] = KERNELS,
    numbers: str = "any",
    same_as: Iterable[str] = (),
    only: str | None = None,
    sees_file_order: bool = False,
) -> Callable[[Kernel], Kernel]:
    def register(kernel: Kernel) -> Kernel:
        name = f"{cause}/{kernel.__name__.replace('_', '-')}"
        FORMS[name] = Form(
            cause, name, kernel, tuple(kinds), numbers, tuple(same_as), only, sees_file_order
        )
        return kernel

    return register
