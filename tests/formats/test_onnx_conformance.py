import re

import numpy as np
import pytest
from onnx_conformance import CACHE, answers, difference, judge, run_cases

# docs/onnx.md says why these cases' expected values can't be met.
DISPUTED = (
    r"test_(logsoftmax_small_log_probability_.*_expanded.*"
    r"|dft_inverse(_opset19)?|attention_4d_causal_fp16_expanded)"
)


def test_the_oracle_passes_nine_cases_in_ten_and_gets_none_wrong():
    outcomes = run_cases()
    missed = [each for each in outcomes if each.status in ("WRONG", "disputed")]
    assert [e for e in missed if e.status == "WRONG" or not re.fullmatch(DISPUTED, e.name)] == []
    assert sum(each.status == "passed" for each in outcomes) >= 0.9 * len(outcomes) > 1500

    # No second opinion excuses a wrong value.
    (answer,) = answers([CACHE / "test_abs"])
    answer["outputs"][0]["values"] = "-" + answer["outputs"][0]["values"]
    assert judge(CACHE / "test_abs", answer, [1e-3, 1e-7]).status == "WRONG"


@pytest.mark.parametrize("change", [{"shape": [1, 2]}, {"type": "float64"}, {"values": "1 nan"}])
def test_shapes_types_and_values_are_all_compared(change):
    output, expected = {"type": "float32", "shape": [2], "values": "1 2"}, np.float32([1, 2])
    assert difference(output, expected, 1e-3, 0) is None
    assert difference(output | change, expected, 1e-3, 0)
