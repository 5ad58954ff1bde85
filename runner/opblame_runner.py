"""Runs models for opblame on runtimes that are driven from Python. See docs/runner-protocol.md.

Usage: python opblame_runner.py [DRIVER | locate PACKAGE]

A driver is the class `Driver` of opblame_driver_DRIVER.py, beside this file. It has:

    runtime, version           for the hello
    load(request)              gives the fields of `loaded`
    run(inputs, stopwatch)     gives the outputs, and runs the model in `stopwatch.running()`
    kernels()                  optional: gives a step() for each kernel of the first run
"""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

PROTOCOL = 1
OUT_OF_MEMORY = 128 + 9  # the status of SIGKILL, which opblame does not take for a crash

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


class Stopwatch:
    nanoseconds = 0

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        start = time.perf_counter_ns()
        yield
        self.nanoseconds = time.perf_counter_ns() - start


def tidy(error: Exception) -> str:
    """On one line, and without OpenVINO's trail of source files."""
    lines = str(error).rpartition("\nSummary:")[2].splitlines()
    text = " ".join(line for line in lines if not line.startswith("Exception from "))
    return " ".join(text.split())[:1000]


def answer(driver: Any, kind: str, fields: Fields) -> tuple[str, Fields]:
    stopwatch = Stopwatch()
    try:
        if kind == "load":
            offered = os.fsdecode(dict(fields).get("scratch", b""))  # a container may hide it
            parent = offered if os.access(offered, os.W_OK) else None
            with tempfile.TemporaryDirectory(prefix="opblame-", dir=parent) as scratch:
                request = Request(fields, Path(scratch))
                with stopwatch.running():
                    loaded = driver.load(request)
            return "loaded", [*loaded, ("nanoseconds", stopwatch.nanoseconds)]
        if kind == "run":
            outputs = encode_arrays(driver.run(decode_arrays(fields, "input"), stopwatch), "output")
            if hasattr(driver, "kernels") and not hasattr(driver, "has_told_kernels"):
                driver.has_told_kernels = True
                outputs += [("kernel", text) for text in dict.fromkeys(driver.kernels())]
            return "outputs", [*outputs, ("nanoseconds", stopwatch.nanoseconds)]
        raise RunnerError("failed", f"unknown request '{kind}'")
    except RunnerError as error:
        return "error", error.fields
    except MemoryError:
        raise
    except Exception as error:  # runtimes raise all sorts
        return "error", explain(driver.runtime, kind, error).fields


def explain(runtime: str, request: str, error: Exception) -> RunnerError:
    """Only what the runtime itself reports during a run counts as its failure."""
    if isinstance(error, ImportError):
        hint = f"install it: {sys.executable} -m pip install {error.name or 'NAME'}"
        return RunnerError("missing", f"Python lacks a module: {tidy(error)}", hint)
    if isinstance(error, OSError) and request == "load":
        hint = "if it is a temporary one, set TMPDIR to a folder with room for the model"
        return RunnerError("missing", f"can't use a file: {tidy(error)}", hint)
    if isinstance(error, (AttributeError, KeyError, NameError, TypeError)):
        message = f"the runner can't drive this {runtime}: {type(error).__name__}: {tidy(error)}"
        return RunnerError("unsupported", message, "use another version of it")
    is_refusal = request == "load" or type(error).__name__ == "NotImplemented"
    what = f"{runtime} {'refuses' if request == 'load' else 'failed to run'} the model"
    message = ": ".join(filter(None, [what, tidy(error)]))
    return RunnerError("unsupported" if is_refusal else "failed", message, in_log=not tidy(error))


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
    try:
        while (message := read_message(sys.stdin.buffer))[0]:
            write_message(answers, *answer(driver, *message))
    except MemoryError:
        print("opblame_runner.py: out of memory", file=sys.stderr, flush=True)
        os._exit(OUT_OF_MEMORY)


def locate(answers: BinaryIO, package: str) -> None:
    """Tells where a package's libraries are, without importing it."""
    spec = importlib.util.find_spec(package)
    folders = list(spec.submodule_search_locations or []) if spec else []
    finding = ("location", folders[0]) if folders else ("missing", package)
    write_message(answers, "opblame-hello", [("protocol", PROTOCOL), finding])


def driver_file(name: str) -> Path:
    return Path(__file__).resolve().parent / f"opblame_driver_{name.replace('-', '_')}.py"


def find_driver(name: str) -> Any:
    """Its class. An import would leave bytecode in the installation, or on a device."""
    path = driver_file(name)
    sys.modules.setdefault("opblame_runner", sys.modules[__name__])
    namespace = {"__name__": path.stem}
    exec(compile(path.read_bytes(), path, "exec"), namespace)
    return namespace["Driver"]


def main(arguments: list[str]) -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]  # its import phones home
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy only carries bytes here
    name = arguments[0] if arguments else "interpreter"
    if name == "locate" and len(arguments) == 2:
        locate(claim_stdout(), arguments[1])
    elif driver_file(name).is_file():
        serve(claim_stdout(), lambda: find_driver(name)())
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(sys.argv[1:])
