"""The rows of the table. Each prints what it measures, and yields its figures."""

import operator
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from bench.speed import large_models, long_models
from bench.speed.measure import MEGABYTE, Cost, Invalid, measure, measure_success
from bench.speed.workplace import CORPUS, PHOTOS, Workplace

MOBILENET = CORPUS / "tflite" / "mobilenet_v2_int8_perchannel.tflite"
DEEPLAB = CORPUS / "tflite" / "deeplabv3_f32.tflite"
ULTRAFACE = CORPUS / "onnx" / "ultraface_rfb320.onnx"
PEERS = Path(__file__).with_name("peers")
BOUNDS = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}
FLAT = 1.25  # each sample keeps its hashes and its rank, and nothing of its tensors


@dataclass
class Figure:
    work: str
    ratio: float
    bound: str | None = None  # a key of BOUNDS; None if it is only reported
    target: float = 0

    @property
    def is_met(self) -> bool:
        return self.bound is None or BOUNDS[self.bound](self.ratio, self.target)


def show(who: str, cost: Cost) -> Cost:
    print(f"  {who}: {cost}", flush=True)
    return cost


def best_runs(place: Workplace, commands: dict[str, list[object]]) -> list[float]:
    """Of programs that print the CPU seconds of each run."""
    turns = place.in_turn(*(partial(measure_success, command) for command in commands.values()))
    best = [min(float(word) for cost in costs for word in cost.output.split()) for costs in turns]
    for who, seconds in zip(commands, best, strict=True):
        print(f"  {who}: {seconds * 1000:.1f} ms a run", flush=True)
    return best


def litert_alone(model: Path, kernels: str, stack: Path) -> list[object]:
    return [sys.executable, PEERS / "litert_alone.py", model, kernels, stack]


def oracle_alone(place: Workplace, *arguments: object) -> list[object]:
    return [place.program.parent / "tests" / "oracle_speed_driver", *arguments]


def integer_oracle(place: Workplace) -> Iterator[Figure]:
    many, few = place.crops(50, 224, "uint8"), place.crops(3, 224, "uint8")
    commands = {
        "XNNPACK": litert_alone(MOBILENET, "xnnpack", many),
        "reference kernels": litert_alone(MOBILENET, "reference", few),
        "oracle": oracle_alone(place, MOBILENET, "xnnpack", 50),
    }
    xnnpack, _, oracle = best_runs(place, commands)
    yield Figure(
        "Oracle, int8 MobileNet v2: speed over XNNPACK's", xnnpack / oracle, "at least", 0.5
    )


def float_oracle(place: Workplace) -> Iterator[Figure]:
    stack = place.crops(5, 257, "float32")
    commands = {
        "reference kernels": litert_alone(DEEPLAB, "reference", stack),
        "oracle": oracle_alone(place, DEEPLAB, "none", 5, "bounds"),
    }
    reference, oracle = best_runs(place, commands)
    work = "Oracle with bounds, float DeepLab v3: speed over the reference kernels'"
    yield Figure(work, reference / oracle, "at least", 5)


def whole_tflite(place: Workplace) -> Iterator[Figure]:
    command = [sys.executable, PEERS / "keep_all.py", MOBILENET, PHOTOS]
    script, ours = place.fastest(
        partial(measure_success, command),
        partial(place.diff, MOBILENET, "litert:cpu", 25, "-i", PHOTOS),
    )
    show("script", script)
    show("opblame", ours)
    work = "`diff`, MobileNet v2, 25 photos: speed over the script's"
    yield Figure(work, script.wall / ours.wall, "at least", 4)


def polygraphy(place: Workplace, store: str) -> list[Cost]:
    """Saves all tensors of an unoptimised run, and compares those of an optimised one with them."""
    command = [Path(sys.executable).with_name("polygraphy"), "run", ULTRAFACE, "--onnxrt"]
    options = [*command, "--onnx-outputs", "*", "--iterations", 25]
    with tempfile.TemporaryDirectory(dir=place.folder) as folder:
        saved = Path(folder) / store
        saving = measure_success(
            [*options, "--graph-optimization-level", "ORT_DISABLE_ALL", "--save-outputs", saved]
        )
        comparing = measure([*options, "--load-outputs", saved])
    # Its default tolerance may fail a sound runtime, so its status says nothing.
    if "Accuracy Summary" not in comparing.output + comparing.errors:
        raise Invalid(
            f"Polygraphy compared nothing:\n{(comparing.output + comparing.errors)[-2000:]}"
        )
    return [show(f"Polygraphy saves {store}", saving), show("Polygraphy compares", comparing)]


