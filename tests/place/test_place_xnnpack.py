"""The XNNPACK rules against the live delegate, node by node."""

import importlib
import sys

import pytest
from support import movement_cases, reduction_cases
from support.op_cases import pack, seeded
from support.place import place, where
from support.program import QUICK_PROGRAM, ROOT, shared

# LiteRT itself refuses these files.
UNLOADABLE = {"mobilenet_v1_025_edgetpu", "person_detect_int8"}


def op_tests(name):
    sys.path.insert(0, str(ROOT / "tests" / "ops"))
    try:
        return importlib.import_module(name)
    finally:
        sys.path.pop(0)


def makers_of(family):
    if family == "linear":
        return [maker for group in op_tests("test_linear").FAMILIES.values() for maker in group]
    if family == "movement":
        return movement_cases.STATIC_MOVERS + reduction_cases.FOLDS + reduction_cases.ROUNDED
    if family == "binary":
        tests = op_tests("test_pointwise_binary")
        return tests.ARITHMETIC_MAKERS + tests.OTHER_MAKERS
    tests = op_tests("test_pointwise_unary")
    return tests.FLOAT_MAKERS + tests.COMMON_MAKERS + tests.RARER_MAKERS


@pytest.mark.parametrize("family", ["linear", "movement", "binary", "unary"])
def test_one_op_cases(family, tmp_path):
    cases = [c for c in seeded(makers_of(family), 12) if "litert:xnnpack" in c.runtimes]
    model, _ = pack(cases, tmp_path)
    predicted = place(model, "--rules", "xnnpack")
    live = place(model, "--on", "litert:xnnpack,via=python", "--max-probes", 0)
    wrong = [
        f"{case.describe()}: {op.get('reason', 'taken')}"
        for case, op, real in zip(cases, predicted["ops"], where(live), strict=True)
        if op["where"] != real
    ]
    assert not wrong, "\n".join(wrong)
    assert set(where(live)) == {"cpu", "delegate"}


def test_corpus():
    models = [m for m in sorted(shared("corpus/tflite").iterdir()) if m.stem not in UNLOADABLE]
    assert len(models) >= 29
    for model in models:
        predicted = place(model, "--rules", "xnnpack", program=QUICK_PROGRAM)
        backend = ["--on", "litert:xnnpack,via=python", "--max-probes", 0]
        live = place(model, *backend, program=QUICK_PROGRAM)
        assert predicted["placement"] == live["placement"], model.name
        assert where(predicted) == where(live), model.name
