"""Vendors' layers where a defect and something that tools do, or two defects, look alike."""

from dataclasses import replace

import numpy as np
import pytest
from support import float_networks as networks
from support import quantising_vendor as vendor
from support import vendor_dumps as dumps
from support.onnx_files import parse, save
from support.program import diff
from support.quantising_vendor import Device, Tool


def chain(folder, size=12, last=8, seed=0):
    """Three convolutions, which are ops 0, 2 and 4."""
    graph = f"""g (float[1,8,{size},{size}] x) => (float[1,{last},{size},{size}] y) {{
        a = Conv(x, w0, b0)\n h = Relu(a)
        b = Conv(h, w1, b1)\n k = Relu(b)\n y = Conv(k, w2, b2) }}"""
    rng, constants = np.random.default_rng(seed), {}
    for index, channels in enumerate([8, 8, last]):
        constants[f"w{index}"] = rng.normal(0, 0.5, (channels, 8, 1, 1)).astype("float32")
        constants[f"b{index}"] = rng.normal(0, 0.3, channels).astype("float32")
    return save(parse(graph, **constants), folder)


def run(path, tool, defects=None, loudness=1):
    network = networks.read_onnx(path)
    x, *calibration = np.random.default_rng(0).normal(size=(9, *network.shape))
    return Device(network, tool, calibration).run(loudness * x, defects)


def judge(path, layers, **how):
    return diff(path, f"dump:{dumps.write_tidl(path.parent / 'traces', layers, **how)}")


def faults(path, layers, **how):
    return [each for each in judge(path, layers, **how)["findings"] if each["severity"] == "fault"]


def named(findings):
    return [(each["op_index"], each["cause"], each["confidence"]) for each in findings]


@pytest.mark.parametrize("seed", [0, 1, 2, 36, 46])
def test_equalised_channels_of_one_value_may_stop_at_the_end(tmp_path, seed):
    path = chain(tmp_path, size=1, seed=seed)
    tool = Tool(bits=16, weight_bits=16, percentile=95, equalises=True)
    assert faults(path, run(path, tool, loudness=1.5)) == []


@pytest.mark.parametrize(
    ("seed", "size", "equalises", "loudness"),
    [
        (215, 1, True, 1.5),
        (405, 2, True, 1),
        (719, 12, True, 1),
        (280, 1, False, 1),
        (512, 1, False, 1),
    ],
)
def test_gains_and_offsets_that_can_t_be_settled_make_no_fault(
    tmp_path, seed, size, equalises, loudness
):
    path = chain(tmp_path, size=size, seed=seed)
    tool = replace(Tool.draw(np.random.default_rng(seed + 1000)), equalises=equalises)
    assert faults(path, run(path, tool, loudness=loudness)) == []


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_equalised_layers_without_names_are_no_fault(tmp_path, seed):
    path = chain(tmp_path, seed=seed)
    assert faults(path, run(path, Tool(per_channel=True, equalises=True)), info=False) == []


def test_gains_that_fit_one_layer_s_allowance_are_undone_in_the_next(tmp_path):
    path = chain(tmp_path, size=2, seed=72)
    tool = Tool(bits=16, weight_bits=16, power_of_two=True, percentile=99, equalises=True)
    report = judge(path, run(path, tool))
    layers = report["vendor_quantization"]["target"]["layers"]
    assert report["verdict"] == "rounding"
    assert [layer["equalised"] for layer in layers] == [True, True, False]


def test_a_gain_on_an_equalised_layer_is_not_blamed_on_the_next(tmp_path):
    path = chain(tmp_path, size=2, seed=39)
    tool = Tool(per_channel=True, percentile=99.9, weight_margin=1.07, wide_layers=3)
    tool = replace(tool, bias_correction="weights", bias_bits=16, equalises=True)
    assert judge(path, run(path, tool, {"k": vendor.gain(1.3)}))["verdict"] == "inconclusive"


def test_a_gain_that_few_channels_can_t_prove_is_no_pass(tmp_path):
    path = chain(tmp_path, size=4, seed=1)
    tool = Tool(bits=16, weight_bits=16, weight_percentile=99.9, weight_margin=1.07)
    report = judge(path, run(path, tool, {"h": vendor.gain(0.95)}))
    assert report["verdict"] in ("fault", "inconclusive")
    assert [op["index"] for op in report["ops"] if op["status"] != "rounding"] == [0, 1]


@pytest.mark.parametrize("seed", [0, 1, 21, 33])
def test_a_gain_is_named_under_clipped_weights_and_a_corrected_bias(tmp_path, seed):
    path = chain(tmp_path, seed=seed)
    tool = Tool(bits=16, weight_percentile=99.5, percentile=99, bias_correction="weights")
    found = faults(path, run(path, tool, {"k": vendor.gain(1.05)}))
    assert named(found) == [(2, "scale", "proven")]


@pytest.mark.parametrize(("percentile", "steps"), [(99, 12), (95, 20)])
def test_an_offset_that_no_other_layer_has_is_no_corrected_bias(tmp_path, percentile, steps):
    path = chain(tmp_path, last=2)
    tool = Tool(percentile=percentile, per_channel=True, asymmetric=True)
    found = faults(path, run(path, tool, {"y": vendor.shifts_zero_point(steps)}))
    assert named(found) == [(4, "zero-point", "proven")]


def test_a_lost_relu_is_an_activation_though_the_layer_has_its_convolution_s_name(tmp_path):
    path = chain(tmp_path)
    layers = run(path, Tool(), {"k": vendor.loses_clamp})
    found = faults(path, {name.replace("k", "b"): layer for name, layer in layers.items()})
    assert [each["cause"] for each in found] == ["activation"]


@pytest.mark.parametrize("has_names", [True, False])
@pytest.mark.parametrize("level", [0, 150, 200])
def test_a_constant_layer_is_blamed_alone_and_shows_no_truncation(tmp_path, level, has_names):
    path = chain(tmp_path, last=2)

    def stuck(work):
        right = work.store()
        return replace(right, stored=np.full_like(right.stored, level))

    layers = run(path, Tool(bias_correction="model"), {"k": stuck})
    (fault,) = faults(path, layers, info=has_names)
    assert (fault["op_indices"], fault["cause"]) == ([2, 3], "unknown")
