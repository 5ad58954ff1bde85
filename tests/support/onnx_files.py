"""Small ONNX files from text, and what the program and ONNX Runtime make of them."""

import json
import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnx
import onnxruntime
from onnx import numpy_helper

from support.program import opblame, shared


def parse(graph, *functions, opset=21, ir=10, **initializers):
    header = f'<ir_version: {ir}, opset_import: ["" : {opset}, "local" : 1]>'
    inner = f'<domain: "local", opset_import: ["" : {opset}, "local" : 1]>'
    model = onnx.parser.parse_model(
        "\n".join([header, graph, *(f"{inner}\n{function}" for function in functions)])
    )
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in initializers.items())
    return model


def save(model, folder, name="model.onnx"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    return folder / name


def corpus_onnx(name):
    return shared(f"corpus/onnx/{name}.onnx")


def inspected(path):
    done = opblame("inspect", path, "--verbose", "--json", "-")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def tensors(path, graph=0):
    return {each["name"]: each for each in inspected(path)["graphs"][graph]["tensors"]}


def indices(path):
    return {name: each["index"] for name, each in tensors(path).items()}


def refused(path):
    done = opblame("inspect", path)
    assert done.returncode == 2, done.stdout
    assert "next:" in done.stderr
    return done.stderr


def run_ort(path, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [each.name for each in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs, strict=True)))


def delimited(number, contents):
    """One length-delimited field of a protocol buffer."""
    encoded = bytearray()
    for value in (number << 3 | 2, len(contents)):
        while value > 127:
            encoded.append(value & 127 | 128)
            value >>= 7
        encoded.append(value)
    return bytes(encoded) + contents


def store_outside(tensor, location, **entries):
    """Makes a tensor refer to external data, and returns the bytes that it had."""
    data = tensor.raw_data
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    return data


BRANCHING = """g (float[2] x, bool c) => (float[2] y) {
    k = Constant <value_floats = [1.0, 2.0]> ()
    a = Neg(x)
    y = If(c) <
        else_branch = no () => (float[2] e) { e = Add(x, k) },
        then_branch = yes () => (float[2] t) {
            t = If(c) <then_branch = p () => (float[2] u) { u = Mul(a, w) },
                       else_branch = q () => (float[2] v) { v = Identity(a) }>
        }>
}"""

SCALED = """Scaled <factor: float = 3.0> (p, q) => (r) {
    k = Constant <value_float: float = @factor> ()
    f = CastLike(k, p)
    r = Mul(p, f)
}"""
