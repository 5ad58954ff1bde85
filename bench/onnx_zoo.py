"""Small ONNX networks with the ops and options that the corpus lacks."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import helper

from bench.op import Array

SIDE, DEPTH = 12, 12  # equal, so that a broadcast can take the wrong axis
RangeOf = Callable[[str], tuple[float, float]]


class Zoo:
    """In int8 and uint8, every op stands between DequantizeLinear and QuantizeLinear."""

    def __init__(self, dtype: str, range_of: RangeOf) -> None:
        self.dtype, self.range_of, self.is_float = dtype, range_of, dtype == "float32"
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.parameters: dict[str, tuple[Array, Array]] = {}  # of each quantised tensor
        self.random = np.random.default_rng(7)
        self.counts: Counter[str] = Counter()

    def plain(self, values: Any, dtype: str = "int64") -> str:
        name = f"constant{len(self.weights)}"
        self.weights.append(onnx.numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def node(self, kind: str, inputs: list[str], output: str = "", **attributes: Any) -> str:
        output = output or f"{kind.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [output], **attributes))
        return output

    def covering(self, low: float, high: float) -> tuple[Array, Array]:
        low, high = min(low, 0), max(high, 0)
        scale = np.float32((high - low) / 255)
        return scale, np.array(np.iinfo(self.dtype).min + round(-low / scale), self.dtype)

    def coded(self, kind: str, name: str, parameters: tuple[Array, Array], output: str = "") -> str:
        scale, zero = parameters
        inputs = [name, self.plain(scale, "float32"), self.plain(zero, zero.dtype.name)]
        return self.node(kind, inputs, output, **({"axis": 0} if np.ndim(scale) else {}))

    def constant(self, real: Array, parameters: tuple[Array, Array] | None = None) -> str:
        if self.is_float:
            return self.plain(real, "float32")
        scale, zero = parameters or self.covering(real.min(), real.max())
        limits = np.iinfo(zero.dtype)
        stored = np.clip(np.rint(real.T / scale) + zero, limits.min, limits.max).T
        self.parameters[name := self.plain(stored, zero.dtype.name)] = scale, zero
        return name

    def layer(self, source: str, shape: list[int], outputs_axis: int = 0) -> list[str]:
        outputs = shape[outputs_axis]
        real = self.random.normal(0, (np.prod(shape) / outputs) ** -0.5, shape)
        real *= self.random.uniform(0.5, 1.5, [shape[0]] + [1] * (len(shape) - 1))
        scales = np.float32(np.abs(real).reshape(shape[0], -1).max(axis=1) / 127)
        by_channel = self.dtype == "int8" and outputs_axis == 0
        kernel = self.constant(real, (scales, np.zeros(outputs, "int8")) if by_channel else None)
        bias, units = self.random.normal(0, 0.5, outputs), None
        if not self.is_float:
            unit = self.parameters[source][0] * self.parameters[kernel][0]
            units = unit, np.zeros(np.shape(unit), "int32")
        return [source, kernel, self.constant(bias, units)]

    def op(self, kind: str, inputs: list[str], moves: bool = False, **attributes: Any) -> str:
        """An op that `moves` values keeps their quantisation."""
        self.counts[kind] += 1
        name = f"{kind}_{self.counts[kind]}"
        reals = [
            self.coded("DequantizeLinear", n, self.parameters[n]) if n in self.parameters else n
            for n in inputs
        ]
        if self.is_float:
            return self.node(kind, reals, name, **attributes)
        self.parameters[name] = (
            self.parameters[inputs[0]] if moves else self.covering(*self.range_of(name))
        )
        return self.coded(
            "QuantizeLinear", self.node(kind, reals, **attributes), self.parameters[name], name
        )

    def finish(self, shape: list[int], outputs: list[str]) -> bytes:
        code = helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype))
        source = helper.make_tensor_value_info("x", code, shape)
        ends = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(self.nodes, "zoo", [source], ends, self.weights)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
        return bytes(onnx.shape_inference.infer_shapes(model).SerializeToString())


def build(dtype: str, range_of: RangeOf) -> bytes:
    zoo = Zoo(dtype, range_of)
    op, integers = zoo.op, zoo.plain
    if not zoo.is_float:
        zoo.parameters["x"] = zoo.covering(*range_of("x"))

    def vector(*shape: int) -> str:
        return zoo.constant(zoo.random.uniform(0.3, 1.5, shape))

    def resized(x: str, **attributes: Any) -> str:
        return op("Resize", [x, "", "", integers([1, DEPTH, 13, 13])], True, **attributes)

    pool, border = {"kernel_shape": [3, 3], "strides": [2, 2]}, integers([0, 0, 1, 2, 0, 0, 2, 1])
    x = op("Conv", zoo.layer("x", [DEPTH, 5, 3, 3]), dilations=[2, 2], pads=[1, 2, 3, 2])
    x = op("Mul", [x, vector(DEPTH, 1, 1)])
    x = op("Sub", [x, vector(SIDE)])
    x = op("MaxPool", [x], True, **pool, pads=[1, 1, 0, 0], ceil_mode=1)
    x = op("Add", [x, zoo.constant(-zoo.random.uniform(0, 1, [6, 1]))])
    x = op("LeakyRelu", [x], alpha=0.45)
    x = op("Pad", [x, border], True, mode="reflect")
    x = resized(x, mode="nearest", nearest_mode="round_prefer_ceil")
    x = op("AveragePool", [x], True, **pool, pads=[1] * 4, count_include_pad=int(dtype == "uint8"))
    x = op("Pad", [x, border, *([zoo.plain(0.7, "float32")] if zoo.is_float else [])], True)
    x = resized(x, mode="linear", coordinate_transformation_mode="align_corners")
    x = op("Pad", [x, border], True)
    x = op("Conv", zoo.layer(x, [DEPTH, DEPTH, 3, 3]), strides=[2, 2], auto_pad="SAME_LOWER")
    image = op("Concat", [x, op("Mul", [x, vector(8, 8)])], axis=1)
    means = op("ReduceMean", [image, integers([2, 3])], keepdims=0)
    gains: dict[str, Any] = {"alpha": 1.5, "beta": 0.6} if zoo.is_float else {}
    logits = op("Gemm", zoo.layer(means, [20, 2 * DEPTH]), transB=1, **gains)
    outputs = [op("Tanh", [logits]), op("Softmax", [image], axis=1), op("Sigmoid", [image])]

    x = op("DepthToSpace", [x], True, blocksize=2, mode="CRD")
    x = op("ConvTranspose", zoo.layer(x, [3, 6, 3, 3], 1), strides=[2, 2], pads=[0, 0, 1, 1])
    x = op("Slice", [x, *map(integers, ([1, 2], [31, 30], [2, 3], [3, 1]))], True)
    x = op("Gather", [x, integers([3, 0, 27, 8, 8, 15, 20, 4, 11, 1])], True, axis=3)
    if zoo.is_float:
        x = op("InstanceNormalization", [x, vector(6), vector(6)], epsilon=0.05)
        x = op("LayerNormalization", [x, vector(10), vector(10)], epsilon=0.3)
        x = op(
            "Clip",
            [op("Mul", [x, zoo.plain(3, "float32")]), *(zoo.plain(n, "float32") for n in (0, 6))],
        )
    x = op("MatMul", [x, op("Transpose", [x], True, perm=[0, 1, 3, 2])])
    outputs.append(op("Transpose", [x], True, perm=[0, 2, 3, 1]))
    return zoo.finish([1, 5, SIDE, SIDE], outputs)


def build_extremes() -> bytes:
    """Values whose variance cancels, and products past int32."""
    zoo = Zoo("float32", lambda _: (0, 0))
    far = zoo.op("Add", ["x", zoo.plain(2000, "float32")])
    whole = zoo.op(
        "Cast", [zoo.op("Mul", ["x", zoo.plain(1e5, "float32")])], to=onnx.TensorProto.INT64
    )
    outputs = [
        zoo.op(kind, [far, *(zoo.constant(zoo.random.uniform(0.3, 1.5, count)) for _ in range(2))])
        for kind, count in (("LayerNormalization", 48), ("InstanceNormalization", 4))
    ]
    return zoo.finish([1, 4, 6, 48], [*outputs, zoo.op("Mul", [whole, whole])])
