"""`place --log`: logs as people paste them."""

import re
import textwrap

import pytest
from support.place import causes, chain, counts, place, where
from support.program import opblame, shared

TIMINGS = (
    "Inference timings in us: Init: 2500, First inference: 9000, Warmup (avg): 8000, "
    "Inference (avg): 1.25e+06\n"
)
NOTHING = (
    "Though NNAPI delegate is explicitly applied, the model graph will not be executed by the "
    "delegate.\n"
)
GPU_LIST = """\
INFO: Created TensorFlow Lite delegate for GPU.
ERROR: Following operations are not supported by GPU delegate:
CEIL: Operation is not supported.
CUSTOM MyOp: MyOp
DEQUANTIZE:
2 operations will run on the GPU, and the remaining 3 operations will run on the CPU.
VERBOSE: Replacing 2 out of 5 node(s) with delegate (TfLiteGpuDelegateV2) node, yielding 3 \
partitions for the whole graph.
INFO: Created 1 GPU delegate kernels.
INFO: Created TensorFlow Lite XNNPACK delegate for CPU.
VERBOSE: Replacing 2 out of 4 node(s) with delegate (TfLiteXNNPackDelegate) node, yielding 2 \
partitions for the whole graph.
"""


@pytest.fixture
def read(tmp_path):
    def runs(text, *arguments):
        path = tmp_path / "log.txt"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return place(*arguments, "--log", path)["runs"]

    return runs


def nnapi_run(drivers, *lines):
    head = "STARTING!\nGraph: [/data/m.tflite]\nUse NNAPI: [1]\n"
    return f"{head}NNAPI accelerators available: [{drivers}]\n{''.join(lines)}{TIMINGS}"


def profile(*rows, separator="\t"):
    lines = [
        separator.join([kind, "0.1", "0.1", "5.0%", "9.0%", "0.000", "1", f"[a;b/c:0]:{index}"])
        for kind, index in rows
    ]
    return "\n".join(
        [
            "Operator-wise Profiling Info for Regular Benchmark Runs:",
            *lines,
            "=== Top by Computation Time ===",
            lines[0],
            f"Number of nodes executed: {len(rows)}\n",
        ]
    )


def each_line(prefix):
    return lambda text: "".join(f"{prefix}{line}\n" for line in text.splitlines())


def wrapped(text):
    return "\n".join(textwrap.fill(line, 72, break_on_hyphens=False) for line in text.splitlines())


