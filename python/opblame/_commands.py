"""A function for each command."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _options, _program
from ._arguments import Arguments, is_path
from ._options import Model
from ._result import Result

if TYPE_CHECKING:
    from typing_extensions import Unpack


def diff(model: Model, *, on: str, **options: Unpack[_options.Diff]) -> Result:
    """Finds the op where the backend `on` parts from `ref` (the oracle), and why.

    `model` is a path or bytes. `inputs` is an array or a stack of them, a path, a list of
    those, a dict by input name, or a list of such dicts; left out, some are generated.
    The other keywords are the options of `opblame help diff`, with `_` for `-`.
    """
    return _run("diff", [model], _options.Diff, options, on=on)


def record(
    model: Model, *, on: str, output: _options.Path, **options: Unpack[_options.Record]
) -> Result:
    """Captures a backend's tensors in the trace `output`, for `diff(on="dump:PATH")`."""
    return _run("record", [model], _options.Record, options, on=on, output=output)


def reduce(
    model: Model, *, on: str, output: _options.Path, **options: Unpack[_options.Reduce]
) -> Result:
    """Writes the smallest model and input that still fail to the new folder `output`."""
    return _run("reduce", [model], _options.Reduce, options, on=on, output=output)


def fix(model: Model, *, on: str, output: _options.Path, **options: Unpack[_options.Fix]) -> Result:
    """Rewrites a model around a backend's faults, verifies it there, and writes it to `output`."""
    return _run("fix", [model], _options.Fix, options, on=on, output=output)


def quant(float_model: Model, quant_model: Model, **options: Unpack[_options.Quant]) -> Result:
    """Finds where quantisation loses accuracy, and what would restore it.

    `labels` has each sample's class and `class_names` each class's name, as a path or a list.
    """
    return _run("quant", [float_model, quant_model], _options.Quant, options)


def place(model: Model | None = None, **options: Unpack[_options.Place]) -> Result:
    """Says what runs on an accelerator, by asking it (`on`), by its `rules`, or from a `log`."""
    return _run("place", model, _options.Place, options)


def survey(
    models: Model | Iterable[Model] | None = None, **options: Unpack[_options.Survey]
) -> Result:
    """Picks the fastest correct one of the backends `on`, for each model; or compares `logs`."""
    return _run("survey", models, _options.Survey, options)


def inspect(model: Model, **options: Unpack[_options.Output]) -> Result:
    """Shows a model's inputs, outputs and ops."""
    return _run("inspect", [model], _options.Output, options)


def backends(place: str | None = None, **options: Unpack[_options.Output]) -> Result:
    """Lists the runtimes found here, or at a `place` such as "@ssh://HOST" or "@adb"."""
    return _run("backends", place, _options.Output, options)


def explain(cause: str | None = None, **options: Unpack[_options.Output]) -> Result:
    """Says what a cause is, how it is proven and what to do; or lists the causes."""
    return _run("explain", cause, _options.Output, options)


def _check_keywords(command: str, given: Iterable[str], known: Iterable[str]) -> None:
    for keyword in given:
        if keyword not in known:
            near = "".join(
                f"; did you mean {name!r}?" for name in get_close_matches(keyword, known, 1)
            )
            raise TypeError(f"{command}() got an unexpected keyword argument {keyword!r}{near}")


def _run(
    command: str, operands: Any, keywords: type, options: Mapping[str, Any], **required: Any
) -> Result:
    __tracebackhide__ = True
    _check_keywords(command, options, keywords.__annotations__)
    options = {**options, **required}
    with tempfile.TemporaryDirectory(prefix="opblame-") as name:
        folder = Path(name)
        report = folder / "report.json"
        page = options.pop("html", None)
        if not is_path(page):
            has_page = "html" in keywords.__annotations__ and page is not False
            page = folder / "report.html" if has_page else None
        if page is None:
            options.pop("html_no_tensors", None)

        arguments = Arguments(folder)
        operand_words = arguments.models(operands)
        words = [command]
        for keyword, value in {**options, "json": report, "html": page}.items():
            words += arguments.option(keyword, value)
        status = _program.run([*words, "--", *operand_words], folder)

        def read(path: Path) -> str:
            # The folder will be gone, so only the names of the files in it say anything.
            return path.read_text("utf-8", "replace").replace(f"{folder}/", "")

        if status not in _program.VERDICT_STATUSES or not report.exists():
            raise _program.failure(status, read(folder / "stderr"))
        return Result(
            exit_status=status,
            json=json.loads(read(report)),
            text=read(folder / "stdout"),
            html=Path(page).read_text("utf-8") if page else None,
            log=read(folder / "stderr"),
        )
