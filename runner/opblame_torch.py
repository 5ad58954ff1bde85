"""Runs a PyTorch module for opblame, and sends back its layers. See docs/two-models.md.

Usage: python opblame_torch.py FILE.py [NAME]

It uses the framing of docs/runner-protocol.md. After the hello comes `loaded`, unasked. Each `run`
has a `name` for each input. Its answer has, for each layer in call order, a `layer` (the name), its
`kind`, a `source` (the index of an earlier layer) for each that it reads, and its `value`; then a
`result` (a layer's index) and its `name` for each output. The first layers are the inputs.
"""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import os
import runpy
import sys
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

sys.dont_write_bytecode = True  # neither beside this program nor beside the user's file

import opblame_runner as wire  # noqa: E402

Fields = list[tuple[str, Any]]
FILE_FORM = "the file needs a function that takes no arguments and returns the torch.nn.Module"


class UsageError(Exception):
    """Its arguments are the message and the hint."""


def needs_no_arguments(function: Any) -> bool:
    try:
        inspect.signature(function).bind()
    except (TypeError, ValueError):
        return False
    return True


def pick_name(torch: Any, path: str, names: dict[str, Any]) -> str:
    """A function of the file itself; failing that, a module that it holds, or a class of one."""
    own = {
        name: value
        for name, value in names.items()
        if getattr(value, "__module__", None) == names["__name__"] and not name.startswith("_")
    }
    functions = [n for n, v in own.items() if inspect.isfunction(v) and needs_no_arguments(v)]
    modules = [n for n, v in names.items() if isinstance(v, torch.nn.Module)]
    classes = [
        name
        for name, value in own.items()
        if inspect.isclass(value) and issubclass(value, torch.nn.Module)
        if needs_no_arguments(value)
    ]
    choices = [name for name in functions if name != "main"] or modules or functions or classes
    if not choices:
        raise UsageError(f"{path} has nothing that gives a module", FILE_FORM)
    if len(choices) > 1:
        message = f"{path} has several ways to a module: {', '.join(choices)}"
        raise UsageError(message, f"pick one, as in torch:{path}:{choices[0]}")
    return choices[0]


def load_module(torch: Any, path: str, name: str) -> Any:
    sys.argv = [path]
    sys.path.insert(0, str(Path(path).resolve().parent))
    torch.manual_seed(0)
    names = runpy.run_path(path, run_name=Path(path).stem)
    name = name or pick_name(torch, path, names)
    if name not in names:
        raise UsageError(f"{path} does not define '{name}'", FILE_FORM)
    module = names[name]
    if not isinstance(module, torch.nn.Module) and callable(module):
        if not needs_no_arguments(module):
            raise UsageError(f"{name}() needs arguments", FILE_FORM)
        module = module()
    if not isinstance(module, torch.nn.Module):
        raise UsageError(f"{name} gives a {type(module).__name__}, not a module", FILE_FORM)
    with contextlib.suppress(NotImplementedError):  # torch.export has fixed the mode already
        module.eval()
    return module


