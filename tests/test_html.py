"""--html: what the pages hold, and how they behave in headless Chromium."""

import base64
import html
import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from support import float_networks, quant_cases, quantising_vendor, vendor_dumps
from support.browser import Browser
from support.models import WIDTH, dense_chain
from support.onnx_files import parse, save
from support.program import PROGRAM, ROOT, corpus_model, opblame, shared
from support.runners import script, tampering
from tflite_builder import Model

# Opens every fold and takes every choice, on the first ops. Returns all the text that was shown.
TOUR = """(async () => {
  const drawn = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  const all = (selector) => [...document.querySelectorAll(selector)];
  let seen = "";
  const take = async (control) => {
    control.click();
    await drawn();
    seen += document.querySelector("main").textContent;
  };
  for (const fold of all("details")) fold.open = true;
  for (const choice of all("section > .card > div > .choices input, .tools input[type=radio]"))
    await take(choice);
  for (const op of all(".op").slice(0, 14)) {
    await take(op);
    for (const choice of all(".detail .choices input:not(:checked)")) await take(choice);
  }
  await take(document.querySelector(".bar .button"));
  return seen;
})()"""
IS_PAINTED = "new Set(it.getContext('2d').getImageData(0, 0, it.width, it.height).data).size > 4"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    opened = Browser(tmp_path_factory.mktemp("chromium"))
    yield opened
    opened.close()


class Page:
    def __init__(self, folder, *command, name="page.html"):
        self.path = folder / name
        done = opblame(*command, "--html", self.path, "--json", "-")
        assert done.returncode != 2, done.stderr
        self.json = json.loads(done.stdout)
        self.source = self.path.read_bytes().decode()
        data = re.findall(r'<script type="application/json" id="\w+">(.*?)</script>', self.source)
        self.report, self.views = map(json.loads, data)

    def stations(self, track="target"):
        return {station["op"]: station for station in self.views["tracks"][track]["stations"]}

    def tour(self, browser):
        """Returns the page's text, after all of it was shown on a phone without a complaint."""
        browser.open(self.path, width=360, scheme="dark")
        assert browser.value("document.documentElement.scrollWidth") <= 360
        text = browser.value(TOUR)
        assert not re.search(r"undefined|\[object|null|NaN%|false", text)
        assert browser.complaints == []
        assert browser.requests == [self.path.as_uri()]
        return text


