"""What an optimiser does to groups of ops, on the real ONNX Runtime."""

import numpy as np
import pytest
from support import processor
from support.models import faults
from support.onnx_files import parse, run_ort, save
from support.program import assert_sound, diff
from support.runners import old_ort_library

RANDOM = np.random.default_rng(0)
FOURTH_MOMENT = """
    mean{0} = ReduceMean <axes = [-1]> ({1})
    centred{0} = Sub ({1}, mean{0})
    power{0} = Pow (centred{0}, exponent)
    moment{0} = ReduceMean <axes = [-1]> (power{0})
    padded{0} = Add (moment{0}, epsilon)
    root{0} = Sqrt (padded{0})
    normal{0} = Div (centred{0}, root{0})
    {2}
    scaled{0} = Mul (normal{0}, gain)
    {3} = Add (scaled{0}, shift)"""


def floats(*shape):
    return RANDOM.normal(size=shape).astype("float32")


def normalising(folder, body, exponent, **more):
    constants = {"exponent": np.float32(exponent), "epsilon": np.float32(1e-5)}
    graph = f"g (float[2,4,16] x) => (float[2,4,16] y) {{ {body} }}"
    return save(
        parse(graph, opset=13, gain=floats(16), shift=floats(16), **constants, **more), folder
    )


def test_two_wrong_fusions_and_a_bystander(tmp_path):
    body = FOURTH_MOMENT.format(1, "x", "side = Tanh (x)", "first") + " mixed = Add (first, side)"
    report = diff(normalising(tmp_path, body + FOURTH_MOMENT.format(2, "mixed", "", "y"), 4), "ort")
    groups = [[0, 1, 2, 3, 4, 5, 6, 8, 9], list(range(11, 20))]
    assert faults(report) == [(group, "attribute") for group in groups]
    assert [finding["op"] for finding in report["findings"][:2]] == ["Pow", "Pow"]


def test_a_saturated_softmax_does_not_hide_a_fusion(tmp_path):
    body = FOURTH_MOMENT.format(1, "x", "", "z") + " w = Add (z, lead) y = Softmax (w)"
    model = normalising(tmp_path, body, 4, lead=np.float32([40] + [0] * 15))
    report = diff(model, "ort", "--samples", 2)
    assert report["outputs"][0]["max_abs_diff"] < 1e-7
    assert faults(report) == [(list(range(9)), "attribute")]


def test_a_right_fusion_needs_no_search(tmp_path):
    report = diff(normalising(tmp_path, FOURTH_MOMENT.format(1, "x", "", "y"), 2), "ort")
    assert_sound(report)
    assert report["builds"] == 2


def quantised_chain(folder, dtype, weight_limits, shared=()):
    """Group k is DequantizeLinear twice, Conv, Relu and QuantizeLinear: ops 5k+1 to 5k+5."""
    lowest = np.iinfo(dtype).min
    constants = {"step": np.float32(0.02), "zero": np.array(lowest, dtype), "none": np.int8(0)}
    body = "q0 = QuantizeLinear (x, step, zero)"
    for k, limit in enumerate(weight_limits):
        constants[f"w{k}"] = RANDOM.integers(-limit, limit + 1, (16, 16, 1, 1)).astype("int8")
        constants[f"s{k}"] = np.float32(0.5 / limit)
        body += f"""
            d{k} = DequantizeLinear (q{k}, step, zero)
            f{k} = DequantizeLinear (w{k}, s{k}, none)
            c{k} = Conv (d{k}, f{k})
            r{k} = Relu (c{k})
            q{k + 1} = QuantizeLinear (r{k}, step, zero)"""
    body += f" last = DequantizeLinear (q{len(weight_limits)}, step, zero)"
    body += f" y = Sum ({', '.join(['last', *(f'd{k}' for k in shared)])})"
    graph = f"g (float[1,16,8,8] x) => (float[1,16,8,8] y) {{ {body} }}"
    return save(parse(graph, opset=13, **constants), folder)


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_each_group_that_saturates_is_named(tmp_path, dtype):
    model = quantised_chain(tmp_path, dtype, [127, 63, 127])
    report = diff(model, "ort", "--samples", 4, *processor.without_vnni())
    assert faults(report) == [([1, 2, 3, 4, 5], "saturation"), ([11, 12, 13, 14, 15], "saturation")]
    first = report["findings"][0]
    assert (first["op_index"], first["op"], first["confidence"]) == (3, "Conv", "proven")
    assert (first["lowest_level"], first["cure"]) == ("extended", "session.x64quantprecision=1")
    assert first["effect"]["samples_changed"] > 0


def test_a_group_that_stays_float_in_the_model_is_not_blamed(tmp_path):
    # With a second reader a signed tensor stays signed, and the convolution is not folded.
    model = quantised_chain(tmp_path, "int8", [63, 127, 63], shared=[1])
    assert_sound(diff(model, "ort", "--samples", 4, *processor.without_vnni()))


def test_groups_are_judged_as_integer_ops(tmp_path):
    report = diff(quantised_chain(tmp_path, "uint8", [63, 63]), "ort", "--samples", 4)
    assert_sound(report)
    assert report["builds"] == 3
    assert "float32" in report["ops"][3]["target"]["fits"]


def test_float_arithmetic_on_shapes_is_not_jittered(tmp_path):
    body = (
        FOURTH_MOMENT.format(1, "x", "", "z")
        + """
        shape = Shape (x)
        real = Cast <to = 1> (shape)
        grown = Div (real, one)
        low = Floor (grown)
        whole = Cast <to = 7> (low)
        y = Reshape (z, whole)"""
    )
    model = normalising(tmp_path, body, 2, one=np.float32(1))
    x = floats(2, 4, 16)
    np.savez(tmp_path / "ends.npz", x=x, y=run_ort(model, [x])[0])
    assert_sound(diff(model, f"dump:{tmp_path / 'ends.npz'}"))


@pytest.mark.parametrize(("offset", "causes"), [(8, []), (3000, ["cancellation"])])
def test_a_fused_variance_is_a_fault_only_when_it_loses_its_digits(tmp_path, offset, causes):
    model = normalising(tmp_path, FOURTH_MOMENT.format(1, "x", "", "y"), 2)
    np.save(tmp_path / "x.npy", floats(4, 2, 4, 16) + offset)
    report = diff(model, f"ort,lib={old_ort_library()}", "-i", tmp_path / "x.npy")
    assert [cause for _, cause in faults(report)] == causes
    assert report["verdict"] == ("fault" if causes else "rounding")


def test_ops_out_of_order_are_told_by_their_places_in_the_file(tmp_path):
    model = parse("g (float[4] x) => (float[4] y) { y = Neg (half) half = Abs (x) }")
    report = diff(save(model, tmp_path), "ort")
    assert [(op["op"], op["file_index"]) for op in report["ops"]] == [("Abs", 1), ("Neg", 0)]
    assert "execution order" in report["findings"][-1]["message"]
