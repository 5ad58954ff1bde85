"""`reduce` on each kind of backend and of behaviour, and what its cases give away."""

import os
import shutil

import numpy as np
import onnx
import pytest
from support import devices, onnx_files, stem, vendor_dumps
from support.models import WIDTH, all_tensors, dense_chain
from support.program import opblame, shared
from support.runners import negating_delegate, tampering
from test_reduce import cause_again, mend, reduce, repro
from tflite_builder import Model

board, phone = devices.board, devices.phone
TANH = 28


def contents(folder):
    """All bytes of a case, with its archives unpacked."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    arrays = [x for path in files if path.suffix == ".npz" for x in np.load(path).values()]
    return b"".join([*(path.read_bytes() for path in files), *(x.tobytes() for x in arrays)])


def originals(summary):
    return [each for each in summary["remains"] if each.startswith(("original", "names"))]


def misbehave(run):
    for op in run.graph.operators:
        if run.model.operatorCodes[op.opcodeIndex].builtinCode != TANH:
            continue
        for right in run.showing(run.graph.tensors[op.outputs[0]].name.decode())[:1]:
            fresh = right.copy()
            if HOW == "nondeterministic":  # noqa: F821
                right += np.random.default_rng().random(right.shape) < 0.25
            else:
                right += run.memory.get("last", 0)
            run.memory["last"] = fresh


@pytest.mark.parametrize("cause", ["nondeterministic", "state-leak"])
def test_a_fault_of_the_session(tmp_path, cause):
    backend = tampering(tmp_path / "runner", misbehave, TANH=TANH, HOW=cause)
    model, folder = dense_chain(tmp_path / "m.tflite", layers=1), tmp_path / "case"
    summary = reduce(model, backend, folder, "--samples", 3)
    assert (summary["findings"][0]["cause"], summary["reduced_ops"]) == (cause, ["TANH"])
    assert (originals(summary), cause_again(folder, backend), repro(folder)) == ([], cause, 1)
    tampering(tmp_path / "runner", misbehave, TANH=-1)
    assert repro(folder) == 0


def negation(path):
    model = Model()
    graph = model.main
    tensors = [make([4, WIDTH]) for make in (graph.input, graph.tensor, graph.tensor, graph.output)]
    for index, op in enumerate(["TANH", "NEG", "ABS"]):
        graph.op(op, [tensors[index]], [tensors[index + 1]])
    return model.save(path)


@pytest.mark.parametrize(("option", "cure"), [("offset=1", "offset=0"), ("take=crash", "take=all")])
def test_a_vendors_delegate(tmp_path, monkeypatch, option, cure):
    (tmp_path / "secret").mkdir()
    library = negating_delegate(tmp_path / "secret")
    monkeypatch.chdir(tmp_path)
    backend, folder = f"litert:external,delegate=secret/{library.name},{option}", tmp_path / "case"
    summary = reduce(negation(tmp_path / "m.tflite"), backend, folder, "--samples", 2)
    assert summary["reduced_ops"] == ["NEG"]
    assert any("full paths" in each for each in summary["remains"])
    assert "the backend's options" in summary["remains"]
    assert "secret" not in (folder / "REPORT.md").read_text()
    monkeypatch.chdir(folder)
    assert [repro(folder), repro(folder, cure)] == [1, 0]
    moved = shutil.move(library, tmp_path)
    assert [repro(folder), repro(folder, f"delegate={moved}")] == [2, 1]
    # Nothing that goes wrong around the runtime is its fault.
    assert repro(folder, "absent.npz") == 2
    for name in ("model.tflite", "inputs.npz"):
        os.rename(name, "away")
        assert repro(folder, f"delegate={moved}") == 2
        os.rename("away", name)
    mend(folder, "api.OpResolverType", "api.NotInThisVersion")
    assert repro(folder, f"delegate={moved}") == 2


@pytest.mark.parametrize("kind", ["board", "phone"])
def test_on_a_device(tmp_path, request, kind):
    device, source = request.getfixturevalue(kind), shared("faults/ref-lrn-window")
    folder, inputs = tmp_path / "case", ["-i", source / "inputs.npz"]
    backend = f"litert:ref{device.place}"
    summary = reduce(source / "model.tflite", backend, folder, *inputs, env=device.env)
    assert (summary["reduced"]["ops"], originals(summary), repro(folder)) == (1, [], 1)
    for private in (device.place[1:], str(device.folder), "board"):
        assert private.encode() not in contents(folder)
    device.assert_clean()
    mend(folder, '"variant": "ref"', '"variant": "cpu"')
    assert repro(folder) == 0
    mend(folder, '"remote": "', '"remote": "another ')
    assert [repro(folder), repro(folder, "--here")] == [2, 0]


def halved(layer):
    return vendor_dumps.Fixed(layer.stored // 2, layer.step)


@pytest.mark.parametrize(
    ("layer", "spoil", "op", "cause"),
    [("pool", stem.unsigned, "MaxPool", "signedness"), ("conv2", halved, "Conv", "scale")],
)
def test_from_a_vendors_dump(tmp_path, layer, spoil, op, cause):
    model, folder = stem.stem_model(tmp_path), tmp_path / "case"
    np.save(tmp_path / "x.npy", stem.picture())
    dump = vendor_dumps.write_tidl(
        tmp_path / "dump", stem.run_device(stem.picture(), 8, {layer: spoil})
    )
    summary = reduce(model, f"dump:{dump}", folder, "-i", tmp_path / "x.npy")
    assert (summary["findings"][0]["cause"], summary["reduced_ops"]) == (cause, [op])
    mechanism = summary["findings"][0]["message"][:20]
    assert f"**Mechanism (proven):** {mechanism}" in (folder / "REPORT.md").read_text()
    (name,) = np.load(folder / "actual.npz")
    sound = vendor_dumps.real(stem.run_device(stem.picture())[layer])
    np.savez(tmp_path / "mended.npz", **{name: sound})
    assert [repro(folder, folder / "actual.npz"), repro(folder, tmp_path / "mended.npz")] == [1, 0]


def test_a_dumps_other_names_stay_out(tmp_path):
    model, folder = dense_chain(tmp_path / "m.tflite", layers=1), tmp_path / "case"
    tensors = all_tensors(model, [np.random.default_rng(0).random((1, WIDTH), np.float32)])
    np.savez(tmp_path / "SECRET.npz", **tensors | {"act0": tensors["fc0"], "SECRET": np.ones(3)})
    reduce(model, f"dump:{tmp_path / 'SECRET.npz'}", folder)
    assert b"SECRET" not in contents(folder)


def test_a_case_from_a_trace_runs_the_recorded_backend(tmp_path):
    source, trace, folder = shared("faults/ref-lrn-window"), tmp_path / "t.npz", tmp_path / "case"
    words = ["--on", "litert:ref", "-i", source / "inputs.npz", "-o", trace]
    assert opblame("record", source / "model.tflite", *words).returncode == 0
    assert not reduce(source / "model.tflite", f"dump:{trace}", folder)["rerun"]
    assert repro(folder) == 1
    mend(folder, '"variant": "ref"', '"variant": "cpu"')
    assert repro(folder) == 0


GRAPH = """SECRET (float[SECRET_n, 2, 6, 6] SECRET_x) => (float[SECRET_n, 2, 6, 6] SECRET_y) {
    SECRET_c = Conv(SECRET_x, SECRET_w)
    SECRET_s = local.SECRET_f(SECRET_c)
    SECRET_y = MaxPool <auto_pad = "SAME_UPPER", dilations = [2, 2], kernel_shape = [3, 3]> (
        SECRET_s)
}"""


def mark_everything(message):
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if field.name in ("doc_string", "denotation", "producer_name", "producer_version"):
            setattr(message, field.name, "SECRET")
        elif field.name == "metadata_props":
            value.add(key="SECRET", value="SECRET")
        elif field.message_type and field.is_repeated:
            for each in value:
                mark_everything(each)
        elif field.message_type and message.HasField(field.name):
            mark_everything(value)


def test_nothing_of_an_onnx_file_survives(tmp_path):
    random = np.random.default_rng(0)
    weights, spare = random.normal(size=(2, 2, 2, 1, 1)).astype("float32")
    x = random.normal(size=(1, 2, 6, 6)).astype("float32")
    function = "SECRET_f (SECRET_a) => (SECRET_b) { SECRET_b = Neg(SECRET_a) }"
    proto = onnx.shape_inference.infer_shapes(
        onnx_files.parse(GRAPH, function, SECRET_w=weights, SECRET_spare=spare)
    )
    training = proto.training_info.add()
    training.initialization.initializer.append(onnx.numpy_helper.from_array(spare, "SECRET_t"))
    proto.configuration.add(name="SECRET", num_devices=1)
    proto.graph.quantization_annotation.add(tensor_name="SECRET_y")
    for node in proto.graph.node:
        node.name = f"SECRET_{node.output[0]}"
    mark_everything(proto)
    np.save(tmp_path / "SECRET.npy", x)
    model, folder = onnx_files.save(proto, tmp_path / "SECRET"), tmp_path / "case"
    summary = reduce(model, "ort", folder, "-i", tmp_path / "SECRET.npy")
    everything = contents(folder)
    assert (originals(summary), b"SECRET" in everything) == ([], False)
    for value in np.concatenate([weights.ravel(), spare.ravel(), x.ravel()]):
        assert value.tobytes() not in everything


def test_noise_has_the_zeros_that_a_fault_needs(tmp_path):
    model = Model()
    model.main.op("RSQRT", [model.main.input([4, WIDTH])], [model.main.output([4, WIDTH])])
    x = np.random.default_rng(0).normal(size=(4, WIDTH)).clip(0).astype("float32")
    np.save(tmp_path / "x.npy", x)
    path, folder = model.save(tmp_path / "m.tflite"), tmp_path / "case"
    summary = reduce(path, "litert:xnnpack", folder, "-i", tmp_path / "x.npy")
    assert (originals(summary), repro(folder)) == ([], 1)
    assert not any(value.tobytes() in contents(folder) for value in x[x > 0])