def tensors_in(torch: Any, value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each tensor of a nest of containers, with the keys that lead to it."""
    if isinstance(value, torch.Tensor):
        yield path, value
        return
    items: Any = ()
    if isinstance(value, Mapping):
        items = value.items()
    elif isinstance(value, (tuple, list)):
        items = zip(getattr(value, "_fields", range(len(value))), value)  # noqa: B905
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        items = [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    for key, item in items:
        yield from tensors_in(torch, item, f"{path}.{key}" if path else str(key))


@dataclasses.dataclass
class Layer:
    name: str
    kind: str
    sources: list[int]
    value: Fields
    tensor: Any  # kept, so that no other tensor gets its id
    version: int | None  # a tensor made in inference mode has none
    has_own_name: bool = False


class Capture:
    """One run's layers: the results of modules, and of the torch functions in and between them."""

    def __init__(self, torch: Any) -> None:
        self.torch = torch
        self.layers: list[Layer] = []
        self.latest: dict[int, int] = {}  # by a tensor's id
        self.scopes: list[tuple[str, int, list[int]]] = []  # name, first layer, sources
        self.calls: dict[str, int] = {}
        self.is_paused = False

    def find(self, value: Any) -> list[int]:
        found = (self.latest.get(id(tensor)) for _, tensor in tensors_in(self.torch, value))
        return [index for index in found if index is not None]

    def keep(self, tensor: Any, name: str, kind: str, sources: list[int]) -> int | None:
        """Copies the values at once, since a later op may overwrite them in place."""
        was_paused, self.is_paused = self.is_paused, True
        try:
            index = self.latest.get(id(tensor))
            version = None if tensor.is_inference() else tensor._version
            if index is not None and version is not None and self.layers[index].version == version:
                return index
            is_dense = tensor.layout == self.torch.strided and not tensor.is_nested
            if not is_dense or tensor.is_complex() or tensor.is_meta or tensor.dim() > 8:
                return None
            values = tensor.dequantize() if tensor.is_quantized else tensor.detach()
            if values.is_floating_point() and values.element_size() < 4:
                values = values.float()
            fields = wire.encode_arrays([values.cpu().numpy()], "value")
            if index is not None and version is None and self.layers[index].value == fields:
                return index
            self.layers.append(Layer(name, kind, sources, fields, tensor, version))
            self.latest[id(tensor)] = len(self.layers) - 1
            return len(self.layers) - 1
        finally:
            self.is_paused = was_paused

    def function_returned(self, function: Any, sources: list[int], result: Any) -> None:
        kind = getattr(function, "__name__", "function").strip("_")
        kind = "attribute" if kind == "get" else kind
        scope = self.scopes[-1][0] if self.scopes else ""
        for _, tensor in tensors_in(self.torch, result):
            self.keep(tensor, f"{scope}:{kind}" if scope else kind, kind, sources)

    def enter(self, name: str, arguments: Any) -> None:
        count = self.calls[name] = self.calls.get(name, 0) + 1
        label = name if count == 1 else f"{name}#{count}"
        self.scopes.append((label, len(self.layers), self.find(arguments)))

    def leave(self, module: Any, result: Any) -> None:
        """The innermost module that gives a tensor names it."""
        name, first, sources = self.scopes.pop()
        settings = " ".join(module.extra_repr().split())[:300]
        kind = type(module).__name__ + (f"({settings})" if settings else "")
        for path, tensor in tensors_in(self.torch, result):
            index = self.keep(tensor, name, kind, sources)
            if index is not None and index >= first and not self.layers[index].has_own_name:
                layer = self.layers[index]
                layer.name = f"{name}[{path}]" if path else name
                layer.kind, layer.has_own_name = kind, True

    def hook(self, root: Any) -> list[Any]:
        """TorchScript takes no hooks, and shows only its results."""
        return [
            handle
            for name, module in root.named_modules()
            if name and not isinstance(module, self.torch.jit.ScriptModule)
            for handle in (
                module.register_forward_pre_hook(
                    lambda _, args, kwargs, name=name: self.enter(name, (args, kwargs)),
                    with_kwargs=True,
                ),
                module.register_forward_hook(lambda own, _, result: self.leave(own, result)),
            )
        ]

    def watch_functions(self) -> Any:
        def call(_: Any, function: Any, __: Any, args: Any = (), kwargs: Any = None) -> Any:
            sources = [] if self.is_paused else self.find((args, kwargs))
            result = function(*args, **(kwargs or {}))
            if sources:
                changed = args[0] if function is self.torch.Tensor.__setitem__ else result
                self.function_returned(function, sources, changed)
            return result

        base = self.torch.overrides.TorchFunctionMode
        return type("Watch", (base,), {"__torch_function__": call})()


def bind(module: Any, names: list[str], tensors: list[Any]) -> tuple[list[Any], dict[str, Any]]:
    """An input that is named like a parameter goes to it; the others fill the rest in order."""
    try:
        parameters = list(inspect.signature(module.forward).parameters.values())
    except ValueError:  # TorchScript
        return tensors, {}
    known = [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    kinds = {parameter.kind for parameter in parameters}
    pairs = list(zip(names, tensors))  # noqa: B905
    keywords = {name: tensor for name, tensor in pairs if name in known}
    rest = [(name, tensor) for name, tensor in pairs if name not in known]
    if not keywords and kinds & {
        inspect.Parameter.VAR_POSITIONAL,
        inspect.Parameter.POSITIONAL_ONLY,
    }:
        return tensors, {}
    free = [name for name in known if name not in keywords]
    for name, tensor in rest:
        keywords[free.pop(0) if free else name] = tensor
    return [], keywords


def run(torch: Any, module: Any, request: Fields) -> Fields:
    names = [os.fsdecode(value) for field, value in request if field == "name"]
    like = next((p for p in module.parameters() if p.is_floating_point()), None)
    tensors = [torch.from_numpy(array) for array in wire.decode_arrays(request, "input")]
    if like is not None:
        tensors = [t.to(like) if t.is_floating_point() else t.to(like.device) for t in tensors]
    capture = Capture(torch)
    inputs = [capture.keep(t, names[i], "input", []) or 0 for i, t in enumerate(tensors)]
    args, keywords = bind(module, names, tensors)
    handles = capture.hook(module)
    try:
        with torch.no_grad(), capture.watch_functions():
            result = module(*args, **keywords)
    finally:
        for handle in handles:
            handle.remove()
    results: Fields = []
    for path, tensor in tensors_in(torch, result):
        index = capture.keep(tensor, path or "output", type(module).__name__, inputs)
        if index is not None:
            results += [("result", index), ("name", path or "output")]
    if not results:
        hint = "have it return tensors, or tuples, lists or dicts of them"
        raise UsageError(f"the module returns a {type(result).__name__} with no tensor in it", hint)
    fields: Fields = []
    for layer in capture.layers:
        fields += [("layer", layer.name), ("kind", layer.kind)]
        fields += [("source", index) for index in dict.fromkeys(layer.sources)] + layer.value
    return fields + results


def describe(torch: Any, module: Any) -> Fields:
    dtypes = {tensor.dtype for tensor in module.parameters()}
    is_quantized = any(".quantized" in type(part).__module__ for part in module.modules())
    precision = "bf16" if torch.bfloat16 in dtypes else "fp16" if torch.float16 in dtypes else ""
    return [("precision", "integer" if is_quantized else precision)]


def failure(error: BaseException, activity: str) -> Fields:
    """The log is the part of the traceback that lies in neither this runner nor PyTorch."""
    if isinstance(error, UsageError):
        return [("message", error.args[0]), ("hint", error.args[1])]
    ours = (__file__, runpy.__file__, "<frozen", str(Path(sys.modules["torch"].__path__[0])) + "/")
    frames = traceback.extract_tb(error.__traceback__)
    log = traceback.format_list([f for f in frames if not f.filename.startswith(ours)][-4:])
    text = " ".join(f"{type(error).__name__}: {error}".split())[:1000]
    return [("message", f"{activity} raised {text}"), ("log", "".join(log)[-4000:])]


def serve(requests: BinaryIO, answers: BinaryIO, path: str, name: str) -> None:
    hello: Fields = [("protocol", wire.PROTOCOL)]
    try:
        import numpy  # noqa: F401
        import torch
    except Exception as error:  # a broken installation raises more than ImportError
        lack = f"{sys.executable} can't import PyTorch and NumPy: {wire.tidy(error)}"
        wire.write_message(answers, "opblame-hello", [*hello, ("missing", lack)])
        return
    hello += [("version", torch.__version__), ("location", sys.executable)]
    wire.write_message(answers, "opblame-hello", hello)
    torch.backends.cudnn.allow_tf32 = False  # a reference computes in its own type
    try:
        module = load_module(torch, path, name)
    except (Exception, SystemExit) as error:
        wire.write_message(answers, "error", failure(error, "loading it"))
        return
    wire.write_message(answers, "loaded", describe(torch, module))
    while (request := wire.read_message(requests))[0]:
        try:
            torch.set_num_threads(int(dict(request[1])["threads"]))
            answer = "layers", run(torch, module, request[1])
        except (Exception, SystemExit) as error:
            answer = "error", failure(error, "the module")
        wire.write_message(answers, *answer)


def main(arguments: list[str]) -> None:
    if not 1 <= len(arguments) <= 2:
        sys.exit(__doc__)
    answers, requests = wire.claim_stdout(), os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    sys.stdout = sys.stderr  # which holds no line back
    serve(requests, answers, arguments[0], "".join(arguments[1:]))


if __name__ == "__main__":
    main(sys.argv[1:])
