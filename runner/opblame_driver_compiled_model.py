"""LiteRT's CompiledModel on an accelerator. From Python it can't tell what runs where."""

from __future__ import annotations

import importlib
import math
import os
import sys
from typing import TYPE_CHECKING

from opblame_runner import Port, Request, Stopwatch

if TYPE_CHECKING:
    from opblame_runner import Array, Fields


class Driver:
    runtime = "LiteRT"

    def __init__(self) -> None:
        self.api = importlib.import_module("ai_edge_litert.compiled_model")
        self.version: str = sys.modules["ai_edge_litert"].__version__

    def load(self, request: Request) -> Fields:
        hardware = self.api.HardwareAccelerator
        options = self.api.Options(hardware.CPU | getattr(hardware, request.variant.upper()))
        options.cpu_options.num_threads = request.threads
        device = request.options.get("device", "npu")
        if request.variant == "gpu":
            options.gpu_options.enforce_f32 = request.options.get("precision") == "fp32"
        else:
            intel = options.intel_openvino_options
            intel.graph_backend = intel.GRAPH_BACKEND[device.upper()]
            # On a CPU that has bfloat16 OpenVINO uses it unasked, and the plugin loses any hint.
            os.environ.setdefault("OV_CPU_MAX_ISA", "AVX512_CORE_VNNI")
        self.request = request
        self.model = self.api.CompiledModel.from_buffer(request.model, options=options)
        # Intel's own buffers need the NPU's driver; those of a model on the CPU work anywhere.
        self.lender = (
            self.model if device == "npu" else self.api.CompiledModel.from_buffer(request.model)
        )
        self.index = self.model.get_signature_index(request.signature) if request.signature else 0
        self.signature = self.model.get_signature_by_index(self.index)
        self.shapes: list[list[int]] | None = None
        return []

    def slots(self, side: str, ports: list[Port]) -> list[int]:
        """Each port's place in the signature."""
        if not self.request.signature:
            return list(range(len(ports)))
        return [self.signature[side].index(port.name) for port in ports]

    def resize(self, shapes: list[list[int]]) -> None:
        for model in {self.model, self.lender}:
            for position, slot in enumerate(self.slots("inputs", self.request.inputs)):
                if shapes[position]:
                    model.resize_input_tensor(slot, shapes[position], self.index, strict=False)
        self.inputs = self.lender.create_input_buffers(self.index)
        self.outputs = self.lender.create_output_buffers(self.index)
        self.shapes = shapes

    def run(self, inputs: list[Array], stopwatch: Stopwatch) -> list[Array]:
        shapes = [list(array.shape) for array in inputs]
        if shapes != self.shapes:
            self.resize(shapes)
        for position, slot in enumerate(self.slots("inputs", self.request.inputs)):
            self.inputs[slot].write(inputs[position])
        with stopwatch.running():
            self.model.run_by_index(self.index, self.inputs, self.outputs)
        results = []
        for position, slot in enumerate(self.slots("outputs", self.request.outputs)):
            shape = self.outputs[slot].get_tensor_details()["shape"]
            dtype = self.request.outputs[position].dtype
            results.append(self.outputs[slot].read(math.prod(shape), dtype).reshape(shape))
        return results
