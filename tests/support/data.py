"""Shows what the program would feed a model, or read from a dump."""

import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from tflite_builder import Model

from support.program import PROGRAM

DRIVER = PROGRAM.parent / "tests" / "data_driver"


@dataclass
class Read:
    samples: list  # each maps an input's position, or a dumped tensor's index, to its array
    labels: list
    told: list

    def stack(self, key=0):
        return np.stack([sample[key] for sample in self.samples])


def drive(values_path, model, *arguments):
    # Freed memory that the sanitizer holds back would count towards the peak.
    environment = {**os.environ, "ASAN_OPTIONS": "quarantine_size_mb=1"}
    command = [DRIVER, values_path, model, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=300)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def read(model, *arguments):
    with tempfile.NamedTemporaryFile() as values:
        result = drive(values.name, model, *arguments)
        assert result["error"] is None, result["error"]

        def take(dtype, shape):
            dims = [] if shape == "scalar" else [int(dim) for dim in shape.split("x")]
            return np.fromfile(values.file, dtype, int(np.prod(dims))).reshape(dims)

        samples = [{key: take(*form) for key, *form in arrays} for _, arrays in result["reads"]]
    return Read(samples, [label for label, _ in result["reads"]], result["told"])


def refusal(model, *arguments):
    """The error's message and its next step."""
    result = drive(os.devnull, model, *arguments)
    assert result["error"], result["told"]
    assert result["hint"], result["error"]
    return f"{result['error']}\n{result['hint']}"


def first_outputs(path, found):
    """What LiteRT makes of each sample."""
    interpreter = Interpreter(str(path))
    interpreter.allocate_tensors()
    for sample in found.samples:
        for position, detail in enumerate(interpreter.get_input_details()):
            interpreter.set_tensor(detail["index"], sample[position])
        interpreter.invoke()
        yield interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def add_signature(model, inputs, outputs):
    def ports(tensors):
        return [schema.TensorMapT(name, index) for name, index in tensors.items()]

    model.table.signatureDefs = [schema.SignatureDefT(ports(inputs), ports(outputs), "serve", 0)]


def echo_model(folder: Path, *inputs, signature=None):
    """Copies each input to an output. An input is the keywords of Graph.input; -1 is dynamic."""
    model = Model()
    for form in inputs:
        shape = form["shape"]
        form = {"name": "x", **form, "shape": np.abs(shape), "shapeSignature": shape}
        given = model.main.input(**form)
        copy = model.main.output(**{**form, "name": f"copy{given}"})
        model.main.op("CAST", [given], [copy])
    if signature:
        add_signature(model, dict(zip(signature, model.main.table.inputs, strict=True)), {})
    return model.save(folder / "echo.tflite")


def saved(path: Path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        np.save(file, array)
    return path
