"""TensorFlow Lite Micro. It prints its reasons, and raises only that it failed."""

from __future__ import annotations

import contextlib
import importlib
import sys
from typing import TYPE_CHECKING

from opblame_runner import Request, RunnerError, Stopwatch, tidy

if TYPE_CHECKING:
    from opblame_runner import Array, Fields


class Driver:
    runtime = "TensorFlow Lite Micro"

    def __init__(self) -> None:
        self.api = importlib.import_module("tflite_micro.python.tflite_micro.runtime")
        self.version: str = getattr(sys.modules["tflite_micro"], "__version__", "")

    def load(self, request: Request) -> Fields:
        if request.graph:
            hint = "export this signature as a model of its own"
            raise RunnerError("unsupported", "TFLM runs only a model's first graph", hint)
        # Room for every tensor at once, with wide accumulators, unpacked weights and bookkeeping.
        # Pages that are never touched cost nothing; TFLM keeps its offsets in 32 bits.
        arena = min(9 * request.memory + 16 * len(request.model) + (16 << 20), (1 << 31) - 16)
        try:
            self.interpreter = self.api.Interpreter.from_bytes(request.model, arena_size=arena)
        except RuntimeError as error:
            raise RunnerError("unsupported", tidy(error), in_log=True) from error
        for index, port in enumerate(request.inputs):
            stored = self.interpreter.get_input_details(index)["shape"].tolist()
            if stored != port.shape:
                message = f"TFLM can't resize input {index} from {stored} to {port.shape}"
                hint = "export the model with that shape, or leave out --shape"
                raise RunnerError("unsupported", message, hint)
        self.output_count = len(request.outputs)
        return []

    def run(self, inputs: list[Array], stopwatch: Stopwatch) -> list[Array]:
        for index, array in enumerate(inputs):
            self.interpreter.set_input(array, index)
        status = None
        with stopwatch.running(), contextlib.suppress(RuntimeError):
            status = self.interpreter.invoke() or 0
        if status != 0:
            raise RunnerError("failed", "TFLM failed to run the model", in_log=True)
        return [self.interpreter.get_output(index) for index in range(self.output_count)]
