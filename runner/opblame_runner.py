"""Runs models for opblame on runtimes that are driven from Python. See docs/runner-protocol.md.

Usage: python opblame_runner.py [DRIVER | locate PACKAGE]
Drivers: interpreter, compiled-model, tflm, ort, openvino
"""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import importlib.util
import json
import math
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

PROTOCOL = 1

if TYPE_CHECKING:  # boards have Pythons too old to evaluate these
    Array = Any  # NumPy is imported late, so that its absence can be reported
    Fields = list[tuple[str, Any]]


class RunnerError(Exception):
    """Becomes an `error` message."""

    def __init__(self, kind: str, message: str, hint: str = "", in_log: bool = False) -> None:
        super().__init__(message)
        self.fields: Fields = [("kind", kind), ("message", message), ("reason-in-log", int(in_log))]
        if hint:
            self.fields.append(("hint", hint))


def read_message(stream: BinaryIO) -> tuple[str, Fields]:
    """The kind is empty at the end of the stream."""
    kind = stream.readline().strip().decode()
    fields = []
    while header := stream.readline().split():
        fields.append((header[0].decode(), stream.read(int(header[1]))))
        stream.read(1)
    return kind, fields


def write_message(stream: BinaryIO, kind: str, fields: Fields) -> None:
    stream.write(f"{kind}\n".encode())
    for name, value in fields:
        data = value if isinstance(value, bytes) else os.fsencode(str(value))
        stream.writelines([f"{name} {len(data)}\n".encode(), data, b"\n"])
    stream.write(b"\n")
    stream.flush()


def parse_type(text: bytes) -> tuple[str, list[int]]:
    dtype, *dims = text.decode().split()
    return dtype, [int(dim) for dim in dims]


def numpy_type(name: str) -> Any:
    import numpy as np

    if name == "bfloat16":
        importlib.import_module("ml_dtypes")
    return np.dtype(name)


def decode_arrays(fields: Fields, name: str) -> list[Array]:
    import numpy as np

    arrays = []
    for index, (field, value) in enumerate(fields):
        if field == name:
            dtype, shape = parse_type(value)
            values = np.frombuffer(fields[index + 1][1], numpy_type(dtype).newbyteorder("<"))
            arrays.append(values.reshape(shape).astype(dtype))
    return arrays


def encode_arrays(arrays: list[Array], name: str) -> Fields:
    import numpy as np

    fields: Fields = []
    for array in map(np.asarray, arrays):
        fields.append((name, " ".join([array.dtype.name, *map(str, array.shape)])))
        fields.append(("data", array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()))
    return fields


class Port(NamedTuple):
    name: str
    tensor: str
    dtype: str
    shape: list[int]


def step(
    partition: int, executor: str, op: str, name: str, graph: int = -1, index: int = -1
) -> str:
    """The value of a `node` or `kernel` field."""
    return f"{graph} {index} {partition}\t{executor}\t{op}\t{name}"


class Request:
    """A `load` message."""

    def __init__(self, fields: Fields, scratch: Path) -> None:
        single = dict(fields)
        self.scratch = scratch  # lasts while the model loads
        self.folder = os.fsdecode(single.get("folder", b""))
        for index, (name, value) in enumerate(fields):
            if name == "sidecar":
                self.store(os.fsdecode(value), fields[index + 1][1])
                self.folder = str(scratch)
        self.format = os.fsdecode(single.get("format", b""))
        self.nodes = int(single["nodes"])
        self.model: bytes = single["model"]
        self.variant = os.fsdecode(single.get("variant", b""))
        self.threads = int(single["threads"])
        self.memory = int(single["memory"])
        self.graph = int(single["graph"])
        self.graphs = {self.graph} | {int(value) for name, value in fields if name == "callee"}
        self.signature = os.fsdecode(single.get("signature", b""))
        pairs = [os.fsdecode(value).partition("=") for name, value in fields if name == "option"]
        self.options = {key: value for key, _, value in pairs}
        self.inputs, self.outputs = (
            [
                Port(
                    os.fsdecode(fields[index + 1][1]),
                    os.fsdecode(fields[index + 2][1]),
                    *parse_type(value),
                )
                for index, (name, value) in enumerate(fields)
                if name == side
            ]
            for side in ("input", "output")
        )

    def store(self, name: str, data: bytes) -> str:
        path = self.scratch / name
        if self.scratch not in path.parents or ".." in Path(name).parts:
            raise RunnerError("unsupported", f"the file '{name}' is outside the model's folder")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return str(path)

    @contextlib.contextmanager
    def in_folder(self) -> Iterator[None]:
        """Runtimes look for the sidecars of a model in memory in the working folder."""
        back = os.open(".", os.O_PATH)
        os.chdir(self.folder or ".")
        try:
            yield
        finally:
            os.chdir(back)
            os.close(back)


