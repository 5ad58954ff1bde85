"""Runs `opblame place`, and builds the small models that its tests place."""

import json

from tflite_builder import Model

from support.program import opblame

STATUS = {"fallback": 1, "inconclusive": 3}


def place(*arguments, **how):
    """The JSON report, whose verdict must go with the exit status."""
    done = opblame("place", *arguments, "--json", "-", **how)
    assert done.returncode != 2, done.stderr
    report = json.loads(done.stdout)
    assert done.returncode == STATUS.get(report["verdict"], 0)
    return report


def where(report):
    return [op["where"] for op in report["ops"] + report["called_ops"]]


def counts(report):
    return tuple(report["placement"][key] for key in ("nodes", "delegated", "partitions"))


def causes(report):
    """The cause, the confidence and the ops of each finding that has a cause."""
    return [
        (f["cause"], f["confidence"], f.get("op_indices", [f["op_index"]]))
        for f in report["findings"]
        if f["cause"]
    ]


def chain(path, *ops, shape=(1, 4, 4, 2), version=1):
    """A model of these element-wise ops, one after another."""
    model = Model()
    tensor = model.main.input(shape)
    for index, op in enumerate(ops):
        result = (model.main.output if index == len(ops) - 1 else model.main.tensor)(shape)
        model.main.op(op, [tensor], [result], version=version)
        tensor = result
    return model.save(path)
