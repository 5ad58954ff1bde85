"""Attention and rotary embedding, held against ONNX Runtime and OpenVINO."""

from pathlib import Path

import numpy as np
import pytest
from support.onnx_cases import ORT, Case, check, constant, judge, judge_values
from support.op_cases import pick, seeded

OPSET = 24
LOWEST = np.finfo("float32").min


def normal(rng, *shape, dtype="float32"):
    return rng.normal(0, 1, shape).astype(dtype)


def fused(op, inputs, attributes, outputs=1, dtype="float32"):
    while inputs[-1] is None:
        inputs.pop()
    types = [dtype] * outputs
    return Case(f"com.microsoft:{op}", inputs, attributes, outputs, OPSET, ORT, output_types=types)


def score_mask(rng, batches, heads, queries, keys):
    shape = (*pick(rng, [(), (batches, 1), (batches, heads)]), queries, keys)
    is_seen = rng.random(shape) < 0.7
    is_seen[..., 0] = True
    hidden = [np.where(is_seen, normal(rng, *shape), low) for low in (-np.inf, LOWEST, -1e4)]
    return pick(rng, [None, is_seen, *(mask.astype("float32") for mask in hidden)])


def attention(rng):
    batches, shared, width = pick(rng, [1, 2]), pick(rng, [1, 2]), pick(rng, [4, 64])
    heads, queries, keys = shared * pick(rng, [1, 3]), pick(rng, [1, 5]), pick(rng, [5, 70])
    mask = score_mask(rng, batches, heads, queries, keys)
    inputs = [normal(rng, batches, heads, queries, width)]
    inputs += [normal(rng, batches, shared, keys, width) for _ in range(2)]
    attributes = {"scale": pick(rng, [None, 0.5]), "is_causal": pick(rng, [0, 1])}
    if pick(rng, [True, False]):
        inputs = [x.transpose(0, 2, 1, 3).reshape(batches, x.shape[2], -1) for x in inputs]
        attributes |= {"q_num_heads": heads, "kv_num_heads": shared}
    inputs += [] if mask is None else [constant(mask)]
    return Case("Attention", inputs, attributes, opset=OPSET)


def attention_with_cache(rng):
    dtype = pick(rng, ["float32", "float16"])
    inputs = [normal(rng, 2, heads, 3, 8, dtype=dtype) for heads in (4, 2, 2)]
    inputs += [normal(rng, 3, 7, dtype=dtype)]
    inputs += [normal(rng, 2, 2, 4, 8, dtype=dtype) for _ in range(2)]
    attributes = {"is_causal": pick(rng, [0, 1]), "softcap": pick(rng, [None, 2.0])}
    attributes["qk_matmul_output_mode"] = pick(rng, [0, 1, 2, 3])
    return Case("Attention", inputs, attributes, 4, OPSET, ORT)


def attention_with_lengths(rng):
    inputs = [normal(rng, 2, 2, length, 8) for length in (3, 9, 9)]
    inputs += [None, None, None, rng.integers(3, 10, 2)]
    return Case("Attention", inputs, {"is_causal": pick(rng, [0, 1])}, opset=OPSET, runtimes=ORT)


def angle_tables(rng, *shape):
    angles = rng.uniform(0, 7, shape).astype("float32")
    return [constant(np.cos(angles)), constant(np.sin(angles))]