def beside_polygraphy(place: Workplace, store: str, peer: str, *target: Any) -> Iterator[Figure]:
    ours = show("opblame", *place.fastest(lambda: place.diff(ULTRAFACE, "ort", 25)))
    steps = polygraphy(place, store)
    work = "`diff`, UltraFace, 25 samples"
    yield Figure(
        f"{work}: speed over {peer}", sum(step.wall for step in steps) / ours.wall, *target
    )
    peak = max(step.memory for step in steps)
    work = f"{work}: times less memory than {peer}"
    yield Figure(f"{work}, runners included", peak / ours.memory, *target)
    yield Figure(f"{work}, opblame's own", peak / ours.own_memory)


def whole_onnx(place: Workplace) -> Iterator[Figure]:
    return beside_polygraphy(place, "outputs.json", "Polygraphy", "at least", 20)


def whole_onnx_streamed(place: Workplace) -> Iterator[Figure]:
    return beside_polygraphy(place, "outputs", "Polygraphy with a file a sample")


def screening(place: Workplace) -> Iterator[Figure]:
    stack = place.crops(1000, 224, "uint8")
    alone = show("XNNPACK alone", measure_success(litert_alone(MOBILENET, "xnnpack", stack)))
    ours = show("opblame", place.diff(MOBILENET, "litert:xnnpack", 1000, "-i", stack))
    work = "Screening 1,000 samples, MobileNet v2: time over XNNPACK's alone"
    yield Figure(work, ours.wall / alone.wall, "at most", 2)


def more_samples(place: Workplace) -> Iterator[Figure]:
    subjects = {"tflite/mlperf_ic_int8.tflite": "litert:xnnpack", "onnx/mnist_opset8.onnx": "ort"}
    for name, on in subjects.items():
        few, many = (
            show(f"{name}, {count} samples", place.diff(CORPUS / name, on, count))
            for count in (1000, 10000)
        )
        work = f"10,000 samples over 1,000 on `{on}`"
        yield Figure(f"{work}: time", many.wall / few.wall, "at most", 11)
        yield Figure(f"{work}: memory", many.memory / few.memory, "at most", FLAT)


def more_ops(place: Workplace) -> Iterator[Figure]:
    formats = [
        ("tflite", long_models.write_tflite, "litert:xnnpack"),
        ("onnx", long_models.write_onnx, "ort"),
    ]
    for suffix, write, on in formats:
        models = [
            place.file(f"branching-{n}.{suffix}", partial(write, long_models.branching_steps(n)))
            for n in (2000, 20000)
        ]
        costs = place.fastest(*(partial(place.diff, model, on, 8) for model in models))
        few, many = (show(model.name, cost) for model, cost in zip(models, costs, strict=True))
        work = f"20,000 ops over 2,000 on `{on}`"
        yield Figure(f"{work}: time", many.wall / few.wall, "at most", 11)
        yield Figure(f"{work}: opblame's own CPU time", many.own_cpu / few.own_cpu)


def large_files(place: Workplace) -> Iterator[Figure]:
    tokens = ["--shape", "1x128"]
    write_apart = partial(large_models.write_bert, data_file="bert-apart.data")
    subjects: list[tuple[str, str, Callable[[Path], None], str, list[Any]]] = [
        ("BERT base in one file", "bert.onnx", large_models.write_bert, "ort", tokens),
        ("BERT base with external data", "bert-apart.onnx", write_apart, "ort", tokens),
        ("TFLite", "dense.tflite", large_models.write_dense_tflite, "litert:xnnpack", []),
    ]
    for title, name, write, on, options in subjects:
        model = place.file(name, write)
        size = sum(part.stat().st_size for part in place.folder.glob(f"{model.stem}.*"))
        cost = show(name, place.diff(model, on, 2, *options))
        work = f"{title}, {size / MEGABYTE:.0f} MB: opblame's own memory over the file's size"
        yield Figure(work, cost.own_memory / size, "under", 2)


Row = Callable[[Workplace], Iterator[Figure]]
ROWS: dict[str, Row] = {
    "int8": integer_oracle,
    "float": float_oracle,
    "script": whole_tflite,
    "polygraphy": whole_onnx,
    "screening": screening,
    "samples": more_samples,
    "ops": more_ops,
    "large": large_files,
}
EXTRA_ROWS: dict[str, Row] = {"polygraphy-streamed": whole_onnx_streamed}  # only when named
