"""Small models with named tensors, and dumps of them, for tests of the analysis."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from tflite_builder import Model

WIDTH = 24


def dense_chain(path, layers=3, seed=0):
    """Float FULLY_CONNECTED and TANH in turn: op 2k makes fc<k>, and op 2k+1 makes act<k>."""
    random = np.random.default_rng(seed)
    model = Model()
    graph = model.main
    value = graph.input([1, WIDTH], name="x")
    for layer in range(layers):
        weights = graph.constant(random.normal(0, 0.3, (WIDTH, WIDTH)), "float32")
        bias = graph.constant(random.normal(0, 0.1, WIDTH), "float32")
        total = graph.tensor([1, WIDTH], name=f"fc{layer}")
        graph.op("FULLY_CONNECTED", [value, weights, bias], [total], "FullyConnectedOptions")
        make = graph.output if layer == layers - 1 else graph.tensor
        value = make([1, WIDTH], name=f"act{layer}")
        graph.op("TANH", [total], [value])
    return model.save(path)


def all_tensors(model, inputs):
    """Every named, varying tensor of one run on LiteRT's reference kernels."""
    interpreter = Interpreter(
        str(model),
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    interpreter.allocate_tensors()
    for detail, value in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(detail["index"], value)
    interpreter.invoke()
    return {
        detail["name"]: interpreter.get_tensor(detail["index"])
        for detail in interpreter.get_tensor_details()
        if detail["name"] and not detail["name"].startswith("tensor")
    }


def faults(report):
    """(ops, cause) of each fault, in the report's order."""
    return [
        (finding.get("op_indices", [finding["op_index"]]), finding["cause"])
        for finding in report["findings"]
        if finding["severity"] == "fault"
    ]


def statuses(report):
    return [op["status"] for op in report["ops"]]
