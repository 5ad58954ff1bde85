"""From Python's values to the words of a command line, and to the files that these name."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable, Mapping
from itertools import count, groupby
from numbers import Number
from pathlib import Path
from typing import Any

_BYTES = (bytes, bytearray, memoryview)


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _is_array(value: object) -> bool:
    """Anything that NumPy takes as one array, plain numbers and their nested lists included."""
    while isinstance(value, list | tuple) and value:
        value = value[0]
        if getattr(value, "ndim", 0):
            return False
    return isinstance(value, Number) or hasattr(value, "__array__")


def _path(value: Any) -> str:
    path = os.fsdecode(value)
    return "./-" if path == "-" else path  # the program takes "-" for a standard stream


def _several(value: Any) -> list[Any]:
    return [value] if is_path(value) or isinstance(value, _BYTES) else list(value)


def _by_name(samples: list[Any]) -> dict[str, list[Any]]:
    for number, sample in enumerate(samples):
        if not isinstance(sample, Mapping) or sample.keys() != samples[0].keys():
            raise ValueError(f"inputs: sample {number} does not have the names of sample 0")
    return {name: [sample[name] for sample in samples] for name in samples[0]}


class Arguments:
    """Makes words, and keeps in `folder` the values that the program must read from files."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._numbers = count(1)

    def _new(self, name: str) -> Path:
        path = self._folder / name
        while path.exists():
            path = self._folder / f"{next(self._numbers)}-{name}"
        return path

    def model(self, model: Any) -> str:
        if is_path(model):
            return _path(model)
        if not isinstance(model, _BYTES):
            raise TypeError(f"a model is a path or its file's bytes, not {type(model).__name__}")
        path = self._new("model")
        path.write_bytes(model)
        return str(path)

    def models(self, models: Any) -> list[str]:
        return [] if models is None else [self.model(model) for model in _several(models)]

    def _array(self, value: Any, path: Path) -> str:
        import numpy as np  # here, so that the command starts without it

        array = np.asarray(value)
        if array.dtype.type.__module__ == "ml_dtypes":  # .npy has no bfloat16 or int4
            array = array.astype(np.int8 if "int" in array.dtype.name else np.float32)
        if array.dtype.kind not in "biuf":
            raise TypeError(f"an array must hold real numbers or booleans, not {array.dtype}")
        np.save(path, array, allow_pickle=False)
        return str(path)

    def _inputs(self, inputs: Any) -> list[str]:
        if is_path(inputs):
            return [_path(inputs)]
        if isinstance(inputs, Mapping):
            paths = [f"{name}={path}" for name in inputs for path in self._inputs(inputs[name])]
        elif _is_array(inputs):
            paths = [self._array(inputs, self._new("your-array.npy"))]
        elif isinstance(inputs, Iterable) and not isinstance(inputs, _BYTES):
            paths = self._samples(iter(inputs))
        else:
            raise TypeError(
                f"inputs are arrays, paths, lists or dicts, not {type(inputs).__name__}"
            )
        if not paths:  # the program would generate some, and seem to have checked the caller's
            raise ValueError("inputs holds no samples; leave it out to have some generated")
        return paths

    def _samples(self, samples: Iterable[Any]) -> list[str]:
        paths: list[str] = []
        for kind, run in groupby(samples, _kind_of_sample):
            if kind is Path:
                paths += map(_path, run)
            elif kind is Mapping:
                paths += self._inputs(_by_name(list(run)))
            else:  # one word however many there are, since a command line has a limit
                folder = self._new("your-arrays")
                folder.mkdir()
                for number, sample in enumerate(run):
                    self._array(_only_array(sample), folder / f"sample-{number}.npy")
                paths.append(str(folder))
        return paths

    def _labels(self, labels: Any) -> str:
        if is_path(labels):
            return _path(labels)
        labels = list(labels)
        if not all(isinstance(label, str) for label in labels):
            return self._array(labels, self._new("labels.npy"))
        path = self._new("labels.txt")
        path.write_text("".join(" ".join(label.split()) + "\n" for label in labels), "utf-8")
        return str(path)

    def option(self, keyword: str, value: Any) -> list[str]:
        name = {"inputs": "input", "class_names": "labels"}.get(keyword, keyword).replace("_", "-")
        if value is None or value is False:
            return []
        if value is True:
            return [f"--{name}"]
        return [f"--{name}={text}" for text in self._values(keyword, value)]

    def _values(self, keyword: str, value: Any) -> list[str]:
        match keyword:
            case "inputs":
                return self._inputs(value)
            case "labels" | "class_names":
                return [self._labels(value)]
            case "ref_model":
                return [self.model(value)]
            case "on" | "logs":
                return [_path(item) for item in _several(value)]
            case "shape" if isinstance(value, Mapping):
                return [f"{name}={_joined(shape, 'x')}" for name, shape in value.items()]
            case "shape":
                return [_joined(value, "x")]
            case "mean" | "scale":
                return [_joined(value, ",")]
            case "launcher" | "ref_launcher" if not isinstance(value, str):
                return [shlex.join(map(os.fsdecode, _several(value)))]
            case _:
                return [_path(value) if is_path(value) else str(value)]


def _kind_of_sample(sample: object) -> type | None:
    return Path if is_path(sample) else Mapping if isinstance(sample, Mapping) else None


def _only_array(sample: Any) -> Any:
    """A converter's representative data set gives each sample as a list of its inputs."""
    if _is_array(sample) or not isinstance(sample, list | tuple):
        return sample
    if len(sample) != 1:
        raise ValueError("inputs: give a sample of several arrays as a dict, keyed by input name")
    return sample[0]


def _joined(value: Any, separator: str) -> str:
    is_one = isinstance(value, str | Number)
    return str(value) if is_one else separator.join(map(str, value))
