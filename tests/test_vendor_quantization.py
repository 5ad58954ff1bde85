"""A float model against dumps that a simulated vendor's tool has quantised."""

from dataclasses import replace

import numpy as np
import pytest
from support import float_networks as networks
from support import quantising_vendor as vendor
from support import vendor_dumps
from support.program import corpus_model, diff, opblame
from support.quantising_vendor import Device, Tool

UNSIGNED_POOL = {"pool": vendor.is_unsigned_throughout}


class Bench:
    def __init__(self, folder, name, seed=0, samples=1):
        self.folder = folder
        if hasattr(networks, name):
            self.model = getattr(networks, name)(folder / "model.onnx", seed)
            self.network = networks.read_onnx(self.model)
        else:
            self.model = corpus_model(name)
            self.network = networks.read_tflite(self.model)
        pictures = networks.pictures(np.random.default_rng(seed), self.network.shape, 3 + samples)
        self.calibration, self.inputs = pictures[:3], pictures[3:]

    def traces(self, name, tool, defects=None):
        run = Device(self.network, tool, self.calibration).run(self.inputs[0], defects)
        return f"dump:{vendor_dumps.write_tidl(self.folder / name, run)}"

    def reals(self, tool, defects=None, without=()):
        device = Device(self.network, tool, self.calibration)
        runs = [device.run(x, defects) for x in self.inputs]
        return f"dump:{device.write_reals(self.folder / 'reals', runs, without)}"

    def ops_of(self, output):
        return next(layer.ops for layer in self.network.layers if layer.output == output)


def faults(report):
    return [finding for finding in report["findings"] if finding["severity"] == "fault"]


def layers(report):
    return {layer["tensor"]: layer for layer in report["vendor_quantization"]["target"]["layers"]}


def assert_only_quantised(report):
    findings = report["findings"]
    assert report["verdict"] == "rounding", [finding["message"] for finding in findings]
    assert "vendor-quantization" in {finding["cause"] for finding in findings}
    assert all(0 <= layer["allowance_used"] <= 1 for layer in layers(report).values())


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("defect", [vendor.is_unsigned_throughout, vendor.is_labelled_unsigned])
def test_a_max_pool_that_is_unsigned_is_blamed_alone(tmp_path, bits, defect):
    bench = Bench(tmp_path, "stem")
    tool = Tool(bits=bits, weight_bits=bits, percentile=99.99)
    report = diff(bench.model, bench.traces("wrong", tool, {"pool": defect}))
    (fault,) = faults(report)
    assert (fault["op"], fault["cause"], fault["confidence"]) == ("MaxPool", "signedness", "proven")
    assert "more bits will not help" in fault["message"]
    assert [op["status"] for op in report["ops"]] == ["rounding", "fault"] + ["rounding"] * 3


@pytest.mark.parametrize("bits", [8, 16])
def test_the_threshold_is_what_numpy_derives(tmp_path, bits):
    bench = Bench(tmp_path, "stem")
    tool = Tool(bits=bits)
    report = diff(bench.model, bench.traces("sound", tool))
    assert_only_quantised(report)
    convolution = bench.network.layers[0]
    run = Device(bench.network, tool, bench.calibration).run(bench.inputs[0])
    x, result = run["input"].real.astype("float64"), run[convolution.output]
    errors = abs(result.real - networks.compute(convolution, [x]))
    norms = np.sqrt(
        networks.convolve(x * x, np.ones_like(convolution.weights), convolution.options)
    )
    thresholds = 0.75 * result.step + 6 * abs(convolution.weights).max() / 127 / 12**0.5 * norms
    shares = np.where(abs(result.stored.astype(int)) < 2 ** (bits - 1) - 1, errors / thresholds, 0)
    layer = layers(report)[convolution.output]
    assert (layer["bits"], layer["weights"]) == (bits, "8 bits per tensor")
    assert layer["step"] == pytest.approx(result.step, rel=1e-5)
    assert layer["threshold"] == pytest.approx(thresholds.flat[shares.argmax()], rel=1e-2)
    assert layer["error"] == pytest.approx(errors.flat[shares.argmax()], rel=1e-2)


