"""Reproduces the fault that REPORT.md describes. It needs only NumPy and the runtime.

    python repro.py                runs the model
    python repro.py KEY=VALUE...   the same with other options, such as delegate=/path/to/it.so
    python repro.py --here         the same, if this machine is like the one that had the fault
    python repro.py OUTPUTS.npz    judges outputs that were made elsewhere, laid out as expected.npz

Exit status: 1 while the fault is there, 0 once it is gone, 2 if that can't be told here.
"""

from __future__ import annotations

import contextlib
import importlib
import multiprocessing
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

CASE: dict[str, Any] = {}

PRESENT, GONE, UNKNOWN, LAUNCHED_PRESENT = 1, 0, 2, 10
STARTING, RUNNING, STARTUP_SECONDS = -2, -1, 300
# How runtimes say that they lack something, as an older version or a smaller build may.
REFUSAL = re.compile(
    r"NOT_IMPLEMENTED|Unsupported model IR|Opset \d+|Didn't find op|unresolved custom op",
    re.IGNORECASE,
)
IS_FAILURE = CASE.get("cause") in ("crash", "hang", "backend-error")
LOCAL_LAUNCHERS = ("qemu-", "env", "taskset")
ARCHITECTURE = re.sub("^armv.*", "arm", platform.machine().replace("arm64", "aarch64"))
HERE = Path(__file__).resolve().parent
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]  # its import sends telemetry


class UnavailableError(Exception):
    """The backend is not here, which says nothing about the fault."""


progress: Any = None  # in the child: STARTING, RUNNING, and then its result


def runtime(*names: str) -> Any:
    for name in names:
        try:
            module = importlib.import_module(name)
        except ImportError:
            continue
        package = name.partition(".")[0]
        version = getattr(sys.modules[package], "__version__", "")
        print(f"{package} {version} (the fault was found with {CASE['version']})", flush=True)
        progress.value = RUNNING
        return module
    raise UnavailableError(f"{names[0].partition('.')[0]} is not installed")


# Each backend is a function that builds the model, and returns one from inputs to outputs.


def litert_interpreter(model: Path, options: dict[str, str]) -> Any:
    api = runtime(
        "ai_edge_litert.interpreter",
        "tflite_runtime.interpreter",
        "tensorflow.lite.python.interpreter",
    )
    delegates = []
    if CASE["variant"] == "external":
        try:
            delegates.append(api.load_delegate(options.pop("delegate"), options))
        except (OSError, ValueError) as error:
            raise UnavailableError(f"the delegate does not load: {error}") from error
    resolvers = {"ref": "BUILTIN_REF", "cpu": "BUILTIN_WITHOUT_DEFAULT_DELEGATES"}
    resolver = getattr(api.OpResolverType, resolvers.get(CASE["variant"], "AUTO"))
    interpreter = api.Interpreter(
        model_content=model.read_bytes(),
        num_threads=CASE["threads"],
        experimental_op_resolver_type=resolver,
        experimental_delegates=delegates,
    )
    interpreter.allocate_tensors()

    def run(inputs: list[Any]) -> list[Any]:
        for position, port in enumerate(interpreter.get_input_details()):
            interpreter.set_tensor(port["index"], inputs[position])
        interpreter.invoke()
        return [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]

    return run


def logged_by(action: Any) -> str:
    """What a call that fails prints, which Python's exception lacks."""
    with tempfile.TemporaryFile() as log, contextlib.ExitStack() as undo:
        undo.callback(os.dup2, os.dup(2), 2)
        os.dup2(log.fileno(), 2)
        with contextlib.suppress(RuntimeError):
            action()
        log.seek(0)
        return log.read().decode(errors="replace")


