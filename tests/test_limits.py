"""Small files that ask for too much (docs/limits.md), under a cap on memory and time."""

import io
import itertools
import os
import resource
import struct
import subprocess
import zipfile
import zlib

import numpy as np
import pytest
from support.data import saved
from support.onnx_files import delimited, parse, save
from support.program import QUICK_PROGRAM
from tflite_builder import Graph, Model

MEMORY, SECONDS = 1 << 30, 40
NEGATION = "g (uint8[1] x) => (uint8[1] y) { y = BitwiseNot(x) }"


def capped(*arguments, env=None):
    """Without sanitizers, which need terabytes of addresses."""

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
        resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))

    command = [QUICK_PROGRAM, *map(str, arguments)]
    environment = {**os.environ, **(env or {})}
    return subprocess.run(command, capture_output=True, text=True, preexec_fn=cap, env=environment)


def diff(model, *arguments, on="oracle:ref", **how):
    return capped("diff", model, "--on", on, "--threads", 1, *arguments, **how)


def assert_refused(done, words):
    said = " ".join((done.stdout + done.stderr).split())
    assert done.returncode == 2, said
    assert words in said
    assert "next:" in said


def ints(*values):
    return np.int64(values)


BIG = 20000
PAST_RESULT, PAST_WORK = "past the limit of 2^28 elements", "past the limit of 2^38"
GREEDY_OPS = [
    ("y = Expand(x, a)", {"a": ints(1, 1, BIG, BIG)}, PAST_RESULT),
    ("y = Expand(x, a)", {"a": ints(2**40, 1, 2**40, 1)}, "past the limit of 2^31"),
    ("y = Tile(x, a)", {"a": ints(1, 1, BIG, BIG)}, PAST_RESULT),
    ("y = Pad(x, a)", {"a": ints(0, 0, 0, 0, 0, 0, BIG, BIG)}, PAST_RESULT),
    ("y = Pad(x, a)", {"a": ints(0, 0, 0, 0, 0, 0, 0, 2**30)}, PAST_RESULT),
    ("y = ConstantOfShape(a)", {"a": ints(BIG, BIG)}, PAST_RESULT),
    ("y = Range(a, b, b)", {"a": np.float32(-1e9), "b": np.float32(1)}, PAST_RESULT),
    ('y = Resize(x, "", "", a)', {"a": ints(1, 1, BIG, BIG)}, PAST_RESULT),
    ('y = Resize<mode="linear">(x, "", "", a)', {"a": ints(1, 1, BIG, BIG)}, PAST_RESULT),
    ("y = OneHot(a, b, c)", {"a": ints(0), "b": ints(2**30), "c": np.float32([0, 1])}, PAST_RESULT),
    (f"y = Conv<pads=[0,0,{BIG},{BIG}]>(x, x)", {}, PAST_RESULT),
    (f"y = ConvTranspose<output_shape=[{BIG},{BIG}],strides=[{BIG},{BIG}]>(x, x)", {}, PAST_RESULT),
    (
        "p = Expand(x, a) q = Transpose<perm=[0,1,3,2]>(p) y = Add(p, q)",
        {"a": ints(1, 1, 1, BIG)},
        PAST_RESULT,
    ),
    (
        "p = Expand(x, a) y = Conv<pads=[1000,1000,1000,1000]>(p, p)",
        {"a": ints(1, 1, 2000, 2000)},
        PAST_WORK,
    ),
    (
        "p = Expand(x, a) y = AveragePool<kernel_shape=[2000,2000],pads=[999,999,999,999]>(p)",
        {"a": ints(1, 1, 2000, 2000)},
        PAST_WORK,
    ),
    (
        "y = RoiAlign<output_height=1000,output_width=1000,sampling_ratio=1000>(x, a, b)",
        {"a": np.float32([[0, 0, 1, 1]]), "b": ints(0)},
        PAST_WORK,
    ),
    ("p = Expand(x, a) y = Attention(p, p, p)", {"a": ints(1, 1, 2**21, 1)}, "past the limit"),
    ("p = Expand(x, a) y = LRN<size=4000000>(p)", {"a": ints(1, 4000000, 1, 1)}, PAST_WORK),
    ('y = Pad<mode="edge">(x, a)', {"a": ints(0, 0, 0, 0, 0, 0, 0, 2**30)}, PAST_RESULT),
    (
        "p = Expand(x, a) y = ReduceSum(p, b)",
        {"a": ints(0, 1, 2**30, 1), "b": ints(0)},
        PAST_RESULT,
    ),
    ("p = Expand(x, a) y = Attention(p, p, p)", {"a": ints(1, 1, 46000, 66)}, PAST_WORK),
    (
        "s = Squeeze(x) p = Expand(s, a) w = Expand(s, b) r = Expand(s, c) y = LSTM(p, w, r)",
        {"a": ints(2**18, 1, 1), "b": ints(1, 1024, 1), "c": ints(1, 1024, 256)},
        PAST_WORK,
    ),
    (
        "s = Squeeze(x) p = Expand(s, a)"
        " y = LinearAttention<q_num_heads=1,kv_num_heads=1>(p, p, p)",
        {"a": ints(1, 1024, 5000)},
        PAST_WORK,
    ),
    (
        "s = Squeeze(x) p = Expand(s, a) q = Expand(s, b) n = NonMaxSuppression(p, q, c)"
        " y = Cast<to=1>(n)",
        {"a": ints(1, 2**15, 4), "b": ints(1, 20, 2**15), "c": ints(2**62)},
        PAST_WORK,
    ),
]


