"""Reads ONNX nodes, and groups between DequantizeLinear and QuantizeLinear, as the kernels' ops."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx

from bench import kernels
from bench.form import InapplicableError, need
from bench.op import Array, Op, Tensor

CHANNELS_LAST = [0, 2, 3, 1]
CONVENTIONS = {
    "asymmetric": (False, False),
    "align_corners": (True, False),
    "half_pixel": (False, True),
}
ROUNDINGS = {
    "asymmetric": "floor",
    "align_corners": "round_prefer_ceil",
    "half_pixel": "round_prefer_ceil",
}
# The operands of a QLinear op, and its result, by the positions of value, scale and zero point.
QLINEAR = ((0, 1, 2), (3, 4, 5), (6, 7))


@dataclass
class Node:
    """An op whose options are still ONNX's attributes."""

    op: Op
    opset: int
    constants: dict[str, Array]

    def get(self, name: str, default: Any = None, position: int | None = None) -> Any:
        """An attribute, or the constant input that replaces it in later opsets."""
        if position is None or position >= len(self.op.inputs):
            return self.op.options.get(name, default)
        need(self.op.inputs[position].name in self.constants)
        return self.constants[self.op.inputs[position].name].tolist()

    def become(self, kind: str, operands: int | None = None, **options: Any) -> Op:
        return replace(self.op, kind=kind, inputs=self.op.inputs[:operands], options=options)


def on_images(op: Op) -> Op:
    need(len(op.inputs[0].shape) == 4)
    return op.with_input(0, order=CHANNELS_LAST).with_output(order=CHANNELS_LAST)


def window(node: Node, size: list[int]) -> dict[str, Any]:
    need(len(size) == 2)
    options = {"padding": 1}
    for axis, letter in enumerate("HW"):
        stride, dilation = (node.get(name, [1, 1])[axis] for name in ("strides", "dilations"))
        old, new = node.op.inputs[0].shape[2 + axis], node.op.output.shape[2 + axis]
        total = max((new - 1) * stride + (size[axis] - 1) * dilation + 1 - old, 0)
        before, after = node.get("pads", [0] * 4)[axis::2]
        if node.get("auto_pad", "").startswith("SAME"):
            before = (total + (node.get("auto_pad") == "SAME_LOWER")) // 2
            after = total - before
        options |= {f"stride{letter}": stride, f"dilation{letter}Factor": dilation}
        options |= {f"pad{letter}": before} | (
            {"padding": kernels.SAME_PADDING} if before + after else {}
        )
    return options


def convolution(node: Node) -> Op:
    shape, groups = node.op.inputs[1].shape, node.get("group", 1)
    need(groups == 1 or shape[1] == 1)
    kind, order = ("CONV_2D", CHANNELS_LAST) if groups == 1 else ("DEPTHWISE_CONV_2D", [1, 2, 3, 0])
    return on_images(node.become(kind, **window(node, shape[2:]))).with_input(1, order=order)


def transposed_convolution(node: Node) -> Op:
    need(node.get("group", 1) == 1)
    op = node.become("TRANSPOSE_CONV", **window(node, node.op.inputs[1].shape[2:]))
    return on_images(op).with_input(1, order=[1, 2, 3, 0])


def pool(node: Node) -> Op:
    size = node.get("kernel_shape")
    kind = "MAX_POOL_2D" if node.op.kind == "MaxPool" else "AVERAGE_POOL_2D"
    op = node.become(kind, **window(node, size), filterHeight=size[0], filterWidth=size[1])
    return on_images(op.with_options(countsBorder=node.get("count_include_pad", 0)))


def product(node: Node) -> Op:
    left, right = (tensor.shape for tensor in node.op.inputs[:2])
    need(not node.get("transA"))
    if len(right) != 2:
        need(len(right) > 2 and left[:-2] == right[:-2])
        return node.become("BATCH_MATMUL", adjY=False)
    gains = {"alpha": node.get("alpha", 1.0), "beta": node.get("beta", 1.0)}
    op = node.become("FULLY_CONNECTED", **(gains if set(gains.values()) != {1} else {}))
    return op if node.get("transB") else op.with_input(1, order=[1, 0])


def mean(node: Node) -> Op:
    rank = len(node.op.inputs[0].shape)
    axes = node.get("axes", None, 1) if node.op.kind == "ReduceMean" else list(range(2, rank))
    need(axes)
    return node.become("MEAN", 1, axes=axes)


