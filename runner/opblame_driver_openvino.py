"""OpenVINO's Core, for ONNX and TFLite models."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from opblame_runner import Request, RunnerError, Stopwatch, numpy_type, step, tidy

if TYPE_CHECKING:
    from opblame_runner import Array, Fields


class Driver:
    runtime = "OpenVINO"
    PRECISION = "INFERENCE_PRECISION_HINT"

    def __init__(self) -> None:
        self.api = importlib.import_module("openvino")
        self.version: str = self.api.__version__.partition("-")[0]
        self.core = self.api.Core()

    def load(self, request: Request) -> Fields:
        if request.graph:
            hint = "export this signature as a model of its own"
            raise RunnerError("unsupported", "OpenVINO runs only a model's first graph", hint)
        self.request, self.device = request, request.variant or "CPU"
        if request.format == "tflite":  # its frontend reads only files
            self.model = self.core.read_model(request.store("model.tflite", request.model))
        else:
            with request.in_folder():
                self.model = self.core.read_model(request.model)
        # OpenVINO moves and merges names, so order decides wherever it has kept all ports.
        self.sources = list(range(len(request.inputs)))
        if len(self.model.inputs) != len(request.inputs):
            order = [port.tensor for port in request.inputs]
            self.sources = [
                min(order.index(name) for name in port.names if name in order)
                for port in self.model.inputs
            ]
        shapes = [request.inputs[source].shape for source in self.sources]
        if self.takes(shapes) and "NPU" not in self.device:
            with contextlib.suppress(RuntimeError):
                return self.build()
        self.model.reshape(dict(enumerate(map(self.api.PartialShape, shapes))))
        return self.build()

    def takes(self, shapes: list[list[int]]) -> bool:
        return all(
            port.partial_shape.compatible(self.api.PartialShape(shapes[index]))
            for index, port in enumerate(self.model.inputs)
        )

    def compile(self, device: str, options: dict[str, str]) -> Any:
        defaults = {
            "CPU": {"INFERENCE_NUM_THREADS": str(self.request.threads)},
            "AUTO": {"ENABLE_STARTUP_FALLBACK": "NO", "ENABLE_RUNTIME_FALLBACK": "NO"},
        }
        return self.core.compile_model(
            self.model, device, {**defaults.get(device.partition(":")[0], {}), **options}
        )

    def build(self) -> Fields:
        options, fields = self.request.options, []
        wanted = self.device.rpartition(":")[2].partition(",")[0].partition("(")[0]

        def is_wanted(name: str) -> bool:
            return wanted in ("AUTO", name, f"{name}.0") or name == f"{wanted}.0"

        try:
            compiled = self.compile(self.device, options)
        except RuntimeError as error:
            present = self.core.available_devices
            if not any(map(is_wanted, present)):
                reason = (
                    f"OpenVINO finds no {wanted} here, only {', '.join(present)}: {tidy(error)}"
                )
                fields.append(("fallback", reason))
            elif options and "property" in str(error).lower():
                hint = "check the backend's options against the device's properties"
                raise RunnerError(
                    "missing", f"OpenVINO refuses an option: {tidy(error)}", hint
                ) from error
            else:
                raise
            compiled = self.compile(
                "CPU", {k: v for k, v in options.items() if k == self.PRECISION}
            )
        self.session = compiled.create_infer_request()
        devices = compiled.get_property("EXECUTION_DEVICES")
        devices = [devices] if isinstance(devices, str) else devices
        used = [name for name in devices if name != "CPU" and is_wanted(name)]
        try:
            precision = compiled.get_property(self.PRECISION).get_type_name()
        except RuntimeError:  # AUTO and HETERO don't tell, and leave the device at its default
            default = self.core.get_property((used or devices)[0], self.PRECISION)
            precision = options.get(self.PRECISION, default.get_type_name())
        counts: Fields = [("nodes", self.request.nodes)]
        if len(used) in (0, len(devices)):
            counts += [
                ("delegated", self.request.nodes * bool(used)),
                ("partitions", len(used[:1])),
            ]
        return [*fields, *counts, ("precision", {"f16": "fp16"}.get(precision, precision))]

    def run(self, inputs: list[Array], stopwatch: Stopwatch) -> list[Array]:
        inputs = [inputs[source] for source in self.sources]
        if not self.takes(shapes := [list(array.shape) for array in inputs]):
            self.model.reshape(dict(enumerate(map(self.api.PartialShape, shapes))))
            self.build()
        for index, array in enumerate(inputs):
            if array.dtype.name == "bfloat16":  # it holds these in arrays of float16
                tensor = self.api.Tensor(self.api.Type.bf16, array.shape)
                tensor.data[...] = array.view(tensor.data.dtype)
            else:
                tensor = self.api.Tensor(array)
            self.session.set_input_tensor(index, tensor)
        with stopwatch.running():
            self.session.infer(share_outputs=True)
        tensors = self.session.output_tensors
        if len(tensors) != len(self.request.outputs):
            tensors = [self.session.get_tensor(port.tensor) for port in self.request.outputs]
        return [
            t.data.view(numpy_type("bfloat16")) if t.element_type == self.api.Type.bf16 else t.data
            for t in tensors
        ]

    def kernels(self) -> Iterator[str]:
        with contextlib.suppress(RuntimeError):
            for node in self.session.profiling_info:
                if not node.exec_type.startswith(("undef", "unknown")):
                    yield step(-1, "", f"{node.node_type}:{node.exec_type}", node.node_name)