@pytest.mark.parametrize(("nodes", "constants", "words"), GREEDY_OPS)
def test_ops_that_ask_for_too_much(tmp_path, nodes, constants, words):
    graph = f"g (float[1,1,1,1] x) => (float[?,?,?,?] y) {{ {nodes} }}"
    assert_refused(diff(save(parse(graph, opset=23, **constants), tmp_path)), words)


def long_rnn(graph):
    steps, units = 2**19, 400
    inputs = [graph.input(shape) for shape in ([1, steps, 1], [units, 1], [units, units], [units])]
    inputs.append(graph.tensor([1, units], isVariable=True))
    graph.op("UNIDIRECTIONAL_SEQUENCE_RNN", inputs, [graph.output([1, steps, units])])


def long_suppression(graph):
    count = 2**18
    inputs = [graph.input([count, 4]), graph.input([count]), graph.constant(count, "int32")]
    inputs += [graph.constant(limit, "float32") for limit in (1, -9)]
    outputs = [graph.output(shape, "int32") for shape in ([count], [])]
    graph.op("NON_MAX_SUPPRESSION_V4", inputs, outputs)


@pytest.mark.parametrize("build", [long_rnn, long_suppression])
def test_tflite_ops_that_ask_for_too_much(tmp_path, build):
    model = Model()
    build(model.main)
    assert_refused(diff(model.save(tmp_path / "m.tflite"), "--samples", 1), PAST_WORK)


def test_a_sum_holds_one_operand_at_a_time(tmp_path):
    graph = f"g (float[{2**16}] x) => (float[{2**16}] y) {{ y = Sum({', '.join('x' * 2100)}) }}"
    assert diff(save(parse(graph), tmp_path), "--samples", 1).returncode == 0


@pytest.mark.parametrize("size", [4000, 100000])
def test_an_endless_loop(tmp_path, size):
    graph = f"""g (float[{size}] x) => (float[{size}] y) {{
      y = Loop("", "", x) <body = b (int64 i, bool go, float[{size}] s)
                                => (bool more, float[{size}] next) {{
        more = Identity(go)  next = Identity(s) }}>
    }}"""
    assert_refused(diff(save(parse(graph), tmp_path)), "a loop is past the limit")


def test_calls_that_double_at_each_level(tmp_path):
    model = Model()
    graphs = [model.main, *(Graph(model) for _ in range(30))]
    for graph, callee in itertools.pairwise(graphs):
        chain = [graph.input([1]), graph.tensor([1]), graph.output([1])]
        for at in range(2):
            options = {"decompositionSubgraphIndex": callee.index}
            call = ("STABLEHLO_COMPOSITE", [chain[at]], [chain[at + 1]])
            graph.op(*call, "StableHLOCompositeOptions", **options)
    graphs[-1].op("NEG", [graphs[-1].input([1])], [graphs[-1].output([1])])
    assert_refused(diff(model.save(tmp_path / "m.tflite")), "past the limit of 250000")


