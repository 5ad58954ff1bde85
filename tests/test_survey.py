"""survey, live and from logs. Times are those that the runners are told to report."""

import csv
import io
import json
import os
import shutil
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from support.devices import ssh_device
from support.program import ROOT, opblame, shared
from support.runners import script
from tflite_builder import Model


def negation(path):
    model = Model()
    model.main.op("NEG", [model.main.input([1, 16])], [model.main.output([1, 16])])
    return model.save(path)


@pytest.fixture
def model(tmp_path):
    return negation(tmp_path / "m.tflite")


@pytest.fixture
def timed(tmp_path):
    source = (ROOT / "tests/support/timed_runner.py").read_text()
    return script(tmp_path / "runner", f"#!{sys.executable} -S\n{source}")


def survey(*arguments, status=0, env=None):
    done = opblame("survey", *arguments, "--json", "-", env=env)
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout)


def on(*backends):
    return [word for backend in backends for word in ("--on", backend)]


def verdicts(report):
    return {row["backend"]: row["verdict"] for row in report["results"]}


def test_times_and_the_pick(model, timed):
    steady, near = f"{timed},load=40,ms=90/10/1/2/3/4/500", f"{timed},ms=3.5"
    backends = on(f"{timed},ms=9", near, steady, f"{timed},ms=0.1,does=wrong")
    report = survey(model, *backends, "--warmup", 2, "--runs", 5)
    best = report["results"][0]
    told = {key: best[key] for key in best if key.endswith("_ms")}
    assert told == {
        "startup_ms": 40,
        "first_ms": 90,
        "warmup_ms": 50,
        "latency_ms": 3,
        "median_ms": 3,
        "low_ms": 2,
        "high_ms": 4,
        "mean_ms": 102,
        "min_ms": 1,
        "max_ms": 500,
    }
    assert (best["timed_runs"], best["delegated_share"], best["timed_by"]) == (5, 1, "runner")
    (pick,) = report["picks"]
    assert (pick["backend"], pick["close"]) == (steady, [near])
    assert [row["verdict"] for row in report["results"]] == ["identical"] * 3 + ["fault"]
    text = opblame("survey", model, *backends, "--warmup", 2, "--runs", 5).stdout
    assert f"* {steady}" in text and f"~ {near}" in text and "left out" in text
    (row,) = survey(model, *on(timed), "--warmup", 0, "--runs", 1)["results"]
    assert (row["timed_by"], row["warmup_ms"], row["picked"]) == ("host", None, True)


def test_no_failure_stops_the_rest(model, timed, tmp_path):
    good = f"{timed},ms=5"
    expected = {
        f"{timed},does=crash": "fault",
        f"{timed},does=refuse": "unsupported",
        f"exec:{tmp_path}/absent": "unavailable",
        "ort": "unsupported",
        good: "identical",
    }
    report = survey(model, *on(*expected))
    assert verdicts(report) == expected
    assert [pick["backend"] for pick in report["picks"]] == [good]
    assert all(row["note"] for row in report["results"][1:])

    (broken := tmp_path / "broken.tflite").write_text("no model")
    backends = on(f"{timed},does=vanish", "no-such-backend", "dump:x", good)
    report = survey(broken, model, *backends, status=1)
    rest = [row for row in report["results"] if row["verdict"] != "error"]
    assert (len(report["results"]), [row["backend"] for row in rest]) == (8, [good])
    assert [pick["backend"] for pick in report["picks"]] == [None, good]
    assert len({pick["device"] for pick in report["picks"]}) == 1

    report = survey(model, *on(f"{timed},does=hang", "oracle"), "--timeout", 3)
    assert list(verdicts(report).values()) == ["identical", "fault"]
    assert survey(model, *on(f"{timed},does=wrong"), status=1)["picks"][0]["backend"] is None
    assert survey(broken, *on(good), status=2)["results"][0]["verdict"] == "error"


