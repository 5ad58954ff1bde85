"""Models of BERT base's size, with seeded random weights."""

from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper, save

from tools.tflite_builder import Model

WORDS, POSITIONS, WIDTH, HEADS, LAYERS = 30522, 512, 768, 12, 12


def weights(random: np.random.Generator, *shape: int) -> np.ndarray:
    return (random.random(shape, np.float32) - np.float32(0.5)) * np.float32(0.07)


class Encoder:
    """BERT base, op for op as PyTorch exports it at opset 17, without the attention mask."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def op(self, name: str, *operands: str | np.ndarray | np.generic, **attributes: Any) -> str:
        inputs = []
        for operand in operands:
            if not isinstance(operand, str):
                label = f"constant_{len(self.constants)}"
                self.constants.append(numpy_helper.from_array(np.asarray(operand), label))
                operand = label
            inputs.append(operand)
        result = f"{name}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(name, inputs, [result], result, **attributes))
        return result

    def dense(self, x: str, width: int = WIDTH, depth: int = WIDTH) -> str:
        product = self.op("MatMul", x, weights(self.random, depth, width))
        return self.op("Add", product, weights(self.random, width))

    def add_and_norm(self, a: str, b: str) -> str:
        scale, bias = 1 + weights(self.random, WIDTH), weights(self.random, WIDTH)
        return self.op("LayerNormalization", self.op("Add", a, b), scale, bias, epsilon=1e-12)

    def heads(self, x: str, order: list[int]) -> str:
        split = self.op("Reshape", self.dense(x), np.array([0, 0, HEADS, WIDTH // HEADS]))
        return self.op("Transpose", split, perm=order)

    def attention(self, x: str) -> str:
        scores = self.op("MatMul", self.heads(x, [0, 2, 1, 3]), self.heads(x, [0, 2, 3, 1]))
        shares = self.op("Softmax", self.op("Div", scores, np.float32(8)))
        mixed = self.op("MatMul", shares, self.heads(x, [0, 2, 1, 3]))
        joined = self.op("Transpose", mixed, perm=[0, 2, 1, 3])
        return self.dense(self.op("Reshape", joined, np.array([0, 0, WIDTH])))

    def feed_forward(self, x: str) -> str:
        wide = self.dense(x, 4 * WIDTH)
        gate = self.op(
            "Add", self.op("Erf", self.op("Div", wide, np.float32(2**0.5))), np.float32(1)
        )
        gelu = self.op("Mul", self.op("Mul", wide, gate), np.float32(0.5))
        return self.dense(gelu, depth=4 * WIDTH)

    def encode(self, tokens: str) -> str:
        length = self.op("Shape", tokens, start=1)
        places = self.op("Slice", weights(self.random, POSITIONS, WIDTH), np.array([0]), length)
        x = self.add_and_norm(self.op("Gather", weights(self.random, WORDS, WIDTH), tokens), places)
        for _ in range(LAYERS):
            x = self.add_and_norm(self.attention(x), x)
            x = self.add_and_norm(self.feed_forward(x), x)
        return x


def write_bert(path: Path, data_file: str | None = None) -> None:
    encoder = Encoder()
    states = encoder.encode("input_ids")
    graph = helper.make_graph(
        encoder.nodes,
        "bert",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, [1, "tokens"])],
        [helper.make_tensor_value_info(states, TensorProto.FLOAT, [1, "tokens", WIDTH])],
        encoder.constants,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    if data_file:
        path.with_name(data_file).unlink(missing_ok=True)  # onnx would append to it
    save(model, path, save_as_external_data=bool(data_file), location=data_file)


def write_dense_tflite(path: Path) -> None:
    """BERT's feed-forward blocks, as many as weigh what the whole of it does, on 16 rows."""
    random, model = np.random.default_rng(0), Model()
    graph = model.main
    x = graph.input([16, WIDTH])
    for depth, width in [(WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)] * 23:
        constants = [
            graph.constant(weights(random, *shape)) for shape in ((width, depth), (width,))
        ]
        product, result = graph.tensor([16, width]), graph.tensor([16, width])
        graph.op("FULLY_CONNECTED", [x, *constants], [product], "FullyConnectedOptions")
        graph.op("TANH", [product], [result])
        x = result
    graph.table.outputs.append(x)
    model.save(path)
