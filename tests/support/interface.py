"""The names that users' programs rely on (docs/stability.md): today's, and those of each release.

Each `of_` function gives sets of names by topic. The first words of a topic are its kind.
"""

import dataclasses
import inspect
import json
import re
from collections import defaultdict

import opblame as package
from opblame import _options

from support.pages import DOCS, PAGES, code_words, prose
from support.program import ROOT, opblame
from support.reports import entries

RELEASES = sorted(path.parent for path in (ROOT / "tests" / "releases").glob("*/names.json"))
TYPES = {bool: "bool", int: "number", float: "number", str: "text", list: "list", dict: "object"}
# Their values are words of the command line or of other reports.
CATALOGUES = {(".backends", "name"), (".causes", "cause")}


def lost(kind, today):
    """What a release had of this kind, and `today` lacks."""
    released = [
        (release.name, topic, name)
        for release in RELEASES
        for topic, names in json.loads((release / "names.json").read_text()).items()
        if f"{topic} ".startswith(f"{kind} ")
        for name in names.split()
    ]
    return [entry for entry in released if not has(today.get(entry[1], ()), entry[2])]


def has(names, name):
    """A key that is null here, or was then, has no type to compare."""
    key, colon, _ = name.partition(":")
    return name in names or key in names or (not colon and key in {n.split(":")[0] for n in names})


def commands():
    return re.findall(r"(?m)^  (\w+)  +\w", opblame("--help").stdout)


def options(command):
    """Each spelling, with `=` if it takes a value."""
    rows = re.findall(r"(?m)^  (?:(-\w),|   ) (--\S+)( \S)?", opblame("help", command).stdout)
    return {name + "=" * bool(value) for *names, value in rows for name in names if name}


def of_command_line():
    return {f"option {command}": {"--help", *options(command)} for command in commands()}


def of_reports(command, reports):
    """Each key as `name:type`, or bare if it was always null."""
    types, topics = defaultdict(set), defaultdict(set)
    for path, key, value in entries(reports):
        types[path, key] |= {TYPES[type(value)]} if value is not None else set()
        if (path, key) in CATALOGUES or key == "profiles":
            topics[f"json {command} {path}.{key} values"] |= (
                {*value} if key == "profiles" else {value}
            )
    for (path, key), seen in types.items():
        topics[f"json {command} {path or '.'}"] |= {f"{key}:{name}" for name in seen} or {key}
    return topics


def keywords(function):
    group = re.fullmatch(r"Unpack\[_options\.(\w+)\]", function.__annotations__["options"])[1]
    named = set(inspect.signature(function).parameters) - {"options"}
    return named | set(getattr(_options, group).__annotations__)


def of_function(function):
    """Its keywords, and the positions of its operands; `?` says that one may be left out."""
    names = keywords(function)
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            names.add(f"{position}={parameter.name}")
        if parameter.default is not parameter.empty:
            names.add(f"{parameter.name}?")
    return names


def of_class(kind):
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    names = {*vars(kind), *kind.__annotations__, *(field.name for field in fields)}
    return {name for name in names if not name.startswith("_")}


def of_python():
    exported = {name: getattr(package, name) for name in package.__all__}
    return {
        f"python {name}": (of_class if inspect.isclass(thing) else of_function)(thing)
        for name, thing in exported.items()
    }


def of_header():
    text = (ROOT / "include" / "opblame_dump.h").read_text()
    names = re.findall(r"(?i)\bopblame_(?!private)\w+(?: = \d+)?", text)
    return {"header": {name.replace(" ", "") for name in names}}


def quoted_words():
    sources = "".join(path.read_text() for path in (ROOT / "src").rglob("*.[ch]"))
    return set(re.findall(r'(?<=")\w+(?=")', sources))


def rare_words():
    """Keys and values that few runs give, backends' options and variables, by the manual."""
    keys = re.findall(r"\b(\w+)=", prose(DOCS / "backends.md") + prose(DOCS / "dumps.md"))
    variables = re.findall(r"OPBLAME_\w+", "".join(map(prose, PAGES)))
    return {"word": {*code_words(DOCS / "report.md"), *keys, *variables} & quoted_words()}
