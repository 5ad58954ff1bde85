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
    numbers: str  # "integer", "float" or "any"
    same_as: tuple[str, ...]  # causes that describe these very bytes too, whatever the op

    def suits(self, op: Op) -> bool:
        numbers = "integer" if op.is_quantized else "float"
        return op.kind in self.kinds and self.numbers in ("any", numbers)

    def apply(self, op: Op, seed: int) -> Array:
        with np.errstate(all="ignore"):
            result = self.kernel(op, np.random.default_rng(seed))
            result = compute(result) if isinstance(result, Op) else result
            return np.ascontiguousarray(result).astype(op.output.dtype).reshape(op.output.shape)


FORMS: dict[str, Form] = {}


def form(
    cause: str, kinds: Iterable[str] = KERNELS, numbers: str = "any", same_as: Iterable[str] = ()
) -> Callable[[Kernel], Kernel]:
    def register(kernel: Kernel) -> Kernel:
        name = f"{cause}/{kernel.__name__.replace('_', '-')}"
        FORMS[name] = Form(cause, name, kernel, tuple(kinds), numbers, tuple(same_as))
        return kernel

    return register