def pad(node: Node) -> Op:
    widths = np.reshape(node.get("pads", None, 1), (2, -1)).T.tolist()
    need(np.min(widths) >= 0 and node.get("mode", "constant") in ("constant", "reflect"))
    if node.get("mode") == "reflect":
        return node.become("MIRROR_PAD", 1, widths=widths, mode=0)
    source, *rest = node.op.inputs
    need(not node.get("value") and (len(rest) < 2 or not source.scales))
    return replace(
        node.become("PADV2" if rest[1:] else "PAD", widths=widths), inputs=[source, *rest[1:]]
    )


def resize(node: Node) -> Op:
    convention = node.get("coordinate_transformation_mode", "half_pixel")
    is_nearest = node.get("mode", "nearest") == "nearest"
    need(not is_nearest or node.get("nearest_mode") == ROUNDINGS[convention])
    aligned, centred = CONVENTIONS[convention]
    kind = kernels.RESIZES[is_nearest]
    return on_images(node.become(kind, 1, alignCorners=aligned, halfPixelCenters=centred))


def softmax(node: Node) -> Op:
    rank = len(node.op.output.shape)
    axis = node.get("axis", -1 if node.opset >= 13 else 1) % rank
    need(node.opset >= 13 or np.prod(node.op.output.shape[axis + 1 :]) == 1)
    order = [*range(axis), *range(axis + 1, rank), axis]
    return node.become("SOFTMAX", beta=1.0).with_input(0, order=order).with_output(order=order)


def clip(node: Node) -> Op:
    need((node.get("min", None, 1), node.get("max", None, 2)) == (0, 6))
    return node.become("RELU6", 1)


def normalization(node: Node) -> Op:
    kind = node.op.kind.removesuffix("Normalization").upper() + "_NORM"
    op = node.become(kind, epsilon=node.get("epsilon", 1e-5))
    need(node.get("axis", -1) == -1)
    return op if kind == "LAYER_NORM" else on_images(op)


def strided_slice(node: Node) -> Op:
    starts, ends = node.get("starts", None, 1), node.get("ends", None, 2)
    axes = node.get("axes", range(len(starts)), 3)
    slices = [[0, size, 1] for size in node.op.inputs[0].shape]
    for axis, *ends_of_axis in zip(
        axes, starts, ends, node.get("", [1] * len(starts), 4), strict=True
    ):
        slices[axis] = ends_of_axis
    return node.become("STRIDED_SLICE", 1, slices=slices)


def plain(kind: str, **names: tuple[Any, ...]) -> Callable[[Node], Op]:
    """Each option is what Node.get gives for its arguments."""
    return lambda node: node.become(kind, **{key: node.get(*how) for key, how in names.items()})


READERS: dict[str, Callable[[Node], Op]] = {
    "Conv": convolution,
    "ConvTranspose": transposed_convolution,
    **dict.fromkeys(("MaxPool", "AveragePool"), pool),
    **dict.fromkeys(("MatMul", "Gemm"), product),
    **dict.fromkeys(("ReduceMean", "GlobalAveragePool"), mean),
    **{f"{name}Normalization": normalization for name in ("Layer", "Instance", "Batch")},
    **{name: plain(name.upper()) for name in ("Add", "Sub", "Mul", "Relu", "Tanh")},
    "Sigmoid": plain("LOGISTIC"),
    "LeakyRelu": plain("LEAKY_RELU", alpha=("alpha", 0.01)),
    "Concat": plain("CONCATENATION", axis=("axis",)),
    "Transpose": plain("TRANSPOSE", order=("perm",)),
    "Gather": lambda node: node.become(
        "GATHER", 1, axis=node.get("axis", 0), indices=node.get("", None, 1)
    ),
    "DepthToSpace": lambda node: on_images(
        node.become(
            "DEPTH_TO_SPACE", blockSize=node.get("blocksize"), blocksLast=node.get("mode") == "CRD"
        )
    ),
    "Pad": pad,
    "Resize": resize,
    "Softmax": softmax,
    "Clip": clip,
    "Slice": strided_slice,
    "QuantizeLinear": plain("QUANTIZE"),
    "DequantizeLinear": plain("DEQUANTIZE"),
}


