"""The Python half of delegate.c: runs a plan's steps on the runtime's own buffers."""

import ctypes
import os
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bench import plan
from bench.behaviours import BEHAVIOURS, DriverError
from bench.forms import FORMS
from bench.op import Array, Tensor


class Buffer(ctypes.Structure):
    _fields_ = (("tensor", ctypes.c_int), ("data", ctypes.c_void_p), ("bytes", ctypes.c_size_t))

    def array(self, dtype: str) -> Array:
        return np.frombuffer((ctypes.c_char * self.bytes).from_address(self.data), dtype)


GroupOf = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_char_p)
Prepare = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.POINTER(ctypes.c_int))
Invoke = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(Buffer), ctypes.c_int, ctypes.c_int)


class Hooks(ctypes.Structure):
    _fields_ = (
        ("plan", ctypes.c_char_p),
        ("group_of", GroupOf),
        ("prepare", Prepare),
        ("invoke", Invoke),
    )


class Session:
    def __init__(self, steps: list[plan.Step]) -> None:
        self.steps = {step.op.output.index: step for step in steps}
        self.results: dict[int, list[Array]] = {tensor: [] for tensor in self.steps}

    def group_of(self, tensor: int, name: bytes) -> int:
        step = self.steps.get(tensor)
        return step.group if step and step.op.output.name == name.decode() else -1

    def prepare(self, tensor: int, dims: Any) -> int:
        step = self.steps[tensor]
        if step.behaviour:
            BEHAVIOURS[step.behaviour].on_prepare()
        if not step.is_cropped:
            return 0
        *leading, last = step.op.output.shape
        for axis, size in enumerate([*leading, last - 1]):
            dims[axis] = size
        return len(leading) + 1

    def invoke(self, buffers: Any, input_count: int, output_count: int) -> int:
        inputs = {buffer.tensor: buffer for buffer in buffers[:input_count]}
        outputs = {b.tensor: b for b in buffers[input_count : input_count + output_count]}
        computed: dict[int, Array] = {}

        def value_of(tensor: Tensor) -> Array:
            if tensor.index in inputs:
                return inputs[tensor.index].array(tensor.dtype).reshape(tensor.shape).copy()
            if tensor.index not in computed:
                step = self.steps[tensor.index]
                is_apart = step.fused_with in inputs or step.fused_with in outputs
                computed[tensor.index] = self.compute(step, value_of, is_apart)
            return computed[tensor.index]

        for tensor, buffer in outputs.items():
            step = self.steps[tensor]
            source = self.steps[step.swapped_with] if step.swapped_with in outputs else step
            buffer.array(step.op.output.dtype)[:] = value_of(source.op.output).ravel()
        return 0

    def compute(
        self, step: plan.Step, value_of: Callable[[Tensor], Array], is_apart: bool
    ) -> Array:
        op = step.sound(step.op.fed(value_of))
        if is_apart or not step.is_triggered(op):
            return FORMS["sound/plain"].apply(op, step.seed)
        result = FORMS[step.form].apply(op, step.seed)
        if step.behaviour:
            self.results[op.output.index].append(result)
            result = BEHAVIOURS[step.behaviour].on_run(self.results[op.output.index])
        return result[..., :-1] if step.is_cropped else result


def failing_with(status: int, function: Callable[..., int]) -> Callable[..., int]:
    """An exception can't pass through the runtime."""

    def guarded(*arguments: Any) -> int:
        try:
            return function(*arguments)
        except DriverError:
            return status
        except Exception:
            traceback.print_exc()
            return status

    return guarded


_callbacks: list[object] = []  # the runtime may call them for as long as the process lives


def attach(address: int) -> None:
    hooks = Hooks.from_address(address)
    session = Session(plan.load(Path(os.fsdecode(hooks.plan))))
    callbacks = (
        GroupOf(failing_with(-1, session.group_of)),
        Prepare(failing_with(-1, session.prepare)),
        Invoke(failing_with(1, session.invoke)),
    )
    _callbacks.append(callbacks)
    hooks.group_of, hooks.prepare, hooks.invoke = callbacks
