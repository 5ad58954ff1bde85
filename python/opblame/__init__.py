"""Find the op where two runs of a neural network part, and why.

    result = opblame.diff("model.tflite", on="litert:xnnpack", inputs=samples)
    result.assert_passed()

Each function runs the command of its name, and takes its options as keywords.
"""

from ._commands import (
    backends,
    diff,
    explain,
    fix,
    inspect,
    place,
    quant,
    record,
    reduce,
    survey,
)
from ._program import Error
from ._result import Finding, Op, Result

__version__ = "0.1.0"

__all__ = [
    "Error",
    "Finding",
    "Op",
    "Result",
    "backends",
    "diff",
    "explain",
    "fix",
    "inspect",
    "place",
    "quant",
    "record",
    "reduce",
    "survey",
]
