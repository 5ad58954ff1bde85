"""The classic library's NNAPI and GPU delegates, and who runs each node."""

import numpy as np
import pytest
from support import runners
from support.program import diff
from tflite_builder import Model

X = np.float32([[1, -2, 3, 4]])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """NEG, CEIL and NEG. Neither NNAPI nor the negating delegate takes the CEIL."""
    built = Model()
    graph = built.main
    tensors = [graph.input(X.shape), graph.tensor(X.shape), graph.tensor(X.shape)]
    tensors.append(graph.output(X.shape))
    for index, op in enumerate(["NEG", "CEIL", "NEG"]):
        graph.op(op, [tensors[index]], [tensors[index + 1]])
    return built.save(tmp_path_factory.mktemp("model") / "model.tflite")


@pytest.fixture(scope="module")
def nnapi(sessions, model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("nnapi")
    runners.compile_library(runners.SUPPORT / "stand_in_nnapi.c", folder / "libneuralnetworks.so")

    def run(options, driver="acme-npu"):
        backend = f"litert:nnapi,lib={runners.classic_library()}{options}"
        env = {"LD_LIBRARY_PATH": folder, "NNAPI_DRIVER": driver}
        return sessions.run(model, backend, [[X]], env=env)

    return run


def test_without_nnapi_the_cpu_runs_the_model_and_the_reason_is_told(sessions, model):
    backend = f"litert:nnapi,precision=fp16,lib={runners.classic_library()}"
    result = sessions.run(model, backend, [[X]])
    assert (result["placement"], result["precision"]) == ([3, 0, 0], None)
    assert "libneuralnetworks.so" in result["fallback"]
    assert (result["runs"][0][0] == X).all()
    assert diff(model, backend)["verdict"] == "fallback"


def test_an_absent_device_differs_from_a_driver_that_refuses(nnapi):
    assert "no accelerator here" in nnapi("", driver=None)["fallback"]
    assert (
        "no dsp here; its devices are: nnapi-reference, acme"
        in nnapi(",accelerator=dsp")["fallback"]
    )
    refused = nnapi(",accelerator=acme-npu")
    assert (refused["placement"], refused["fallback"]) == ([3, 0, 0], None)
    assert "acme-npu" in refused["note"]


def test_nnapi_gets_its_options(nnapi):
    relaxed = nnapi(",precision=fp16,preference=sustained_speed")
    assert (relaxed["placement"], relaxed["precision"]) == ([3, 2, 2], "fp16")
    assert "preference 2" in relaxed["chatter"]
    assert nnapi(",precision=fp16,max_partitions=1")["placement"] == [3, 1, 1]
    unasked = nnapi(",cpu_fallback=yes")
    assert unasked["placement"] == [3, 2, 2] and "its own CPU code" in unasked["note"]


def test_the_gpu_delegate_is_found_beside_a_classic_library(sessions, model, tmp_path):
    library = tmp_path / "libtensorflowlite_c.so"
    library.symlink_to(runners.classic_library())
    result = sessions.attempt(model, f"litert:gpu,lib={library}", [[X]])
    assert result["error"] == "missing" and "no GPU delegate" in result["message"]

    sources = (runners.SUPPORT / name for name in ("stand_in_gpu.c", "negating_delegate.c"))
    runners.compile_library(next(sources), tmp_path / "libtensorflowlite_gpu_jni.so", *sources)
    for option, precision, seen in [
        ("", "fp16", "loss 1, priority 2, flags 1"),
        (",precision=fp32", None, "loss 0, priority 1, flags 1"),
    ]:
        result = sessions.run(model, f"litert:gpu,lib={library}{option}", [[X]])
        assert (result["placement"], result["precision"]) == ([3, 2, 2], precision)
        assert seen in result["chatter"]


@pytest.mark.parametrize("via", ["c", "python"])
def test_each_node_is_placed_and_the_log_is_kept(sessions, model, tmp_path, via):
    binding = f"lib={runners.classic_library()}" if via == "c" else "via=python"
    backend = f"litert:external,delegate={runners.negating_delegate(tmp_path)},{binding}"
    result = sessions.run(model, backend, [[X], [X]])
    assert sorted(result["placed"]) == [
        [0, "", "NEG", "Negator", 0],
        [1, "", "CEIL", "CPU", -1],
        [2, "", "NEG", "Negator", 1],
    ]
    assert result["chatter"].count("the delegate prints") == 2  # the first run's
    assert result["load_nanoseconds"] > 0
