"""A vendor's tool and device, in NumPy: calibrates a float network, quantises it and runs it."""

from dataclasses import dataclass, replace

import numpy as np

from support.float_networks import by_channel, compute
from support.vendor_dumps import Fixed, channels_last, real

KEEP_GRID = ("MaxPool", "Flatten", "Reshape", "Transpose", "RESHAPE", "SQUEEZE")


@dataclass(frozen=True)
class Tool:
    bits: int = 8
    weight_bits: int = 8
    per_channel: bool = False
    asymmetric: bool = False
    power_of_two: bool = False
    percentile: float = 100
    weight_percentile: float = 100
    weight_margin: float = 1  # a range that no usual scheme has
    bias_correction: str = ""  # for the "weights" alone, or toward the float "model"
    bias_bits: int = 32
    multiplier_bits: int = 0
    wide_layers: int = 0  # every so many have 16 bits,
    float_layers: int = 0  # or stay in
    float_type: str = "float32"
    equalises: bool = False

    @staticmethod
    def draw(rng):
        def pick(*choices):
            return choices[rng.integers(len(choices))]

        bits = pick(8, 8, 8, 16)
        return Tool(
            bits=bits,
            weight_bits=pick(8, bits),
            per_channel=pick(True, False),
            asymmetric=pick(True, False, False),
            power_of_two=pick(True, False, False),
            percentile=pick(100, 99.99, 99.9, 99),
            weight_percentile=pick(100, 100, 100, 99.9, 99.5),
            weight_margin=pick(1, 1, 1.07),
            bias_correction=pick("", "", "weights", "model"),
            bias_bits=pick(32, 32, 16, 8),
            multiplier_bits=pick(0, 0, 15, 8),
            wide_layers=pick(0, 0, 0, 3),
            float_layers=pick(0, 0, 0, 4),
            float_type=pick("float32", "float16"),
        )


@dataclass(frozen=True)
class Grid:
    step: float
    zero_point: int
    dtype: str

    def store(self, values, rounding=np.rint, wraps=False):
        limits, stored = np.iinfo(self.dtype), rounding(values / self.step) + self.zero_point
        stored = stored.astype("int64") if wraps else np.clip(stored, limits.min, limits.max)
        return Fixed(stored.astype(self.dtype), self.step, self.zero_point)


def choose_grid(tool, values, bits):
    low, high = np.percentile(values, [100 - tool.percentile, tool.percentile])
    low, high = min(low, 0), max(high, 1e-6)
    dtype = f"{'' if values.min() < 0 and not tool.asymmetric else 'u'}int{bits}"
    step = (high - low if tool.asymmetric else max(high, -low)) / np.iinfo(dtype).max
    step = 2 ** np.ceil(np.log2(step)) if tool.power_of_two else float(np.float32(step))
    return Grid(step, round(-low / step) if tool.asymmetric else 0, dtype)


def weight_steps(tool, rows, bits):
    """The rows after clipping, and each one's step."""
    axis = 1 if tool.per_channel else None
    limit = np.percentile(abs(rows), tool.weight_percentile, axis, keepdims=True)
    rows = np.clip(rows, -limit, limit)
    step = limit / (2 ** (bits - 1) - 1)
    if tool.asymmetric:
        span = np.maximum(rows.max(axis, keepdims=True), 0) - np.minimum(
            rows.min(axis, keepdims=True), 0
        )
        step = span / (2**bits - 1)
    step = np.maximum(step * tool.weight_margin, 1e-30)
    return rows, 2 ** np.ceil(np.log2(step)) if tool.power_of_two else step


def round_weights(tool, weights, bits):
    rows, step = weight_steps(tool, weights.reshape(len(weights), -1), bits)
    return (np.rint(rows / step) * step).reshape(weights.shape)


def shorten(values, bits):
    fraction, exponent = np.frexp(values)
    return np.ldexp(np.rint(fraction * 2**bits), exponent - bits)


