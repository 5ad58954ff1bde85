"""The commands of the README and the guides run, and print what those pages show."""

import json
import platform
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import demo
import numpy as np
import pytest
import tomllib
from support import gpu, runners, stem
from support.devices import adb_phone, ssh_device
from support.pages import FENCE, blocks, follow, is_shown
from support.program import ROOT, missing
from support.vendor_dumps import write_tidl
from tflite_builder import Model

GUIDES = ROOT / "docs" / "guides"
TORCH_PYTHON = ROOT / ".venv" / "torch" / "bin" / "python"
STEM_IN_TORCH = """
import numpy, torch
from torch.nn.functional import batch_norm, conv2d, max_pool2d, relu

class Stem(torch.nn.Module):
    def forward(self, x):
        p = {name: torch.tensor(values) for name, values in numpy.load("weights.npz").items()}
        x = torch.cat([conv2d(x, p["w0"], p["b0"], 2, 1), max_pool2d(x, 2)], 1)
        x = relu(batch_norm(x, p["mean"], p["variance"], p["gain"], p["shift"]))
        x = relu(conv2d(x, p["w1"], p["b1"], 1, 1))
        return conv2d(relu(conv2d(x, p["w2"], p["b2"], 1, 1) + x), p["w3"], p["b3"], 1, 1)
"""


@pytest.fixture(scope="module")
def demo_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    for script in ("demo_model.py", "demo_shapes.py"):
        subprocess.run([sys.executable, ROOT / "tools" / script, folder], check=True)
    return folder


@pytest.fixture
def folder(demo_files, tmp_path):
    """What `make demo` leaves in build/demo, before it runs opblame."""
    return shutil.copytree(demo_files, tmp_path / "work")


def test_the_readme(folder):
    follow(ROOT / "README.md", folder)


def test_the_readmes_first_commands_exist():
    """`make test` can't run them: CI runs the targets, and test_install.py installs a wheel."""
    commands = "".join(blocks(ROOT / "README.md", "sh"))
    targets = re.findall(r"^(make \w+)", commands, re.MULTILINE)
    assert targets and set(targets) <= set((ROOT / ".ci/run").read_text().splitlines())
    first, others = re.search(r"pip install '\.\[(\w+)\]' .*extras: (.*)", commands).groups()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert {first, *others.split(", ")} == set(project["optional-dependencies"])


def test_no_command_escapes_these_tests():
    for page in [ROOT / "README.md", *GUIDES.iterdir()]:
        assert page.name in Path(__file__).read_text()
        others = [text for kind, text in FENCE.findall(page.read_text()) if kind != "console"]
        assert not re.search(r"^\W*(build/)?opblame ", "".join(others), re.MULTILINE)


def test_shown_output_must_be_all_that_is_printed():
    assert is_shown("a b\n  c ... f", "a\n b c d e f\n")
    assert not any(is_shown("a ... c.", printed) for printed in ["a b c. d", "z a b c.", "a b cd"])


def test_an_npu_that_flips_predictions(folder, tmp_path):
    """TFLM stands in for the NPU, and an ssh server on loopback for the board."""
    np.save(folder / "plane.npy", np.random.default_rng(0).uniform(-1, 1, (2000, 2)))
    stand_ins = {"litert:external,delegate=/usr/lib/libvx_delegate.so": "tflm"}
    with ssh_device(tmp_path) as board:
        follow(GUIDES / "npu-flips.md", folder, stand_ins, board.env)


def test_a_gpu_output_that_never_changes(tmp_path):
    """The real GPU accelerator, on a software driver."""
    model, shape = Model(), [1, 4, 4, 8]
    graph = model.main
    frame, scaled = graph.input(shape, name="frame"), graph.tensor(shape)
    scores, features = graph.output(shape, name="scores"), graph.output(shape, name="features")
    weights = graph.constant(np.random.default_rng(0).normal(0, 0.2, (8, 1, 1, 8)), "float32")
    operands = [frame, weights, graph.constant(np.zeros(8), "float32")]
    graph.op("CONV_2D", operands, [features], "Conv2DOptions", strideH=1, strideW=1)
    graph.op("MUL", [features, graph.constant([0.5], "float32")], [scaled], "MulOptions")
    graph.op("TANH", [scaled], [scores])
    model.save(tmp_path / "detector.tflite")
    follow(GUIDES / "frozen-output.md", tmp_path, env=gpu.environment())


def test_python_against_c(folder):
    follow(GUIDES / "bit-exact.md", folder)


def test_nnapi_that_falls_back(folder, tmp_path):
    """The real adb and NNAPI delegate, with stand-ins for the phone and for its driver."""
    abi = {"x86_64": "x86_64", "aarch64": "arm64-v8a"}[platform.machine()]
    with zipfile.ZipFile(folder / "litert.aar", "w") as aar:
        aar.write(runners.classic_library(), f"jni/{abi}/libtensorflowlite_jni.so")
    runners.compile_library(runners.SUPPORT / "stand_in_nnapi.c", tmp_path / "libneuralnetworks.so")
    page = GUIDES / "falls-back.md"
    (folder / "benchmark.log").write_text(blocks(page, "text")[0])
    with adb_phone(tmp_path) as phone:
        phone.daemon.env |= {"LD_LIBRARY_PATH": str(tmp_path), "NNAPI_DRIVER": "acme-npu"}
        follow(page, folder, env=phone.env)


def test_a_vendors_layers(tmp_path):
    """A device that is simulated in NumPy, and whose pool mistakes its signedness."""
    stem.stem_model(tmp_path).rename(tmp_path / "stem.onnx")
    for name, faults in [("traces", {"pool": stem.unsigned}), ("traces_sound", {})]:
        write_tidl(tmp_path / name, stem.run_device(stem.picture(), 8, faults))
    np.savez(tmp_path / "weights.npz", **stem.WEIGHTS)
    (tmp_path / "stem.py").write_text(STEM_IN_TORCH)
    if not TORCH_PYTHON.exists():
        missing("PyTorch is not installed: run tools/setup_torch.sh")
    stand_ins = {"torch:stem.py": f"torch:stem.py,python={TORCH_PYTHON}"}
    follow(GUIDES / "vendor-layers.md", tmp_path, stand_ins)


@pytest.mark.parametrize(
    ("status", "findings", "complaint"),
    [(0, [], "the exit status is 0, not 1"), (1, [("unknown", "unknown")], "it found")],
)
def test_the_demo_fails_if_the_defect_is_not_named(
    tmp_path, monkeypatch, status, findings, complaint
):
    """`make demo` itself, which CI runs, shows that it passes with the real program."""
    faults = [
        {"severity": "fault", "op": "RELU6", "cause": c, "confidence": f} for c, f in findings
    ]
    blind = tmp_path / "blind"
    report = shlex.quote(json.dumps({"findings": faults}))
    runners.script(blind, f"#!/bin/sh\necho {report} > last.json; exit {status}")
    monkeypatch.setattr(demo.Demo, "train", lambda *_: None)
    with pytest.raises(SystemExit, match=complaint):
        demo.show_defect(demo.Demo(blind, tmp_path))
