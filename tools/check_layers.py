"""Fails if a C file includes a header that does not lie below it (docs/architecture.md)."""

import posixpath
import re
import sys
from collections.abc import Iterator
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1] / "src"

# What each folder may include, besides its own files.
BELOW = {
    "base": [],
    "graph": ["base"],
    "formats": ["base", "graph"],
    "oracle": ["base", "graph"],
    "report": ["base", "graph"],
    "data": ["base", "graph", "formats", "oracle"],
    "backend": ["base", "graph", "formats", "oracle"],
    "analysis": ["base", "graph", "formats", "oracle", "report", "data", "backend"],
    "cli": ["base", "graph", "formats", "oracle", "report", "data", "backend", "analysis"],
}

# These are used through the headers of the folder above, except by the folders listed.
PRIVATE = {
    "formats/onnx": ["formats/onnx"],
    "formats/tflite": ["formats/tflite"],
    "oracle/simd": ["oracle"],
    "backend/device": ["backend", "cli"],
    "data/vendor": ["data"],
    "analysis/fix": ["analysis/fix", "cli"],
    "analysis/reduce": ["analysis/reduce", "cli"],
    "analysis/survey": ["analysis/survey", "analysis/fix", "cli"],
    "analysis/twin": ["analysis/twin", "analysis/views", "cli"],
}

# TFLM's layer dump is a FlatBuffer too, though no model.
PUBLIC = {"formats/tflite/flatbuffer.h"}


def is_in(path: str, folders: list[str]) -> bool:
    return any(path.startswith(folder + "/") for folder in folders)


def may_include(source: str, header: str) -> bool:
    layer = source.split("/")[0]
    if "/" in header and not is_in(header, [layer, *BELOW[layer]]):
        return False
    return header in PUBLIC or all(
        is_in(source, users) for folder, users in PRIVATE.items() if is_in(header, [folder])
    )


def violations(root: Path) -> Iterator[str]:
    for path in sorted(root.rglob("*.[ch]")):
        source = path.relative_to(root).as_posix()
        for header in re.findall(r'^#include "([^"]+)"', path.read_text(), re.MULTILINE):
            if not may_include(source, posixpath.normpath(header)):
                yield f"src/{source} may not include {header}"


if __name__ == "__main__":
    sys.exit("\n".join(violations(SOURCE)) or None)
