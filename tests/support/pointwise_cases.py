"""What the tests of the pointwise ops share."""

import itertools

from support.op_cases import LITERT, judge
from support.program import RUNTIMES, assert_sound
from support.runners import classic_library

CLASSIC_RUNTIMES = ["litert:cpu", "litert:xnnpack"]
# By default OpenVINO declares bf16 where the CPU has it, and that would widen every bound.
FULL_PRECISION = ["ort,opt=none", "openvino,precision=fp32"]


def makers(function, *choices, **fixed):
    """One maker for each combination of `choices`, which follow the generator as arguments."""

    def bind(arguments):
        def maker(rng):
            return function(rng, *arguments, **fixed)

        maker.__name__ = " ".join([function.__name__, *map(str, arguments)])
        return maker

    return [bind(arguments) for arguments in itertools.product(*choices)]


def broadcasting_shapes(rng, count=2, max_rank=4):
    """Half the time all equal. The last axis is long enough for vector groups and leftovers."""
    shape = (*rng.integers(1, 6, rng.integers(max_rank)).tolist(), int(rng.integers(1, 70)))
    if rng.integers(2):
        return [shape] * count
    thinned = [tuple(dim if rng.integers(3) else 1 for dim in shape) for _ in range(count)]
    return [
        dims[rng.integers(len(dims) + 1) :] if rng.integers(3) == 0 else dims for dims in thinned
    ]


def runtimes_for(dtype):
    return LITERT if dtype == "uint8" else RUNTIMES


def check_classic(cases, runtime, folder):
    """TensorFlow Lite 2.17 is sound; no profile imitates it."""
    cases = [case for case in cases if runtime in case.runtimes]
    report = judge(cases, f"{runtime},lib={classic_library()}", folder)
    judged = zip(cases, report["ops"], strict=True)
    assert [(case.describe(), op) for case, op in judged if op["status"] == "fault"] == []
    assert_sound(report)
