"""ONNX Runtime's InferenceSession."""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import json
import math
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opblame_runner import Request, RunnerError, Stopwatch, numpy_type, step, tidy

if TYPE_CHECKING:
    from opblame_runner import Array, Fields


class Driver:
    runtime = "ONNX Runtime"
    CPU = "CPUExecutionProvider"
    LEVELS = ("none", "basic", "extended", "all")

    def __init__(self) -> None:
        self.api = importlib.import_module("onnxruntime")
        self.api.disable_telemetry_events()
        self.version: str = self.api.__version__

    def create(self, level: str) -> Any:
        request, options = self.request, self.api.SessionOptions()
        name = "DISABLE_ALL" if level == "none" else f"ENABLE_{level.upper()}"
        options.graph_optimization_level = getattr(self.api.GraphOptimizationLevel, f"ORT_{name}")
        options.intra_op_num_threads = request.threads
        # The kernels that are left after fusion show only in a profile.
        options.enable_profiling = True
        self.profiles = Path(tempfile.mkdtemp(dir=request.scratch))
        options.profile_file_prefix = str(self.profiles / "profile")
        settings = {"session.record_ep_graph_assignment_info": "1", **request.options}
        if request.folder:
            settings["session.model_external_initializers_file_folder_path"] = request.folder
        settings.pop("opt", None)
        if "custom_ops" in settings:
            options.register_custom_ops_library(settings.pop("custom_ops"))
        for key in [key for key in settings if "." in key]:
            options.add_session_config_entry(key, settings.pop(key))
        providers: Any = [self.CPU] if self.absence or self.provider == self.CPU else None
        if not providers and settings.pop("plugin", ""):
            options.add_provider_for_devices(self.plugin_devices()[:1], settings)
        elif not providers:
            providers = [(self.provider, settings), self.CPU]
        is_old = [int(part) for part in self.version.split(".")[:2]] < [1, 22]
        with request.in_folder() if is_old else contextlib.nullcontext():
            session = self.api.InferenceSession(request.model, options, providers=providers)
        session.disable_fallback()
        return session

    def plugin_devices(self) -> list[Any]:
        return [device for device in self.api.get_ep_devices() if device.ep_name == self.provider]

    def find_absence(self) -> str:
        if plugin := self.request.options.get("plugin"):
            try:
                self.api.register_execution_provider_library(self.provider, plugin)
            except Exception as error:
                return f"the plugin does not load: {tidy(error)}"
            return (
                "" if self.plugin_devices() else f"the plugin finds no device for {self.provider}"
            )
        if self.provider not in (present := self.api.get_available_providers()):
            return f"this build of ONNX Runtime has no {self.provider}, only {', '.join(present)}"
        if self.provider.startswith(("CUDA", "Tensorrt")) and hasattr(self.api, "preload_dlls"):
            self.api.preload_dlls()
        return ""

    def load(self, request: Request) -> Fields:
        self.request, self.provider = request, request.variant or self.CPU
        level = request.options.get("opt", "all")
        if level not in self.LEVELS:
            raise RunnerError("missing", f"ONNX Runtime has no level '{level}'")
        self.absence = self.find_absence()
        try:
            self.session = self.create(level)
        except Exception as error:
            self.create("none")
            message = f"ONNX Runtime fails to optimise the model: {tidy(error)}"
            hint = "it loads with opt=none; try opt=basic and opt=extended too"
            raise RunnerError("failed", message, hint) from error
        self.profile = [path.open("rb") for path in self.profiles.iterdir()]
        if not self.absence and self.provider not in self.session.get_providers():
            self.absence = (
                f"{self.provider} failed, and Python went on without it; --verbose shows why"
            )
        fields: Fields = [("fallback", self.absence), ("delegated", 0)] if self.absence else []
        if not hasattr(self.session, "get_provider_graph_assignment_info"):
            return fields
        nodes, delegated, partitions = [], 0, 0
        for share in self.session.get_provider_graph_assignment_info():
            partition = -1 if share.ep_name == self.CPU else partitions
            taken = [step(partition, share.ep_name, n.op_type, n.name) for n in share.get_nodes()]
            nodes += taken
            if partition >= 0:
                delegated, partitions = delegated + len(taken), partitions + 1
        fields += [("nodes", len(nodes)), ("delegated", delegated)]
        # A provider with a kernel for each op is given its nodes one by one, which says nothing.
        if not 1 < partitions == delegated:
            fields.append(("partitions", partitions))
        return fields + [("node", text) for text in nodes]

    def wrap(self, array: Array) -> Any:
        if array.dtype.name == "bfloat16":
            return self.api.OrtValue.ortvalue_from_numpy_with_onnx_type(array, 16)
        return self.api.OrtValue.ortvalue_from_numpy(array)

    @staticmethod
    def unwrap(value: Any) -> Array:
        import numpy as np

        if value.data_type() != "tensor(bfloat16)":
            return value.numpy()
        data = ctypes.string_at(value.data_ptr(), 2 * math.prod(value.shape()))
        return np.frombuffer(data, numpy_type("bfloat16")).reshape(value.shape())

    def run(self, inputs: list[Array], stopwatch: Stopwatch) -> list[Array]:
        feed = {port.tensor: self.wrap(inputs[i]) for i, port in enumerate(self.request.inputs)}
        names = list(dict.fromkeys(port.tensor for port in self.request.outputs))
        with stopwatch.running():
            values = self.session.run_with_ort_values(names, feed)
        results = {name: self.unwrap(values[index]) for index, name in enumerate(names)}
        return [results[port.tensor] for port in self.request.outputs]

    def kernels(self) -> Iterator[str]:
        self.session.end_profiling()
        for line in (line for file in self.profile for line in file if b'_kernel_time"' in line):
            with contextlib.suppress(ValueError):  # names are written unescaped
                event = json.loads(line.rstrip(b",\n"))
                provider, op = event["args"]["provider"], event["args"]["op_name"]
                name = event["name"].rpartition("_kernel_time")[0]
                yield step(-1 if provider == self.CPU else 0, provider, op, name)
