"""LiteRT's classic Python interface, from whichever package has it."""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import importlib.util
import os
import re
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

from opblame_runner import Request, RunnerError, Stopwatch, step, tidy

if TYPE_CHECKING:
    from opblame_runner import Array, Fields

# A word or a source file right after a full stop; not the dots of an op's name or of an address.
MESSAGE_START = r"(?<=\.)(?=[A-Z][a-z]+ |[a-z]+_\w+ |tensorflow/|tflite/)|(?<=\S)(?=Node number )"


@contextlib.contextmanager
def separating_messages() -> Iterator[None]:
    """An exception holds all that was logged, run together. It keeps one message of each kind."""
    try:
        yield
    except (RuntimeError, ValueError) as error:
        messages = re.split(MESSAGE_START, str(error))
        kinds: dict[str, str] = {}
        for message in messages:
            kinds.setdefault(re.sub(r"\d+", "", message), message)
        if len(kinds) < len(messages):
            print(*messages, sep="\n", file=sys.stderr, flush=True)
        error.args = (" ".join(kinds.values()),)
        raise


class PlacementProbe:
    """A delegate that takes no op, and keeps the means to read each graph's execution plan.

    The slots, in pointers, are those of the structs in runner/classic_abi.h.
    """

    GET_PLAN, GET_NODE, NODE_PARAMETERS, NODE_DELEGATE, REPLACED_NODES = 1, 7, 5, 8, 1
    KERNEL_NAME = 6
    DEFAULT_DELEGATES = (b"TfLiteXNNPackDelegate", b"TfLiteFlexDelegate")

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

    def placement(self, wanted: set[int], chosen: int) -> Fields:
        """If a delegate's address is `chosen`, what the default ones take stays on the CPU."""
        kept, taken, partitions = [], [], 0
        for graph, (context, (get_plan, get_node)) in enumerate(self.graphs.items()):
            plan, node, kernel = ctypes.c_size_t(), ctypes.c_size_t(), ctypes.c_size_t()
            if graph not in wanted or get_plan(context, ctypes.byref(plan)):
                continue
            for index in self.integers(plan.value):
                get_node(context, index, ctypes.byref(node), ctypes.byref(kernel))
                if not (delegate := self.slot(node.value, self.NODE_DELEGATE)):
                    kept.append(step(-1, "CPU", "", "", graph, index))
                    continue
                name = ctypes.c_char_p(self.slot(kernel.value, self.KERNEL_NAME)).value or b""
                parameters = self.slot(node.value, self.NODE_PARAMETERS)
                nodes = self.integers(self.slot(parameters, self.REPLACED_NODES))
                if chosen not in (0, delegate) and name in self.DEFAULT_DELEGATES:
                    kept += [step(-1, "CPU", "", "", graph, n) for n in nodes]
                    continue
                taken += [step(partitions, os.fsdecode(name), "", "", graph, n) for n in nodes]
                partitions += 1
        counts = {"nodes": len(kept + taken), "delegated": len(taken), "partitions": partitions}
        return [*counts.items(), *(("node", text) for text in taken + kept)]


class Driver:
    PACKAGES = (
        ("ai_edge_litert", "ai_edge_litert.interpreter", "LiteRT"),
        ("tflite_runtime", "tflite_runtime.interpreter", "TensorFlow Lite"),
        ("tensorflow", "tensorflow.lite.python.interpreter", "TensorFlow Lite"),
    )

    RESOLVERS: ClassVar = {
        "ref": "BUILTIN_REF",
        "cpu": "BUILTIN_WITHOUT_DEFAULT_DELEGATES",
        "xnnpack": "AUTO",
        "external": "AUTO",
    }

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

    @separating_messages()
    def load(self, request: Request) -> Fields:
        resolver = self.RESOLVERS.get(request.variant or "xnnpack")
        if not resolver:
            raise RunnerError("missing", f"the Interpreter has no '{request.variant}' kernels")
        delegates = [self.load_delegate(request.options)] if request.variant == "external" else []
        probe = PlacementProbe()
        self.request = request
        self.interpreter = self.api.Interpreter(
            model_content=request.model,
            num_threads=request.threads,
            experimental_op_resolver_type=getattr(self.api.OpResolverType, resolver),
            experimental_delegates=[probe, *delegates],
        )
        if request.graph:
            self.open_signature()
        else:
            self.inputs = [port["index"] for port in self.interpreter.get_input_details()]
            self.outputs = [port["index"] for port in self.interpreter.get_output_details()]
            self.shapes = [port["shape"].tolist() for port in self.interpreter.get_input_details()]
            self.resize([port.shape for port in request.inputs])
        # Delegates choose their ops anew for new shapes, and XNNPACK only at allocation.
        chosen = delegates[0]._get_native_delegate_pointer() if delegates else 0
        return probe.placement(request.graphs, chosen)

    def open_signature(self) -> None:
        request = self.request
        if not all(port.name for port in request.inputs + request.outputs) or not request.signature:
            hint = "export the model with a signature for this graph"
            raise RunnerError("unsupported", "no signature covers this graph's tensors", hint)
        self.signature = self.interpreter.get_signature_runner(request.signature)
        ports = self.signature.get_input_details()
        for port in request.inputs:
            if ports[port.name]["shape"].tolist() != port.shape:
                shape = importlib.import_module("numpy").array(port.shape, "int32")
                index = ports[port.name]["index"]
                self.interpreter._interpreter.ResizeInputTensor(index, shape, False, request.graph)
        self.interpreter._interpreter.AllocateTensors(request.graph)

    def resize(self, shapes: list[list[int]]) -> None:
        for position, index in enumerate(self.inputs):
            if shapes[position] != self.shapes[position]:
                self.interpreter.resize_tensor_input(index, shapes[position])
        self.interpreter.allocate_tensors()
        self.shapes = shapes

    @separating_messages()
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