FORMS = {
    "plain": str,
    "windows": lambda text: text.replace("\n", "\r\r\n"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "double-spaced": lambda text: text.replace("\n", "\n\n"),
    "coloured": lambda text: each_line("\x1b[32m")(text).replace("\n", "\x1b[0m\n"),
    "quoted": each_line("> "),
    "ci": each_line("2024-03-01T10:00:00.1234567Z "),
    "threadtime": each_line("04-06 11:25:06.598  6654  6654 I tflite  : "),
    "epoch and uid": each_line("  1617708306.598 u0_a12  6654  6654 I tflite  : "),
    "journal": each_line("Mar  1 10:00:00 board app[12]: "),
    "brief": each_line("I/tflite  ( 6654): "),
    "studio": each_line("2024-03-01 10:00:00.123  66-67  tflite     com.example.app     I  "),
    "wrapped": wrapped,
    "cut at 80": lambda text: re.sub(r"(.{80})(?=.)", r"\1\n", text),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_forum_thread(form, read):
    thread = shared("cases/003-nnapi-falls-back.txt").read_text()
    nnapi, gpu = read(FORMS[form](thread))
    assert (nnapi["backend"], nnapi["verdict"], counts(nnapi)) == ("NNAPI", "fallback", (87, 0, 0))
    assert (gpu["backend"], gpu["verdict"], counts(gpu)) == ("GPU", "delegated", (87, 87, 1))
    assert (nnapi["startup_ms"], nnapi["mean_ms"]) == (34.939, 112.533)
    assert (gpu["startup_ms"], gpu["mean_ms"]) == (493.147, 16.1811)
    assert (gpu["timed_runs"], gpu["min_ms"], gpu["findings"]) == (59, 15.34, [])
    assert gpu["model"] == "/data/local/tmp/android_segmenter_3ch.tflite"
    assert causes(nnapi) == [("driver-refused", "likely", [None])]
    assert "eden-drv" in nnapi["findings"][0]["message"]
    assert "nnapi_allow_fp16" in nnapi["findings"][0]["remedy"]


@pytest.mark.parametrize("form", FORMS)
def test_an_app_that_builds_two_models(form, read):
    for run in (runs := read(FORMS[form](GPU_LIST * 2))):
        assert (counts(run), run["verdict"]) == ((5, 2, 1), "partial")
        assert [f["op"] for f in run["findings"] if f["cause"]] == ["CEIL", "MyOp"]
        assert "XNNPACK, on the CPU, took 2" in run["findings"][-1]["message"]
    assert len(runs) == 2


def test_the_model_gives_the_list_its_nodes(read, tmp_path):
    model = chain(tmp_path / "m.tflite", "ABS", "CEIL", "ABS", "ABS", "MyOp")
    (run,) = read(GPU_LIST, model)
    assert causes(run) == [
        ("unsupported-op", "proven", [1]),
        ("unsupported-op", "proven", [4]),
        ("partition-limit", "likely", [0]),
    ]
    (other,) = read(GPU_LIST, chain(tmp_path / "other.tflite", "ABS"))
    assert other["ops"] == [] and any("another model" in f["message"] for f in other["findings"])


def test_the_rules_against_the_driver(read, tmp_path):
    model = chain(tmp_path / "m.tflite", "ABS", "CEIL", "TANH", "RELU")
    by_rules = ("unsupported-op", "likely", [1])
    (run,) = read(nnapi_run("acme,nnapi-reference", NOTHING), model)
    assert causes(run) == [("driver-refused", "likely", [0, 2, 3]), by_rules]
    assert run["mean_ms"] == 1250

    taken = "Replacing 2 node(s) with delegate (TfLiteNnapiDelegate) node, yielding 3 partitions.\n"
    log = nnapi_run("acme,nnapi-reference", taken)
    (run,) = read(log, model)
    assert sorted(causes(run)) == [("driver-refused", "likely", [None]), by_rules]
    assert where(run) == ["unknown", "cpu", "unknown", "unknown"]
    rows = [("TfLiteNnapiDelegate", 4), ("CEIL", 1), ("TANH", 2), ("TfLiteNnapiDelegate", 5)]
    for separator in ("\t", ", "):
        (run,) = read(log + profile(*rows, separator=separator), model)
        assert counts(run) == (4, 2, 2)
        assert causes(run) == [by_rules, ("driver-refused", "likely", [2])]

    (run,) = read(nnapi_run("acme", NOTHING), chain(tmp_path / "m.tflite", "CEIL"))
    assert causes(run) == [("unsupported-op", "likely", [0])]


def test_a_level_that_gives_the_counts_is_preferred(read, tmp_path):
    model = chain(tmp_path / "m.tflite", "ABS", "ELU")
    taken = "Replacing 1 node(s) with delegate (TfLiteNnapiDelegate) node, yielding 2 partitions.\n"
    (run,) = read(nnapi_run("acme", taken), model)
    assert "API 29" in run["rules"] and causes(run) == [("unsupported-op", "likely", [1])]
    (run,) = read(nnapi_run("acme", taken), model, "--rules", "nnapi:30")
    assert causes(run) == [("driver-refused", "likely", [None])]


FAILED = "Failed to apply {} delegate.\n"
TAKEN = "Replacing 5 out of 5 node(s) with delegate ({}) node, yielding 1 partitions.\n"
GPU_TAKES_ALL = "Created TensorFlow Lite delegate for GPU.\n" + TAKEN.format("TfLiteGpuDelegateV2")
DEFAULT = "INFO: Created TensorFlow Lite XNNPACK delegate for CPU.\n"
DYNAMIC = (
    "ERROR: Attempting to use a delegate that only supports static-sized tensors with a graph "
    "that has dynamic-sized tensors.\n"
)
GPU_TAKES_NONE = (
    "Following operations are not supported by GPU delegate:\nSHAPE: Operation is not supported.\n"
    "No operations will run on the GPU, and all 1 operations will run on the CPU.\n"
)
FALLBACKS = [
    (GPU_TAKES_ALL + "TfLiteGpuDelegate Init: Batch size mismatch\n", "backend-error", "proven"),
    (
        TAKEN.format("Vx Delegate") + "Node number 5 (Vx Delegate) failed to prepare.\n",
        "backend-error",
        "proven",
    ),
    (
        "External delegate path: [libvx.so]\n"
        "INFO: Unable to load external delegate from : libvx.so (no such file)\n" + TIMINGS,
        "no-accelerator",
        "proven",
    ),
    (
        "I/Net: Found interface wlan0\nI/tflite: Created TensorFlow Lite delegate for NNAPI.\n"
        "I/Manager: Found interface qti-dsp\n" + NOTHING,
        "driver-refused",
        "likely",
    ),
    (DEFAULT + DYNAMIC + FAILED.format("GPU"), "dynamic-shape", "proven"),
    (nnapi_run("nnapi-reference", NOTHING), "no-accelerator", "proven"),
    (
        nnapi_run(
            "nnapi-reference",
            "Explicitly applied NNAPI delegate, and the model graph will be completely executed\n",
        ),
        "no-accelerator",
        "proven",
    ),
    ("NNAPI acceleration is unsupported on this platform.\n" + TIMINGS, "no-accelerator", "proven"),
    (
        "Could not find the specified NNAPI accelerator: x. Must be one of: {a,b}.\n",
        "no-accelerator",
        "proven",
    ),
    (NOTHING, "no-accelerator", "likely"),
    (
        nnapi_run(
            "acme",
            "NN API returned error ANEURALNETWORKS_OP_FAILED at line 4 while compiling.\n",
            FAILED.format("NNAPI"),
        ),
        "driver-refused",
        "likely",
    ),
    (DYNAMIC + FAILED.format("GPU"), "dynamic-shape", "proven"),
    (
        "ERROR: TfLiteGpuDelegate Init: Batch size mismatch\n" + FAILED.format("GPU"),
        "backend-error",
        "proven",
    ),
    (GPU_TAKES_NONE, "unsupported-op", "proven"),
    (
        "I/Manager: Found interface acme (version = 1)\n"
        "I/tflite: Created TensorFlow Lite delegate for NNAPI.\n"
        "I/tflite: Replacing 9 out of 9 node(s) with delegate (TfLiteXNNPackDelegate) node, "
        "yielding 1 partitions for subgraph 0.\n",
        "driver-refused",
        "likely",
    ),
]


@pytest.mark.parametrize(("text", "cause", "confidence"), FALLBACKS)
def test_ways_to_run_nothing(text, cause, confidence, read):
    (run,) = read(text)
    assert (run["verdict"], causes(run)[0][:2]) == ("fallback", (cause, confidence))


PARTLY = "Explicitly applied {} delegate, and the model graph will be partially executed\n"
WHOSE_WORDS = {
    "a second model's list": (
        GPU_TAKES_ALL + GPU_TAKES_NONE,
        [("GPU", "delegated"), ("GPU", "fallback", "unsupported-op")],
    ),
    "a called graph's list": (
        GPU_LIST.replace("CEIL", "WHILE").partition(DEFAULT)[0] + GPU_TAKES_NONE,
        [("GPU", "partial", "unsupported-op", "unsupported-op")],
    ),
    "a second accelerator's list": (
        TAKEN.format("TfLiteNnapiDelegate") + GPU_TAKES_NONE,
        [("NNAPI", "delegated")],
    ),
    "dynamic tensors that it took": (
        PARTLY.format("EXTERNAL") + DYNAMIC,
        [("EXTERNAL", "partial")],
    ),
    "dynamic tensors that XNNPACK refused": (
        "EXTERNAL delegate created.\n" + DEFAULT + DYNAMIC,
        [("EXTERNAL", "inconclusive")],
    ),
    "an error in a run": (
        GPU_TAKES_ALL + "TfLiteGpuDelegate Invoke: wrong thread\n",
        [("GPU", "delegated", "backend-error")],
    ),
    "an op's error": (
        GPU_TAKES_ALL + "Node number 1 (ADD) failed to prepare",
        [("GPU", "delegated")],
    ),
    "a failure after a timed run": (
        GPU_TAKES_ALL + TIMINGS + FAILED.format("GPU"),
        [("GPU", "delegated"), ("GPU", "fallback", "backend-error")],
    ),
    "prose": (
        "I applied the nnapi patch, but it failed to apply the delegate.\n" + PARTLY.format("GPU"),
        [("GPU", "partial")],
    ),
    "a delegate with a name of its own": (
        "Though my-npu delegate is explicitly applied, the model graph will not be executed by the "
        "delegate.\n" + TIMINGS,
        [("my-npu", "fallback", "unsupported-op")],
    ),
    "a delegate with two words for a name": (
        "Though Arm NN delegate is explicitly applied, the model graph will not be executed by the "
        "delegate.\n" + TIMINGS,
        [("Arm NN", "fallback", "unsupported-op")],
    ),
    "a library that was only named": (
        "External delegate path: [libvx.so]\n" + TIMINGS + "External delegate path: []\n" + TIMINGS,
        [("EXTERNAL", "inconclusive"), ("CPU", "cpu")],
    ),
    "another delegate on the CPU": (
        "Use ynnpack: [1]\n" + NOTHING.replace("NNAPI", "YNNPACK"),
        [("YNNPACK", "cpu", "unsupported-op")],
    ),
}


@pytest.mark.parametrize("case", WHOSE_WORDS)
def test_words_go_to_their_own_run_and_delegate(case, read):
    text, expected = WHOSE_WORDS[case]
    runs = read(text)
    assert [(r["backend"], r["verdict"], *(c for c, *_ in causes(r))) for r in runs] == expected


def test_a_refusal_for_each_node_is_one_finding(read):
    line = "Operator CEIL (v1) refused by NNAPI delegate: Unsupported operation type.\n"
    (run,) = read(line * 3 + TAKEN.format("TfLiteNnapiDelegate").replace("5 out", "2 out"))
    assert [f["op"] for f in run["findings"]] == ["CEIL"]


def test_one_timed_run_and_no_warm_up(read):
    warm_up = "count=5 first=9000 curr=8000 min=7000 max=9000 avg=8000 std=700\n"
    (run,) = read(f"{warm_up}count=1 curr=1250000\n{TIMINGS}")
    assert (run["timed_runs"], run["max_ms"]) == (1, 1250)
    (run,) = read(TIMINGS.replace("8000", "nan"))
    assert (run["mean_ms"], run["warmup_ms"]) == (1250, None)


def test_a_delegate_that_was_only_created_is_no_pass(read):
    (run,) = read("I/tflite: Created TensorFlow Lite delegate for NNAPI.\n")
    assert (run["verdict"], counts(run)) == ("inconclusive", (None, None, None))


def test_an_app_that_changes_its_delegate(read):
    runs = read(GPU_LIST + "I/tflite: Created TensorFlow Lite delegate for NNAPI.\n")
    assert [(run["backend"], run["verdict"]) for run in runs] == [
        ("GPU", "partial"),
        ("NNAPI", "inconclusive"),
    ]


def test_devices_vendors_and_quotations(read):
    vendor = (
        "Device: board\nSTARTING!\nGraph: [b.tflite]\nEXTERNAL delegate created.\n"
        "Replacing 3 node(s) with delegate (Vx Delegate) node, yielding 2 partitions.\n"
        "Explicitly applied EXTERNAL delegate, and the model graph will be partially executed by "
        "the delegate w/ 1 delegate kernels.\n"
        + TIMINGS
        + profile(("Vx Delegate", 4), ("SHAPE", 3))
    )
    first = "[ro.product.model]: [Pixel 6]\n" + nnapi_run("acme", NOTHING)
    runs = read(f"{first}What does this mean?\n> {NOTHING}{vendor}STARTING!\n{TIMINGS}")
    assert [(run["device"], run["backend"], run["verdict"]) for run in runs] == [
        ("Pixel 6", "NNAPI", "fallback"),
        ("board", "EXTERNAL", "partial"),
        ("board", "CPU", "cpu"),
    ]
    assert counts(runs[1]) == (4, 3, 1) and runs[1]["ops"][0]["op"] == "SHAPE"


def test_litert_2_benchmark(read):
    one = (
        "INFO: [benchmark_litert_model.cc:9] Loading model from: m.tflite\n"
        "VERBOSE: Replacing 7 out of 7 node(s) with delegate (LITERT_CL) node, yielding 1 "
        "partitions for subgraph 0.\n"
        "INFO: [benchmark_litert_model.h:1] Model initialization: 12.50 ms\n"
        "INFO: [benchmark_litert_model.h:2] Inference (avg):      3.25 ms (50 runs)\n"
    )
    _, run = read(one * 2)
    assert (run["backend"], counts(run)) == ("LiteRT GPU", (7, 7, 1))
    assert (run["startup_ms"], run["mean_ms"]) == (12.5, 3.25)


@pytest.mark.parametrize("content", [b"", b"nothing to see\n", b"\xff\xfe\x00", bytes(range(256))])
def test_text_without_a_run_is_an_error(content, tmp_path):
    (tmp_path / "log").write_bytes(content)
    done = opblame("place", "--log", tmp_path / "log")
    assert done.returncode == 2 and "next:" in done.stderr


def test_json_never_replaces_the_log(tmp_path):
    (log := tmp_path / "log").write_text(NOTHING)
    assert opblame("place", "--log", log, "--json", log).returncode == 2
    assert log.read_text() == NOTHING