@pytest.mark.parametrize(
    ("count", "shape", "is_state", "words"),
    [
        (1, [2**15, 2**15], False, "past the limit of 2^28"),
        (1, [2**16, 2**16], False, "past the limit of 2^31"),
        (1, [1] * 9, False, "limit of 8"),
        (50, [2**27], False, "past the limit of 2^28 elements in all"),
        (65, [2**27], False, "past the limit of 2^33 elements in all"),
        (50, [2**27], True, "state is past the limit"),
    ],
)
def test_tensors_that_are_only_declared(tmp_path, count, shape, is_state, words):
    model = Model()
    graph = model.main
    for _ in range(count):
        source = graph.tensor(shape, isVariable=True) if is_state else graph.input(shape)
        graph.op("NEG", [source], [graph.output(shape)])
    assert_refused(diff(model.save(tmp_path / "m.tflite")), words)


def test_messages_within_messages(tmp_path):
    graph = b""
    for _ in range(3000):
        graph = delimited(1, delimited(5, delimited(6, graph)))
    assert_refused(capped("inspect", save(b"\x08\x0a" + delimited(7, graph), tmp_path)), "limit")


def header(shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        file, {"descr": "|u1", "fortran_order": False, "shape": shape}
    )
    return file.getvalue()


def archive(path, name, shape, method=zipfile.ZIP_DEFLATED, filler=b"\0"):
    with zipfile.ZipFile(path, "w", method) as file:
        file.writestr(f"{name}.npy", header(shape) + filler * int(np.prod(shape)))
    return path


def test_arrays_that_unpack_to_too_much(tmp_path):
    model = save(parse(NEGATION), tmp_path)
    tight = archive(tmp_path / "tight.npz", "x", (2**21, 1), zipfile.ZIP_BZIP2)
    assert_refused(diff(model, "-i", tight), "past the limit of 1032 times its size")
    many = archive(tmp_path / "many.npz", "x", (2**24 + 1, 1))
    for done in diff(model, "-i", many), diff(model, on=f"dump:{many}"):
        assert_refused(done, "samples are past the limit of 2^24")
    assert diff(model, "-i", many, "--samples", 2).returncode == 0
    assert_refused(diff(model, "--samples", 10**15), "samples are past the limit of 2^24")
    (tmp_path / "lie.npy").write_bytes(header((2**40, 1)))
    assert_refused(diff(model, "-i", tmp_path / "lie.npy"), "truncated")
    trace = archive(tmp_path / "trace.npz", "opblame_trace", (2**23,), filler=b"[")
    assert_refused(diff(model, on=f"dump:{trace}"), "manifest is past the limit")


@pytest.mark.parametrize("sides", [(BIG, BIG), (2**16, 1), (1, 2**16)])
def test_a_picture_that_unpacks_to_too_much(tmp_path, sides):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    size = chunk(b"IHDR", struct.pack(">IIBBBBB", *sides, 8, 0, 0, 0, 0))
    (tmp_path / "x.png").write_bytes(
        b"\x89PNG\r\n\x1a\n" + size + chunk(b"IDAT", zlib.compress(b""))
    )
    model = save(parse("g (float[1,3,4,4] x) => (float[1,3,4,4] y) { y = Neg(x) }"), tmp_path)
    assert_refused(diff(model, "-i", tmp_path / "x.png"), "65535 a side, and 128 megapixels")


def test_linked_folders_dont_multiply(tmp_path):
    model, folder = save(parse(NEGATION), tmp_path), tmp_path / "in"
    saved(folder / "40/x.npy", np.uint8([1]))
    for level in range(40):
        (folder / str(level)).mkdir()
        for name in "ab":
            (folder / str(level) / name).symlink_to(f"../{level + 1}")
    assert_refused(diff(model, "-i", folder), "past the limit of one linked folder")
    assert diff(model, on=f"dump:{folder}").returncode == 2


@pytest.mark.parametrize(("count", "size"), [(8193, "1"), (2049, "?")])
def test_too_many_inputs(tmp_path, count, size):
    ports = ", ".join(f"float[{size}] x{at}" for at in range(count))
    model = save(parse(f"g ({ports}) => (float[1] y) {{ y = Neg(x0) }}"), tmp_path)
    assert_refused(diff(model), f"past the limit of {count - 1}")


def test_many_ops_cost_no_more_each(tmp_path):
    count = 20000
    nodes = "\n".join(f"t{at + 1} = Neg(t{at})" for at in range(count))
    model = save(parse(f"g (float[1] t0) => (float[1] t{count}) {{ {nodes} }}"), tmp_path)
    assert diff(model, "--samples", 1, "--json", os.devnull).returncode == 0
    assert capped("inspect", model, "--verbose").returncode == 0
