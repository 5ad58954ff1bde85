"""Inputs and dumps for ONNX models."""

import numpy as np
import pytest
from onnx import helper, numpy_helper
from PIL import Image
from support.data import read, refusal, saved
from support.onnx_files import corpus_onnx, indices, parse, run_ort, save
from support.program import diff

PAIR = "g (float[1,2] input_1, float[1,2] input_2) => (float[1,2] y) { y = Sub(input_1, input_2) }"
SINGLE = "g (float[n,2,3] x) => (float[n,3,2] y) { t = Transpose <perm=[0,2,1]> (x)  y = Neg(t) }"
A, B = np.float32([[1, 2]]), np.float32([[30, 50]])
X = np.arange(6, dtype="float32").reshape(1, 2, 3)


def pb(path, array, name=""):
    return save(numpy_helper.from_array(array, name), path.parent, path.name)


def write_set(folder, inputs, outputs):
    for role, arrays in [("input", inputs), ("output", outputs)]:
        for position, array in enumerate(arrays):
            pb(folder / f"{role}_{position}.pb", array)
    return folder


def lists(found):
    return [[array.tolist() for array in sample.values()] for sample in found.samples]


def shapes(model, *arguments):
    return [array.shape for array in read(model, *arguments, "--read", 0).samples[0].values()]


def test_test_sets_go_by_position_and_leave_their_outputs_out(tmp_path):
    model = save(parse(PAIR), tmp_path)
    first = write_set(tmp_path / "test_data_set_2", [A, B], [A - B])
    write_set(tmp_path / "test_data_set_10", [B, A], [B - A])
    a, b = A.tolist(), B.tolist()
    assert lists(read(model, "-i", tmp_path)) == [[a, b], [b, a]]
    assert lists(read(model, "-i", first)) == [[a, b]]
    assert lists(read(model, "-i", first / "input_1.pb", "-i", first / "input_0.pb")) == [[a, b]]
    assert diff(model, f"dump:{tmp_path}")["verdict"] == "identical"
    pb(first / "output_0.pb", A + B)
    assert diff(model, f"dump:{first}")["verdict"] == "fault"


def test_a_lone_input_doesnt_take_the_output_for_a_sample(tmp_path):
    model = save(parse("g (float[1,2] x) => (float[1,2] y) { y = Neg(x) }"), tmp_path)
    assert lists(read(model, "-i", write_set(tmp_path / "set", [A], [-A]))) == [[A.tolist()]]


def test_names_in_and_of_pb_files(tmp_path):
    model, expected = save(parse(PAIR), tmp_path), [[A.tolist(), B.tolist()]]
    pb(tmp_path / "stored" / "input_0.pb", B, "input_2")
    pb(tmp_path / "stored" / "input_1.pb", A, "input_1")
    assert lists(read(model, "-i", tmp_path / "stored")) == expected
    pb(tmp_path / "named" / "input_1.pb", A)
    pb(tmp_path / "named" / "input_2.pb", B)
    assert lists(read(model, "-i", tmp_path / "named")) == expected


def test_stacks_typed_fields_and_bad_pb_files(tmp_path):
    model = save(parse("g (float[1,2] x) => (float[1,2] y) { y = Neg(x) }"), tmp_path)
    stack = save(helper.make_tensor("", 7, [2, 1, 2], [1, 2, 3, 4]), tmp_path, "stack.pb")
    assert lists(read(model, "-i", stack, "--read", "1,0")) == [[[[3, 4]]], [[[1, 2]]]]
    text = save(helper.make_tensor("", 8, [1], [b"a"]), tmp_path, "text.pb")
    assert "no tensor of numbers" in refusal(model, "-i", text)
    short = save(pb(tmp_path / "a.pb", A).read_bytes()[:-1], tmp_path, "a.pb")
    assert "truncated" in refusal(model, "-i", short)


def test_dumps_fit_inner_tensors_whose_shapes_the_file_lacks(tmp_path):
    model = save(parse(SINGLE), tmp_path)
    inner, run = X.transpose(0, 2, 1), tmp_path / "run.npz"
    for x, t in [(X, inner), (X, inner.ravel()), (X, inner[0]), (np.stack([X, X]), [inner] * 2)]:
        np.savez(run, x=x, t=t)
        found = read(model, "--dump", run).samples[-1][indices(model)["t"]]
        np.testing.assert_array_equal(found, inner, strict=True)
    np.savez(run, x=X, t=X)
    assert "tensor t has 1x3x2" in refusal(model, "--dump", run)


def test_dumped_shapes_may_follow_the_data(tmp_path):
    graph = "g (float[3] x) => (int64[1,n] y) { t = NonZero(x)  y = Neg(t) }"
    model = save(parse(graph), tmp_path)
    np.savez(tmp_path / "run.npz", x=np.float32([1, 1, 0]), t=[[0, 1, 2]])
    assert shapes(model, "--dump", tmp_path / "run.npz") == [(3,), (1, 3)]