def test_two_dumps_say_whether_more_bits_help(tmp_path):
    bench = Bench(tmp_path, "stem")
    bench.calibration += bench.inputs  # so that nothing is clipped
    tools = {"8": Tool(), "16": Tool(bits=16, weight_bits=16)}
    narrow, wide = (bench.traces(name, tool) for name, tool in tools.items())
    both = diff(bench.model, narrow, "--ref", wide)
    assert_only_quantised(both)
    answer, measured = (both["vendor_quantization"][side] for side in ("target", "ref"))
    assert answer["more_bits_help"] and "the 16-bit dump's" in answer["answer"]
    forecast = answer["sqnr_db"]["all_16_unclipped"]
    assert forecast == pytest.approx(measured["sqnr_db"]["as_dumped"], abs=3)

    narrow, wide = (
        bench.traces(f"wrong{name}", tool, UNSIGNED_POOL) for name, tool in tools.items()
    )
    text = " ".join(opblame("diff", bench.model, "--on", narrow, "--ref", wide).stdout.split())
    assert "more bits will not help: the 16-bit dump is wrong there too" in text


def test_clipping_is_measured_and_more_bits_do_not_cure_it(tmp_path):
    bench = Bench(tmp_path, "stem")
    report = diff(bench.model, bench.traces("clipped", Tool(percentile=93)))
    assert_only_quantised(report)
    answer = report["vendor_quantization"]["target"]
    assert not answer["more_bits_help"] and "Clipping is the limit" in answer["answer"]
    run = Device(bench.network, Tool(percentile=93), bench.calibration).run(bench.inputs[0])
    last = bench.network.layers[-1]
    steps = networks.compute(last, [run[last.inputs[0]].real]) / run["output"].step
    assert layers(report)["output"]["clipped_fraction"] == pytest.approx(
        (steps > 256).mean(), abs=1e-3
    )
    assert any("are clipped" in finding["message"] for finding in report["findings"])


@pytest.mark.parametrize("seed", range(12))
def test_sound_tools_raise_no_alarm(tmp_path, seed):
    name = ("stem", "residual", "decoder", "residual", "decoder", "mlperf_ic_f32")[seed % 6]
    bench = Bench(tmp_path, name, seed, samples=1 + (seed < 3))
    assert_only_quantised(diff(bench.model, bench.reals(Tool.draw(np.random.default_rng(seed)))))


def test_equalised_layers_are_sound_but_gains_that_nothing_undoes_are_not(tmp_path):
    bench = Bench(tmp_path, "residual", samples=2)
    report = diff(bench.model, bench.reals(Tool(equalises=True, bias_correction="weights")))
    assert_only_quantised(report)
    assert [name for name, layer in layers(report).items() if layer["equalised"]] == ["inner"]
    gains = networks.by_channel(np.linspace(0.5, 1.5, 16), 4)
    (fault,) = faults(
        diff(bench.model, bench.traces("gains", Tool(), {"inner": vendor.gain(gains)}))
    )
    assert fault["op_index"] == bench.ops_of("inner")[0]


@pytest.mark.parametrize("hidden", [slice(2, -1, 2), slice(1, -1), slice(1)])
def test_missing_tensors_raise_no_alarm(tmp_path, hidden):
    bench = Bench(tmp_path, "decoder", 3)
    names = ["input"] + [layer.output for layer in bench.network.layers]
    dump = bench.reals(Tool(percentile=99.5, per_channel=True), without=names[hidden])
    np.save(tmp_path / "input.npy", bench.inputs[0])
    arguments = ["-i", tmp_path / "input.npy"] if "input" in names[hidden] else []
    assert_only_quantised(diff(bench.model, dump, *arguments))