def decoded(plate, key, place=0):
    """One map of a plate."""
    stored = plate["maps"][place][key]
    shape = [-(-size // block) for size, block in zip(plate["size"], plate["block"], strict=True)]
    if "codes" not in stored:
        return np.full(shape, stored["low"])
    codes = np.frombuffer(base64.b64decode(stored["codes"]), "uint8").astype(int).reshape(shape)
    return stored["low"] + stored["step"] * (codes - stored.get("origin", 0))


def dumped(folder, model, tensors):
    np.savez(folder / "dump.npz", **tensors)
    return "diff", model, "--on", f"dump:{folder / 'dump.npz'}"


@pytest.fixture(scope="module")
def unsigned_pool(tmp_path_factory):
    """A vendor's dump in which the max pool reads signed values as unsigned ones."""
    folder = tmp_path_factory.mktemp("unsigned_pool")
    model = float_networks.stem(folder / "model.onnx", 0)
    network = float_networks.read_onnx(model)
    *calibration, picture = float_networks.pictures(np.random.default_rng(0), network.shape, 4)
    device = quantising_vendor.Device(network, quantising_vendor.Tool(), calibration)
    run = device.run(picture, {"pool": quantising_vendor.is_unsigned_throughout})
    traces = vendor_dumps.write_tidl(folder / "traces", run)
    return Page(folder, "diff", model, "--on", f"dump:{traces}")


def test_a_defect_opens_on_its_verdict_and_its_pictures(browser, unsigned_pool):
    assert unsigned_pool.report == unsigned_pool.json
    browser.open(unsigned_pool.path)
    assert browser.text("header .badge") == "fault"
    assert "holds tensor data" in browser.text("#notice")
    assert browser.each(".finding h3")[0] == "signedness"
    assert browser.each(".finding", "it.getBoundingClientRect().top")[0] < 600
    assert browser.text(".detail h3") == "Op 1 · MaxPool"
    maps = browser.each("[data-map]", "it.dataset.map")
    assert maps == ["expected", "actual", "difference", "residue"]
    assert browser.each("[data-map] .map", IS_PAINTED) == [True, True, True, False]
    assert "no difference is left" in browser.text(".detail")
    assert browser.each(".detail .chart path.solid", "it.getBBox().height > 0")[:2] == [True, True]
    near = browser.value("[0.996, 1, 1.04, 1.2].map(times)")
    assert near == ["just under 1×", "1×", "just over 1×", "1.2×"]  # noqa: RUF001
    assert browser.value("[0.9996, 1].map((share) => percent(share))") == ["over 99.9%", "100%"]
    assert "More bits will not help" in unsigned_pool.tour(browser)


def test_later_layers_only_inherit_the_error(unsigned_pool):
    stations = unsigned_pool.stations()
    assert stations[0]["accumulated"] < 0.05 and stations[1]["local"] > 1
    for layer in unsigned_pool.json["vendor_quantization"]["target"]["layers"]:
        station = stations[layer["op_index"]]
        assert -20 * np.log10(station["accumulated"]) == pytest.approx(layer["sqnr_db"], abs=0.1)
        if layer["op_index"] > 1:
            assert station["local"] < 0.05 and station["accumulated"] > 0.5


def test_ops_are_chosen_by_mouse_and_by_keyboard(browser, unsigned_pool):
    def shown():
        pixels = "it.toDataURL()"
        assert browser.each("[data-map=actual] .map", IS_PAINTED) == [True]
        return browser.text(".detail h3"), browser.each("[data-map=actual] .map", pixels)[0]

    browser.open(unsigned_pool.path)
    pool = shown()
    browser.click("#op-2")
    joined = shown()
    assert joined[0] == "Op 2 · Concat" and joined[1] != pool[1]
    browser.click(".pickable", across=0.1)
    assert shown()[0] == "Op 0 · Conv"
    browser.click("[data-map=actual] .map")
    assert re.search(r"Row \d+, column \d+: expected", browser.text(".detail .readout"))

    browser.open(unsigned_pool.path)
    for _ in range(20):
        browser.press("Tab")
        if browser.each(".ops:focus-visible"):
            break
    assert browser.each(".ops", "getComputedStyle(it).outlineStyle") == ["solid"]
    browser.press("ArrowDown")
    assert shown() == joined
    assert browser.each("[aria-selected=true]", "it.id") == ["op-2"]
    while not browser.each(".planes input:focus"):
        browser.press("Tab")
    browser.press("ArrowRight")
    assert shown()[1] != joined[1]
    assert browser.complaints == []


def test_themes_and_a_notebooks_frame(browser, unsigned_pool, tmp_path):
    background = "getComputedStyle(document.body).backgroundColor"
    browser.open(unsigned_pool.path, scheme="dark")
    dark = browser.value(background)
    browser.click(".bar .button")
    light = browser.value(background)
    browser.open(unsigned_pool.path, scheme="light")
    assert browser.value(background) == light != dark

    # The frame has a process of its own, so it reports on itself.
    framed = re.sub(r"<meta http-equiv.*?>", "", unsigned_pool.source, count=1)
    framed += "<script>parent.postMessage(document.querySelector('h3')?.innerHTML, '*')</script>"
    (tmp_path / "notebook.html").write_text(
        "<script>told = new Promise((done) => (onmessage = (event) => done(event.data)))</script>"
        f'<iframe sandbox="allow-scripts" srcdoc="{html.escape(framed)}"></iframe>',
        encoding="utf-8-sig",
    )
    browser.open(tmp_path / "notebook.html")
    assert browser.value("told") == "signedness"


def pooled(folder, is_onnx, side):
    """A 1x1 max pool of 5 channels, a picture for it, and where its axes are."""
    if is_onnx:
        shape = f"float[1,5,{side},{side + 3}]"
        graph = f"g ({shape} x) => ({shape} y) {{ y = MaxPool<kernel_shape=[1,1]>(x) }}"
        return save(parse(graph), folder), (0, 1, 2, 3)
    model = Model()
    shape = [1, side, side + 3, 5]
    ends = [model.main.input(shape, name="x")], [model.main.output(shape, name="y")]
    window = {"strideW": 1, "strideH": 1, "filterWidth": 1, "filterHeight": 1}
    model.main.op("MAX_POOL_2D", *ends, "Pool2DOptions", **window)
    return model.save(folder / "model.tflite"), (0, 2, 3, 1)


@pytest.mark.parametrize(("is_onnx", "side"), [(True, 5), (False, 5), (False, 300)])
def test_one_wrong_value_is_in_the_first_map_in_either_layout(browser, tmp_path, is_onnx, side):
    model, order = pooled(tmp_path, is_onnx, side)
    x = np.random.default_rng(0).integers(0, 200, (1, 5, side, side + 3)).astype("float32")
    y = x.copy()
    y[0, 3, side - 2, 1] += 7
    page = Page(
        tmp_path, *dumped(tmp_path, model, {"x": x.transpose(order), "y": y.transpose(order)})
    )
    plate = page.stations()[0]["plates"]["local"]
    rows, columns = plate["block"]
    assert plate["maps"][0]["plane"] == 3
    difference = decoded(plate, "difference")
    assert np.argwhere(difference).tolist() == [[(side - 2) // rows, 1 // columns]]
    assert difference.max() == 7
    assert plate["histogram"]["counts"][20] == x.size - 1 == sum(plate["histogram"]["counts"]) - 1
    assert (rows > 1) == (side > 5) == ("Reduced to fit" in page.tour(browser))
    if side == 5:
        assert (decoded(plate, "expected") == x[0, 3]).all()
        assert (decoded(plate, "actual") == y[0, 3]).all()


def test_tensors_that_are_no_pictures(browser, tmp_path):
    graph = """g (float[1,6,9] x, float[0,3] none) => (float sum, bool[54] is, float[0,3] void) {
      sequence = Neg(x)
      vector = Reshape(sequence, flat)
      wild = Abs(vector)
      is = Greater(vector, zero)
      index = ArgMax<keepdims=0>(vector)
      sum = ReduceSum<keepdims=0>(vector)
      void = Neg(none)
      huge = Cast<to=11>(sequence)
      same = Identity(sequence)
    }"""
    constants = {"flat": np.array([54]), "zero": np.zeros((), "float32")}
    model = save(parse(graph, **constants), tmp_path)
    x = np.random.default_rng(1).normal(size=(1, 6, 9)).astype("float32")
    vector, none = -x.ravel(), np.zeros((0, 3), "float32")
    wild, same, huge = abs(vector), -x, -x.astype("float64")
    wild[[3, 4, 5]] = same[0, 2, :3] = [np.nan, np.inf, -np.inf]
    huge[0, 0, :2] = [1.7e308, -1.7e308]
    tensors = {"x": x, "none": none, "sequence": -x, "vector": vector, "wild": wild}
    tensors |= {"is": vector < 0, "index": vector.argmax(), "sum": vector.sum() + 1, "void": none}
    page = Page(tmp_path, *dumped(tmp_path, model, tensors | {"huge": huge, "same": same}))
    stations = page.stations()
    sizes = [stations[op]["plates"]["local"]["size"] for op in (0, 1, 3, 5)]
    assert sizes == [[6, 9], [1, 54], [1, 54], [1, 1]]
    assert stations[2]["local"] == stations[8]["local"] == "Infinity"
    text = page.tour(browser)
    assert "3 of them by a NaN or an infinity" in text and "Magenta is NaN" in text
    assert "has no elements" in text


def test_names_stay_text(browser, tmp_path):
    names = [
        "</script><script>window.ran = 1</script>",
        "<!--<script>",
        '"><img src=x onerror="window.ran = 1">',
        "stray-bytes\u2028&amp;",
    ]
    model = Model()
    value = model.main.input([1, 8], name="x")
    for name in names:
        result = (model.main.output if name == names[-1] else model.main.tensor)([1, 8], name=name)
        model.main.op("NEG", [value], [result])
        value = result
    path = model.save(tmp_path / "<img src=y>.tflite")
    path.write_bytes(path.read_bytes().replace(b"stray-", b"stray\xff"))
    x = np.arange(8, dtype="float32")[None]
    page = Page(tmp_path, *dumped(tmp_path, path, {"x": x} | {f"t{n}": x for n in range(1, 5)}))
    assert page.source.count("</script") == 3 and "<!--" not in page.source
    text = page.tour(browser)
    for name in [*names[:3], "stray\\xffbytes\u2028&amp;", "<img src=y>.tflite"]:
        assert name in text
    assert browser.value("[window.ran, document.images.length, document.scripts.length]") == [
        None,
        0,
        3,
    ]
    policy = re.search(r'Content-Security-Policy" content="(.*?)"', page.source)[1]
    assert policy.startswith("default-src 'none'") and "unsafe" not in policy


def test_the_switch_leaves_no_tensor_value(browser, tmp_path):
    graph = "g (float[1,8] x) => (float[1,8] y) { y = Neg(x) }"
    x = np.full((1, 8), 731.5, "float32")
    x[0, 5] = -862.25
    command = dumped(tmp_path, save(parse(graph), tmp_path), {"x": x, "y": x * 0 + 417.75})
    marks = ["731.5", "862.2", "417.75", "data:image", '"codes"', '"plates"']
    full = Page(tmp_path, *command)
    assert [mark for mark in marks if mark not in full.source] == []
    bare = Page(tmp_path, *command, "--html-no-tensors")
    assert [mark for mark in marks if mark in bare.source] == []
    assert bare.json == full.json
    assert bare.stations()[0]["local"] == full.stations()[0]["local"] > 0
    text = bare.tour(browser)
    assert "holds no tensor data" in text and "8 of 8 values (1x8) are wrong" in text


@pytest.mark.parametrize(("at", "quoted"), [(0, '"lead"'), (90817, "index 90817")])
def test_the_switch_leaves_no_value_that_a_cause_or_a_flip_quotes(tmp_path, at, quoted):
    graph = """g (float[1,16] x, int64[1] at) => (float[1,16] y, float[1,1] z) {
      y = Neg(x)
      z = Gather<axis=1>(x, at)
    }"""
    x = np.linspace(1.25, 5, 16, dtype="float32")[None]
    y = -x
    y[0, 8:] = 417.75
    tensors = {"x": x, "at": np.array([at]), "y": y, "z": x[:, :1]}
    command = dumped(tmp_path, save(parse(graph), tmp_path), tensors)
    bare = Page(tmp_path, *command, "--html-no-tensors")
    marks = ["unwritten, at 417.75", quoted, '"allowance"']
    assert [mark for mark in marks if mark not in json.dumps(bare.json)] == []
    data = json.dumps([bare.report, bare.views])
    assert [mark for mark in ["417.75", *marks] if mark in data] == []
    assert "of its result unwritten" in bare.report["findings"][0]["message"]


def test_each_quotation_that_the_switch_removes_is_still_worded_so():
    """A message in other words would keep its value, and nothing else would tell."""
    table = ROOT / "src/report/html/redact.c"
    sources = "".join(path.read_text() for path in (ROOT / "src").rglob("*.c") if path != table)
    messages = re.sub(
        r"%[.\d]*z?[gdu]", "#", re.sub(r'"\s*"', "", sources.replace("PRId64", '"d"'))
    )
    patterns = re.findall(r'\{"(.*#.*?)", "', table.read_text())
    assert patterns and [pattern for pattern in patterns if pattern not in messages] == []


def test_the_page_follows_the_budget_of_memory(browser, tmp_path):
    ops, size = 24, 1 << 18  # a megabyte each
    steps = " ".join(f"t{op + 1} = Neg(t{op})" for op in range(ops))
    graph = f"g (float[{size}] t0) => (float[1] y) {{ {steps} y = ReduceMax(t{ops}) }}"
    command = "diff", save(parse(graph), tmp_path), "--on", "ort", "--samples", 1, "--memory", 4
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )

    def peak(*more):
        done = subprocess.run(
            [sys.executable, "-c", measure, PROGRAM, *map(str, command), *more],
            env=os.environ
            | {"ASAN_OPTIONS": "quarantine_size_mb=0", "OPBLAME_PYTHON": sys.executable},
            capture_output=True,
            check=True,
        )
        return int(done.stdout.split()[-1]) << 10

    assert peak("--html", tmp_path / "page.html") < peak() + (24 << 20)
    browser.open(tmp_path / "page.html")
    assert "To stay within --memory, 24 of 25 results have no pictures" in browser.text()
    assert "more memory than --memory allows" in browser.text(".detail")


def test_2000_ops_stay_small_and_say_what_is_left_out(browser, tmp_path):
    model = Model()
    shape, wrong = [1, 24, 24, 4], 1500
    value = model.main.input(shape, name="x")
    values = np.random.default_rng(2).normal(size=shape).astype("float32")
    tensors = {"x": values}
    for op in range(2000):
        name = f"model/block_{op}/negation"
        result = (model.main.output if op == 1999 else model.main.tensor)(shape, name=name)
        model.main.op("NEG", [value], [result])
        value, values = result, values * np.float32(-1.5 if op == wrong else -1)
        tensors[f"t{op + 1}"] = values
    page = Page(tmp_path, *dumped(tmp_path, model.save(tmp_path / "long.tflite"), tensors))
    assert page.path.stat().st_size < 4_000_000
    stations = page.stations()
    assert stations[wrong]["plates"]["local"]["block"] == [1, 1]
    left_out = sum("plates" not in station for station in stations.values())
    assert len(stations) == 2000 and 0 < left_out < 1900

    browser.open(page.path)
    assert f"{left_out:,} of 2,000 results have no pictures" in browser.text()
    assert browser.text(".detail h3") == "Op 1500 · NEG"
    browser.click("#op-1501")
    browser.press("End")
    assert browser.text(".detail h3") == "Op 1999 · NEG"
    assert "left out to keep the page small" in browser.text(".detail")
    assert browser.value("document.querySelectorAll('*').length") < 10_000
    assert browser.complaints == []


def test_a_rounding_rule_leaves_no_residue(browser, tmp_path):
    sides = ("--on", "oracle:xnnpack", "--ref", "oracle:ref")
    page = Page(tmp_path, "diff", corpus_model("mlperf_ic_int8"), *sides, "--samples", 1)
    assert page.json["verdict"] == "rounding"
    plates = [station["plates"]["local"] for station in page.stations().values()]
    explained = [plate for plate in plates if plate["difference"]["differing"]]
    assert {plate["residue"]["differing"] for plate in explained} == {0}
    assert "no difference is left" in page.tour(browser)


def test_samples_that_flip_have_their_pictures_and_labels(browser, tmp_path):
    graph = """g (float[1,3,6,6] x) => (float[1,3] y) {
      means = GlobalAveragePool(x)
      y = Flatten(means)
    }"""
    x = np.eye(3, dtype="float32")[:, None, :, None, None] * np.ones((6, 6), "float32")
    y = x.mean((3, 4))[..., [0, 2, 1]]  # green and blue change places
    (tmp_path / "names.txt").write_text("red\n<b>green</b>\nblue\n")
    np.save(tmp_path / "truths.npy", np.arange(3))
    command = dumped(tmp_path, save(parse(graph), tmp_path), {"x": x, "y": y})
    command += ("--labels", tmp_path / "names.txt", "--labels", tmp_path / "truths.npy")
    page = Page(tmp_path, *command)
    green, blue = page.json["flips"]
    assert green["truth"] == {"class": 1, "name": "<b>green</b>"}
    assert (blue["ref"]["name"], blue["target"]["name"]) == ("blue", "<b>green</b>")
    assert "<b>green</b>" in page.tour(browser)
    colour = """{
      const canvas = document.createElement("canvas").getContext("2d");
      canvas.drawImage(it, 0, 0);
      return [...canvas.getImageData(3, 3, 1, 1).data];
    }"""
    assert browser.each(".flip img", colour) == [[0, 255, 0, 255], [0, 0, 255, 255]]
    assert Page(tmp_path, *command, "--html-no-tensors").views["samples"] == {}


def test_labels_that_fit_no_output_are_refused(tmp_path):
    model, _ = pooled(tmp_path, True, 4)
    (tmp_path / "names.txt").write_text("cat\ndog\n")
    done = opblame("diff", model, "--on", "oracle", "--labels", tmp_path / "names.txt")
    assert done.returncode == 2 and "no output is a list of scores" in done.stderr


def dies(run):
    if any(run.model.operatorCodes[op.opcodeIndex].builtinCode == 28 for op in run.graph.operators):
        os.abort()


def test_a_crash(browser, tmp_path):
    model = dense_chain(tmp_path / "m.tflite", layers=1)
    page = Page(
        tmp_path, "diff", model, "--on", tampering(tmp_path / "runner", dies), "--samples", 1
    )
    assert page.json["findings"][0]["cause"] == "crash"
    assert "was not captured" in page.tour(browser)


def spoils_what_is_exposed(run):
    if len(run.outputs) > 3:
        for result in run.showing("act1"):
            result += np.sin(1000 * result)


def test_an_op_that_only_looking_spoils_is_said_to_be_no_fault(browser, tmp_path):
    model = dense_chain(tmp_path / "m.tflite", layers=2)
    backend = tampering(tmp_path / "runner", spoils_what_is_exposed)
    page = Page(tmp_path, "diff", model, "--on", backend, "--samples", 1)
    assert page.stations()[3]["is_excused"]
    assert "This op is wrong only while tensors are exposed" in page.tour(browser)


def test_a_fallback_is_coloured_by_placement(browser, tmp_path):
    model = dense_chain(tmp_path / "m.tflite", layers=1)
    page = Page(tmp_path, "diff", model, "--on", "litert:npu", "--samples", 1)
    assert page.json["verdict"] == "fallback"
    page.tour(browser)
    assert browser.each(".op > :last-child") == ["CPU", "CPU"]


def test_an_op_that_the_oracle_lacks(browser, tmp_path):
    graph = "g (float[4,4] x) => (float[4,4] y) { m = local.Mystery(x)\n y = Neg(m) }"
    x = np.eye(4, dtype="float32")
    page = Page(
        tmp_path, *dumped(tmp_path, save(parse(graph), tmp_path), {"x": x, "m": x, "y": -x})
    )
    assert page.json["verdict"] == "inconclusive"
    assert "The oracle has no result" in page.tour(browser)


def test_a_model_with_state(tmp_path):
    model = corpus_model("okay_nabu_resvar_int8")
    page = Page(
        tmp_path, "diff", model, "--on", "litert:ref", "--ref", "oracle:ref", "--samples", 3
    )
    assert page.json["verdict"] == "identical"
    stations = page.stations().values()
    assert len(stations) > 30
    assert {(station["local"], station["accumulated"]) for station in stations} == {(0, 0)}


def test_a_fault_of_the_reference_has_its_own_pictures(browser, tmp_path):
    x = np.random.default_rng(4).normal(size=(1, WIDTH)).astype("float32")
    model = save(
        parse(f"g (float[1,{WIDTH}] x) => (float[1,{WIDTH}] y) {{ y = Relu(x) }}"), tmp_path
    )
    *_, dump = dumped(tmp_path, model, {"x": x, "y": x})
    page = Page(tmp_path, "diff", model, "--on", "oracle", "--ref", dump)
    assert page.stations()[0]["local"] == 0 < page.stations("ref")[0]["local"]
    browser.open(page.path)
    assert f"{(x < 0).sum()} of {WIDTH} values differ" in browser.text(".detail")
    page.tour(browser)


def test_a_fault_that_looking_hides(browser, tmp_path):
    case = shared("faults/xnnpack-transpose-matmul")
    inputs = ("-i", case / "inputs.npz")
    page = Page(tmp_path, "diff", case / "model.tflite", *inputs, "--on", "litert:xnnpack")
    station = page.stations()[page.json["findings"][0]["op_index"]]
    assert station["is_hidden"] and station["local"] > 0.1
    assert station["plates"]["local"]["residue"]["largest"] < 1e-5
    assert "only while no tensor is exposed" in page.tour(browser)


def test_two_files_of_one_network(browser, tmp_path):
    graph = """g (float[1,2,8,8] x) => (float[1,3,8,8] y) {
      a = Conv<pads=[1,1,1,1]>(x, w)
      b = LeakyRelu<alpha=SLOPE>(a)
      y = Tanh(b)
    }"""
    weights = np.random.default_rng(5).normal(0, 0.2, (3, 2, 3, 3)).astype("float32")
    first, second = (
        save(parse(graph.replace("SLOPE", slope), w=weights), tmp_path, f"{slope}.onnx")
        for slope in ("0.1", "0.3")
    )
    page = Page(tmp_path, "diff", first, "--on", "oracle", "--ref-model", second, "--samples", 2)
    stations = page.stations("twin")
    assert stations[0]["local"] < 1e-6 and stations[1]["local"] > 0.1
    assert stations[1]["plates"]["local"]["residue"]["largest"] < 1e-6
    assert stations[2]["local"] < 1e-6 and stations[2]["accumulated"] > 0.1
    browser.open(page.path)
    assert browser.text(".detail h3") == "Op 1 · LeakyRelu"
    assert browser.each("[data-map=difference] .map", IS_PAINTED) == [True]
    assert "The other file's layers" in page.tour(browser)


def test_quant(browser, tmp_path):
    real = quant_cases.onnx_net(tmp_path / "float.onnx", spread=300)
    quantised = quant_cases.quantize(real, tmp_path / "int8.onnx", per_channel=False)
    np.save(tmp_path / "x.npy", quant_cases.images(1))
    page = Page(tmp_path, "quant", real, quantised, "-i", tmp_path / "x.npy")
    assert page.report == page.json
    stations = page.stations()
    for layer in page.json["layers"]:
        for key, figure in (("local", "local_sqnr_db"), ("accumulated", "sqnr_db")):
            noise = stations[layer["op_index"]][key]
            assert noise == pytest.approx(10 ** (-layer[figure] / 20), rel=1e-3, abs=1e-9)
    browser.open(page.path)
    assert browser.each("[data-map=expected] .map, [data-map=actual] .trace")
    assert "What would restore accuracy" in page.tour(browser)


def test_place_by_rules_and_from_a_log(browser, tmp_path):
    page = Page(tmp_path, "place", corpus_model("mobilenet_v1_025_f32"), "--rules", "gpu")
    browser.open(page.path)
    assert browser.text(".detail h3") == "Op 29 · SQUEEZE"
    assert browser.each(".op > :last-child") == ["delegate"] * 29 + ["CPU"] * 2
    assert "unsupported-op" in page.tour(browser)

    page = Page(tmp_path, "place", "--log", shared("cases/003-nnapi-falls-back.txt"))
    text = page.tour(browser)
    assert all(shown in text for shown in ("NNAPI took none of the 87 nodes", "34.9 ms", "113 ms"))
    browser.click("tbody tr:last-child button")
    assert browser.each(".runs .badge")[0] == "delegated"
    assert browser.complaints == []


def test_survey_live_and_from_logs(browser, tmp_path):
    model = Model()
    model.main.op("NEG", [model.main.input([1, 16])], [model.main.output([1, 16])])
    source = (ROOT / "tests/support/timed_runner.py").read_text()
    timed = script(tmp_path / "runner", f"#!{sys.executable} -S\n{source}")
    backends = [f"{timed},ms=8", f"{timed},ms=2", f"{timed},ms=1,does=wrong", "ort"]
    on = [word for backend in backends for word in ("--on", backend)]
    page = Page(tmp_path, "survey", model.save(tmp_path / "m.tflite"), *on, "--samples", 1)
    browser.open(page.path)
    assert browser.each(".picked code") == [page.json["picks"][0]["backend"]]
    fast, slow = browser.each(".result .chart path.solid", "it.getBBox().width")
    assert slow == pytest.approx(4 * fast, rel=1e-3)
    assert len(browser.each(".result .chart path.hollow")) == 1
    assert "unsupported" in page.tour(browser)

    page = Page(tmp_path, "survey", "--logs", shared("cases/003-nnapi-falls-back.txt"))
    assert "correctness was not checked" in page.tour(browser)


def test_a_page_never_harms_a_file(tmp_path):
    model = dense_chain(tmp_path / "m.tflite", layers=1)
    before = model.read_bytes()
    for path in (model, tmp_path / "nowhere" / "page.html"):
        done = opblame("diff", model, "--on", "oracle", "--html", path)
        assert (done.returncode, done.stdout) == (2, "")
    done = opblame("diff", model, "--on", "nothing", "--html", tmp_path / "page.html")
    assert done.returncode == 2
    assert list(tmp_path.iterdir()) == [model] and model.read_bytes() == before
    piped = opblame("diff", model, "--on", "oracle", "--html", "-").stdout
    assert piped.startswith("<!DOCTYPE html>") and piped.endswith("</html>\n")


def test_the_text_says_why_mere_rounding_fails(tmp_path):
    command = ("diff", dense_chain(tmp_path / "m.tflite"), "--on", "litert:ref", "--samples", 2)
    done = opblame(*command, "--exact")
    assert done.returncode == 1 and done.stdout.startswith("rounding")
    assert "--exact allows no rounding" in done.stdout.splitlines()[-1]
