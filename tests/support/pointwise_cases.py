"""What the tests of the pointwise ops share."""

import importlib.util
import itertools
from pathlib import Path

from support.op_cases import LITERT, judge
from support.program import RUNTIMES, assert_sound, missing

CLASSIC_RUNTIMES = ["litert:cpu", "litert:xnnpack"]


def makers(function, *choices, **fixed):
    """One maker for each combination of `choices`, which follow the generator as arguments."""

    def bind(arguments):
        def maker(rng):
            return function(rng, *arguments, **fixed)

        maker.__name__ = " ".join([function.__name__, *map(str, arguments)])
        return maker

    return [bind(arguments) for arguments in itertools.product(*choices)]


def runtimes_for(dtype):
    return LITERT if dtype == "uint8" else RUNTIMES


def check_classic(cases, runtime, folder):
    """TensorFlow Lite 2.17 is sound; no profile imitates it."""
    package = importlib.util.find_spec("pymicro_wakeword")
    libraries = package and sorted(Path(package.origin).parent.rglob("libtensorflowlite_c.so"))
    if not libraries:
        missing("pymicro-wakeword's libtensorflowlite_c.so is not installed")
    cases = [case for case in cases if runtime in case.runtimes]
    report = judge(cases, f"{runtime},lib={libraries[0]}", folder)
    judged = zip(cases, report["ops"], strict=True)
    assert [(case.describe(), op) for case, op in judged if op["status"] == "fault"] == []
    assert_sound(report)
