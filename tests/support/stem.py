"""A small network like an ENet stem, and a run of it on a simulated fixed-point device."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from support.onnx_files import parse, save
from support.vendor_dumps import Fixed, quantised, real

GRAPH = """g (float[1,3,16,12] x) => (float[1,8,8,6] y) {
  conv = Conv<pads=[1,1,1,1],strides=[2,2]>(x, w0, b0)
  pool = MaxPool<kernel_shape=[2,2],strides=[2,2]>(x)
  cat = Concat<axis=1>(conv, pool)
  norm = BatchNormalization(cat, gain, shift, mean, variance)
  stem = Relu(norm)
  conv1 = Conv<pads=[1,1,1,1]>(stem, w1, b1)
  relu1 = Relu(conv1)
  conv2 = Conv<pads=[1,1,1,1]>(relu1, w2, b2)
  sum = Add(conv2, relu1)
  relu2 = Relu(sum)
  y = Conv<pads=[1,1,1,1]>(relu2, w3, b3)
}"""
# The tensors that the device keeps, and the op that each is the result of.
OPS = {
    "x": None,
    "conv": 0,
    "pool": 1,
    "cat": 2,
    "stem": 4,
    "relu1": 6,
    "conv2": 7,
    "relu2": 9,
    "y": 10,
}


def make_weights():
    rng = np.random.default_rng(4)
    weights = {"gain": rng.uniform(0.5, 2, 8), "shift": rng.normal(size=8) / 2}
    weights |= {"mean": rng.normal(size=8) / 2, "variance": rng.uniform(0.5, 2, 8)}
    for at, (results, operands) in enumerate([(5, 3), (8, 8), (8, 8), (8, 8)]):
        weights[f"w{at}"] = rng.normal(size=(results, operands, 3, 3)) / (3 * operands**0.5)
        weights[f"b{at}"] = rng.normal(size=results) / 2
    return {name: values.astype("float32") for name, values in weights.items()}


WEIGHTS = make_weights()


def stem_model(folder):
    return save(parse(GRAPH, **WEIGHTS), folder)


def picture(seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (1, 3, 16, 12)).astype("float32")


def convolve(x, at, stride=1):
    padded = np.pad(x.astype("float64"), [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::stride, ::stride]
    return (
        np.einsum("nchwij,ocij->nohw", windows, WEIGHTS[f"w{at}"])
        + WEIGHTS[f"b{at}"][:, None, None]
    )


def run_device(x, bits=8, faults=None, like=None, **how):
    """`faults` maps a tensor to a function that spoils its layer. `like` is a run with the same
    calibration. With bits=None the device computes in float32."""
    layers = {}

    def keep(name, values, grid_of=None):
        if not bits:
            layer = values.astype("float32")
        elif model := (like[name] if like else layers.get(grid_of)):
            limits = np.iinfo(model.stored.dtype)
            levels = np.clip(
                np.rint(values / model.step) + model.zero_point, limits.min, limits.max
            )
            layer = Fixed(levels.astype(limits.dtype), model.step, model.zero_point)
        else:
            layer = quantised(values, bits, **how)
        layers[name] = (faults or {}).get(name, lambda sound: sound)(layer)
        return real(layers[name])

    x = keep("x", x)
    conv = keep("conv", convolve(x, 0, 2))
    pool = keep("pool", x.reshape(1, 3, 8, 2, 6, 2).max((3, 5)), "x")
    cat = keep("cat", np.concatenate([conv, pool], 1))
    gain, shift, mean, variance = (
        WEIGHTS[name][:, None, None].astype("float64")
        for name in ("gain", "shift", "mean", "variance")
    )
    stem = keep("stem", np.maximum((cat - mean) / np.sqrt(variance + 1e-5) * gain + shift, 0))
    relu1 = keep("relu1", np.maximum(convolve(stem, 1), 0))
    conv2 = keep("conv2", convolve(relu1, 2))
    relu2 = keep("relu2", np.maximum(conv2 + relu1, 0))
    keep("y", convolve(relu2, 3))
    return layers


def unsigned(layer):
    return Fixed(layer.stored.view(f"u{layer.stored.dtype.name}"), layer.step)
