"""Writes tests/releases/VERSION: the names of this release, and files that it made.

PYTHONPATH=python:tests:tools .venv/bin/python tests/releases/freeze.py
"""

import contextlib
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from opblame import __version__
from support import interface, reports, runners
from support.models import dense_chain
from support.onnx_files import parse
from support.pages import DOCS, blocks
from support.program import ROOT, opblame
from support.stored import outcome
from tflite_builder import Model

QUANTISED_AND_RAGGED = """
g (float[2,16] x) => (float[2,16] y, int64[2,n] where) {
  xq = QuantizeLinear(x, step, middle)
  xd = DequantizeLinear(xq, step, middle)
  wd = DequantizeLinear(w, step, zero)
  product = MatMul(xd, wd)
  yq = QuantizeLinear(product, wide, middle)
  y = DequantizeLinear(yq, wide, middle)
  positive = Relu(x)
  where = NonZero(positive)
}"""


def run(words):
    done = opblame(*words.split())
    assert done.returncode == 0, done.stderr


def wrong_only_when_fused(run):
    made = [run.graph.tensors[op.outputs[0]].name for op in run.graph.operators]
    if b"fc1" in made and b"act1" in made and not run.showing("fc1"):
        for array in run.showing("act1"):
            array += np.sin(1000 * array)


def tflite_trace():
    """Only its cut models tell where the fault is."""
    dense_chain(Path("chain.tflite"), layers=2)
    runners.tampering(Path("fusing"), wrong_only_when_fused)
    run("record chain.tflite --on exec:./fusing --samples 2 -o chain.npz")
    return "chain.tflite --on dump:chain.npz", ["chain.tflite", "chain.npz"]


def onnx_trace():
    """With external weights, a folded group, and a result whose shape varies."""
    weights = np.random.default_rng(0).integers(-99, 99, (16, 16), dtype=np.int8)
    grids = {"step": np.float32(0.02), "wide": np.float32(0.1), "middle": np.uint8(128)}
    model = parse(QUANTISED_AND_RAGGED, w=weights, zero=np.int8(0), **grids)
    onnx.save(model, "group.onnx", save_as_external_data=True, location="w.bin", size_threshold=200)
    run("record group.onnx --on ort --samples 2 -o group.npz")
    return "group.onnx --on dump:group.npz", ["group.onnx", "w.bin", "group.npz"]


def console_log():
    model = Model()
    graph = model.main
    x, negated = graph.input([1, 25], name="serving/x:0 #1;"), graph.tensor([1, 25])
    graph.op("NEG", [x], [negated])
    graph.op("ABS", [negated], [graph.output([1, 25], name="y")])
    model.save(Path("firmware.tflite"))
    subprocess.run(["cc", f"-I{ROOT}/include", runners.SUPPORT / "firmware.c"], check=True)
    Path("console.log").write_bytes(subprocess.check_output("./a.out"))
    return "firmware.tflite --on dump:console.log", ["firmware.tflite", "console.log"]


def reduced_case():
    run("reduce int8.tflite --on tflm -i x.npy -o reduced")
    files = [f"reduced/{name}" for name in ("model.tflite", "inputs.npz", "actual.npz")]
    return "{} -i {} --on dump:{}".format(*files), files


def runner_of_a_user():
    runners.script(Path("runner"), blocks(DOCS / "runner-protocol.md", "python")[0])
    return "firmware.tflite --on exec:./runner --samples 2", ["runner"]


def names():
    topics = interface.of_command_line() | interface.of_python() | interface.of_header()
    for command in reports.ARGUMENTS:
        topics |= interface.of_reports(command, reports.reports_of(command))
    topics |= interface.rare_words()
    return {topic: " ".join(sorted(topics[topic])) for topic in sorted(topics)}


def freeze(release):
    # Traces say where the runtime lies, and that is nobody's business.
    Path("venv").symlink_to(sys.prefix)
    sys.executable = str(Path.cwd() / "venv" / "bin" / "python")
    reports.write_files(Path.cwd())
    Path("names.json").write_text(json.dumps(names(), indent=1) + "\n")
    kept, diffs = ["names.json", "diffs.json"], {}
    for make in (tflite_trace, onnx_trace, console_log, reduced_case, runner_of_a_user):
        words, files = make()
        diffs[words] = outcome(words)
        kept += files
    lines = (f" {json.dumps(words)}: {json.dumps(found)}" for words, found in diffs.items())
    Path("diffs.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    release.mkdir()
    for name in kept:
        (release / name).parent.mkdir(exist_ok=True)
        shutil.copy(name, release / name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        freeze(ROOT / "tests" / "releases" / __version__)
