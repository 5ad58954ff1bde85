"""`opblame reduce`, on real defects and on backends that are made to fail."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import gpu, processor
from support.models import WIDTH, all_tensors, dense_chain
from support.program import PROGRAM, QUICK_PROGRAM, corpus_model, diff, opblame, shared
from support.runners import old_ort_library, tampering

FILES = {"inputs.npz", "expected.npz", "actual.npz", "REPORT.md", "repro.py"}
FUSIONS = {"ort-norm-pattern": 9, "ort-qdq-conv-axis": 4}
QUICK_CASES = """ref-lrn-window xnnpack-transpose-matmul ort-maxpool-same-dilated ort-qdq-conv-axis
    openvino-int64-product ort120-layernorm-nan gpu-dead-op-segfault gpu-output-also-consumed"""
# `OPBLAME_ALL_CASES=1` takes minutes.
OTHER_CASES = """gpu-fc-implicit-flatten gpu-int8-conv-stride gpu-pad-rank3 gpu-sum-fp16
    npu-mirror-pad-mode openvino-int8-saturation ort-dq-propagation ort-norm-pattern
    ort-qconv-saturation ort120-pad-maxpool tflm-relu6-rescale"""
CASES = QUICK_CASES.split() + (OTHER_CASES.split() if os.environ.get("OPBLAME_ALL_CASES") else [])


def reduce(model, on, folder, *arguments, **how):
    done = opblame("reduce", model, "--on", on, "-o", folder, "--json", "-", *arguments, **how)
    assert done.returncode == 0, done.stdout + done.stderr
    assert {path.name for path in folder.iterdir()} >= FILES
    assert not list(folder.parent.glob(folder.name + ".*"))
    return json.loads(done.stdout)


def repro(folder, *arguments, env=None):
    command = [sys.executable, folder / "repro.py", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}))
    assert ("FAULT PRESENT" in done.stdout) == (done.returncode == 1), done.stdout + done.stderr
    return done.returncode


def cause_again(folder, on, *arguments, **how):
    report = diff(next(folder.glob("model.*")), on, "-i", folder / "inputs.npz", *arguments, **how)
    return report["findings"][0]["cause"]


def mend(folder, old, new):
    script = folder / "repro.py"
    assert old in script.read_text()
    script.write_text(script.read_text().replace(old, new, 1))


@pytest.mark.parametrize("name", CASES)
def test_real_defect(tmp_path, name):
    source, folder = shared(f"faults/{name}"), tmp_path / "case"
    case = json.loads((source / "case.json").read_text())
    backend = case["backend"] + (f",lib={old_ort_library()}" if "ort120" in name else "")
    if "npu" in name:
        gpu.require_npu()
    env = gpu.environment() if "gpu" in name else None
    extra = processor.without_vnni() if "saturation" in name else []
    inputs = ["-i", source / "inputs.npz"]
    summary = reduce(next(source.glob("model.*")), backend, folder, *inputs, *extra, env=env)
    assert summary["reduced"]["ops"] <= FUSIONS.get(name, 3)
    assert summary["reduced"]["bytes"] < 10_000
    assert not [each for each in summary["remains"] if each.startswith(("original", "names"))]
    assert cause_again(folder, backend, *extra, env=env) == case["cause"]
    assert case["cause"] in (folder / "REPORT.md").read_text()
    assert repro(folder, env=env) == (0 if "ort120" in name else 1)  # today's runtime is mended
    if name == "gpu-dead-op-segfault":
        mend(folder, '"cause": "crash"', '"cause": "backend-error"')
        assert repro(folder, env=env | {"VK_ICD_FILENAMES": "absent"}) == 2
    if name == "ref-lrn-window":
        raw = next((folder / "inputs_0").iterdir())
        assert raw.read_bytes() == np.load(folder / "inputs.npz")[raw.stem].tobytes()
        mend(folder, '"variant": "ref"', '"variant": "cpu"')
        assert repro(folder) == 0
    if name == "ort-qdq-conv-axis":
        onnx.checker.check_model(folder / "model.onnx", full_check=True)
        tensor = onnx.load_tensor(folder / "test_data_set_0" / "output_0.pb")
        expected = np.load(folder / "expected.npz")[tensor.name]
        np.testing.assert_array_equal(onnx.numpy_helper.to_array(tensor), expected, strict=True)
        mend(folder, '"options": {}', '"options": {"opt": "none"}')
        assert repro(folder) == 0


def test_state_is_kept_in_sequence(tmp_path):
    model, folder = corpus_model("keyword_svdf_int8"), tmp_path / "case"
    summary = reduce(model, "litert:ref", folder, program=QUICK_PROGRAM)
    assert summary["reduced_ops"] == ["SVDF"]
    assert repro(folder) == 1


def test_a_chosen_rounding_finding_has_nothing_of_the_original(tmp_path):
    model, folder = corpus_model("mlperf_kws_int8"), tmp_path / "case"
    arguments = [model, "litert:xnnpack", folder, "--ref", "litert:ref", "--samples", 2]
    done = opblame("reduce", model, "--on", "litert:xnnpack", "-o", folder, *arguments[3:])
    assert (done.returncode, "--finding 1" in done.stdout, list(tmp_path.iterdir())) == (1, 1, [])
    summary = reduce(*arguments, "--finding", 1, program=QUICK_PROGRAM)
    assert summary["findings"][0]["cause"] == "requant-rounding"
    assert cause_again(folder, "litert:xnnpack", "--ref", "litert:ref") == "requant-rounding"
    assert repro(folder) == 1
    assert summary["reduced"]["ops"] == 1
    assert not [each for each in summary["remains"] if each.startswith(("original", "names"))]
    assert b"functional" in model.read_bytes()
    for path in folder.glob("*.*"):
        assert b"functional" not in path.read_bytes()
    mend(folder, '"variant": "xnnpack"', '"variant": "ref"')
    assert repro(folder) == 0


def fail_on_a_large_input(run):
    codes = [run.model.operatorCodes[op.opcodeIndex].builtinCode for op in run.graph.operators]
    if TANH in codes and max(np.abs(array).max() for array in run.inputs) > 50:  # noqa: F821
        time.sleep(600) if HANGS else os.abort()  # noqa: F821


@pytest.mark.parametrize("cause", ["crash", "hang"])
def test_a_failure_on_one_sample(tmp_path, cause):
    samples = np.random.default_rng(0).normal(0, 1, (6, 1, WIDTH)).astype(np.float32)
    samples[4] *= 500
    np.save(tmp_path / "x.npy", samples)
    backend = tampering(tmp_path / "runner", fail_on_a_large_input, TANH=28, HANGS=cause == "hang")
    model, folder = dense_chain(tmp_path / "m.tflite", layers=1), tmp_path / "case"
    timeout = ["--timeout", 5] if cause == "hang" else []
    summary = reduce(model, backend, folder, "-i", tmp_path / "x.npy", *timeout)
    assert (summary["findings"][0]["cause"], summary["reduced_ops"]) == (cause, ["TANH"])
    assert summary["samples"] == 1
    assert repro(folder) == 1
    tampering(tmp_path / "runner", fail_on_a_large_input, TANH=-1)
    assert repro(folder) == 0


def test_from_a_dump(tmp_path):
    model, folder = dense_chain(tmp_path / "m.tflite"), tmp_path / "case"
    tensors = all_tensors(model, [np.random.default_rng(0).random((1, WIDTH), np.float32)])
    tensors["act2"] = tensors["fc2"]
    np.savez(tmp_path / "dump.npz", **tensors)
    summary = reduce(model, f"dump:{tmp_path / 'dump.npz'}", folder)
    assert (summary["reduced_ops"], summary["rerun"]) == (["TANH"], False)
    assert any(each.startswith("original inputs") for each in summary["remains"])
    report = (folder / "REPORT.md").read_text()
    assert "could not re-run" in report and "op-skipped" in report and "act2" not in report
    for name in ("inputs", "actual"):
        (array,) = np.load(folder / f"{name}.npz").values()
        np.testing.assert_array_equal(array, tensors["fc2"])
    given = [[], [folder / "actual.npz"], [folder / "expected.npz"]]
    assert [repro(folder, *each) for each in given] == [2, 1, 0]


def lrn_case():
    source = shared("faults/ref-lrn-window")
    return source / "model.tflite", ["-i", source / "inputs.npz"]


def test_kept_values_and_the_faulty_reference(tmp_path):
    model, inputs = lrn_case()
    extra = ["--ref", "litert:ref", "--keep-values"]
    summary = reduce(model, "litert:cpu", tmp_path / "case", *inputs, *extra)
    assert summary["remains"][0].startswith("original inputs")
    assert repro(tmp_path / "case") == 1


def test_an_empty_folder_is_filled_and_not_replaced(tmp_path, monkeypatch):
    model, inputs = lrn_case()
    monkeypatch.chdir(tmp_path)
    reduce(model, "litert:ref", Path(), *inputs)
    assert Path().samefile(tmp_path)
    assert not list(tmp_path.glob("work*"))
    assert list(tmp_path.glob("inputs_0/*.raw"))


def test_a_file_that_comes_into_the_folder_meanwhile_is_kept(tmp_path):
    def tamper(run):
        with open(FILE, "w") as file:  # noqa: F821
            file.write("mine")
        os.abort()

    model, folder = dense_chain(tmp_path / "m.tflite", layers=1), tmp_path / "case"
    folder.mkdir()
    backend = tampering(tmp_path / "runner", tamper, FILE=str(folder / "model.tflite"))
    done = opblame(
        "reduce", model, "--on", backend, "-o", folder, "--samples", 1, "--budget", 0.001
    )
    assert [(path.name, path.read_bytes()) for path in folder.glob("model*")] == [
        ("model.tflite", b"mine")
    ]
    assert (done.returncode, len(list(folder.iterdir()))) == (2, 1), done.stderr


def stall_once_there_is_a_case(run):
    import glob

    codes = [run.model.operatorCodes[op.opcodeIndex].builtinCode for op in run.graph.operators]
    if glob.glob(FOLDER + ".*/summary.json"):  # noqa: F821
        time.sleep(600)
    if 28 in codes:
        os.abort()


@pytest.mark.parametrize("stop", ["budget", signal.SIGINT])
def test_the_best_case_so_far(tmp_path, stop):
    model, folder = dense_chain(tmp_path / "m.tflite", layers=1), tmp_path / "case"
    backend = tampering(tmp_path / "runner", stall_once_there_is_a_case, FOLDER=str(folder))
    command = [PROGRAM, "reduce", model, "--on", backend, "-o", folder, "--samples", "1"]
    command += ["--budget", "0.001"] if stop == "budget" else []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        while stop != "budget" and not list(tmp_path.glob("case.*/summary.json")):
            assert process.poll() is None
            time.sleep(0.05)
        if stop != "budget":
            process.send_signal(stop)
        assert "stopped early" in process.communicate(timeout=200)[0]
    assert process.returncode == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["case", "m.tflite", "runner"]
    assert "original inputs" in (folder / "REPORT.md").read_text()
    assert repro(folder) == 1


def test_bad_requests_leave_nothing(tmp_path):
    model, inputs = lrn_case()
    (tmp_path / "mine.txt").write_text("mine")
    for folder, extra, words in [
        (tmp_path, [], "not empty"),
        (tmp_path / "mine.txt", [], "Not a directory"),
        (tmp_path / "no" / "case", [], "No such file"),
        (tmp_path / "case", ["--finding", 9], "no finding 9"),
    ]:
        done = opblame("reduce", model, "--on", "litert:ref", "-o", folder, *inputs, *extra)
        assert (done.returncode, words in done.stderr) == (2, True), done.stderr
        assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]
