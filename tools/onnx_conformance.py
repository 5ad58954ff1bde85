"""Holds the oracle against the onnx package's node conformance cases on numeric tensors.

A case is disputed, and not passed, if the oracle misses the expected values but agrees, within the
case's own tolerance, with another implementation that runs the same graph.

Needs a build with -DOPBLAME_TESTS=ON; $OPBLAME names its program. Exits with 1 on a wrong value.
"""

import argparse
import contextlib
import json
import os
import re
import subprocess
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("OPBLAME", ROOT / "build" / "opblame")).parent
CACHE = ROOT / "build" / f"onnx-cases-{onnx.__version__}"
RANDOM_OPS = re.compile("Random|Bernoulli|Multinomial")


@dataclass
class Outcome:
    name: str
    status: str  # passed, unsupported, disputed or WRONG
    detail: str = ""
    missing_ops: tuple[str, ...] = ()


def is_counted(case: Any) -> bool:
    """On numeric tensors, and neither training nor random."""
    graph = case.model.graph
    types = [value.type.tensor_type.elem_type for value in [*graph.input, *graph.output]]
    return not (
        {onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING} & set(types)
        or "training" in case.name
        or any("training" in node.domain or RANDOM_OPS.match(node.op_type) for node in graph.node)
    )


def write_cases(folder: Path) -> None:
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    tolerances = {}
    for case in filter(is_counted, cases):
        assert case.model and case.data_sets
        (folder / case.name).mkdir()
        (folder / case.name / "model.onnx").write_bytes(case.model.SerializeToString())
        for role, values in zip(("input", "output"), case.data_sets[0], strict=True):
            for index, value in enumerate(values):
                is_proto = isinstance(value, onnx.TensorProto)
                tensor: Any = value if is_proto else numpy_helper.from_array(np.asarray(value))
                (folder / case.name / f"{role}_{index}.pb").write_bytes(tensor.SerializeToString())
        tolerances[case.name] = (case.rtol, case.atol)
    (folder / "tolerances.json").write_text(json.dumps(tolerances))


def cached_tolerances(cache: Path) -> dict[str, list[float]]:
    if not cache.exists():
        cache.parent.mkdir(parents=True, exist_ok=True)
        partial = Path(tempfile.mkdtemp(dir=cache.parent))
        write_cases(partial)
        partial.rename(cache)
    tolerances: dict[str, list[float]] = json.loads((cache / "tolerances.json").read_text())
    return tolerances


def answers(folders: list[Path]) -> Iterator[dict[str, Any]]:
    """One for each case. The driver starts again after a case that kills it."""
    while folders:
        done = subprocess.run(
            [BUILD / "tests" / "conformance_driver"],
            input="".join(f"{folder}\n" for folder in folders),
            capture_output=True,
            text=True,
        )
        lines = done.stdout.split("\n")[:-1]
        yield from map(json.loads, lines)
        if len(lines) < len(folders):
            yield {"error": f"the driver ended with {done.returncode}: {done.stderr[:2000]}"}
        elif done.returncode:
            raise RuntimeError(done.stderr)
        folders = folders[len(lines) + 1 :]


def difference(output: dict[str, Any], expected: Any, rtol: float, atol: float) -> str | None:
    if tuple(output["shape"]) != expected.shape:
        return f"shape {output['shape']}, not {list(expected.shape)}"
    # Integers narrower than a byte are held in one.
    if output["type"] != re.sub(r"int[24]$", "int8", expected.dtype.name):
        return f"type {output['type']}, not {expected.dtype.name}"
    if expected.dtype.name == "bfloat16":
        rtol = max(rtol, 2**-6)  # as in onnx's own test runner
    if "float" in expected.dtype.name:
        actual, wanted = np.array(output["values"].split(), float), expected.astype(float).ravel()
        close = np.isclose(actual, wanted, rtol, atol, equal_nan=True)
    else:
        actual = np.array(output["values"].split(), np.int64)
        wanted = expected.astype(np.int64).ravel()
        close = actual == wanted
    if close.all():
        return None
    at = int(np.argmin(close))
    return f"{(~close).sum()} of {close.size} differ; [{at}] is {actual[at]}, not {wanted[at]}"


