"""The real Polygraphy, Model Explorer and a JUnit reader, which tools/setup.sh installs apart."""

import importlib
import json
import os
import subprocess
import sys
from unittest import mock

from support.program import ROOT, missing

FOLDER = ROOT / ".venv" / "neighbours"


def module(name):
    if not FOLDER.is_dir():
        missing(f"{FOLDER} is not there: run tools/setup.sh test")
    if str(FOLDER) not in sys.path:
        sys.path.append(str(FOLDER))
    return importlib.import_module(name)


def polygraphy(*arguments, cwd):
    module("polygraphy")
    environment = os.environ | {"PYTHONPATH": str(FOLDER), "ORT_DISABLE_TELEMETRY": "1"}
    command = [sys.executable, FOLDER / "bin" / "polygraphy", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, cwd=cwd)
    assert done.returncode == 0, done.stdout + done.stderr


def explorer():
    """Without its web server, whose packages are not installed."""
    sys.modules.setdefault("model_explorer.server", mock.MagicMock())
    is_stubbed = "requests" not in sys.modules
    sys.modules.setdefault("requests", mock.MagicMock())
    package = module("model_explorer")
    if is_stubbed:
        del sys.modules["requests"]
    return package


def explorer_graphs(model):
    """By graph and node id, the label that Model Explorer shows."""
    explorer()
    if model.suffix == ".onnx":
        graphs = module("model_explorer_onnx.main").ONNXAdapter().convert(str(model), {})["graphs"]
        return {graph.id: {node.id: node.label for node in graph.nodes} for graph in graphs}
    adapter = module("model_explorer.builtin_tflite_flatbuffer_adapter")
    (collection,) = adapter.BuiltinTfliteFlatbufferAdapter().convert(str(model), {})[
        "graphCollections"
    ]
    return {g["id"]: {node["id"]: node["label"] for node in g["nodes"]} for g in collection.graphs}


def painted(model, path):
    """(label, value) of each node that the file paints. A key that fits no node is an error."""
    builder, graphs = explorer().node_data_builder, explorer_graphs(model)
    data = json.loads(path.read_text(), parse_constant=int)
    if "results" in data and "results" not in data["results"]:  # as its page tells the two forms
        (only,) = graphs
        data = {only: data}
    ((graph, fields),) = data.items()
    results = {key: builder.NodeDataResult(**each) for key, each in fields["results"].items()}
    loaded = builder.GraphNodeData(**{**fields, "results": results})
    assert json.loads(loaded.to_json_string())["results"] == fields["results"]
    return [(graphs[graph][key], result.value) for key, result in loaded.results.items()]


def junit(path):
    """By test's name: passed, failure, error or skipped, and its message."""
    (suite,) = module("junitparser").JUnitXml.fromfile(str(path))
    stated = suite.tests, suite.failures, suite.errors, suite.skipped
    suite.update_statistics()
    assert stated == (suite.tests, suite.failures, suite.errors, suite.skipped)
    cases = {
        case.name: (type(case.result[0]).__name__.lower(), case.result[0].message)
        if case.result
        else ("passed", case.system_out)
        for case in suite
    }
    assert len(cases) == suite.tests
    return cases
