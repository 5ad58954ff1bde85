"""Cuts ONNX models. It loads the onnx package's messages only: the whole takes a second to import,
and a runner starts for every build."""

import importlib.util
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from bench.op import Array

Model = Any  # a ModelProto
TYPES = {1: "float32", 2: "uint8", 3: "int8", 6: "int32", 7: "int64", 9: "bool", 10: "float16"}


def load_messages() -> Any:
    package: Any = importlib.util.find_spec("onnx")
    spec: Any = importlib.util.spec_from_file_location(
        "onnx_messages", Path(package.origin).with_name("onnx_ml_pb2.py")
    )
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


messages = load_messages()


def values_of(tensor: Any) -> Array:
    dtype = TYPES[tensor.data_type]
    if tensor.raw_data:
        return np.frombuffer(tensor.raw_data, dtype).reshape(tensor.dims)
    listed = [*tensor.float_data, *tensor.int32_data, *tensor.int64_data]
    return (
        np.array(listed, "uint16" if dtype == "float16" else dtype).view(dtype).reshape(tensor.dims)
    )


def port_for(name: str, values: Array) -> Any:
    code = next(code for code, dtype in TYPES.items() if dtype == values.dtype)
    shape = {"dim": [{"dim_value": length} for length in values.shape]}
    return messages.ValueInfoProto(
        name=name, type={"tensor_type": {"elem_type": code, "shape": shape}}
    )


def constant_nodes(model: Model) -> list[int]:
    known, found = {"", *(tensor.name for tensor in model.graph.initializer)}, []
    for index, node in enumerate(model.graph.node):
        if known.issuperset(node.input):
            known.update(node.output)
            found.append(index)
    return found


def part_of(
    model: Model, chosen: Iterable[int], repeatable: Iterable[int] = ()
) -> tuple[Model, list[str]]:
    """These nodes and what they need of the constant and repeatable ones, without ports; and the
    names of what else they read."""
    nodes, taken, optional = model.graph.node, set(chosen), {*constant_nodes(model), *repeatable}
    read: set[str] = set()
    for index in reversed(range(len(nodes))):
        if index in taken or (index in optional and read.intersection(nodes[index].output)):
            taken.add(index)
            read.update(nodes[index].input)
    weights = [tensor for tensor in model.graph.initializer if tensor.name in read]
    graph = {"name": "part", "node": [nodes[n] for n in sorted(taken)], "initializer": weights}
    part = messages.ModelProto(
        graph=graph, opset_import=model.opset_import, ir_version=max(model.ir_version, 4)
    )
    own = {"", *(t.name for t in weights), *(name for n in taken for name in nodes[n].output)}
    return part, sorted(read - own)