def test_each_device_and_model_has_its_own_pick(model, timed, tmp_path):
    other = negation(tmp_path / "other.tflite")
    one, two = (f"exec:{shutil.copy(timed[5:], tmp_path / name)}" for name in ("board1", "board2"))
    backends = [f"{one},ms=1", f"{one},ms=2", f"{two},ms=8,does=wrong", f"{two},ms=9"]
    report = survey(model, other, *on(*backends), "--samples", 1)
    assert [(pick["device"], pick["model"], pick["latency_ms"]) for pick in report["picks"]] == [
        ("board1", str(model), 1),
        ("board1", str(other), 1),
        ("board2", str(model), 9),
        ("board2", str(other), 9),
    ]


def test_flips_count_only_when_asked(model, timed, tmp_path):
    scores = np.linspace(1.1, 2.3, 16, dtype=np.float32)[None]
    scores[0, :2] = 1.0002, 1.0001  # one value in fp16
    np.save(tmp_path / "x.npy", scores)
    half, exact = f"{timed},ms=1,does=half", f"{timed},ms=2"
    arguments = (model, *on(half, exact), "-i", tmp_path / "x.npy")
    first = survey(*arguments)["results"][0]
    assert (first["backend"], first["verdict"], first["samples_flipped"]) == (half, "rounding", 1)
    assert survey(*arguments, "--max-flips", 0)["picks"][0]["backend"] == exact


def test_a_fallback_and_an_unchecked_result_are_never_picked(tmp_path, timed):
    def save(name, op, domain=""):
        ports = [[helper.make_tensor_value_info(n, TensorProto.FLOAT, [1, 16])] for n in "xy"]
        graph = helper.make_graph([helper.make_node(op, ["x"], ["y"], domain=domain)], "g", *ports)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ours", 1)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), tmp_path / name)
        return tmp_path / name

    slow = f"{timed},ms=60000"
    report = survey(save("a.onnx", "Neg"), *on("ort:cuda", slow))
    assert verdicts(report) == {slow: "identical", "ort:cuda": "fallback"}
    assert [pick["backend"] for pick in report["picks"]] == [slow]
    report = survey(save("b.onnx", "Mystery", "ours"), *on(slow), status=1)
    assert (verdicts(report), report["picks"][0]["backend"]) == ({slow: "inconclusive"}, None)


def benchmark(delegate=None, average=1000, deviation=10, before="", outcome="all", model="net"):
    lines = [before, "STARTING!", f"Graph: [/data/local/tmp/{model}.tflite]"]
    if delegate:
        lines.append(f"{delegate} delegate created.")
        lines.append(
            {
                "all": f"Explicitly applied {delegate} delegate, and the model graph will be "
                "completely executed by the delegate.",
                "none": f"Though {delegate} delegate is explicitly applied, the model graph will "
                "not be executed by the delegate.",
                "untold": "",
            }[outcome]
        )
    lines.append(f"count=50 first=1 curr=1 min=1 max=99999 avg={average} std={deviation}")
    lines.append(
        "Inference timings in us: Init: 7000, First inference: 3000, Warmup (avg): 2000, "
        f"Inference (avg): {average}"
    )
    return "\n".join(lines) + "\n"


def write_logs(folder, logs):
    for name, text in logs.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def test_a_folder_of_logs(tmp_path):
    folder = write_logs(
        tmp_path / "logs",
        {
            "Pixel_6-gpu.txt": benchmark("GPU", 5000, 600),
            "net_Pixel_6_cpu.log": benchmark(None, 5500),
            "Pixel_6_nnapi_run2.txt": benchmark("NNAPI", 1000, outcome="none"),
            "s21/a.txt": benchmark("GPU", 100, outcome="untold"),
            "s21/b.txt": benchmark("XNNPACK", 900, before="[ro.product.model]: [SM-G991B]"),
            "s21/c.txt": benchmark("GPU", 800, model="other"),
            "gpu/mi8.txt": benchmark("GPU", 700),
            "notes.md": "nothing to see",
            ".hidden": benchmark("GPU"),
        },
    )
    os.mkfifo(folder / "pipe")
    report = survey("--logs", folder)
    assert report == survey(folder)
    assert [(p["device"], p["model"], p["backend"], p["close"]) for p in report["picks"]] == [
        ("mi8", "net.tflite", "GPU", []),
        ("Pixel_6", "net.tflite", "GPU", ["CPU"]),
        ("SM-G991B", "net.tflite", "XNNPACK", []),
        ("SM-G991B", "other.tflite", "GPU", []),
    ]
    assert {row["verdict"] for row in report["results"] if row["picked"]} == {"unchecked"}
    assert {row["correctness"] for row in [report, *report["results"]]} == {"not checked"}
    left_out = [(row["backend"], row["verdict"]) for row in report["results"] if row["note"]]
    assert left_out == [("NNAPI", "fallback"), ("GPU", "inconclusive")]
    assert len(report["skipped"]) == 2
    assert "not checked" in opblame("survey", "--logs", folder).stdout
    assert survey(folder / "Pixel_6_nnapi_run2.txt", status=1)["picks"][0]["backend"] is None