def second_opinions(folder: Path) -> Iterator[tuple[str, Any]]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime
    from onnx.reference import ReferenceEvaluator

    model = onnx.load(folder / "model.onnx")
    inputs = {
        value.name: numpy_helper.to_array(onnx.load_tensor(folder / f"input_{index}.pb"))
        for index, value in enumerate(model.graph.input)
    }
    wide = {name: x.astype(float) if x.dtype.kind == "f" else x for name, x in inputs.items()}
    onnxruntime.set_default_logger_severity(4)
    for name, load, feeds in [
        ("onnx's evaluator", ReferenceEvaluator, inputs),
        ("onnx's evaluator in float64", ReferenceEvaluator, wide),
        ("ONNX Runtime", onnxruntime.InferenceSession, inputs),
    ]:
        with contextlib.suppress(Exception):  # one that can't run the case has no opinion
            yield name, load(model.SerializeToString()).run(None, feeds)


def judge(folder: Path, answer: dict[str, Any], tolerance: list[float]) -> Outcome:
    if "unsupported" in answer:
        last_op = re.findall(r"op \d+ \((\w+)\)", answer["unsupported"])[-1:]
        missing = tuple(sorted(set(answer["missing"] or last_op)))
        return Outcome(folder.name, "unsupported", answer["unsupported"], missing)
    if "error" in answer:
        return Outcome(folder.name, "WRONG", answer["error"])
    expected = [
        numpy_helper.to_array(onnx.load_tensor(folder / f"output_{index}.pb"))
        for index in range(len(answer["outputs"]))
    ]

    def problems(arrays: list[Any]) -> str:
        triples = zip(answer["outputs"], arrays, expected, strict=True)
        found = [difference(out, x.astype(like.dtype), *tolerance) for out, x, like in triples]
        return "; ".join(f"output {index}: {text}" for index, text in enumerate(found) if text)

    if not (detail := problems(expected)):
        return Outcome(folder.name, "passed")
    for name, arrays in second_opinions(folder):
        if not problems(arrays):
            return Outcome(folder.name, "disputed", f"{detail}; {name} agrees with the oracle")
    return Outcome(folder.name, "WRONG", detail)


def run_cases(pattern: str = "", cache: Path = CACHE) -> list[Outcome]:
    tolerances = cached_tolerances(cache)
    folders = [cache / name for name in sorted(tolerances) if re.search(pattern, name)]
    pairs = zip(folders, answers(folders), strict=True)
    return [judge(folder, answer, tolerances[folder.name]) for folder, answer in pairs]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for names")
    parser.add_argument("-v", "--verbose", action="store_true", help="list all that don't pass")
    parser.add_argument("--cache", type=Path, default=CACHE, help="where the cases are kept")
    options = parser.parse_args()
    outcomes = run_cases(options.pattern, options.cache)
    for each in outcomes:
        if each.status == "WRONG" or (options.verbose and each.status != "passed"):
            print(f"{each.status} {each.name}: {each.detail}")
    missing = Counter(op for each in outcomes for op in each.missing_ops)
    if missing:
        print("missing ops or forms:", ", ".join(f"{op} ({n})" for op, n in missing.most_common()))
    counts = Counter(each.status for each in outcomes)
    print(
        f"{counts['passed']} of {len(outcomes)} passed"
        f" ({counts['passed'] / max(len(outcomes), 1):.1%}),"
        f" {counts['unsupported']} unsupported, {counts['disputed']} disputed,"
        f" {counts['WRONG']} WRONG"
    )
    return int(counts["WRONG"] > 0 or not outcomes)


if __name__ == "__main__":
    raise SystemExit(main())
