"""Float models with their quantised forms, sound or with a planted loss, and NumPy's figures."""

import json

import numpy as np
import onnx
import onnxruntime
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization

from support.program import opblame

IMAGE = (1, 3, 12, 12)


def quant(*arguments):
    """The JSON report, which must be strict and agree with the exit status."""
    done = opblame("quant", *arguments, "--json", "-")
    assert done.returncode != 2, done.stderr
    report = json.loads(done.stdout, parse_constant=lambda word: 1 / 0)
    assert done.returncode == {"fault": 1, "inconclusive": 3}.get(report["verdict"], 0)
    return report


def faults(report):
    return [(f["cause"], f["op_index"]) for f in report["findings"] if f["severity"] == "fault"]


def sqnr(reference, values):
    reference, values = np.asarray(reference, float).ravel(), np.asarray(values, float).ravel()
    return 10 * np.log10((reference**2).sum() / ((reference - values) ** 2).sum())


def litert_tensors(model, samples):
    """Each op's results as real values, stacked over the samples and keyed by name."""
    found = {}
    for sample in samples:
        runtime = Interpreter(
            str(model),
            experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
            experimental_preserve_all_tensors=True,
        )
        runtime.allocate_tensors()
        (port,) = runtime.get_input_details()
        scale, zero = port["quantization"]
        if scale:
            steps = sample.astype(float) / scale
            limits = np.iinfo(port["dtype"])
            sample = np.clip(
                np.trunc(steps + np.copysign(0.5, steps)) + zero, limits.min, limits.max
            )
        runtime.set_tensor(port["index"], sample.astype(port["dtype"]).reshape(port["shape"]))
        runtime.invoke()
        results = {op["outputs"][0] for op in runtime._get_ops_details()}
        for tensor in runtime.get_tensor_details():
            if tensor["index"] in results:
                scale, zero = tensor["quantization"]
                value = runtime.get_tensor(tensor["index"]).astype(float)
                found.setdefault(tensor["name"], []).append((value - zero) * (scale or 1))
    return {name: np.stack(values) for name, values in found.items()}


def images(count=16, seed=1):
    return np.random.default_rng(seed).normal(0, 1, (count, *IMAGE)).astype(np.float32)


def save_onnx(path, nodes, constants, output_shape):
    graph = helper.make_graph(
        nodes,
        "net",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, IMAGE)],
        [helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, output_shape)],
        [numpy_helper.from_array(np.float32(v), name) for name, v in constants.items()],
    )
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path


def onnx_net(path, spread=1.0, has_norm=False, seed=0, drift=0.0, tail="Softmax"):
    """Three convolutions with a skip, a pool and a dense layer.

    The first one's channels differ in size by `spread`, which the next one undoes. With
    `has_norm` the second is the same function, stated with a batch norm.
    """
    random, other = np.random.default_rng(seed), np.random.default_rng(99)

    def weights(*shape):
        size = np.prod(shape[1:]) ** -0.5
        return random.normal(0, 1.4 * size, shape) + other.normal(0, drift * size, shape)

    w = {"w1": weights(8, 3, 3, 3), "w2": weights(8, 8, 3, 3), "w3": weights(8, 8, 3, 3)}
    w |= {f"b{i}": random.normal(0, 0.2, 8) for i in (1, 2, 3)}
    w |= {"w4": weights(10, 72), "b4": random.normal(0, 0.2, 10)}
    gains = spread ** np.linspace(0, -1, 8)
    w["w1"] *= gains[:, None, None, None]
    w["b1"] *= gains
    w["w2"] /= gains[None, :, None, None]

    def node(op, inputs, output, **attributes):
        return helper.make_node(op, inputs.split(), [output], output + "_op", **attributes)

    second = [node("Conv", "r1 w2 b2", "c2", pads=[1] * 4)]
    if has_norm:
        gamma = np.linspace(0.5, 2, 8)
        w["w2"] /= gamma[:, None, None, None]
        w |= {"gamma": gamma, "mean": np.zeros(8), "var": np.ones(8)}
        second = [
            node("Conv", "r1 w2", "raw", pads=[1] * 4),
            node("BatchNormalization", "raw gamma b2 mean var", "c2", epsilon=0.0),
        ]
    nodes = [
        node("Conv", "x w1 b1", "c1", pads=[1] * 4),
        node("Relu", "c1", "r1"),
        *second,
        node("Relu", "c2", "r2"),
        node("Conv", "r2 w3 b3", "c3", pads=[1] * 4),
        node("Add", "c3 r2", "sum"),
        node("MaxPool", "sum", "pool", kernel_shape=[4, 4], strides=[4, 4]),
        node("Flatten", "pool", "flat"),
        node("Gemm", "flat w4 b4", "logits", transB=1),
        node(tail, "logits", "y"),
    ]
    return save_onnx(path, nodes, w, (1, 10))


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.samples = iter(images(64, seed=2))

    def get_next(self):
        return next(({"x": sample} for sample in self.samples), None)


def quantize(source, path, form="QDQ", per_channel=True, ranges=None, **options):
    """By ONNX Runtime's own tool. `ranges` overrides what it calibrates."""
    if form == "dynamic":
        quantization.quantize_dynamic(source, path, weight_type=quantization.QuantType.QUInt8)
        return path
    overrides = {
        name: [{"rmin": np.float32(low), "rmax": np.float32(high)}]
        for name, (low, high) in (ranges or {}).items()
    }
    quantization.quantize_static(
        source,
        path,
        Calibration(),
        quant_format=quantization.QuantFormat[form],
        per_channel=per_channel,
        activation_type=options.pop("activation_type", quantization.QuantType.QUInt8),
        extra_options={"TensorQuantOverrides": overrides},
        **options,
    )
    return path


def anonymise(path):
    """Gives every inner tensor a name that tells nothing."""
    model = onnx.load(path)
    ports = {port.name for port in model.graph.output}
    results = [name for node in model.graph.node for name in node.output if name not in ports]
    names = {name: f"v{i}" for i, name in enumerate(results)}
    for node in model.graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
    del model.graph.value_info[:]
    onnx.save(model, path)
    return path


def ort_tensors(path, names, samples):
    """The stored values of those tensors, without ONNX Runtime's optimiser."""
    model = onnx.load(path)
    del model.graph.output[:]
    model.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in set(names))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    runs = [session.run(names, {"x": sample}) for sample in samples]
    return {name: np.stack([run[i] for run in runs]) for i, name in enumerate(names)}


def ort_reals(path, name, stored):
    """Undoes the quantisation that the tensor's producer, or the one before a move, states."""
    graph = onnx.load(path).graph
    if stored.dtype.kind == "f":
        return stored
    constants = {c.name: numpy_helper.to_array(c) for c in graph.initializer}
    producers = {node.output[0]: node for node in graph.node}
    node = producers[name]
    while len(node.input) < 3:
        node = producers[node.input[0]]
    at = {"QuantizeLinear": 1, "QLinearSoftmax": 3, "QGemm": 7}.get(node.op_type, 6)
    return (stored.astype(float) - constants[node.input[at + 1]]) * constants[node.input[at]]