def channel_means(results):
    return np.mean([np.moveaxis(y, 1, 0).reshape(y.shape[1], -1).mean(1) for y in results], 0)


def equalise(network):
    """Moves a gain per channel from each convolution into the one that alone reads its ReLU."""
    layers = [replace(layer) for layer in network.layers]
    for first in layers:
        readers = [layer for layer in layers if first.output in layer.inputs]
        if (
            first.kind != "Conv"
            or first.clamp != (0, np.inf)
            or [r.kind for r in readers] != ["Conv"]
        ):
            continue
        second = readers[0]
        groups = len(first.weights) // second.weights.shape[1]
        parts = second.weights.reshape(groups, -1, *second.weights.shape[1:])
        ranges = abs(first.weights).max((1, 2, 3)), abs(parts).max((1, 3, 4)).ravel()
        gains = np.sqrt(np.maximum(ranges[1], 1e-6) / np.maximum(ranges[0], 1e-6))
        first.weights, first.bias = first.weights * by_channel(gains, 5), first.bias * gains
        second.weights = (parts / gains.reshape(groups, 1, -1, 1, 1)).reshape(second.weights.shape)
    return replace(network, layers=layers)


class Device:
    def __init__(self, network, tool, calibration):
        self.network, self.tool = equalise(network) if tool.equalises else network, tool
        exact = [self.network.run(x) for x in calibration]
        self.grids = {network.input: choose_grid(tool, np.array(calibration), tool.bits)}
        self.parameters = {}
        runs = [self.start(x) for x in calibration]
        for index, layer in enumerate(self.network.layers, 1):
            self.prepare(index, layer, exact, runs)
            for values in runs:
                values[layer.output] = self.step(layer, values)

    def prepare(self, index, layer, exact, runs):
        tool = self.tool
        results = np.array([values[layer.output] for values in exact])
        if results.dtype.kind != "f" or (tool.float_layers and index % tool.float_layers == 0):
            return
        is_wide = tool.wide_layers and index % tool.wide_layers == 0
        grid = choose_grid(tool, results, 16 if is_wide else tool.bits)
        kept = self.grids.get(layer.inputs[0]) if layer.kind in KEEP_GRID else None
        self.grids[layer.output] = kept or grid
        if layer.weights is None:
            return
        weights = round_weights(tool, layer.weights, 16 if is_wide else tool.weight_bits)
        bias = layer.bias
        if tool.bias_correction:
            ours = [[real(values[layer.inputs[0]])] for values in runs]
            theirs = [[values[layer.inputs[0]]] for values in exact]
            wanted = [
                compute(layer, x) for x in (theirs if tool.bias_correction == "model" else ours)
            ]
            bias = (
                bias
                + channel_means(wanted)
                - channel_means([compute(layer, x, weights) for x in ours])
            )
        step = max(abs(bias).max(), 1e-30) / (2 ** (tool.bias_bits - 1) - 1)
        self.parameters[layer.output] = weights, np.rint(bias / step) * step

    def start(self, x):
        return {
            **self.network.constants,
            self.network.input: self.grids[self.network.input].store(x),
        }

    def step(self, layer, values, defect=None):
        work = Work(
            layer,
            [values[name] for name in layer.inputs],
            *self.parameters.get(layer.output, (None, None)),
            self.grids.get(layer.output),
            self.tool,
        )
        return defect(work) if defect else work.store()

    def run(self, x, defects=None):
        """Every layer's result, the input first. `defects` maps outputs to functions of a Work."""
        values = self.start(x)
        for layer in self.network.layers:
            values[layer.output] = self.step(layer, values, (defects or {}).get(layer.output))
        names = [self.network.input] + [layer.output for layer in self.network.layers]
        return {name: values[name] for name in names}

    def write_reals(self, folder, runs, without=()):
        """Only real values, as most tools write them."""
        arrange = channels_last if self.network.channels_last else np.asarray
        for index, run in enumerate(runs):
            (folder / f"{index}").mkdir(parents=True)
            for name, layer in run.items():
                if name not in without:
                    np.save(folder / f"{index}" / f"{name}.npy", arrange(real(layer)))
        return folder


