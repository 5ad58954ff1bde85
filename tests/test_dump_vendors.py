"""Vendors' dump formats, and their alignment with the model."""

import os
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import vendor_dumps as dumps
from support.data import read, refusal, saved
from support.onnx_files import indices, parse, save
from support.program import assert_sound, corpus_model, diff, opblame
from support.stem import OPS, picture, run_device, stem_model, unsigned
from support.vendor_dumps import Fixed, channels_last, real

LAYERS = run_device(picture())
FLOATS = run_device(picture(), None)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return stem_model(tmp_path_factory.mktemp("stem"))


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    return "-i", saved(tmp_path_factory.mktemp("input") / "x.npy", picture())


def layers_of(report):
    return report["target"]["alignment"]["layers"]


def matches(report):
    return [layer["tensor"] for layer in layers_of(report) if layer["matched"]]


def faults(report):
    return [each for each in report["findings"] if each["severity"] == "fault"]


def assert_read(model, dump, layers, *arguments, steps=0.0, sample=0):
    """Exactly these tensors, within so many of their steps."""
    found, index = read(model, "--dump", dump, *arguments).samples[sample], indices(model)
    assert sorted(found) == sorted(index[name] for name in layers)
    for name, layer in layers.items():
        slack = 1e-6 + (steps and steps * layer.step)
        assert_allclose(found[index[name]], real(layer), 1e-5 * bool(slack), slack, err_msg=name)


def without(layers, *names):
    return {name: layer for name, layer in layers.items() if name not in names}


def nhwc(layers):
    return {name: channels_last(real(layer)) for name, layer in layers.items()}


def numbered(layers):
    return {f"layer{at}": layer for at, layer in enumerate(layers.values())}


def changed(function):
    return lambda layer: Fixed(np.ascontiguousarray(function(layer.stored)), layer.step)


@pytest.mark.parametrize(
    ("generation", "cores", "info"),
    [("2019", 1, True), ("8", 1, False), ("9", 3, False), ("today", 2, True)],
)
def test_tidl_generations(model, tmp_path, generation, cores, info):
    assert_read(
        model, dumps.write_tidl(tmp_path, LAYERS, generation, info=info, cores=cores), LAYERS
    )


@pytest.mark.parametrize("floats", [True, False])
@pytest.mark.parametrize("how", [{}, {"bits": 16}, {"asymmetric": True}, {"power_of_two": True}])
def test_tidl_grids(model, given, tmp_path, floats, how):
    layers = run_device(picture(), **how)
    report = diff(model, f"dump:{dumps.write_tidl(tmp_path, layers, floats=floats)}", *given)
    assert matches(report) == list(layers)
    assert "input-mismatch" not in [each["cause"] for each in report["findings"]]
    for found, layer in zip(layers_of(report), layers.values(), strict=True):
        assert found["grid"]["step"] == pytest.approx(layer.step, 1e-6 if floats else 2e-3)
        assert found["grid"]["bits"] == 8 * layer.stored.itemsize
        assert found["grid"]["zero_point"] == layer.zero_point
        assert found["grid"]["source"] == ("stated" if floats else "fitted")
        if layer.stored.view(f"i{layer.stored.itemsize}").min() < 0:
            assert found["grid"]["signed"] == (layer.stored.dtype.kind == "i")


@pytest.mark.parametrize("info", [True, False])
@pytest.mark.parametrize("floats", [True, False])
@pytest.mark.parametrize("bits", [8, 16])
def test_a_pool_that_later_layers_read_as_unsigned(model, given, tmp_path, bits, floats, info):
    layers = run_device(picture(), bits, {"pool": unsigned})
    dump = dumps.write_tidl(tmp_path, layers, floats=floats, info=info)
    assert_read(model, dump, layers, *given, steps=0 if floats else 2 ** (bits - 8) * 0.6)


SPOILERS = {
    "noise": changed(
        lambda stored: np.random.default_rng(1).permuted(stored.ravel()).reshape(stored.shape)
    ),
    "shifted": changed(lambda stored: np.roll(stored, 1, 3)),
    "half lost": changed(lambda stored: stored * (np.arange(8) < 4)[:, None, None]),
}


@pytest.mark.parametrize("spoiler", SPOILERS)
@pytest.mark.parametrize("name", ["cat", "relu1", "conv2", "y"])
@pytest.mark.parametrize(("info", "floats"), [(False, True), (True, False)])
def test_a_faulty_layer_keeps_its_place_and_scale(
    model, given, tmp_path, spoiler, name, info, floats
):
    layers = run_device(picture(), faults={name: SPOILERS[spoiler]})
    report = diff(
        model, f"dump:{dumps.write_tidl(tmp_path, layers, info=info, floats=floats)}", *given
    )
    assert matches(report) == list(layers)
    for found, layer in zip(layers_of(report), layers.values(), strict=True):
        if found["tensor"] != "y":
            assert found["grid"]["step"] == pytest.approx(layer.step, 0.01), found