class PlacementProbe:
    """A delegate that takes no op, and keeps the means to read each graph's execution plan.

    The slots, in pointers, are those of the structs in runner/classic_abi.h.
    """

    GET_PLAN, GET_NODE, NODE_PARAMETERS, NODE_DELEGATE, REPLACED_NODES = 1, 7, 5, 8, 1
    KERNEL_NAME = 6

    class Delegate(ctypes.Structure):
        _fields_ = (
            ("data", ctypes.c_void_p),
            ("prepare", ctypes.c_void_p),
            ("buffer_functions", ctypes.c_void_p * 3),
            ("flags", ctypes.c_int64),
            ("reserved", ctypes.c_void_p * 8),
        )

    def __init__(self) -> None:
        self.graphs: dict[int, tuple[Any, Any]] = {}
        pointer = ctypes.c_void_p
        self.callback = ctypes.CFUNCTYPE(ctypes.c_int, pointer, pointer)(self.prepare)
        allows_dynamic_tensors = 1
        self.delegate = self.Delegate(
            prepare=ctypes.cast(self.callback, pointer), flags=allows_dynamic_tensors
        )

    def _get_native_delegate_pointer(self) -> int:
        return ctypes.addressof(self.delegate)

    @staticmethod
    def slot(address: int, index: int) -> int:
        return ctypes.cast(address, ctypes.POINTER(ctypes.c_size_t))[index]  # type: ignore[no-any-return]

    @staticmethod
    def integers(address: int) -> list[int]:
        array = ctypes.cast(address, ctypes.POINTER(ctypes.c_int))
        return list(array[1 : 1 + array[0]])

    def prepare(self, context: int, _delegate: int) -> int:
        status, pointer = ctypes.c_int, ctypes.c_void_p
        get_plan = ctypes.CFUNCTYPE(status, pointer, pointer)
        get_node = ctypes.CFUNCTYPE(status, pointer, ctypes.c_int, pointer, pointer)
        self.graphs[context] = (
            get_plan(self.slot(context, self.GET_PLAN)),
            get_node(self.slot(context, self.GET_NODE)),
        )
        return 0

    def placement(self, wanted: set[int]) -> Fields:
        kept, taken, partitions = [], [], 0
        for graph, (context, (get_plan, get_node)) in enumerate(self.graphs.items()):
            plan, node, kernel = ctypes.c_size_t(), ctypes.c_size_t(), ctypes.c_size_t()
            if graph not in wanted or get_plan(context, ctypes.byref(plan)):
                continue
            for index in self.integers(plan.value):
                get_node(context, index, ctypes.byref(node), ctypes.byref(kernel))
                if not self.slot(node.value, self.NODE_DELEGATE):
                    kept.append(step(-1, "CPU", "", "", graph, index))
                    continue
                name = ctypes.c_char_p(self.slot(kernel.value, self.KERNEL_NAME)).value or b""
                parameters = self.slot(node.value, self.NODE_PARAMETERS)
                for replaced in self.integers(self.slot(parameters, self.REPLACED_NODES)):
                    taken.append(step(partitions, os.fsdecode(name), "", "", graph, replaced))
                partitions += 1
        counts = {"nodes": len(kept + taken), "delegated": len(taken), "partitions": partitions}
        return [*counts.items(), *(("node", text) for text in taken + kept)]


