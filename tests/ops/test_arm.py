"""The profile `cpu-arm`, against LiteRT's real NEON kernels under QEMU."""

import numpy as np
import pytest
from support.arm import arm_builtin_kernels
from support.op_cases import Case, Operand, output, pack, seeded
from support.program import corpus_model, diff
from test_linear import FAMILIES, threshold_cases


@pytest.fixture(scope="module")
def arm():
    return arm_builtin_kernels()


def dense_layer(rng, rows, depth, columns):
    """Its multiplier is so large that rounding once and twice often differ."""
    x = Operand(rng.integers(-4, 5, (rows, depth), "int8"), np.float32(0.5))
    weights = rng.integers(-9, 10, (columns, depth), "int8")
    inputs = [x, Operand(weights, np.float32(0.5), is_constant=True), None]
    result = output((rows, columns), "int8", np.float32(rng.uniform(0.51, 0.99)))
    return Case("FULLY_CONNECTED", inputs, [result], "FullyConnectedOptions")


def test_integer_ops_are_bit_exact(arm, tmp_path):
    cases = seeded([maker for family in FAMILIES.values() for maker in family], count=3)
    cases = [
        case
        for case in cases + threshold_cases()
        if "litert:cpu" in case.runtimes and case.outputs[0].values.dtype.kind != "f"
    ]
    rng = np.random.default_rng(0)
    around_the_vector_kernel = [(1, 8, 4), (2, 8, 4), (1, 7, 4), (1, 8, 3)]
    cases += [dense_layer(rng, *sizes) for sizes in around_the_vector_kernel * 10]
    model, inputs = pack(cases, tmp_path)
    assert diff(model, arm, "-i", inputs, "--ref", "oracle:cpu-arm")["verdict"] == "identical"


@pytest.mark.parametrize("name", ["mlperf_ad_int8", "mlperf_kws_int8", "okay_nabu_resvar_int8"])
def test_corpus_models_are_bit_exact(arm, name):
    report = diff(corpus_model(name), arm, "--ref", "oracle:cpu-arm", "--samples", "2")
    assert report["verdict"] == "identical"


def test_the_difference_from_x86_is_explained_byte_for_byte(arm):
    report = diff(corpus_model("mlperf_ic_int8"), arm, "--ref", "litert:cpu", "--samples", "4")
    assert report["verdict"] == "rounding"
    assert {(f["cause"], f["confidence"]) for f in report["findings"]} == {
        ("requant-rounding", "proven")
    }
    assert [report[side]["samples_reproduced"] for side in ("target", "ref")] == [4, 4]
    for op in report["ops"]:
        if op["op"] == "CONV_2D":
            assert "single-rounding" in op["target"]["fits"]
            assert "double-rounding-up" in op["ref"]["fits"]
