"""LiteRT's real GPU accelerator and NPU plugin."""

import numpy as np
import pytest
from support import gpu
from support.program import corpus_model, diff, shared
from tflite_builder import Model

# fp16 can't hold these.
X = np.float32([[1 + 2**-12, -3 - 2**-11, 5, 7]])


def double_then_count(path, doubles=True, **naming):
    """An ADD, which accelerators take, and a RANK, which the GPU leaves."""
    model = Model()
    graph = model.main
    x = graph.input(X.shape, **naming)
    if doubles:
        graph.op("ADD", [x, x], [graph.output(X.shape, **naming)], "AddOptions")
    graph.op("RANK", [x], [graph.output([], "int32", **naming)])
    return model.save(path / "model.tflite")


@pytest.mark.parametrize("via", ["c", "python"])
@pytest.mark.parametrize(("option", "dtype"), [("", "float16"), (",precision=fp32", "float32")])
def test_the_gpu_computes_in_the_precision_that_it_declares(sessions, tmp_path, via, option, dtype):
    backend = f"litert:gpu,via={via}{option}"
    result = sessions.run(double_then_count(tmp_path), backend, [[X]], env=gpu.environment())
    assert result["binding"].lower() == f"compiledmodel from {via}"
    assert result["precision"] == ("fp16" if dtype == "float16" else None)
    assert result["placement"] == [2, 1, 1]
    assert (result["runs"][0][0] == 2 * X.astype(dtype)).all()


def test_the_gpu_runs_a_model_whose_names_were_stripped(sessions, tmp_path):
    model = double_then_count(tmp_path, name="")
    result = sessions.run(model, "litert:gpu,precision=fp32", [[X]], env=gpu.environment())
    assert result["placement"] == [2, 1, 1]
    assert [output.tolist() for output in result["runs"][0]] == [(2 * X).tolist(), 2]


def test_a_gpu_that_takes_nothing_is_a_fallback(tmp_path):
    report = diff(double_then_count(tmp_path, doubles=False), "litert:gpu", env=gpu.environment())
    assert report["verdict"] == "fallback"


@pytest.mark.parametrize("via", ["c", "python"])
def test_without_a_driver_the_gpu_is_missing(sessions, tmp_path, via):
    env = dict.fromkeys(["VK_ICD_FILENAMES", "VK_DRIVER_FILES"], tmp_path / "absent.json")
    result = sessions.attempt(double_then_count(tmp_path), f"litert:gpu,via={via}", [[X]], env=env)
    assert result["error"] == "missing" and "setup_gpu.sh" in result["hint"]


@pytest.mark.parametrize(
    ("name", "shape", "error", "reason"),
    [
        ("basic_pitch_f32", (1, 43844, 1), "backend", "static-sized tensors"),
        ("mnist_lstm_f32", (1, 28, 28), "unsupported", "Variable tensors"),
    ],
)
def test_a_failed_compilation_differs_from_a_refusal(sessions, name, shape, error, reason):
    runs = [[np.zeros(shape, np.float32)]]
    result = sessions.attempt(corpus_model(name), "litert:gpu", runs, env=gpu.environment())
    assert result["error"] == error and reason in result["message"]


@pytest.mark.parametrize("via", ["c", "python"])
def test_the_npu_plugin_gives_its_known_wrong_bytes(sessions, via):
    gpu.require_npu()
    case = shared("faults/npu-mirror-pad-mode")
    inputs, actual = (list(np.load(case / f"{name}.npz").values()) for name in ("inputs", "actual"))
    result = sessions.run(case / "model.tflite", f"litert:npu,device=cpu,via={via}", [inputs])
    assert result["placement"] == [5, 5, 1]
    np.testing.assert_allclose(result["runs"][0][0], actual[0], atol=1e-5)


def test_an_npu_plugin_that_does_not_load_takes_nothing(sessions, tmp_path):
    import ai_edge_litert

    library = tmp_path / "libLiteRt.so"  # with no plugin beside it
    library.symlink_to(f"{ai_edge_litert.__path__[0]}/libLiteRt.so")
    result = sessions.run(double_then_count(tmp_path), f"litert:npu,lib={library}", [[X]])
    assert (result["placement"], result["precision"]) == ([2, 0, 0], None)
    assert "did not load" in result["fallback"] and str(tmp_path) in result["fallback"]