@pytest.mark.parametrize("fault", [None, "shifted"])
def test_fused_layers_are_named_after_their_first_op(model, tmp_path, fault):
    layers = run_device(picture(), faults={"relu1": SPOILERS[fault]} if fault else {})
    first = {"stem": "norm", "relu1": "conv1", "relu2": "sum"}
    dump = dumps.write_tidl(
        tmp_path, {first.get(name, name): each for name, each in layers.items()}
    )
    assert_read(model, dump, layers)


def test_inserted_layers_are_ignored(model, tmp_path):
    items = list(FLOATS.items())
    items.insert(3, ("pool_pad", np.pad(FLOATS["pool"], [(0, 0), (0, 0), (1, 1), (1, 1)])))
    items.insert(7, ("relu1_tp", np.ascontiguousarray(channels_last(FLOATS["relu1"]))))
    report = diff(model, f"dump:{dumps.write_tidl(tmp_path, dict(items))}")
    assert_sound(report)
    assert [each["outcome"] for each in layers_of(report) if not each["matched"]] == [
        "inserted",
        "copy",
    ]


def test_the_ops_read_the_converted_input(model, tmp_path):
    assert_read(model, dumps.write_tidl(tmp_path, {"x": picture(), **{
        "x_netFormat" if name == "x" else name: layer for name, layer in LAYERS.items()
    }}), LAYERS)  # fmt: skip


def test_subgraphs_samples_and_stale_files(model, tmp_path):
    runs = [LAYERS, run_device(picture(1), like=LAYERS)]
    for sample, layers in enumerate(runs):
        folder, items = tmp_path / str(sample), list(layers.items())
        dumps.write_tidl(folder, {f"old{at}": LAYERS["y"] for at in range(12)}, "8", info=False)
        for old in folder.iterdir():
            os.utime(old, (0, 0))
        dumps.write_tidl(folder, dict(items[:6]))
        dumps.write_tidl(folder, dict(items[5:]), subgraph=1)
    assert_read(model, tmp_path, runs[1], sample=1)
    assert "24 files of earlier runs" in read(model, "--dump", tmp_path).told[0]


@pytest.mark.parametrize("damage", ["missing", "short", "other shape", "one sample"])
def test_a_gap_is_no_pass(model, tmp_path, damage):
    layers = FLOATS | (
        {"conv2": FLOATS["conv2"][:, :, :7].copy()} if damage == "other shape" else {}
    )
    folder = dumps.write_tidl(tmp_path / "1", layers, floats=False)
    trace = next(folder.glob("*_0_0006_*"))
    if damage == "short":
        trace.write_bytes(trace.read_bytes()[:-4])
    elif damage != "other shape":
        trace.unlink()
    if damage == "one sample":
        dumps.write_tidl(tmp_path / "0", layers, floats=False)
    report = diff(model, f"dump:{tmp_path}")
    assert report["verdict"] == "inconclusive"
    assert [op["index"] for op in report["ops"] if op["status"] == "unchecked"] == [OPS["conv2"]]
    assert report["target"]["alignment"]["gaps"] == 1


def test_names_from_another_build_are_dropped(model, tmp_path):
    names = [*list(FLOATS)[:3], "stem", "relu1", "conv2", "relu2", "y", "cat"]
    assert_read(
        model, dumps.write_tidl(tmp_path, dict(zip(names, FLOATS.values(), strict=True))), FLOATS
    )


@pytest.mark.parametrize("snpe", [False, True])
def test_qnn_results_are_nhwc_and_lack_the_inputs(model, tmp_path, snpe):
    runs = [run_device(picture(sample), None) for sample in range(2)]
    for sample, layers in enumerate(runs):
        named = {
            f"{name}:0" if snpe else name: each for name, each in nhwc(without(layers, "x")).items()
        }
        dumps.write_qnn(tmp_path / "out" / "net", named, sample, snpe=snpe)
    inputs = saved(tmp_path / "x.npy", np.stack([picture(0), picture(1)]))
    report = diff(model, f"dump:{tmp_path / 'out'}", "-i", inputs)
    assert_sound(report)
    assert report["samples"] == 2
    assert {(each["layout"], each["grid"]) for each in layers_of(report)} == {
        ("channels-last", None)
    }
    assert "-i" in opblame("diff", model, "--on", f"dump:{tmp_path / 'out'}").stderr


def test_qnn_native_files(model, given, tmp_path):
    layers = without(run_device(picture(), asymmetric=True), "x")
    moved = {name: Fixed(channels_last(each.stored), each.step) for name, each in layers.items()}
    assert_read(model, dumps.write_qnn(tmp_path, moved, native=True), layers, *given, steps=1.5)