def test_an_allowance_that_proves_nothing_is_no_pass(tmp_path):
    def is_far_too_coarse(work):
        return replace(work, grid=replace(work.grid, step=work.grid.step * 100)).store()

    bench = Bench(tmp_path, "decoder")
    report = diff(bench.model, bench.traces("coarse", Tool(), {"bottom": is_far_too_coarse}))
    assert report["verdict"] == "inconclusive"
    assert layers(report)["bottom"]["status"] == "unchecked"


def test_printed_floats_are_neither_a_fault_nor_quantised(tmp_path):
    bench = Bench(tmp_path, "decoder")
    values = bench.network.run(bench.inputs[0])
    run = {name: np.float32(values[name]) for name in values if name not in bench.network.constants}
    report = diff(bench.model, f"dump:{vendor_dumps.write_rknn(tmp_path / 'sound', run)}")
    assert report["verdict"] == "rounding" and "vendor_quantization" not in report
    run["mask"] = run["mask"] + np.float32(2e-5)
    (fault,) = faults(diff(bench.model, f"dump:{vendor_dumps.write_rknn(tmp_path / 'off', run)}"))
    assert fault["tensor"] == "mask"


PLAIN, WIDE = Tool(), Tool(bits=16, per_channel=True)
ASYMMETRIC = Tool(asymmetric=True, percentile=99.9)
UNKNOWN = Tool(weight_margin=1.07, bias_correction="model", percentile=99.9)
CLIPPING = Tool(power_of_two=True, weight_percentile=99.9, bias_correction="weights")


@pytest.mark.parametrize(
    "name, output, defect, tool, cause",
    [
        ("decoder", "bottom", vendor.reads_other_sign, UNKNOWN, "signedness"),
        ("decoder", "bottom", vendor.reads_other_sign, WIDE, "signedness"),
        ("decoder", "bottom", vendor.ignores_zero_point, ASYMMETRIC, "zero-point"),
        ("decoder", "skip", vendor.shifts_zero_point(2), PLAIN, "zero-point"),
        ("decoder", "bottom", vendor.pads_with_lowest, CLIPPING, "padding-value"),
        ("decoder", "bottom", vendor.leaves_last_rows, UNKNOWN, "partial-write"),
        ("decoder", "joined", vendor.skips_rescale, PLAIN, "scale"),
        ("residual", "projection", vendor.wraps, UNKNOWN, "integer-overflow"),
        ("residual", "sum", vendor.truncates, UNKNOWN, "truncation"),
        ("residual", "inner", vendor.truncates, PLAIN, "truncation"),
        ("residual", "inner", vendor.gain(1.04), UNKNOWN, "scale"),
        ("residual", "inner", vendor.drops_bias, UNKNOWN, "bias"),
        ("residual", "first", vendor.flips_kernel, WIDE, "layout"),
        ("residual", "inner", vendor.pads_at_the_end, CLIPPING, "window-geometry"),
        ("residual", "depthwise", vendor.loses_clamp, PLAIN, "activation"),
        ("residual", "last", vendor.drops_last_channels, ASYMMETRIC, "partial-sum"),
    ],
)
def test_defects_are_proven_on_top_of_quantisation(tmp_path, name, output, defect, tool, cause):
    bench = Bench(tmp_path, name)
    (fault,) = faults(diff(bench.model, bench.traces("wrong", tool, {output: defect})))
    found = fault["op_index"], fault["cause"], fault["confidence"]
    assert found == (bench.ops_of(output)[0], cause, "proven"), fault["message"]


def test_a_defect_in_a_tflite_model_from_real_values_alone(tmp_path):
    bench = Bench(tmp_path, "mlperf_ic_f32")
    layer = bench.network.layers[4]
    dump = bench.reals(Tool(per_channel=True, percentile=99.99), {layer.output: vendor.drops_bias})
    (fault,) = faults(diff(bench.model, dump))
    assert (fault["op_index"], fault["cause"], fault["confidence"]) == (4, "bias", "proven")
