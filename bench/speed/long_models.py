"""Models of any number of small ops, whose values stay bounded however many there are."""

from functools import cache
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper, save

from tools.tflite_builder import Model

WIDTH = 8
Step = tuple[str, list[int]]  # an op and the values that it reads: 0 is the input, n the nth result
TFLITE_OPS = {"Gemm": "FULLY_CONNECTED", "Tanh": "TANH", "Add": "ADD", "Mul": "MUL"}


def branching_steps(count: int) -> list[Step]:
    """Blocks of five ops that fork and join, and all read the input."""
    steps: list[Step] = []
    for last in range(0, count, 5):
        steps += [
            ("Gemm", [last]),
            ("Mul", [last, 0]),
            ("Add", [last + 1, last + 2]),
            ("Tanh", [last + 3]),
            ("Add", [last + 4, 0]),
        ]
    return steps


def chain_steps(count: int) -> list[Step]:
    return [("Tanh" if last % 2 else "Gemm", [last]) for last in range(count)]


def layer(random: np.random.Generator) -> list[np.ndarray]:
    weights = random.uniform(-0.3, 0.3, (WIDTH, WIDTH))
    return [weights.astype(np.float32), random.uniform(-1, 1, WIDTH).astype(np.float32)]


def write_tflite(steps: list[Step], path: Path) -> None:
    random, model = np.random.default_rng(0), Model()
    model.opcode = cache(model.opcode)  # type: ignore[method-assign]  # as converters do
    graph = model.main
    values = [graph.input([1, WIDTH], name="v0")]
    for op, reads in steps:
        inputs = [values[value] for value in reads]
        inputs += [graph.constant(array) for array in layer(random)] if op == "Gemm" else []
        values.append(graph.tensor([1, WIDTH], name=f"v{len(values)}"))
        name = TFLITE_OPS[op]
        options = None if op == "Tanh" else name.title().replace("_", "") + "Options"
        graph.op(name, inputs, values[-1:], options)
    graph.table.outputs.append(values[-1])
    model.save(path)


def write_onnx(steps: list[Step], path: Path) -> None:
    random = np.random.default_rng(0)
    nodes = []
    constants: list[TensorProto] = []
    for result, (op, reads) in enumerate(steps, 1):
        inputs = [f"v{value}" for value in reads]
        for array in layer(random) if op == "Gemm" else []:
            inputs.append(f"c{len(constants)}")
            constants.append(numpy_helper.from_array(array, inputs[-1]))
        nodes.append(helper.make_node(op, inputs, [f"v{result}"], f"op{result}"))
    first, last = (
        helper.make_tensor_value_info(f"v{value}", TensorProto.FLOAT, [1, WIDTH])
        for value in (0, len(steps))
    )
    graph = helper.make_graph(nodes, "long", [first], [last], constants)
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