def rotary(rng):
    x, turned = normal(rng, *pick(rng, [(2, 3, 5, 8), (2, 5, 24)])), pick(rng, [4, 8])
    attributes = {"interleaved": pick(rng, [0, 1]), "num_heads": 3}
    attributes["rotary_embedding_dim"] = turned % 8
    positions, tables = rng.integers(0, 20, (2, 5)), angle_tables(rng, 20, turned // 2)
    if pick(rng, [True, False]):
        positions = pick(rng, [positions, np.array([4])])
        return fused("RotaryEmbedding", [x, positions, *tables], attributes)
    tables = pick(rng, [[*tables, positions], angle_tables(rng, 2, 5, turned // 2)])
    return Case("RotaryEmbedding", [x, *tables], attributes, opset=OPSET, runtimes=ORT)


def padding(rng, queries, keys):
    ends = rng.integers(1, keys + 1, 2).astype("int32")
    flags = (np.arange(keys) < ends[:, None]).astype("int32")
    return pick(rng, [None, ends, flags, np.repeat(flags[:, None], queries, axis=1)])


def multi_head(rng):
    past = pick(rng, [0, 4])
    inputs = [normal(rng, 2, 5, 24) for _ in range(3)]
    inputs += [pick(rng, [None, constant(normal(rng, 72))]), padding(rng, 5, 5 + past)]
    inputs += [pick(rng, [None, normal(rng, pick(rng, [1, 2]), 3, 5, 5 + past)])]
    inputs += [normal(rng, 2, 3, past, 8) for _ in range(2 * bool(past))]
    attributes = {"num_heads": 3, "unidirectional": pick(rng, [0, 1])}
    return fused("MultiHeadAttention", inputs, attributes, 3 if past else 1)


def cross_attention(rng):
    shape = pick(rng, [(2, 3, 7, 8), (2, 7, 24)])
    inputs = [normal(rng, 2, 5, 24), normal(rng, *shape), normal(rng, *shape)]
    inputs += [pick(rng, [None, constant(normal(rng, 72))])]
    return fused("MultiHeadAttention", inputs, {"num_heads": 3, "scale": 0.2})


def projected(rng):
    past, width = pick(rng, [0, 0, 4]), pick(rng, [10, 128])
    sizes = [24, 24, 24 if past else pick(rng, [12, 24])]
    weights = normal(rng, width, sum(sizes)) / np.float32(width**0.5)
    inputs = [normal(rng, 2, 5, width), constant(weights), constant(normal(rng, sum(sizes)))]
    inputs += [pick(rng, [padding(rng, 5, 5 + past), np.array([5, 4, 0, 1], "int32")])]
    inputs += [normal(rng, 2, 2, 3, past, 8)] if past else [None, normal(rng, 2, 3, 5, 5)]
    attributes = {"num_heads": 3, "unidirectional": pick(rng, [0, 1]), "qkv_hidden_sizes": sizes}
    return fused("Attention", inputs, attributes, 2 if past else 1)


def quantized_projected(rng):
    shape = pick(rng, [(), (72,)])
    # Weights of seven bits keep pairs of products within 16 bits, on any CPU.
    weights = constant(rng.integers(-63, 64, (20, 72)), "int8")
    inputs = [rng.integers(0, 256, (2, 5, 20)).astype("uint8"), weights, constant(normal(rng, 72))]
    inputs += [constant(0.02), constant(rng.uniform(0.002, 0.006, shape), "float32")]
    inputs += [padding(rng, 5, 5), constant(120, "uint8"), constant(np.zeros(shape, "int8"))]
    return fused("QAttention", inputs, {"num_heads": 3, "unidirectional": pick(rng, [0, 1])})


def group_query(rng):
    batches, fresh, past = pick(rng, [(2, 6, 0), (2, 1, 7), (1, 3, 7)])
    ends = rng.integers(1 if not past else fresh + 1, past + fresh + 1, batches)
    ends[0] = past + fresh
    parts = [normal(rng, batches, fresh, 16 * heads) for heads in (4, 2, 2)]
    inputs = pick(rng, [parts, [np.concatenate(parts, axis=2), None, None]])
    inputs += [normal(rng, batches, 2, past, 16) if past else None for _ in range(2)]
    inputs += [(ends - 1).astype("int32"), constant(past + fresh, "int32")]
    rotates = pick(rng, [0, 1])
    inputs += angle_tables(rng, 16, 8) if rotates else [None, None]
    inputs += [pick(rng, [None, rng.integers(0, 9, (batches, fresh))]) if rotates else None]
    inputs += [pick(rng, [None, normal(rng, batches, 1, fresh, past + fresh)])]
    inputs += [pick(rng, [None, constant(normal(rng, 4))])]
    attributes = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": rotates}
    attributes |= {"rotary_interleaved": pick(rng, [0, 1]), "softcap": pick(rng, [None, 2.0])}
    attributes |= {"local_window_size": pick(rng, [None, 3]), "smooth_softmax": pick(rng, [0, 1])}
    return fused("GroupQueryAttention", inputs, attributes, 3)


def linear_attention(rng):
    rule = pick(rng, ["linear", "gated", "delta", "gated_delta"])
    length = pick(rng, [1, 70])
    inputs = [
        normal(rng, 2, length, 32),
        normal(rng, 2, length, 16) / 4,
        normal(rng, 2, length, 10),
    ]
    inputs += [pick(rng, [None, normal(rng, 2, 2, 8, 5)])]
    inputs += [-abs(normal(rng, 2, length, pick(rng, [2, 16]))) / 8 if "gated" in rule else None]
    inputs += [rng.random((2, length, pick(rng, [1, 2])), "float32") if "delta" in rule else None]
    attributes = {"q_num_heads": 4, "kv_num_heads": 2, "update_rule": rule}
    return fused("LinearAttention", inputs, attributes, 2)


MAKERS = [attention_with_cache, attention_with_lengths, rotary, multi_head, cross_attention]
MAKERS += [projected, quantized_projected, linear_attention]


@pytest.mark.parametrize("backend", ["ort,opt=none", "openvino,precision=fp32"])
def test_attention_is_sound(backend, tmp_path):
    check(seeded([attention, group_query], count=20) + seeded(MAKERS, count=10), backend, tmp_path)


def test_openvino_is_sound_in_its_own_precision(tmp_path):
    cases = [case for case in seeded([attention], count=20) if case.inputs[0].shape[-2] > 1]
    check(cases, "openvino", tmp_path)


def test_openvino_gets_a_single_masked_query_wrong_in_bfloat16(tmp_path):
    if "avx512_bf16" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this CPU has no bfloat16")
    rng = np.random.default_rng(0)
    inputs = [normal(rng, 1, 1, 192), normal(rng, 1, 5, 64), normal(rng, 1, 5, 64)]
    attributes = {"is_causal": 1, "q_num_heads": 3, "kv_num_heads": 1}
    cases = [Case("Attention", inputs, attributes, opset=OPSET)]
    assert judge(cases, "openvino,precision=bf16", tmp_path)[0]["status"] == "fault"


def test_the_bound_is_tight_beside_any_mask(tmp_path):
    rng = np.random.default_rng(0)
    q, k, v = (normal(rng, 1, 1, length, 64) for length in (4, 256, 256))
    cases, results = [], []
    for low in (-np.inf, LOWEST, -1e4):
        mask = np.where(np.arange(256) < 200, 0, low).astype("float32")[None]
        for slip in (0, 3e-4):
            powers = np.exp(q @ k.swapaxes(2, 3) * np.float32((1 + slip) / 8) + mask)
            results.append([powers / powers.sum(-1, keepdims=True) @ v])
            cases.append(Case("Attention", [q, k, v, constant(mask)], opset=OPSET))
    statuses = [op["status"] for op in judge_values(cases, results, tmp_path)]
    assert statuses == ["rounding", "fault"] * 3


def test_forms_on_which_sound_kernels_differ_are_no_fault(tmp_path):
    rng = np.random.default_rng(0)
    queries, keys = normal(rng, 1, 3, 16), normal(rng, 1, 5, 16)
    hides_first_keys = np.tile(np.float32([-np.inf, -np.inf, 0]), (1, 1, 3, 1))
    options = {"num_heads": 2, "unidirectional": 1}
    cases = [
        fused("MultiHeadAttention", [*[queries] * 3, None, None, hides_first_keys], options),
        fused("MultiHeadAttention", [queries, keys, keys], options),
    ]
    statuses = [op["status"] for op in judge(cases, "ort,opt=none", tmp_path)]
    assert statuses[0] in ("exact", "rounding")
    assert statuses[1] == "unchecked"
    inputs = [queries[None], keys[None], keys[None]]
    cases = [Case("Attention", [*inputs, normal(rng, 3, n)], opset=23) for n in (1, 5)]
    assert judge(cases, "openvino,precision=fp32", tmp_path)[0]["status"] == "unchecked"
