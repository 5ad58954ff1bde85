"""Runs of every command that between them give most keys of its JSON report."""

import functools
import json

import numpy as np
from tflite_builder import Model

from support import stem
from support.onnx_files import parse, save
from support.pages import DOCS, blocks
from support.program import opblame
from support.vendor_dumps import write_tidl

ARGUMENTS = {
    "diff": [
        "int8.tflite --on tflm --ref oracle:xnnpack -i x.npy --labels classes.npy",
        "int8.tflite --on oracle:tflm --ref oracle:xnnpack --samples 64",
        "model.onnx --on dump:traces",
        "twin.onnx --on oracle --ref-model other.onnx",
    ],
    "record": ["int8.tflite --on litert:xnnpack --samples 2 -o trace.npz"],
    "reduce": ["int8.tflite --on tflm -i x.npy --keep-values -o case"],
    "fix": ["int8.tflite --on tflm -i x.npy -o fixed.tflite"],
    "quant": ["float.tflite int8.tflite -i x.npy --labels classes.npy"],
    "place": ["int8.tflite --on litert:xnnpack", "float.tflite --rules nnapi:27", "--log run.log"],
    "survey": ["int8.tflite --on litert:xnnpack --samples 2", "--logs run.log"],
    "inspect": ["int8.tflite -v", "model.onnx -v"],
    "backends": [""],
    "explain": [""],
}
KEYED_BY_THE_MODEL = ("op_counts", "oracle_lacks", "attributes", "kernels")


def write_files(folder):
    """A RELU6 that TFLM gets wrong, in a model whose input is clipped; and a vendor's dump."""
    weights = np.random.default_rng(0).integers(-127, 128, (16, 8))
    for name, dtype in [("float", "float32"), ("int8", "int8")]:
        model = Model()
        graph, grid = model.main, lambda *given, dtype=dtype: given * (dtype == "int8")
        operands = [graph.input([1, 8], dtype, *grid(0.005, 0), name="x")]
        if dtype == "int8":
            operands.append(graph.constant(weights, dtype, scale=0.01))
        else:
            operands.append(graph.constant(weights * 0.01, dtype))
        sums = graph.tensor([1, 16], dtype, *grid(0.02, 3), name="sums")
        graph.op("FULLY_CONNECTED", [*operands, None], [sums], "FullyConnectedOptions")
        graph.op("RELU6", [sums], [graph.output([1, 16], dtype, *grid(6 / 255, -128), name="y")])
        model.save(folder / f"{name}.tflite")
    np.save(folder / "x.npy", np.random.default_rng(1).normal(size=(16, 8)))
    np.save(folder / "classes.npy", np.arange(16))
    stem.stem_model(folder)
    write_tidl(folder / "traces", stem.run_device(stem.picture(), 8, {"pool": stem.unsigned}))
    for name, second in [("twin", "Relu(a)"), ("other", "Abs(a)")]:
        graph = f"g (float[1,64] x) => (float[1,64] y) {{ y = {second}\n a = Neg(x) }}"
        save(parse(graph), folder, f"{name}.onnx")
    (folder / "run.log").write_text(blocks(DOCS / "guides" / "falls-back.md", "text")[0])
    return folder


@functools.cache
def reports_of(command):
    """In the folder of `write_files`, which must be the current one."""
    runs = [opblame(command, *words.split(), "--json", "-") for words in ARGUMENTS[command]]
    assert [run.stderr for run in runs if run.returncode == 2] == []
    return [json.loads(run.stdout) for run in runs]


def entries(value, path=""):
    """Each key of each object, as the path to the object, the key and its value."""
    if isinstance(value, list):
        for item in value:
            yield from entries(item, path)
    elif isinstance(value, dict) and not path.endswith(KEYED_BY_THE_MODEL):
        for key, item in value.items():
            yield path, key, item
            yield from entries(item, f"{path}.{key}")
