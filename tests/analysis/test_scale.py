"""Threads, overlap and batches change the time and the memory, and nothing that is found."""

import numpy as np
import pytest
from support.models import faults
from support.onnx_files import parse, save
from support.program import assert_sound, corpus_model, diff
from support.runners import tampering
from tflite_builder import Model

SHAPE = [1, 100_000]  # 0.4 MB a tensor


def long_chain(path, ops=12):
    model = Model()
    graph = model.main
    value = graph.input(SHAPE, name="x")
    for index in range(ops):
        result = (graph.output if index == ops - 1 else graph.tensor)(SHAPE, name=f"t{index}")
        graph.op(["NEG", "SIN"][index % 2], [value], [result])
        value = result
    return model.save(path)


@pytest.mark.parametrize("samples", [6, 70])
def test_threads_change_nothing(samples):
    model = corpus_model("micro_speech_int8")
    one, several = (
        diff(model, "oracle:xnnpack", "--ref", "oracle:tflm", "--samples", samples, "--threads", n)
        for n in (1, 3)
    )
    assert one["samples"] == samples
    assert one == several


def test_batches_give_the_same_ops(tmp_path):
    model = long_chain(tmp_path / "chain.tflite")
    whole, kept, rebuilt = (
        diff(model, "litert:cpu", "--samples", 2, "--memory", megabytes)
        for megabytes in (100, 2, 1)
    )
    assert_sound(whole)
    assert whole["ops"] == kept["ops"] == rebuilt["ops"]
    assert whole["findings"] == kept["findings"] == rebuilt["findings"]
    assert (whole["builds"], kept["builds"]) == (2, 1 + 3)
    assert rebuilt["builds"] >= 1 + 6 * 2


def test_a_fault_is_found_in_a_later_batch(tmp_path):
    def spoil(run):
        for array in run.showing("t11"):
            array[0, :5000] += np.float32(7)

    model = long_chain(tmp_path / "chain.tflite")
    report = diff(model, tampering(tmp_path / "runner", spoil), "--samples", 2, "--memory", 2)
    assert [ops for ops, _ in faults(report)] == [[11]]


def same_in_batches(tmp_path, graph, *arguments, **initializers):
    model = save(parse(graph, **initializers), tmp_path)
    whole, parted = (diff(model, "ort", "--memory", limit, *arguments) for limit in (100, 1))
    assert_sound(parted)
    assert parted["builds"] > whole["builds"]
    assert parted["ops"] == whole["ops"]
    assert parted["findings"] == whole["findings"]


def test_batches_keep_an_output_that_is_only_weights(tmp_path):
    graph = """g (float[200000] x) => (float[200000] y, float[3] anchors) {
        anchors = DequantizeLinear(packed, scale)
        a = Neg(x)
        y = Abs(a)
    }"""
    weights = {"packed": np.int8([1, 2, 3]), "scale": np.float32(0.5)}
    same_in_batches(tmp_path, graph, "--samples", 2, **weights)


def test_batches_do_not_part_at_a_tensor_that_no_runtime_gives(tmp_path):
    graph = """g (float[250000] x) => (float[250000] y) {
        a = Neg(x)
        narrow = Cast<to = 17>(x)
        b = Cast<to = 1>(narrow)
        y = Max(a, b)
    }"""
    same_in_batches(tmp_path, graph, "--samples", 2)


def test_batches_follow_shapes_that_the_data_decides(tmp_path):
    graph = """g (float[150000] x) => (float[N] y, float[150000] z) {
        mask = Greater(x, zero)
        picked = Compress(x, mask)
        a = Neg(x)
        z = Abs(a)
        y = Neg(picked)
    }"""
    inputs = tmp_path / "x.npy"
    np.save(inputs, np.random.default_rng(0).standard_normal((3, 150000), np.float32))
    same_in_batches(tmp_path, graph, "-i", inputs, zero=np.float32(0))


@pytest.mark.parametrize("first_op", ["Abs(x)", "Compress(x, mask)"])
def test_pieces_built_side_by_side_give_the_same_report(tmp_path, first_op):
    """After Compress the shapes are not known beforehand, so the second piece must wait."""
    steps = "\n".join(f"t{index + 1} = Neg(t{index})" for index in range(2100))
    graph = f"""g (float[16] x) => (float[N] t2100) {{
        mask = Greater(x, zero)
        t0 = {first_op}
        {steps}
    }}"""
    model = save(parse(graph, zero=np.float32(0)), tmp_path)
    one, several = (diff(model, "ort", "--samples", 1, "--threads", n) for n in (1, 3))
    assert_sound(several)
    assert several["builds"] >= 1 + 2
    assert one == several