class Reader:
    def __init__(
        self,
        model: onnx.ModelProto,
        tensor: Callable[[str], Tensor],
        constants: dict[str, Array],
        reading: dict[str, list[int]],
        ends: set[str],
    ) -> None:
        self.nodes, self.tensor, self.constants = model.graph.node, tensor, constants
        self.reading, self.ends = reading, ends
        self.opset = next(entry.version for entry in model.opset_import if not entry.domain)
        self.making = {name: index for index, node in enumerate(self.nodes) for name in node.output}
        self.groups = {
            index: tail for index in range(len(self.nodes)) if (tail := self.tail(index))
        }
        self.hidden = {
            self.nodes[n].output[0]
            for head, tail in self.groups.items()
            for n in [head, *tail[:-1]]
        }
        self.hidden |= {
            node.output[0]
            for node in self.nodes
            if node.op_type == "DequantizeLinear"
            and node.output[0] not in ends
            and self.groups.keys() >= set(reading[node.output[0]])
        }
        absorbed = {n for index in self.groups for n in self.company(index)}
        self.ops = []
        for index, node in enumerate(self.nodes):
            if index in absorbed or len(node.output) > 1 or node.output[0] in constants:
                continue
            try:
                self.ops.append(self.read(index))
            except InapplicableError:
                continue

    def decoder(self, name: str) -> int | None:
        index = self.making.get(name)
        return (
            index if index is not None and self.nodes[index].op_type == "DequantizeLinear" else None
        )

    def tail(self, index: int) -> list[int]:
        """The nodes from this one's reader to its group's QuantizeLinear; none without a group."""
        node, tail = self.nodes[index], list[int]()
        varying = [name for name in node.input if name and name not in self.constants]
        if "uantizeLinear" in node.op_type or not varying or None in map(self.decoder, varying):
            return []
        while len(self.reading[node.output[0]]) == 1 and node.output[0] not in self.ends:
            tail += self.reading[node.output[0]]
            node = self.nodes[tail[-1]]
            if node.op_type == "QuantizeLinear":
                return tail
            if node.op_type not in ("Relu", "Clip") or len(tail) > 1:
                break
        return []

    def company(self, index: int) -> list[int]:
        decoders = map(self.decoder, self.nodes[index].input)
        return [n for n in decoders if n is not None] + self.groups[index]

    def quantized(self, name: str, scale: str, zero_point: str = "") -> Tensor:
        need(scale in self.constants)
        zeros = np.unique(self.constants[zero_point]) if zero_point else [0]
        need(len(zeros) == 1)
        scales = self.constants[scale].ravel().tolist()
        return replace(self.tensor(name), scales=scales, zero_point=int(zeros[0]))

    def encoded(self, node: onnx.NodeProto) -> Tensor:
        return self.quantized(node.output[0], *node.input[1:])

    def operands(self, index: int) -> tuple[list[Tensor], Tensor]:
        node = self.nodes[index]
        names, output = [name for name in node.input if name], self.tensor(node.output[0])
        if node.op_type.startswith("QLinear"):
            left, right, result = ([node.input[n] for n in places] for places in QLINEAR)
            inputs = [self.quantized(*left), self.quantized(*right), *map(self.tensor, names[8:])]
            return inputs, self.quantized(output.name, *result)
        if node.op_type == "QuantizeLinear":
            return [self.tensor(names[0])], self.encoded(node)
        if node.op_type == "DequantizeLinear":
            return [self.quantized(*names)], output
        if index not in self.groups:
            return list(map(self.tensor, names)), output
        inputs = [
            self.tensor(name)
            if (n := self.decoder(name)) is None
            else self.quantized(*self.nodes[n].input)
            for name in names
        ]
        return inputs, self.encoded(self.nodes[self.groups[index][-1]])

    def read(self, index: int) -> Op:
        node = self.nodes[index]
        kind = node.op_type.removeprefix("QLinear")
        need(kind in READERS)
        values = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        options = {key: v.decode() if isinstance(v, bytes) else v for key, v in values.items()}
        op = READERS[kind](
            Node(Op(index, kind, options, *self.operands(index)), self.opset, self.constants)
        )
        if index not in self.groups:
            return op
        *clamps, _ = tail = self.groups[index]
        for clamp in clamps:
            code = kernels.RELU if self.nodes[clamp].op_type == "Relu" else kernels.RELU6
            op = op.with_options(fusedActivationFunction=code)
        inner = [self.nodes[n].output[0] for n in [index, *tail[:-1]]]
        return replace(op, company=self.company(index), inner=inner)