@dataclass
class Work:
    """One layer on one sample."""

    layer: object
    inputs: list
    weights: np.ndarray
    bias: np.ndarray
    grid: Grid
    tool: Tool

    def result(self):
        inputs = [np.asarray(real(x)) for x in self.inputs]
        inputs = [x.astype("float64") if x.dtype.kind == "f" else x for x in inputs]
        is_scaled = self.tool.multiplier_bits and self.grid and isinstance(self.inputs[0], Fixed)
        if is_scaled and self.layer.kind in ("Add", "Concat"):
            ratios = [getattr(x, "step", 1) / self.grid.step for x in self.inputs]
            inputs = [
                x * shorten(r, self.tool.multiplier_bits) / r
                for x, r in zip(inputs, ratios, strict=True)
            ]
        result = compute(self.layer, inputs, self.weights, self.bias)
        if is_scaled and self.weights is not None:
            ratio = self.inputs[0].step * abs(self.weights).max() / self.grid.step
            result = result * shorten(ratio, self.tool.multiplier_bits) / ratio
        return result

    def store(self, result=None, **how):
        result = self.result() if result is None else result
        if result.dtype.kind != "f":
            return np.asarray(result)
        result = np.clip(result, *self.layer.clamp)
        if not self.grid:
            return result.astype(self.tool.float_type).astype("float32")
        return self.grid.store(result, **how)

    def with_options(self, **options):
        return replace(self, layer=replace(self.layer, options=self.layer.options | options))

    def with_input(self, **changes):
        return replace(self, inputs=[replace(self.inputs[0], **changes), *self.inputs[1:]])


def other_sign(stored):
    return stored.view(f"{'u' if stored.dtype.kind == 'i' else 'i'}{stored.itemsize}")


def reads_other_sign(work):
    return work.with_input(stored=other_sign(work.inputs[0].stored)).store()


def is_unsigned_throughout(work):
    """The layer takes its signed input for unsigned, and says so of its result."""
    grid = replace(work.grid, dtype=f"u{work.grid.dtype}")
    return reads_other_sign(replace(work, grid=grid))


def is_labelled_unsigned(work):
    right = work.store()
    return replace(right, stored=other_sign(right.stored))


def wraps(work):
    narrow = replace(work.grid, step=work.grid.step / 2)
    return replace(work, grid=narrow).store(wraps=True)


def leaves_last_rows(work):
    result = work.result()
    result[:, :, -2:] = 0
    return work.store(result)


def drops_last_channels(work):
    weights = work.weights.copy()
    weights[:, weights.shape[1] * 3 // 4 :] = 0
    return replace(work, weights=weights).store()


def pads_with_lowest(work):
    source = work.inputs[0]
    lowest = (np.iinfo(source.stored.dtype).min - source.zero_point) * source.step
    return work.with_options(fill=lowest).store()


def gain(factor):
    return lambda work: work.store(work.result() * factor)


def shifts_zero_point(steps):
    return lambda work: work.store(
        np.clip(work.result(), *work.layer.clamp) + steps * work.grid.step
    )


def truncates(work):
    return work.store(rounding=np.floor)


def drops_bias(work):
    return replace(work, bias=0 * work.bias).store()


def ignores_zero_point(work):
    return work.with_input(zero_point=0).store()


def flips_kernel(work):
    return replace(work, weights=work.weights[:, :, ::-1, ::-1]).store()


def pads_at_the_end(work):
    return work.with_options(pads=[0, 0, 2, 2], auto_pad=b"").store()


def skips_rescale(work):
    return work.with_input(step=work.grid.step).store()


def loses_clamp(work):
    grid = replace(
        work.grid, dtype=work.grid.dtype.lstrip("u"), step=2 * work.grid.step, zero_point=0
    )
    return replace(work, grid=grid, layer=replace(work.layer, clamp=(-np.inf, np.inf))).store()
