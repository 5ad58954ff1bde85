"""`place --rules`, and the command's usage."""

import numpy as np
import pytest
from support.place import causes, chain, counts, place, where
from support.program import corpus_model, opblame
from tflite_builder import Model


def test_only_the_largest_partitions_are_kept(tmp_path):
    ops = ["ABS", "CEIL", "ABS", "ABS", "ABS", "CEIL", "ABS", "ABS", "CEIL", "ABS", "ABS"]
    model = chain(tmp_path / "m.tflite", *ops)
    refused = ("unsupported-op", "likely", [1, 5, 8])
    gpu = place(model, "--rules", "gpu")
    assert (counts(gpu), gpu["sources"]) == ((11, 3, 1), ["rules"])
    assert causes(gpu) == [refused, ("partition-limit", "likely", [0, 6, 7, 9, 10])]
    assert causes(place(model, "--rules", "nnapi")) == [refused, ("partition-limit", "likely", [0])]
    assert counts(place(model, "--rules", "NNAPI:29,partitions=0")) == (11, 8, 4)
    assert counts(place(model, "--rules", "litert-gpu")) == (11, 11, 1)


def test_only_the_older_gpu_delegate_clamps_from_0_to_1(tmp_path):
    model = chain(tmp_path / "m.tflite", "ABS", "RELU_0_TO_1")
    assert [counts(place(model, "--rules", rules))[1] for rules in ("gpu", "litert-gpu")] == [2, 1]


def test_a_refused_side_branch_does_not_split(tmp_path):
    model = Model()
    graph = model.main
    x, middle = graph.input([4]), graph.tensor([4])
    graph.op("ABS", [x], [middle])
    graph.op("CEIL", [middle], [graph.output([4])])
    graph.op("ABS", [middle], [graph.output([4])])
    assert counts(place(model.save(tmp_path / "m.tflite"), "--rules", "gpu")) == (3, 2, 1)


def test_nnapi_levels(tmp_path):
    model = chain(tmp_path / "m.tflite", "RELU", "ABS", "ELU")
    taken = [place(model, "--rules", f"nnapi:{level}") for level in (27, 29, 30, "fl8")]
    assert [counts(report)[1] for report in taken] == [1, 2, 3, 3]
    assert "passes from API 29" in taken[0]["ops"][1]["reason"]
    assert "passes from API 30" in taken[0]["ops"][2]["reason"]


@pytest.mark.parametrize(
    ("rules", "how", "reason"),
    [
        ("nnapi", {"version": 3}, "version 3, above 2"),
        ("gpu", {"version": 3}, "version 3, above 2"),
        ("gpu", {"shape": [1, 1, 2, 2, 2]}, "rank 5, above 4"),
    ],
)
def test_an_accelerator_that_would_take_nothing(rules, how, reason, tmp_path):
    report = place(chain(tmp_path / "m.tflite", "TANH", **how), "--rules", rules)
    (finding,) = report["findings"]
    assert (report["verdict"], finding["severity"], finding["op"]) == ("fallback", "fault", "TANH")
    assert reason in finding["message"] and finding["remedy"]


def test_per_channel_weights_need_android_10():
    model = corpus_model("mlperf_ic_int8")
    assert place(model, "--rules", "nnapi:29")["verdict"] == "delegated"
    assert "int8" in place(model, "--rules", "nnapi:28")["ops"][0]["reason"]


@pytest.mark.parametrize("last", ["ABS", "CEIL"])
def test_fp16_weights_go_with_the_whole_graph_or_stay(last, tmp_path):
    model = Model()
    graph = model.main
    weights, total = graph.tensor([4]), graph.tensor([4])
    graph.op("DEQUANTIZE", [graph.constant(np.ones(4, np.float16))], [weights], version=3)
    graph.op("ADD", [graph.input([4]), weights], [total], "AddOptions")
    graph.op(last, [total], [graph.output([4])])
    report = place(model.save(tmp_path / "m.tflite"), "--rules", "gpu")
    outer = "delegate" if last == "ABS" else "cpu"
    assert where(report) == [outer, "delegate", outer]
    assert [ops for *_, ops in causes(report)] == ([] if last == "ABS" else [[2]])


def test_a_size_that_depends_on_data(tmp_path):
    model = Model()
    graph = model.main
    graph.op("RESHAPE", [graph.input([4]), graph.input([2], "int32")], [graph.output([2, 2])])
    path = model.save(tmp_path / "m.tflite")
    assert causes(place(path, "--rules", "nnapi"))[0] == ("dynamic-shape", "likely", [0])
    assert causes(place(path, "--rules", "xnnpack")) == [("unsupported-op", "likely", [0])]


def test_text_names_its_source_and_keeps_names_harmless(tmp_path):
    done = opblame(
        "place", chain(tmp_path / "m.tflite", "ABS", "Evil\x1b[2J"), "--rules", "gpu", "-v"
    )
    assert done.stdout.startswith("partial  the GPU delegate would take 1 of the 2 nodes")
    assert "static rules" in done.stdout and "\x1b" not in done.stdout


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["--rules", "tpu"],
        ["--rules", "nnapi:26"],
        ["--rules", "gpu:29"],
        ["--rules", "gpu,partitions="],
        ["--rules", "gpu", "--on", "oracle"],
        ["--rules", "gpu", "--signature", "none"],
        ["--on", "dump:x"],
        ["--log", "/"],
    ],
)
def test_bad_usage(words, tmp_path):
    done = opblame("place", chain(tmp_path / "m.tflite", "ABS"), *words)
    assert (done.returncode, done.stdout) == (2, "") and "next:" in done.stderr