def test_a_layer_in_the_wrong_layout_is_not_explained_away(model, given, tmp_path):
    def misplace(values):  # written as NCHW among NHWC layers
        return np.moveaxis(values.reshape(1, 8, 6, 8), -1, 1)

    layers = run_device(picture(), None, {"conv2": misplace})
    report = diff(model, f"dump:{dumps.write_qnn(tmp_path, nhwc(without(layers, 'x')))}", *given)
    assert [each["op_index"] for each in faults(report)] == [OPS["conv2"]]


def test_a_raw_file_that_was_cut_short_is_no_narrower_type(model, tmp_path):
    for name, values in FLOATS.items():
        values.ravel()[: values.size // 4 if name == "conv2" else None].tofile(
            tmp_path / f"{name}.bin"
        )
    report = diff(model, f"dump:{tmp_path}")
    assert report["verdict"] == "inconclusive"
    assert "384 bytes" in str(report["findings"])


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("write", [dumps.write_rknn, dumps.write_qnn])
def test_grids_from_real_values_alone(model, tmp_path, write, bits):
    layers = run_device(picture(), bits, asymmetric=True)
    found = layers_of(diff(model, f"dump:{write(tmp_path, layers)}"))
    assert {each["tensor"]: (each["grid"]["bits"], each["grid"]["step"]) for each in found} == {
        name: (bits, pytest.approx(layer.step, 1e-5)) for name, layer in layers.items()
    }


def test_grids_per_channel_and_none_for_floats(tmp_path):
    path = save(parse("g (float[1,4,9,9] x) => (float[1,4,9,9] y) { y = Neg(x) }"), tmp_path)
    values = np.random.default_rng(0).uniform(-1, 1, (1, 4, 9, 9))
    steps = np.sqrt([1e-4, 5e-4, 13e-4, 7e-5])[:, None, None]
    powers = 2.0 ** -np.array([6, 7, 9, 6])[:, None, None]
    cases = {
        "channels": np.rint(values / steps) * steps,
        "powers": np.rint(values * 120) * powers,
        "fp16": (values / 2 + 1.4).astype("float16"),
        "tiny": values / 100,
    }
    for name, x in cases.items():
        x = x.astype("float32")
        write = dumps.write_rknn if name == "tiny" else dumps.write_qnn
        grid = layers_of(diff(path, f"dump:{write(tmp_path / name, {'x': x, 'y': -x})}"))[0]["grid"]
        assert (grid and (grid["bits"], grid["step"])) == (
            (8, None) if name in ("channels", "powers") else None
        )


def test_rknn_runs_and_names(model, tmp_path):
    def renamed(layers):
        return {name if name in "xy" else f"{name}-rs": layer for name, layer in layers.items()}

    dumps.write_rknn(tmp_path, renamed(FLOATS), "golden")
    dumps.write_rknn(tmp_path, renamed(LAYERS))
    assert_read(model, tmp_path, LAYERS)
    assert_read(model, tmp_path / "golden", FLOATS)
    (tmp_path / "simulator" / "cat-rs.txt").unlink()
    assert diff(model, f"dump:{tmp_path}")["target"]["alignment"]["gaps"] == 1
    (tmp_path / "simulator").rename(tmp_path / "runtime")  # which lacks layers that were fused
    assert_read(model, tmp_path, without(LAYERS, "cat"))