def litert_accelerator(model: Path, options: dict[str, str]) -> Any:
    api = runtime("ai_edge_litert.compiled_model")
    hardware = api.HardwareAccelerator
    settings = api.Options(hardware.CPU | getattr(hardware, CASE["variant"].upper()))
    settings.cpu_options.num_threads = CASE["threads"]
    device = options.get("device", "npu")
    if CASE["variant"] == "gpu":
        settings.gpu_options.enforce_f32 = options.get("precision") == "fp32"
    else:
        intel = settings.intel_openvino_options
        intel.graph_backend = intel.GRAPH_BACKEND[device.upper()]
        os.environ.setdefault("OV_CPU_MAX_ISA", "AVX512_CORE_VNNI")  # or it computes in bfloat16
    try:
        compiled = api.CompiledModel.from_buffer(model.read_bytes(), options=settings)
    except RuntimeError as error:
        log = logged_by(lambda: api.CompiledModel.from_buffer(model.read_bytes(), options=settings))
        if re.search("Failed to (initialize|create) .*environment|No adapters", log):
            raise UnavailableError("the accelerator does not start here") from error
        raise
    if CASE["accelerated"] and not compiled.is_fully_accelerated():
        raise UnavailableError(f"the {CASE['variant'].upper()} does not take the model here")
    # An NPU's own buffers need its driver; those of a model on the CPU work anywhere.
    lender = compiled if device == "npu" else api.CompiledModel.from_buffer(model.read_bytes())
    sources, results = lender.create_input_buffers(0), lender.create_output_buffers(0)

    def run(inputs: list[Any]) -> list[Any]:
        import numpy as np

        for position, buffer in enumerate(sources):
            buffer.write(inputs[position])
        compiled.run_by_index(0, sources, results)
        shapes = [buffer.get_tensor_details()["shape"] for buffer in results]
        return [
            results[position].read(int(np.prod(shapes[position])), dtype).reshape(shapes[position])
            for position, (_, dtype, _) in enumerate(CASE["outputs"])
        ]

    run.owners = compiled, lender  # type: ignore[attr-defined]  # of the buffers
    return run


def litert(model: Path, options: dict[str, str]) -> Any:
    if CASE["variant"] == "nnapi":
        raise UnavailableError("Python has no NNAPI")
    is_accelerator = CASE["variant"] in ("gpu", "npu")
    return (litert_accelerator if is_accelerator else litert_interpreter)(model, options)


def tflm(model: Path, _options: dict[str, str]) -> Any:
    api = runtime("tflite_micro.python.tflite_micro.runtime")
    interpreter = api.Interpreter.from_bytes(model.read_bytes(), arena_size=1 << 28)

    def run(inputs: list[Any]) -> list[Any]:
        for position, array in enumerate(inputs):
            interpreter.set_input(array, position)
        if interpreter.invoke():
            raise RuntimeError("TFLM failed to run the model")
        return [interpreter.get_output(position) for position in range(len(CASE["outputs"]))]

    return run


def ort(model: Path, options: dict[str, str]) -> Any:
    api = runtime("onnxruntime")
    api.disable_telemetry_events()
    settings = api.SessionOptions()
    level = options.pop("opt", "all")
    name = "ORT_DISABLE_ALL" if level == "none" else f"ORT_ENABLE_{level.upper()}"
    settings.graph_optimization_level = getattr(api.GraphOptimizationLevel, name)
    settings.intra_op_num_threads = CASE["threads"]
    if "custom_ops" in options:
        settings.register_custom_ops_library(options.pop("custom_ops"))
    for key in [key for key in options if "." in key]:
        settings.add_session_config_entry(key, options.pop(key))
    provider = CASE["variant"] or "CPUExecutionProvider"
    providers = None
    if "plugin" in options:
        with contextlib.suppress(Exception):  # it then has no device
            api.register_execution_provider_library(provider, options.pop("plugin"))
        devices = [device for device in api.get_ep_devices() if device.ep_name == provider]
        if not devices:
            raise UnavailableError(f"{provider}'s plugin does not load, or finds no device")
        settings.add_provider_for_devices(devices[:1], options)
    elif provider in api.get_available_providers():
        providers = [(provider, options)]
    session = api.InferenceSession(str(model), settings, providers=providers)
    if provider not in session.get_providers():
        raise UnavailableError(f"{provider} is not available here")
    session.disable_fallback()
    names = [port.name for port in session.get_inputs()]
    return lambda inputs: session.run(None, {n: inputs[i] for i, n in enumerate(names)})


def openvino(model: Path, options: dict[str, str]) -> Any:
    core, device = runtime("openvino").Core(), CASE["variant"] or "CPU"
    wanted = device.rpartition(":")[2].partition(",")[0]
    if wanted != "AUTO" and not any(name.startswith(wanted) for name in core.available_devices):
        raise UnavailableError(f"OpenVINO finds no {wanted} here")
    if device == "CPU":  # its default precision depends on the processor
        options.setdefault("INFERENCE_PRECISION_HINT", CASE["precision"].replace("fp", "f"))
        options.setdefault("INFERENCE_NUM_THREADS", str(CASE["threads"]))
    request = core.compile_model(core.read_model(model), device, options).create_infer_request()
    return lambda inputs: list(request.infer(inputs).to_tuple())