def test_equal_names_get_equal_sizes(tmp_path):
    graph = """g (float[batch, rows] a, float[rows, batch, 2] b, float[batch, other] c)
        => (float[batch, rows] y) { y = Neg(a) }"""
    model = save(parse(graph), tmp_path)
    assert shapes(model, "--shape", "a=3x5") == [(3, 5), (5, 3, 2), (3, 32)]
    assert shapes(model) == [(1, 32), (32, 1, 2), (1, 32)]


def test_a_decoders_mask_spans_its_cache(tmp_path):
    graph = """g (float[batch, total_sequence_length] mask, float[batch, sequence_length] x,
                  float[batch, past_sequence_length] past) => (float[?, ?] y) {
        all = Concat <axis = 1> (past, x)
        y = Mul(all, mask)
    }"""
    model = save(parse(graph), tmp_path)
    assert shapes(model) == [(1, 64), (1, 32), (1, 32)]
    empty = saved(tmp_path / "past.npy", np.zeros((1, 0), "float32"))
    assert shapes(model, "-i", empty, "--shape", "x=1x7") == [(1, 7), (1, 7), (1, 0)]


def test_an_input_without_a_shape_needs_one(tmp_path):
    model = save(parse("g (float[] x) => (float[] y) { y = Neg(x) }"), tmp_path)
    assert "--shape x=" in refusal(model)
    assert shapes(model, "--shape", "2x5") == [(2, 5)]
    assert shapes(model, "-i", saved(tmp_path / "x.npy", X)) == [X.shape]


@pytest.mark.parametrize("dims", ["1,3,4,6", "batch,num_channels,height,width"])
def test_images_go_in_planes(tmp_path, dims):
    model = save(parse(f"g (float[{dims}] x) => (float[{dims}] y) {{ y = Neg(x) }}"), tmp_path)
    pixels = np.random.default_rng(0).integers(0, 256, (4, 6, 3), "uint8")
    Image.fromarray(pixels).save(tmp_path / "a.png")
    found = read(model, "-i", tmp_path / "a.png", "--scale", 1).samples[0][0]
    np.testing.assert_array_equal(found, pixels.transpose(2, 0, 1)[None])


def test_text_models_get_ids_masks_and_lengths(tmp_path):
    graph = """g (int64[batch, tokens] ids, int64[batch, tokens] attention_mask,
        int64[batch] lengths) => (float[batch, tokens, 4] y) <float s = {0.5}> {
        table = DequantizeLinear(stored, s)
        same = Identity(ids)
        y = Gather(table, same)
    }"""
    model = save(parse(graph, stored=np.ones((7, 4), "int8")), tmp_path)
    found = read(model, "--shape", "ids=2x9")
    assert set(found.stack(0).flat) == set(range(7))
    assert set(found.stack(1).flat) == {0, 1}
    assert found.stack(1).shape[1:] == (2, 9)
    assert set(found.stack(2).flat) == {9}


def test_recurrent_lengths_are_within_the_sequence(tmp_path):
    graph = """g (float[5,3,1] x, int32[3] n) => (float[5,1,3,1] y) {
        y = RNN <hidden_size = 1> (x, w, w, , n)
    }"""
    model = save(parse(graph, w=np.ones((1, 1, 1), "float32")), tmp_path)
    assert set(read(model).stack(1).flat) == {1, 2, 3, 4, 5}


def test_floats_span_the_range_that_the_model_quantises(tmp_path):
    graph = """g (float[500] x) => (uint8[500] y) <float s = {0.5}, uint8 z = {55}> {
        y = QuantizeLinear(x, s, z)
    }"""
    values = read(save(parse(graph), tmp_path), "--read", 0).stack()
    assert -27.5 <= values.min() < -25
    assert 97 < values.max() <= 100


def test_factors_stay_near_one(tmp_path):
    graph = "g (float[4] x, float[1] speed) => (float[4] y) { y = Div(x, speed) }"
    speeds = read(save(parse(graph), tmp_path)).stack(1)
    assert 0.5 <= speeds.min() < speeds.max() <= 1.5


def test_loops_run_as_often_as_they_can():
    found = read(corpus_onnx("loop11"))
    assert set(found.stack(0).flat) == {1, 2, 3, 4, 5}
    assert found.stack(1).all()


def test_silero_gets_a_rate_and_a_window(tmp_path):
    model = corpus_onnx("silero_vad_if")
    audio, state, rate = read(model, "--read", 0).samples[0].values()
    assert (audio.shape, state.shape, rate) == ((1, 512), (2, 1, 128), 16000)
    slow = read(model, "-i", saved(tmp_path / "sr.npy", np.int64(8000)))
    assert run_ort(model, slow.samples[0].values())[0].shape == (1, 1)
