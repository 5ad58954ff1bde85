"""The keywords that several commands share, in the groups that the program has."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias, TypedDict


class Array(Protocol):
    def __array__(self) -> Any: ...


Path: TypeAlias = str | os.PathLike[str]
Model: TypeAlias = Path | bytes | bytearray | memoryview
Inputs: TypeAlias = Path | Array | Mapping[str, Any] | Iterable[Any]
Shape: TypeAlias = str | Sequence[int]


class Output(TypedDict, total=False):
    verbose: bool


class Run(Output, total=False):
    signature: str | None
    shape: Shape | Mapping[str, Shape] | None
    threads: int | None
    memory: int | None
    timeout: float | None


class Backend(TypedDict, total=False):
    launcher: str | Sequence[str] | None


class Samples(Run, total=False):
    inputs: Inputs | None
    samples: int | None
    seed: int | None
    mean: float | str | Sequence[float] | None
    scale: float | str | Sequence[float] | None
    channels: Literal["rgb", "bgr"] | None


class Record(Samples, Backend, total=False):
    pass


class Ref(Record, total=False):
    ref: str | None
    ref_launcher: str | Sequence[str] | None
    max_judged: int | None


class Reports(TypedDict, total=False):
    html: Path | bool | None
    html_no_tensors: bool
    junit: Path | None


class Labels(TypedDict, total=False):
    labels: Path | Array | Iterable[int] | None
    class_names: Path | Iterable[str] | None


class Diff(Ref, Reports, Labels, total=False):
    ref_model: Model | None
    exact: bool
    max_flips: int | None
    node_data: Path | None


class Quant(Samples, Reports, Labels, total=False):
    effort: int | None
    max_flips: int | None
    node_data: Path | None


class Place(Samples, Backend, Reports, total=False):
    on: str | None
    rules: str | None
    log: Path | None
    max_probes: int | None
    node_data: Path | None


class Survey(Ref, Reports, total=False):
    on: str | Iterable[str] | None
    logs: Path | Iterable[Path] | None
    runs: int | None
    warmup: int | None
    max_flips: int | None
    csv: Path | None


class Fix(Record, total=False):
    budget: float | None


class Reduce(Ref, total=False):
    finding: int | None
    budget: float | None
    keep_values: bool
