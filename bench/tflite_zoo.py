"""Small TFLite networks with the ops and options that the corpus lacks."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bench.op import Array
from tools.tflite_builder import Model

SIDE, DEPTH = 12, 12  # equal, so that a broadcast can take the wrong axis


class Zoo:
    def __init__(self, dtype: str, range_of: Callable[[int], tuple[float, float]]) -> None:
        """`range_of` gives the real range of an op's result by its index, and the input's by -1."""
        self.dtype, self.range_of = dtype, range_of
        self.model = Model()
        self.graph = self.model.main
        self.random = np.random.default_rng(7)
        self.quantizations: dict[int, dict[str, Any]] = {}

    def quantization(self, low: float, high: float) -> dict[str, Any]:
        if self.dtype == "float32":
            return {}
        if self.dtype == "int16":
            return {"scale": max(-low, high) / 32767}
        low, high = min(low, 0), max(high, 0)
        scale = (high - low) / 255
        return {"scale": scale, "zero_point": np.iinfo(self.dtype).min + round(-low / scale)}

    def tensor(self, shape: list[int], quantization: dict[str, Any]) -> int:
        index = self.graph.tensor(shape, self.dtype, **quantization)
        self.quantizations[index] = quantization
        return index

    def constant(self, real: Array, quantization: dict[str, Any] | None = None) -> int:
        quantization = quantization or self.quantization(real.min(), real.max())
        if quantization:
            real = np.rint(real / quantization["scale"]) + quantization.get("zero_point", 0)
            real = np.clip(real, np.iinfo(self.dtype).min, np.iinfo(self.dtype).max)
        return self.graph.constant(real, self.dtype, **quantization)

    def integers(self, values: Any) -> int:
        return self.graph.constant(values, "int32")

    def op(
        self, kind: str, inputs: list[int], shape: list[int], like: Any = None, **options: Any
    ) -> int:
        """`like` is the quantisation that the op demands of its result, if any."""
        own = self.quantization(*self.range_of(len(self.graph.table.operators)))
        output = self.tensor(shape, like or own)
        self.graph.op(kind, inputs, [output], **options)
        return output

    def moving(self, kind: str, inputs: list[int], shape: list[int], **options: Any) -> int:
        return self.op(kind, inputs, shape, self.quantizations[inputs[0]], **options)

    def weights(self, source: int, shape: list[int]) -> list[int]:
        real = self.random.normal(0, np.prod(shape[1:]) ** -0.5, shape)
        real *= self.random.uniform(0.5, 1.5, [shape[0]] + [1] * (len(shape) - 1))
        bias = self.random.normal(0, 0.5, shape[0])
        if self.dtype == "float32":
            return [source, self.constant(real), self.constant(bias)]
        if self.dtype == "uint8":
            scales = self.quantization(real.min(), real.max())["scale"]
            kernel = self.constant(real)
        else:
            scales = np.abs(real).reshape(shape[0], -1).max(axis=1) / 127
            kernel = self.graph.constant(np.rint(real.T / scales).T, "int8", scale=scales)
        scales = scales * self.quantizations[source]["scale"]
        wide = "int64" if self.dtype == "int16" else "int32"
        return [source, kernel, self.graph.constant(np.rint(bias / scales), wide, scale=scales)]

    def unit_range(self, is_signed: bool) -> dict[str, Any]:
        if self.dtype in ("float32", "int16"):
            return {} if self.dtype == "float32" else {"scale": 2.0**-15}
        zero_point = np.iinfo(self.dtype).min + 128 * is_signed
        return {"scale": (1 + is_signed) / 256, "zero_point": zero_point}


def build(dtype: str, range_of: Callable[[int], tuple[float, float]]) -> bytes:
    zoo = Zoo(dtype, range_of)

    def square(side: int, depth: int = DEPTH) -> list[int]:
        return [1, side, side, depth]

    def pool(stride: int) -> dict[str, Any]:
        sizes = {"filterHeight": 3, "filterWidth": 3, "strideH": stride, "strideW": stride}
        return {"options": "Pool2DOptions", **sizes}

    def vector(*shape: int) -> int:
        return zoo.constant(zoo.random.uniform(0.3, 1.5, shape))

    source = zoo.tensor(square(SIDE, 5), zoo.quantization(*range_of(-1)))
    conv = {"options": "Conv2DOptions", "strideH": 1, "strideW": 1}
    dilated = {"dilationHFactor": 2, "dilationWFactor": 2}
    x = zoo.op("CONV_2D", zoo.weights(source, [DEPTH, 3, 3, 5]), square(SIDE), **conv, **dilated)
    x = zoo.op("MUL", [x, vector(DEPTH)], square(SIDE), options="MulOptions")
    x = zoo.op("SUB", [x, vector(SIDE, 1)], square(SIDE), options="SubOptions")
    x = zoo.moving("MAX_POOL_2D", [x], square(6), **pool(2))
    x = zoo.op(
        "ADD",
        [x, zoo.constant(-zoo.random.uniform(0, 1, [6, 1, 1]))],
        square(6),
        options="AddOptions",
    )
    x = zoo.op("LEAKY_RELU", [x], square(6), options="LeakyReluOptions", alpha=0.45)
    border = zoo.integers([[0, 0], [1, 2], [2, 1], [0, 0]])
    x = zoo.moving("MIRROR_PAD", [x, border], square(9), options="MirrorPadOptions", mode=1)
    size = zoo.integers([13, 13])
    nearest = {"options": "ResizeNearestNeighborOptions", "halfPixelCenters": True}
    x = zoo.moving("RESIZE_NEAREST_NEIGHBOR", [x, size], square(13), **nearest)
    x = zoo.moving("AVERAGE_POOL_2D", [x], square(7), **pool(2))
    fill = zoo.constant(np.array(0.7), zoo.quantizations[x])
    x = zoo.moving("PADV2", [x, border, fill], square(10), options="PadV2Options")
    bilinear = {"options": "ResizeBilinearOptions", "alignCorners": True}
    x = zoo.moving("RESIZE_BILINEAR", [x, size], square(13), **bilinear)
    x = zoo.moving("PAD", [x, border], square(16), options="PadOptions")
    conv |= {"strideH": 2, "strideW": 2, "fusedActivationFunction": 3}
    x = zoo.op("CONV_2D", zoo.weights(x, [DEPTH, 3, 3, DEPTH]), square(8), **conv)
    image = x
    # Only uint8's concatenation rescales.
    same = None if dtype == "uint8" else zoo.quantizations[x]
    other = zoo.op("MUL", [x, vector(8, 8, 1)], square(8), same, options="MulOptions")
    join = {"options": "ConcatenationOptions", "axis": 3}
    x = zoo.op("CONCATENATION", [x, other], square(8, 2 * DEPTH), same, **join)
    means = zoo.op("MEAN", [x, zoo.integers([1, 2])], [1, 2 * DEPTH], options="ReducerOptions")
    dense = {"options": "FullyConnectedOptions"}
    logits = zoo.op("FULLY_CONNECTED", zoo.weights(means, [20, 2 * DEPTH]), [1, 20], **dense)
    shape, unsigned = square(8, 2 * DEPTH), zoo.unit_range(False)
    outputs = [
        zoo.op("TANH", [logits], [1, 20], zoo.unit_range(True)),
        zoo.op("SOFTMAX", [x], shape, unsigned, options="SoftmaxOptions", beta=1.7),
        zoo.op("LOGISTIC", [x], shape, unsigned),
    ]
    zoo.graph.table.inputs, zoo.graph.table.outputs = [source], [*outputs, movers(zoo, image)]
    return zoo.model.to_bytes()


def movers(zoo: Zoo, x: int) -> int:
    """From an image of 8x8x12. LiteRT lacks some of these ops in some types."""
    side, depth = (8, DEPTH) if zoo.dtype == "int16" else (16, 3)
    if side == 16:
        x = zoo.moving(
            "DEPTH_TO_SPACE", [x], [1, 16, 16, 3], options="DepthToSpaceOptions", blockSize=2
        )
    source, kernel, bias = zoo.weights(x, [6, 3, 3, depth])
    shape = [1, 2 * side, 2 * side, 6]
    strides = {"options": "TransposeConvOptions", "strideH": 2, "strideW": 2}
    x = zoo.op("TRANSPOSE_CONV", [zoo.integers(shape), kernel, source, bias], shape, **strides)
    ends = map(zoo.integers, ([0, 1, 2, 0], [1, 16, 15, 6], [1, 3, 1, 1]))
    x = zoo.moving("STRIDED_SLICE", [x, *ends], [1, 5, 13, 6], options="StridedSliceOptions")
    indices = zoo.integers([3, 0, 12, 8, 8, 5])
    x = zoo.moving("GATHER", [x, indices], [1, 5, 6, 6], options="GatherOptions", axis=2)
    if zoo.dtype != "uint8":
        other = zoo.moving("TRANSPOSE", [x, zoo.integers([0, 1, 3, 2])], [1, 5, 6, 6])
        x = zoo.op(
            "BATCH_MATMUL", [x, other], [1, 5, 6, 6], options="BatchMatMulOptions", adjY=True
        )
    return zoo.moving("TRANSPOSE", [x, zoo.integers([0, 2, 3, 1])], [1, 6, 6, 5])


def build_extremes() -> bytes:
    """Values whose variance cancels, and products past int32."""
    zoo = Zoo("float32", lambda _: (0, 0))
    shape, rows = [1, 4, 6, 48], [1, 4, 6, 1]
    source, last = zoo.tensor(shape, {}), zoo.integers([3])
    reducer = {"options": "ReducerOptions", "keepDims": True}
    far = zoo.op("ADD", [source, zoo.constant(np.array([2000]))], shape, options="AddOptions")
    squares = zoo.op(
        "SQUARED_DIFFERENCE", [far, zoo.op("MEAN", [far, last], rows, **reducer)], shape
    )
    large = zoo.op("MUL", [source, zoo.constant(np.array([1e5]))], shape, options="MulOptions")
    whole, products = (zoo.graph.tensor(shape, "int64") for _ in range(2))
    zoo.graph.op("CAST", [large], [whole])
    zoo.graph.op("MUL", [whole, whole], [products], "MulOptions")
    zoo.graph.table.inputs = [source]
    zoo.graph.table.outputs = [zoo.op("MEAN", [squares, last], rows, **reducer), products]
    return zoo.model.to_bytes()