def test_a_forum_thread():
    gpu, nnapi = survey("--logs", shared("cases/003-nnapi-falls-back.txt"))["results"]
    assert (gpu["backend"], gpu["picked"], gpu["delegated"]) == ("GPU", True, 87)
    assert (gpu["latency_ms"], gpu["startup_ms"]) == (16.1811, 493.147)
    assert (nnapi["verdict"], nnapi["delegated_share"]) == ("fallback", 0)
    assert "eden-drv" in nnapi["note"]


def test_csv_has_the_results_and_keeps_text_as_text(tmp_path):
    names = {
        "=1+1": "'=1+1",
        "@SUM(1)": "'@SUM(1)",
        'a,"b";+c': 'a,"b";\'+c',
        "Redmi 红": "Redmi 红",
    }
    logs = {f"{i}.txt": benchmark(before=f"Device: {name}") for i, name in enumerate(names)}
    folder = write_logs(tmp_path / "logs", logs)
    results = survey(folder, "--csv", tmp_path / "t.csv")["results"]
    text = (tmp_path / "t.csv").read_text()
    assert text == opblame("survey", folder, "--csv", "-").stdout
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [list(row) for row in rows] == [list(row) for row in results]
    assert [row["device"] for row in rows] == [names[row["device"]] for row in results]
    assert {(row["picked"], row["latency_ms"], row["samples_flipped"]) for row in rows} == {
        ("true", "1", "")
    }


def test_bad_usage(model, tmp_path):
    folder = write_logs(tmp_path / "logs", {"a.txt": benchmark()})
    for arguments, words in [
        ([], "needs models"),
        ([model], "add --on"),
        ([model, "--logs", folder], "neither"),
        (["--logs", tmp_path / "absent"], "can't read"),
        ([folder, "--max-flips", 0], "no predictions"),
        (["--logs", folder, "--csv", folder / "a.txt"], "overwrite"),
        ([folder, "--json", folder / "a.txt"], "overwrite"),
        ([folder, "--csv", "-", "--json", "-"], "both"),
        ([model, "--on", "oracle", "--csv", tmp_path / "absent/t.csv"], "can't write"),
        ([model, "--on", "oracle", "--runs", 10**9], "limit"),
        ([model, "--on", "oracle", "--ref", "nothing"], "nothing"),
    ]:
        done = opblame("survey", *arguments)
        assert (done.returncode, done.stdout, words in done.stderr) == (2, "", True), done.stderr


def test_a_device_beside_this_machine_until_its_link_drops(model, tmp_path_factory):
    with ssh_device(tmp_path_factory.mktemp("device")) as device:
        arguments = (model, *on(f"litert:ref{device.place}", "litert:ref"), "--samples", 1)
        picks = survey(*arguments, env=device.env)["picks"]
        assert [(pick["place"], pick["backend"]) for pick in picks] == [
            (None, "litert:ref"),
            (device.place[1:], "litert:ref"),
        ]
        device.config.write_text("ProxyCommand false\n")
        results = survey(*arguments, env=device.env, status=1)["results"]
        assert {row["place"]: row["verdict"] for row in results} == {
            None: "identical",
            device.place[1:]: "error",
        }
