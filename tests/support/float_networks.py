"""Float networks as lists of layers in NumPy, fused as a vendor's importer fuses them."""

from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator


@dataclass
class Layer:
    ops: list  # indices in the file
    kind: str
    inputs: list
    output: str
    options: dict = field(default_factory=dict)
    weights: np.ndarray = None  # output channels first
    bias: np.ndarray = None
    clamp: tuple = (-np.inf, np.inf)


def windows(x, size, options, fill):
    """NCHW to N, C, H, W, kernel rows, kernel columns."""
    strides, dilations = options.get("strides", [1, 1]), options.get("dilations", [1, 1])
    reach = [(k - 1) * d + 1 for k, d in zip(size, dilations, strict=True)]
    pads = options.get("pads", [0] * 4)
    if options.get("auto_pad") == b"SAME_UPPER":
        total = [
            max((-(-n // s) - 1) * s + r - n, 0)
            for n, s, r in zip(x.shape[2:], strides, reach, strict=True)
        ]
        pads = [t // 2 for t in total] + [t - t // 2 for t in total]
    x = np.pad(
        x, [(0, 0), (0, 0), pads[0::2], pads[1::2]], constant_values=options.get("fill", fill)
    )
    view = np.lib.stride_tricks.sliding_window_view(x, reach, (2, 3))
    return view[:, :, :: strides[0], :: strides[1], :: dilations[0], :: dilations[1]]


def convolve(x, weights, options):
    view = windows(x, weights.shape[2:], options, 0)
    groups = x.shape[1] // weights.shape[1]
    n, _, h, w = view.shape[:4]
    columns = view.transpose(0, 1, 4, 5, 2, 3).reshape(n, groups, -1, h * w)
    return (weights.reshape(groups, len(weights) // groups, -1) @ columns).reshape(n, -1, h, w)


def softmax(x, axis):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


PLAIN = {
    "Add": lambda x, _: x[0] + x[1],
    "Mul": lambda x, _: x[0] * x[1],
    "Relu": lambda x, _: np.maximum(x[0], 0),
    "Concat": lambda x, o: np.concatenate(x, o["axis"]),
    "Sigmoid": lambda x, _: 0.5 + np.tanh(x[0] / 2) / 2,
    "Softmax": lambda x, o: softmax(x[0], o.get("axis", -1)),
    "GlobalAveragePool": lambda x, _: x[0].mean((2, 3), keepdims=True),
    "MaxPool": lambda x, o: windows(x[0], o["kernel_shape"], o, -np.inf).max((4, 5)),
    "AveragePool": lambda x, o: np.nanmean(windows(x[0], o["kernel_shape"], o, np.nan), (4, 5)),
}


def by_channel(values, rank):
    return values.reshape(-1, *[1] * (rank - 2))


def compute(layer, inputs, weights=None, bias=None):
    """Before the clamp."""
    if layer.weights is not None:
        weights = layer.weights if weights is None else weights
        bias = layer.bias if bias is None else bias
        if weights.ndim == 2:
            return inputs[0].reshape(-1, weights.shape[1]) @ weights.T + bias
        return convolve(inputs[0], weights, layer.options) + by_channel(bias, 4)
    if layer.kind in PLAIN:
        return PLAIN[layer.kind](inputs, layer.options)
    return layer.options["function"](inputs)


@dataclass
class Network:
    input: str
    shape: tuple
    layers: list
    constants: dict
    channels_last: bool = False  # in the file; the layers always work on NCHW

    def run(self, x):
        values = {**self.constants, self.input: x}
        for layer in self.layers:
            result = compute(layer, [values[name] for name in layer.inputs])
            is_float = result.dtype.kind == "f"
            values[layer.output] = np.clip(result, *layer.clamp) if is_float else result
        return values


def as_defined(node, opset):
    names = [name for name in node.input if name]
    ends = ([helper.make_empty_tensor_value_info(n) for n in side] for side in (names, node.output))
    evaluator = ReferenceEvaluator(helper.make_graph([node], "op", *ends), opsets={"": opset})

    def function(inputs):
        feeds = {
            n: x.astype("float32") if x.dtype == "float64" else x
            for n, x in zip(names, inputs, strict=True)
        }
        return evaluator.run(None, feeds)[0]

    return function


def batch_norm_terms(node, options, constants):
    gain, shift, mean, variance = (constants[name].astype("float64") for name in node.input[1:])
    gain = gain / np.sqrt(variance + options.get("epsilon", 1e-5))
    return gain, shift - mean * gain


def fuse_into(layer, node, options, constants):
    if layer.clamp != (-np.inf, np.inf):
        return False
    if node.op_type == "BatchNormalization" and layer.weights is not None:
        gain, shift = batch_norm_terms(node, options, constants)
        layer.weights = layer.weights * by_channel(gain, layer.weights.ndim + 1)
        layer.bias = layer.bias * gain + shift
    elif node.op_type in ("Relu", "Clip") and (layer.weights is not None or layer.kind == "Add"):
        limits = tuple(float(constants[name]) for name in node.input[1:])
        layer.clamp = limits or (0, np.inf)
    else:
        return False
    layer.output = node.output[0]
    return True


def onnx_layer(index, node, options, constants, opset):
    layer = Layer([index], node.op_type, [n for n in node.input if n], node.output[0], options)
    if node.op_type == "BatchNormalization":
        gain, layer.bias = batch_norm_terms(node, options, constants)
        layer.weights = gain.reshape(-1, 1, 1, 1)
    elif node.op_type in ("Conv", "Gemm"):
        weights = constants[node.input[1]].astype("float64")
        layer.weights = weights.T if weights.ndim == 2 and not options.get("transB") else weights
        has_bias = len(node.input) > 2
        layer.bias = constants[node.input[2]] if has_bias else np.zeros(len(layer.weights))
    elif node.op_type not in PLAIN:
        options["function"] = as_defined(node, opset)
    if layer.weights is not None:
        layer.inputs = layer.inputs[:1]
    return layer


def read_onnx(path):
    model = onnx.load(path)
    graph, opset = model.graph, model.opset_import[0].version
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    reads = [name for node in graph.node for name in node.input] + [o.name for o in graph.output]
    layers = {}
    for index, node in enumerate(graph.node):
        options = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        if node.op_type == "Constant":
            constants[node.output[0]] = numpy_helper.to_array(options["value"])
            continue
        before = layers.get(node.input[0]) if reads.count(node.input[0]) == 1 else None
        if before and fuse_into(before, node, options, constants):
            before.ops.append(index)
            layers[before.output] = layers.pop(node.input[0])
        else:
            layers[node.output[0]] = onnx_layer(index, node, options, constants, opset)
    source = next(i for i in graph.input if i.name not in constants)
    shape = tuple(d.dim_value for d in source.type.tensor_type.shape.dim)
    return Network(source.name, shape, list(layers.values()), constants)


def tflite_layer(index, kind, op, tensors, constants):
    options, names = op.builtinOptions, [f"t{t}" for t in op.inputs]
    layer = Layer([index], kind, names[:1], f"t{op.outputs[0]}")
    activation = getattr(options, "fusedActivationFunction", 0)
    layer.clamp = {0: (-np.inf, np.inf), 1: (0, np.inf), 3: (0, 6)}[activation]
    if hasattr(options, "strideH"):
        layer.options["strides"] = [options.strideH, options.strideW]
        layer.options["auto_pad"] = b"VALID" if options.padding else b"SAME_UPPER"
    if kind in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"):
        order = {"CONV_2D": (0, 3, 1, 2), "DEPTHWISE_CONV_2D": (3, 0, 1, 2)}.get(kind, (0, 1))
        layer.kind = "Gemm" if kind == "FULLY_CONNECTED" else "Conv"
        layer.weights = constants[names[1]].transpose(order).astype("float64")
        layer.bias = constants[names[2]]
    elif kind == "AVERAGE_POOL_2D":
        layer.kind = "AveragePool"
        layer.options["kernel_shape"] = [options.filterHeight, options.filterWidth]
    elif kind in ("RESHAPE", "SQUEEZE"):  # of one pixel
        shape = tensors[op.outputs[0]].shape
        layer.options["function"] = lambda inputs: inputs[0].reshape(shape)
    else:
        layer.kind, layer.inputs = {"ADD": "Add", "SOFTMAX": "Softmax"}[kind], names
    return layer


def read_tflite(path):
    from ai_edge_litert import schema_py_generated as schema

    model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    graph = model.subgraphs[0]
    kinds = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
    constants = {
        f"t{index}": np.frombuffer(bytes(data), "float32").reshape(tensor.shape)
        for index, tensor in enumerate(graph.tensors)
        if (data := model.buffers[tensor.buffer].data) is not None and len(data) and not tensor.type
    }
    layers = []
    for index, op in enumerate(graph.operators):
        code = model.operatorCodes[op.opcodeIndex]
        kind = kinds[max(code.builtinCode, code.deprecatedBuiltinCode)]
        layers.append(tflite_layer(index, kind, op, graph.tensors, constants))
    shape = [int(d) for d in graph.tensors[graph.inputs[0]].shape]
    shape = (shape[0], shape[-1], *shape[1:-1])
    return Network(f"t{graph.inputs[0]}", shape, layers, {}, channels_last=True)


class Builder:
    """Writes a float ONNX model. Channels differ in size, as trained ones do."""

    def __init__(self, seed, shape):
        self.rng = np.random.default_rng(seed)
        self.shape, self.nodes, self.constants = shape, [], []
        self.channels = {"input": shape[1]}

    def constant(self, values, dtype="float32"):
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def op(self, kind, *inputs, name=None, channels=None, **options):
        name = name or f"{kind.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], **options))
        self.channels[name] = channels or self.channels[inputs[0]]
        return name

    def conv(self, x, channels, size=3, stride=1, groups=1, name=None):
        shape = (channels, self.channels[x] // groups, size, size)
        weights = self.rng.standard_t(6, shape) / np.sqrt(np.prod(shape[1:]))
        weights *= self.rng.lognormal(0, 0.3, (channels, 1, 1, 1))
        operands = self.constant(weights), self.constant(self.rng.normal(0, 0.3, channels))
        window = {"strides": [stride] * 2, "pads": [size // 2] * 4, "group": groups}
        return self.op("Conv", x, *operands, name=name, channels=channels, **window)

    def norm(self, x):
        count, rng = self.channels[x], self.rng
        terms = rng.uniform(0.5, 1.5, count), rng.normal(0.1, 0.3, count), rng.normal(0, 0.3, count)
        terms += (rng.uniform(0.5, 2, count),)
        return self.op("BatchNormalization", x, *map(self.constant, terms))

    def relu(self, x, name=None):
        return self.op("Relu", x, name=name)

    def relu6(self, x, name=None):
        return self.op("Clip", x, self.constant(0), self.constant(6), name=name)

    def pool(self, kind, x, size=2, stride=2, name=None):
        window = {
            "kernel_shape": [size] * 2,
            "strides": [stride] * 2,
            "pads": [(size - 1) // 2] * 4,
        }
        return self.op(kind, x, name=name, **window)

    def concat(self, *inputs, name=None):
        channels = sum(self.channels[x] for x in inputs)
        return self.op("Concat", *inputs, name=name, channels=channels, axis=1)

    def classify(self, x, classes):
        flat = self.op("Flatten", self.op("GlobalAveragePool", x))
        weights = self.rng.normal(0, 2 / np.sqrt(self.channels[x]), (classes, self.channels[x]))
        operands = self.constant(weights), self.constant(self.rng.normal(0, 0.3, classes))
        return self.op("Softmax", self.op("Gemm", flat, *operands, name="logits", transB=1))

    def save(self, path, output):
        source = helper.make_tensor_value_info("input", onnx.TensorProto.FLOAT, self.shape)
        result = helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, path.stem, [source], [result], self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        onnx.save(onnx.shape_inference.infer_shapes(model), path)
        return path


def stem(path, seed=0):
    """A max pool beside a convolution, then a concatenation, a batch norm and a ReLU."""
    b = Builder(seed, (1, 3, 24, 32))
    joined = b.concat(b.conv("input", 13, stride=2), b.pool("MaxPool", "input", name="pool"))
    return b.save(path, b.relu(b.norm(joined), "output"))


def residual(path, seed=0):
    b = Builder(seed, (1, 3, 24, 24))
    x = b.pool("MaxPool", b.relu(b.norm(b.conv("input", 16)), "first"), 3, name="pool")
    y = b.norm(b.conv(b.relu(b.norm(b.conv(x, 16)), "inner"), 16))
    x = b.relu(b.op("Add", x, y), "sum")
    y = b.conv(b.relu6(b.norm(b.conv(x, 16, groups=16)), "depthwise"), 24, 1, name="projection")
    y = b.pool("AveragePool", y, name="average")
    return b.save(path, b.classify(b.relu(b.conv(y, 32), "last"), 10))


def decoder(path, seed=0):
    b = Builder(seed, (1, 4, 16, 20))
    skip = b.conv("input", 12, name="skip")
    x = b.conv(b.pool("MaxPool", skip, name="pool"), 16, name="bottom")
    x = b.op("Mul", x, b.op("Sigmoid", x, name="gate"), name="swish")
    x = b.op("Resize", x, "", b.constant([1, 1, 2, 2]), name="resized", mode="linear")
    x = b.relu(b.norm(b.conv(b.concat(x, skip, name="joined"), 16, groups=2)), "merged")
    return b.save(path, b.op("Sigmoid", b.conv(x, 2, 1, name="scores"), name="mask"))


def pictures(rng, shape, count):
    """Smooth, with some grain, and of both signs."""
    values = rng.normal(0, 1, (count, *shape))
    for axis in range(3, values.ndim):
        values = sum(np.roll(values, shift, axis) for shift in range(4)) / 2
    return list((0.8 * values + rng.normal(0, 0.3, values.shape)).astype("float32"))