class Interpreter:
    """LiteRT's classic Python interface, from whichever package has it."""

    PACKAGES = (
        ("ai_edge_litert", "ai_edge_litert.interpreter", "LiteRT"),
        ("tflite_runtime", "tflite_runtime.interpreter", "TensorFlow Lite"),
        ("tensorflow", "tensorflow.lite.python.interpreter", "TensorFlow Lite"),
    )

    def __init__(self) -> None:
        installed = [row for row in self.PACKAGES if importlib.util.find_spec(row[0])]
        package, module, self.runtime = (installed or self.PACKAGES)[0]
        self.api = importlib.import_module(module)
        self.version: str = getattr(sys.modules[package], "__version__", "")

    def load_delegate(self, options: dict[str, str]) -> Any:
        library = options.pop("delegate")
        try:
            return self.api.load_delegate(library, options)
        except (OSError, AttributeError, ValueError) as error:
            sys.unraisablehook = lambda _: None  # the half-made delegate's destructor fails too
            hint = "check delegate= and its options; the library must be an external delegate"
            raise RunnerError("missing", f"can't load the delegate: {tidy(error)}", hint) from error

    def load(self, request: Request) -> Fields:
        resolvers = {"ref": "BUILTIN_REF", "cpu": "BUILTIN_WITHOUT_DEFAULT_DELEGATES"}
        resolver = getattr(self.api.OpResolverType, resolvers.get(request.variant, "AUTO"))
        is_external = request.variant == "external"
        probe = PlacementProbe()
        self.request = request
        self.interpreter = self.api.Interpreter(
            model_content=request.model,
            num_threads=request.threads,
            experimental_op_resolver_type=resolver,
            experimental_delegates=[probe]
            + ([self.load_delegate(request.options)] if is_external else []),
        )
        # XNNPACK takes its share only when tensors are allocated.
        external_share = probe.placement(request.graphs)
        if request.graph:
            self.open_signature()
        else:
            self.inputs = [port["index"] for port in self.interpreter.get_input_details()]
            self.outputs = [port["index"] for port in self.interpreter.get_output_details()]
            self.shapes = [port["shape"].tolist() for port in self.interpreter.get_input_details()]
            self.resize([port.shape for port in request.inputs])
        return external_share if is_external else probe.placement(request.graphs)

    def open_signature(self) -> None:
        request = self.request
        if not all(port.name for port in request.inputs + request.outputs) or not request.signature:
            hint = "export the model with a signature for this graph"
            raise RunnerError("unsupported", "no signature covers this graph's tensors", hint)
        self.signature = self.interpreter.get_signature_runner(request.signature)
        self.interpreter._interpreter.AllocateTensors(request.graph)

    def resize(self, shapes: list[list[int]]) -> None:
        for position, index in enumerate(self.inputs):
            if shapes[position] != self.shapes[position]:
                self.interpreter.resize_tensor_input(index, shapes[position])
        self.interpreter.allocate_tensors()
        self.shapes = shapes

    def run(self, inputs: list[Array], stopwatch: Stopwatch) -> list[Array]:
        if self.request.graph:
            named = {port.name: inputs[index] for index, port in enumerate(self.request.inputs)}
            with stopwatch.running():
                results = self.signature(**named)
            return [results[port.name] for port in self.request.outputs]
        shapes = [list(array.shape) for array in inputs]
        if shapes != self.shapes:
            self.resize(shapes)
        for position, index in enumerate(self.inputs):
            self.interpreter.set_tensor(index, inputs[position])
        with stopwatch.running():
            self.interpreter.invoke()
        return [self.interpreter.get_tensor(index) for index in self.outputs]


class CompiledModel:
    """LiteRT's CompiledModel on an accelerator. From Python it can't tell what runs where."""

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


class Micro:
    """TensorFlow Lite Micro. It prints its reasons, and raises only that it failed."""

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


class OnnxRuntime:
    runtime = "ONNX Runtime"
    owes_kernels = True  # with the first run
    CPU = "CPUExecutionProvider"
    LEVELS = (("none", "DISABLE_ALL"), ("basic", "ENABLE_BASIC"), ("extended", "ENABLE_EXTENDED"))

    def __init__(self) -> None:
        self.api = importlib.import_module("onnxruntime")
        self.api.disable_telemetry_events()
        self.version: str = self.api.__version__

    def create(self, level: str) -> Any:
        request, options = self.request, self.api.SessionOptions()
        name = dict(self.LEVELS).get(level, "ENABLE_ALL")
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
        self.absence = self.find_absence()
        try:
            self.session = self.create(request.options.get("opt", "all"))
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


