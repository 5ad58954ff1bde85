"""Runs models for opblame on runtimes that are driven from Python. See docs/runner-protocol.md.

Usage: python opblame_runner.py [interpreter | compiled-model | tflm | locate PACKAGE]
"""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import importlib.util
import math
import os
import sys
import time
from collections.abc import Callable, Iterator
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


def decode_arrays(fields: Fields, name: str) -> list[Array]:
    import numpy as np

    arrays = []
    for index, (field, value) in enumerate(fields):
        if field == name:
            dtype, shape = parse_type(value)
            if dtype == "bfloat16":
                importlib.import_module("ml_dtypes")
            values = np.frombuffer(fields[index + 1][1], np.dtype(dtype).newbyteorder("<"))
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
    dtype: str
    shape: list[int]


class Request:
    """A `load` message."""

    def __init__(self, fields: Fields) -> None:
        single = dict(fields)
        self.model: bytes = single["model"]
        self.variant = os.fsdecode(single.get("variant", b"xnnpack"))
        self.threads = int(single["threads"])
        self.memory = int(single["memory"])
        self.graph = int(single["graph"])
        self.graphs = {self.graph} | {int(value) for name, value in fields if name == "callee"}
        self.signature = os.fsdecode(single.get("signature", b""))
        pairs = [os.fsdecode(value).partition("=") for name, value in fields if name == "option"]
        self.options = {key: value for key, _, value in pairs}
        self.inputs, self.outputs = (
            [
                Port(os.fsdecode(fields[index + 1][1]), *parse_type(value))
                for index, (name, value) in enumerate(fields)
                if name == side
            ]
            for side in ("input", "output")
        )


class PlacementProbe:
    """A delegate that takes no op, and keeps the means to read each graph's execution plan.

    The slots, in pointers, are those of the structs in runner/classic_abi.h.
    """

    GET_PLAN, GET_NODE, NODE_PARAMETERS, NODE_DELEGATE, REPLACED_NODES = 1, 7, 5, 8, 1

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
        kept, partitions = 0, []
        for index, (context, (get_plan, get_node)) in enumerate(self.graphs.items()):
            plan, node, registration = ctypes.c_size_t(), ctypes.c_size_t(), ctypes.c_size_t()
            if index not in wanted or get_plan(context, ctypes.byref(plan)):
                continue
            for step in self.integers(plan.value):
                get_node(context, step, ctypes.byref(node), ctypes.byref(registration))
                if self.slot(node.value, self.NODE_DELEGATE):
                    parameters = self.slot(node.value, self.NODE_PARAMETERS)
                    partitions.append(
                        len(self.integers(self.slot(parameters, self.REPLACED_NODES)))
                    )
                else:
                    kept += 1
        taken = sum(partitions)
        return [("nodes", kept + taken), ("delegated", taken), ("partitions", len(partitions))]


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
}


def tidy(error: Exception) -> str:
    return " ".join(str(error).split())[:1000]


def answer(driver: Any, kind: str, fields: Fields) -> tuple[str, Fields]:
    try:
        if kind == "load":
            return "loaded", driver.load(Request(fields))
        if kind == "run":
            stopwatch = Stopwatch()
            outputs = encode_arrays(driver.run(decode_arrays(fields, "input"), stopwatch), "output")
            return "outputs", [*outputs, ("nanoseconds", stopwatch.nanoseconds)]
        raise RunnerError("failed", f"unknown request '{kind}'")
    except RunnerError as error:
        return "error", error.fields
    except Exception as error:  # runtimes raise all sorts
        failure, verb = (
            ("unsupported", "refuses") if kind == "load" else ("failed", "failed to run")
        )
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