@pytest.fixture(scope="module")
def micro():
    """A real int8 model, and all its tensors from LiteRT."""
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    path = corpus_model("mlperf_ic_int8")
    interpreter = Interpreter(
        str(path),
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    interpreter.allocate_tensors()
    source = interpreter.get_input_details()[0]
    x = np.random.default_rng(0).integers(-128, 128, source["shape"], "int8")
    interpreter.set_tensor(source["index"], x)
    interpreter.invoke()
    made = [source["index"], *(op["outputs"][0] for op in interpreter._get_ops_details())]
    details = interpreter.get_tensor_details()
    return path, {
        int(at): Fixed(interpreter.get_tensor(at), *details[at]["quantization"]) for at in made
    }


def write_micro(form, folder, tensors):
    first, *rest = tensors
    layers = {
        f"Op:0:{at - 1}" if at else "InputLayer": each for at, each in enumerate(tensors.values())
    }
    if form == "tflm":
        return dumps.write_tflm(
            folder / "data", {first: tensors[first].stored}, {at: tensors[at].stored for at in rest}
        )
    if form == "armnn log":
        return dumps.write_armnn_log(folder / "run.log", layers, layers)
    if form == "armnn files":
        return dumps.write_armnn_files(folder, layers)
    if form == "json":
        return dumps.write_verisilicon_json(
            folder, {f"t{at}": each for at, each in tensors.items()}
        )
    if form == "shifted text":
        shifted = {name: each.stored.astype(int) + 128 for name, each in layers.items()}
        return dumps.write_verisilicon_text(folder, shifted)
    if form == "driver text":
        return dumps.write_verisilicon_text(folder, layers, driver=True)
    planar = {
        name: Fixed(np.moveaxis(each.stored, -1, 1), each.step, each.zero_point)
        for name, each in layers.items()
    }
    return dumps.write_tidl(folder, planar, info=False, floats=form == "tidl")


@pytest.mark.parametrize(
    "form",
    ["tflm", "armnn log", "armnn files", "json", "shifted text", "driver text", "tidl", "tidl .y"],
)
def test_a_quantised_model_keeps_its_stored_values(micro, tmp_path, form):
    path, tensors = micro
    found = read(path, "--dump", write_micro(form, tmp_path, tensors))
    assert len(found.samples) == (2 if form == "armnn log" else 1)
    assert sorted(found.samples[-1]) == sorted(tensors)
    for index, layer in tensors.items():
        assert_array_equal(found.samples[-1][index], layer.stored, strict=True)


def test_damaged_records(micro, tmp_path):
    path, tensors = micro
    log = write_micro("armnn log", tmp_path, tensors)
    log.write_text(log.read_text()[:-60])
    assert diff(path, f"dump:{log}")["verdict"] == "inconclusive"
    data = write_micro("tflm", tmp_path, tensors)
    data.write_bytes(data.read_bytes()[:5000])
    assert refusal(path, "--dump", data, "--format", "tflm")


@pytest.mark.parametrize("kind", ["bin", "txt", "npy", "stack"])
def test_plain_files_without_names(model, tmp_path, kind):
    layers = numbered(nhwc(FLOATS))
    for name, values in layers.items():
        if kind == "bin":
            values.tofile(tmp_path / f"{name}.bin")
        elif kind == "txt":
            np.savetxt(
                tmp_path / f"{name}.txt", values.reshape(-1, 4), "%.9g", ", ", "\r\n", "layer 1"
            )
        else:
            saved(
                tmp_path / f"{name}.npy", np.concatenate([values] * (3 if kind == "stack" else 1))
            )
    (tmp_path / "README.txt").write_text("Dumped on the 3rd.\n")
    assert_read(model, tmp_path, FLOATS, sample=2 if kind == "stack" else 0)


def test_an_ambiguous_layer_needs_a_mapping_file(model, tmp_path):
    folder = tmp_path / "a,b"
    wrong = np.roll(FLOATS["y"], 1, 3)
    for name, values in (without(FLOATS, "y") | {"first": wrong, "second": -wrong}).items():
        saved(folder / f"{name}.npy", values)
    report = diff(model, f"dump:{folder}")
    assert report["verdict"] == "inconclusive"
    assert "map=FILE" in str(report["findings"])
    mapping = tmp_path / "map.txt"
    for text in [
        "first y\nsecond -\n",
        '\ufeffMy map\r\nlayer;tensor\r\n\r\n"FIRST.npy";"Y"\r\nsecond;ignore\r\n',
        "# which is which\ny = first layout=same # it is\nsecond -> -",
    ]:
        mapping.write_bytes(text.encode())
        report = diff(model, f"dump:{folder},map={mapping}")
        assert [each["op_index"] for each in faults(report)] == [OPS["y"]]
        assert report["target"]["alignment"]["gaps"] == 0


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("conv nothing", "'nothing' is no tensor"),
        ("conv conv\nthis that", "line 2 "),
        ("conv y\npool y", "already has another layer"),
        ("conv w0", "a constant"),
        ("title", "maps no layer"),
    ],
)
def test_mistakes_in_a_mapping_file(model, tmp_path, text, words):
    (tmp_path / "map").write_text(text)
    assert words in refusal(
        model, "--dump", dumps.write_qnn(tmp_path, FLOATS), "--map", tmp_path / "map"
    )


def test_a_stated_scale_is_not_fitted(model, tmp_path):
    rows = [f"{at} {name} scale={each.step!r}" for at, (name, each) in enumerate(LAYERS.items())]
    (tmp_path / "map").write_text("\n".join(rows))
    dumps.write_tidl(tmp_path, LAYERS, floats=False, info=False)
    assert_read(model, tmp_path, LAYERS, "--map", tmp_path / "map")


def test_the_text_report_lists_the_layers(model, tmp_path):
    dump = dumps.write_qnn(tmp_path, nhwc(FLOATS) | {"extra\x1b": np.ones(5, "float32")}, snpe=True)
    text = opblame("diff", model, "--on", f"dump:{dump}", "--verbose").stdout
    assert re.search(r"conv2 +name +conv2, channels-last", text)
    assert re.search(r"extra\\x1b +inserted", text)
    assert "unknown dump format" in opblame("diff", model, "--on", f"dump:{dump},format=x").stderr