class OpenVino:
    runtime = "OpenVINO"
    owes_kernels = True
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
            "AUTO": {"ENABLE_STARTUP_FALLBACK": "NO"},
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


class Stopwatch:
    nanoseconds = 0

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        start = time.perf_counter_ns()
        yield
        self.nanoseconds = time.perf_counter_ns() - start


DRIVERS: dict[str, Callable[[], Any]] = {
    "interpreter": Interpreter,
    "compiled-model": CompiledModel,
    "tflm": Micro,
    "ort": OnnxRuntime,
    "openvino": OpenVino,
}


def tidy(error: Exception) -> str:
    """On one line, and without OpenVINO's trail of source files."""
    lines = str(error).rpartition("\nSummary:")[2].splitlines()
    text = " ".join(line for line in lines if not line.startswith("Exception from "))
    return " ".join(text.split())[:1000]


def answer(driver: Any, kind: str, fields: Fields) -> tuple[str, Fields]:
    stopwatch = Stopwatch()
    try:
        if kind == "load":
            parent = os.fsdecode(dict(fields).get("scratch", b"")) or None
            with tempfile.TemporaryDirectory(prefix="opblame-", dir=parent) as scratch:
                request = Request(fields, Path(scratch))
                with stopwatch.running():
                    loaded = driver.load(request)
            return "loaded", [*loaded, ("nanoseconds", stopwatch.nanoseconds)]
        if kind == "run":
            outputs = encode_arrays(driver.run(decode_arrays(fields, "input"), stopwatch), "output")
            if getattr(driver, "owes_kernels", False):
                driver.owes_kernels = False
                outputs += [("kernel", text) for text in dict.fromkeys(driver.kernels())]
            return "outputs", [*outputs, ("nanoseconds", stopwatch.nanoseconds)]
        raise RunnerError("failed", f"unknown request '{kind}'")
    except RunnerError as error:
        return "error", error.fields
    except Exception as error:  # runtimes raise all sorts
        failure, verb = (
            ("unsupported", "refuses") if kind == "load" else ("failed", "failed to run")
        )
        if type(error).__name__ == "NotImplemented":
            failure = "unsupported"
        message = ": ".join(filter(None, [f"{driver.runtime} {verb} the model", tidy(error)]))
        return "error", RunnerError(failure, message, in_log=not tidy(error)).fields


def claim_stdout() -> BinaryIO:
    """Keeps stdout for the protocol; whatever a runtime prints goes to stderr."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    return answers


def serve(answers: BinaryIO, make_driver: Callable[[], Any]) -> None:
    hello: Fields = [("protocol", PROTOCOL)]
    try:
        importlib.import_module("numpy")
        driver = make_driver()
    except Exception as error:  # a broken installation raises more than ImportError
        lack = f"{sys.executable} can't import the runtime: {tidy(error)}"
        write_message(answers, "opblame-hello", [*hello, ("missing", lack)])
        return
    hello += [("runtime", driver.runtime), ("version", driver.version)]
    write_message(answers, "opblame-hello", [*hello, ("location", sys.executable)])
    while (message := read_message(sys.stdin.buffer))[0]:
        write_message(answers, *answer(driver, *message))


def locate(answers: BinaryIO, package: str) -> None:
    """Tells where a package's libraries are, without importing it."""
    spec = importlib.util.find_spec(package)
    folders = list(spec.submodule_search_locations or []) if spec else []
    finding = ("location", folders[0]) if folders else ("missing", package)
    write_message(answers, "opblame-hello", [("protocol", PROTOCOL), finding])


def main(arguments: list[str]) -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]  # its import phones home
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy only carries bytes here
    name = arguments[0] if arguments else "interpreter"
    if name == "locate" and len(arguments) == 2:
        locate(claim_stdout(), arguments[1])
    elif name in DRIVERS:
        serve(claim_stdout(), DRIVERS[name])
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(sys.argv[1:])