def program(model: Path, options: dict[str, str]) -> Any:
    """A program that speaks opblame's runner protocol."""
    import numpy as np

    try:
        child = subprocess.Popen(CASE["variant"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    except OSError as error:
        raise UnavailableError(error) from error
    requests: Any = child.stdin
    answers: Any = child.stdout

    def read_fields() -> list[tuple[bytes, bytes]]:
        headers = (line.split() for line in iter(lambda: answers.readline().strip(), b""))
        return [(name, answers.read(int(size) + 1)[:-1]) for name, size in headers]

    def ask(kind: str, fields: list[tuple[str, Any]]) -> list[tuple[bytes, bytes]]:
        requests.write(f"{kind}\n".encode())
        for name, value in fields:
            data = value if isinstance(value, bytes) else str(value).encode()
            requests.write(f"{name} {len(data)}\n".encode() + data + b"\n")
        requests.write(b"\n")
        requests.flush()
        reply = answers.readline().strip()
        if not reply:
            raise ChildProcessError("the program died")
        if reply == b"error":
            raise RuntimeError(dict(read_fields()).get(b"message", b"").decode())
        return read_fields()

    def spelt(dtype: Any, shape: Any) -> str:
        return " ".join(map(str, [dtype, *shape]))

    if not any(line.strip().endswith(b"opblame-hello") for line in answers):
        raise UnavailableError("the program does not start")
    read_fields()
    progress.value = RUNNING
    fields = [("format", model.suffix[1:]), ("model", model.read_bytes()), ("graph", 0)]
    fields += [("threads", CASE["threads"]), ("memory", 1 << 24), ("nodes", CASE["nodes"])]
    fields += [("option", f"{key}={value}") for key, value in options.items()]
    for side in ("input", "output"):
        for name, dtype, shape in CASE[side + "s"]:
            fields += [(side, spelt(dtype, shape)), ("name", name), ("tensor", name)]
    ask("load", fields)

    def run(inputs: list[Any]) -> list[Any]:
        pairs = [[("input", spelt(x.dtype, x.shape)), ("data", x.tobytes())] for x in inputs]
        reply = ask("run", [field for pair in pairs for field in pair])
        types = [value.decode().split() for name, value in reply if name == b"output"]
        data = [value for name, value in reply if name == b"data"]
        return [
            np.frombuffer(data[position], dtype).reshape([int(dim) for dim in shape])
            for position, (dtype, *shape) in enumerate(types)
        ]

    return run


BACKENDS = {"litert": litert, "tflm": tflm, "ort": ort, "openvino": openvino, "exec": program}


def load(path: Path, ports: str) -> list[list[Any]]:
    """Per sample, an array per port; None where the file has none."""
    import numpy as np

    try:
        with np.load(path) as archive:
            arrays = [archive.get(name) for name, _, _ in CASE[ports]]
    except Exception as error:  # NumPy and zipfile raise all sorts
        raise UnavailableError(f"can't read {path}: {error}") from error
    if CASE["samples"] == 1:
        return [arrays]
    return [[None if x is None else x[s, ...] for x in arrays] for s in range(CASE["samples"])]


def difference(actual: Any, expected: Any, allowed: Any) -> str:
    """How an output is wrong; empty if it is not."""
    import numpy as np

    is_flat = actual.ndim == 1 and actual.size == expected.size
    if not is_flat and actual.squeeze().shape != expected.squeeze().shape:
        return f"its shape is {actual.shape}, and should be {expected.shape}"
    got, wanted = actual.ravel(), expected.ravel()
    allowed = np.zeros(got.size) if allowed is None else allowed.ravel()
    with np.errstate(invalid="ignore"):
        error = np.abs(got.astype(float) - wanted.astype(float))
    is_equal = (got == wanted) | (np.isnan(got) & np.isnan(wanted))
    wrong = ~(is_equal | np.isinf(allowed) | ((error <= allowed) & (allowed > 0)))
    if not wrong.any():
        return ""
    at = np.argmax(np.where(wrong, np.nan_to_num(error, nan=np.inf), -1))
    place = [int(index) for index in np.unravel_index(at, expected.shape)]
    count = f"{wrong.sum()} of {wrong.size} values are wrong"
    return f"{count}; at {place} it is {got[at]}, and should be {wanted[at]} +- {allowed[at]:.3g}"


def judge(outputs: list[list[Any]]) -> int:
    import numpy as np

    expected, allowed = (load(HERE / f"{name}.npz", "outputs") for name in ("expected", "allowed"))
    if not IS_FAILURE and all(x is not None and np.isinf(x).all() for xs in allowed for x in xs):
        print("no single value shows the fault; opblame diff can judge a dump of the whole model")
        return UNKNOWN
    status = GONE
    for sample, arrays in enumerate(outputs):
        for position, (name, _, _) in enumerate(CASE["outputs"]):
            wanted = expected[sample][position]
            if arrays[position] is None:
                print(f"there is no array {name!r}")
                return UNKNOWN
            # A crash is gone once the model runs.
            if wanted is None or IS_FAILURE:
                continue
            if problem := difference(arrays[position], wanted, allowed[sample][position]):
                print(f"sample {sample}, output {name!r}: {problem}")
                status = PRESENT
    return status


def status_after(error: Exception) -> int:
    """An error is the fault only if the fault was one, and is not this script's, nor a refusal."""
    print(f"the runtime fails: {error!r}")
    if isinstance(error, (ChildProcessError, BrokenPipeError)):
        return PRESENT if IS_FAILURE else UNKNOWN
    is_ours = isinstance(error, (AttributeError, LookupError, NameError, TypeError, MemoryError))
    is_same = CASE["cause"] == "backend-error" and not is_ours and not REFUSAL.search(str(error))
    return PRESENT if is_same else UNKNOWN


def run_model(verdict: Any, options: dict[str, str]) -> None:
    global progress
    progress = verdict
    if hasattr(os, "setpgrp"):  # so that what the runtime starts ends with it
        os.setpgrp()
    try:
        if CASE["runtime"] not in BACKENDS:
            raise UnavailableError("the backend is not at hand; give its outputs as an .npz")
        samples = load(HERE / "inputs.npz", "inputs")
        if not (HERE / CASE["model"]).is_file():
            raise UnavailableError(f"{CASE['model']} is not beside this script")
        run = BACKENDS[CASE["runtime"]](HERE / CASE["model"], options)
        for _ in range(50 if CASE["cause"] == "nondeterministic" else 1):
            if status := judge([[x.copy() for x in run(inputs)] for inputs in samples]):
                break
    except (UnavailableError, ImportError) as error:
        print(error)
        status = UNKNOWN
    except Exception as error:  # runtimes raise all sorts
        status = status_after(error)
    sys.stdout.flush()
    verdict.value = status
    os._exit(0)


def run_in_child(options: dict[str, str]) -> int:
    """So that a crash or a hang is caught. Unlike a new program, a fork stays in an emulator."""
    context: Any = multiprocessing.get_context("fork" if hasattr(os, "fork") else None)
    verdict = context.RawValue("i", STARTING)
    child = context.Process(target=run_model, args=(verdict, options))
    child.start()
    try:
        deadline = time.monotonic() + STARTUP_SECONDS
        while verdict.value == STARTING and child.is_alive() and time.monotonic() < deadline:
            child.join(0.05)
        child.join(min(CASE["timeout"] * (CASE["samples"] + 1), 86400))
        code = child.exitcode
    finally:
        with contextlib.suppress(OSError, AttributeError):
            os.killpg(child.pid, signal.SIGKILL)
        child.kill()
    if verdict.value >= 0:
        return int(verdict.value)
    print("the runtime hangs" if code is None else f"the runtime died ({code})")
    # One that is killed from outside, or that dies before it sees the model, tells nothing.
    return PRESENT if IS_FAILURE and verdict.value == RUNNING and code != -9 else UNKNOWN


def main(arguments: list[str]) -> int:
    changes = [word for word in arguments if "=" in word and not Path(word).is_file()]
    if files := [word for word in arguments if word not in (*changes, "--here", "--launched")]:
        return judge(load(Path(files[0]), "outputs"))
    status = run_in_child({**CASE["options"], **dict(word.split("=", 1) for word in changes)})
    launcher = CASE["launcher"]
    if status != GONE or "--here" in arguments or "--launched" in arguments:
        return status
    if launcher and Path(launcher[0]).name.startswith(LOCAL_LAUNCHERS) and not CASE["remote"]:
        print(f"it does not show natively; it was found under {launcher}", flush=True)
        if shutil.which(launcher[0]):
            command = [*launcher, sys.executable, __file__, "--launched", *changes]
            again = subprocess.run(command, check=False)
            return {GONE: GONE, LAUNCHED_PRESENT: PRESENT}.get(again.returncode, UNKNOWN)
    if launcher or CASE["remote"] not in ("", ARCHITECTURE):
        print("it does not show here, but it was found on another machine; see --help")
        return UNKNOWN
    return GONE


if __name__ == "__main__":
    if {"-h", "--help"} & set(sys.argv):
        print(__doc__)
        sys.exit(UNKNOWN)
    try:
        result = main(sys.argv[1:])
    except Exception as problem:  # Python's own status for it would be that of the fault
        print(problem)
        result = UNKNOWN
    if "--launched" in sys.argv:  # a launcher that fails also gives 1
        sys.exit(LAUNCHED_PRESENT if result == PRESENT else result)
    print({PRESENT: "FAULT PRESENT", GONE: "the fault is gone", UNKNOWN: "can't tell"}[result])
    sys.exit(result)
