"""`place --on`: a backend's own counts and words, and cut models where it has none."""

import numpy as np
import onnx
import pytest
from onnx import helper
from support import gpu, runners
from support.onnx_files import parse, save
from support.place import causes, chain, counts, place, where
from support.program import QUICK_PROGRAM, corpus_model, opblame


@pytest.fixture(scope="module")
def negator(tmp_path_factory):
    return f"litert:external,delegate={runners.negating_delegate(tmp_path_factory.mktemp('so'))}"


@pytest.fixture(scope="module")
def nnapi(tmp_path_factory):
    """Its driver takes a model only in fp16."""
    folder = tmp_path_factory.mktemp("nnapi")
    runners.compile_library(runners.SUPPORT / "stand_in_nnapi.c", folder / "libneuralnetworks.so")

    def run(model, options=""):
        backend = f"litert:nnapi,lib={runners.classic_library()}{options}"
        environment = {"LD_LIBRARY_PATH": str(folder), "NNAPI_DRIVER": "acme-npu"}
        return place(model, "--on", backend, env=environment)

    return run


@pytest.mark.parametrize(
    ("name", "expected", "op", "refused", "capped"),
    [
        ("dtln1_f32", (43, 37, 1), "STRIDED_SLICE", [1, 2, 20, 30], [0, 3]),
        ("mobilenet_v1_025_f32", (31, 29, 1), "SQUEEZE", [29], [30]),
        ("ssd_mobilenet_v1_uint8", (64, 63, 1), "TFLite_Detection_PostProcess", [63], []),
    ],
)
def test_the_gpu_names_what_it_refuses(name, expected, op, refused, capped):
    model = corpus_model(name)
    live = place(model, "--on", "litert:gpu", env=gpu.environment(), program=QUICK_PROGRAM)
    limits = [("partition-limit", "likely", capped)] if capped else []
    assert (counts(live), live["source"], live["findings"][0]["op"]) == (expected, "live", op)
    assert causes(live) == [("unsupported-op", "proven", refused), *limits]
    assert live["builds"] <= 3
    assert where(place(model, "--rules", "litert-gpu")) == where(live)


def test_a_dynamic_tensor_keeps_the_gpu_out():
    model = corpus_model("dilated_dynshape_f32")
    live = place(model, "--on", "litert:gpu", env=gpu.environment())
    assert (live["verdict"], causes(live)[0]) == ("fallback", ("dynamic-shape", "proven", [20]))
    assert causes(place(model, "--rules", "litert-gpu"))[0] == ("dynamic-shape", "likely", [20])


def test_a_silent_delegate_is_probed_once_for_each_kind(negator, tmp_path):
    model = chain(tmp_path / "m.tflite", "NEG", "ABS", "NEG", "ABS", "ABS", "CEIL")
    report = place(model, "--on", negator)
    assert (counts(report), report["builds"]) == ((6, 2, 2), 3)
    assert causes(report) == [
        ("unsupported-op", "proven", [1, 3, 4]),
        ("unsupported-op", "proven", [5]),
    ]
    assert [op["partition"] for op in report["ops"]] == [0, None, 1, None, None, None]
    assert "probes" in report["sources"]


def test_a_delegate_that_takes_nothing_proves_nothing_about_ops(negator, tmp_path):
    report = place(chain(tmp_path / "m.tflite", "NEG"), "--on", negator + ",take=nothing")
    assert (report["verdict"], causes(report)) == ("fallback", [("unsupported-op", "likely", [0])])


def test_counts_alone_are_enough_with_cut_models(tmp_path):
    model = chain(tmp_path / "m.tflite", "ABS", "SIGN", "ABS", "SIGN")
    report = place(model, "--on", "litert:xnnpack,via=c")
    assert where(report) == ["delegate", "cpu"] * 2
    assert causes(report) == [("unsupported-op", "likely", [1, 3])]  # the reason is the rules'


def test_inputs_give_the_sizes_that_the_file_leaves_open(tmp_path):
    model = save(parse("g (float[N, 4] x) => (float[N, 4] y) { y = Neg(x) }"), tmp_path)
    for name, shape in {"fits": (3, 4), "misfit": (3, 5)}.items():
        np.save(tmp_path / name, np.ones(shape, np.float32))
    assert where(place(model, "--on", "ort", "-i", tmp_path / "fits.npy")) == ["cpu"]
    done = opblame("place", model, "--on", "ort", "-i", tmp_path / "misfit.npy")
    assert (done.returncode, "3x5" in done.stderr) == (2, True), done.stderr


def test_nnapi_that_is_not_there(tmp_path):
    backend = f"litert:nnapi,lib={runners.classic_library()}"
    report = place(chain(tmp_path / "m.tflite", "ABS"), "--on", backend)
    assert (report["verdict"], causes(report)) == (
        "fallback",
        [("no-accelerator", "proven", [None])],
    )


def test_the_rules_and_the_driver_are_told_apart(nnapi, tmp_path):
    model = chain(tmp_path / "m.tflite", "NEG", "CEIL", "NEG", "NEG")
    refused = nnapi(model)
    assert causes(refused) == [
        ("driver-refused", "likely", [0, 2, 3]),
        ("unsupported-op", "likely", [1]),
    ]
    assert any("acme-npu" in finding["message"] for finding in refused["findings"])
    capped = nnapi(model, ",precision=fp16,max_partitions=1")
    assert causes(capped) == [("unsupported-op", "likely", [1]), ("partition-limit", "likely", [0])]


def test_onnx_runtimes(tmp_path):
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [4]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Abs", ["x"], ["y"])], "g", [x], [y])
    model = tmp_path / "m.onnx"
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), model
    )
    for backend in ("ort:cuda", "openvino:NPU"):
        report = place(model, "--on", backend)
        assert (report["verdict"], causes(report)[0][0]) == ("fallback", "no-accelerator")
    for backend in ("ort", "openvino", "oracle"):
        assert place(model, "--on", backend)["verdict"] in ("cpu", "delegated")
    assert "tflite" in opblame("place", model, "--rules", "gpu").stderr
