"""Control flow and variables against real runtimes."""

import numpy as np
import pytest
from support.op_cases import LITERT
from support.program import RUNTIMES, assert_sound, diff
from tflite_builder import Graph, Model

SHAPE = (2, 3)


def binary(graph, op, a, b, shape=SHAPE, dtype="float32", is_output=True):
    result = (graph.output if is_output else graph.tensor)(shape, dtype)
    graph.op(op, [a, b], [result], op.capitalize() + "Options")
    return result


def scaling(model, factor):
    graph = Graph(model)
    binary(graph, "MUL", graph.input(SHAPE), graph.constant(np.full(SHAPE, factor), "float32"))
    return graph.index


def loop_model(trips):
    """x <- tanh(x) + 0.3, `trips` times."""
    model = Model()
    condition, body = Graph(model), Graph(model)
    counter, _ = condition.input([1], "int32"), condition.input(SHAPE)
    binary(condition, "LESS", counter, condition.constant([trips], "int32"), [1], "bool")
    counter, x, squashed = body.input([1], "int32"), body.input(SHAPE), body.tensor(SHAPE)
    binary(body, "ADD", counter, body.constant([1], "int32"), [1], "int32")
    body.op("TANH", [x], [squashed])
    binary(body, "ADD", squashed, body.constant(np.full(SHAPE, 0.3), "float32"))
    main = model.main
    main.op(
        "WHILE",
        [main.constant([0], "int32"), main.input(SHAPE)],
        [main.output([1], "int32"), main.output(SHAPE)],
        "WhileOptions",
        condSubgraphIndex=condition.index,
        bodySubgraphIndex=body.index,
    )
    return model


def branch_model():
    model = Model()
    main = model.main
    zero = main.constant([0], "float32")
    condition = binary(main, "LESS", main.input([1], name="sign"), zero, [1], "bool", False)
    main.op(
        "IF",
        [condition, main.input(SHAPE, name="x")],
        [main.output(SHAPE)],
        "IfOptions",
        thenSubgraphIndex=scaling(model, 2),
        elseSubgraphIndex=scaling(model, -3),
    )
    return model


def handle(graph, name):
    resource = graph.tensor([], "resource")
    graph.op("VAR_HANDLE", [], [resource], "VarHandleOptions", container="", sharedName=name)
    return resource


def accumulator_model():
    """Two variables, set once to 5 and 7; each run adds its input to both."""
    model = Model()
    main, start = model.main, Graph(model)
    main.op("CALL_ONCE", [], [], "CallOnceOptions", initSubgraphIndex=start.index)
    x = main.input(SHAPE)
    for name, first in [("a", 5), ("b", 7)]:
        value = start.constant(np.full(SHAPE, first), "float32")
        start.op("ASSIGN_VARIABLE", [handle(start, name), value], [])
        resource, old = handle(main, name), main.tensor(SHAPE)
        main.op("READ_VARIABLE", [resource], [old])
        main.op("ASSIGN_VARIABLE", [resource, binary(main, "ADD", old, x)], [])
    return model


def against_profile(model, runtime, folder, *arguments):
    profile = "oracle:" + runtime.removeprefix("litert:")
    report = diff(model.save(folder / "model.tflite"), runtime, "--ref", profile, *arguments)
    assert_sound(report)
    return report


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("trips", [0, 1, 40])
def test_while(runtime, trips, tmp_path):
    report = against_profile(loop_model(trips), runtime, tmp_path, "--samples", 2)
    assert max(output["max_abs_diff"] for output in report["outputs"]) < 1e-5


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_if_takes_both_branches(runtime, tmp_path):
    x = np.random.default_rng(0).normal(0, 1, (2, *SHAPE)).astype("float32")
    np.savez(tmp_path / "inputs.npz", sign=np.float32([[-1], [1]]), x=x)
    report = against_profile(branch_model(), runtime, tmp_path, "-i", tmp_path / "inputs.npz")
    assert report["verdict"] == "identical"


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_variables_are_initialised_once_and_kept(runtime, tmp_path):
    report = against_profile(accumulator_model(), runtime, tmp_path, "--samples", 4)
    assert report["verdict"] == "identical"


@pytest.mark.parametrize("runtime", LITERT)
def test_a_composite_runs_its_decomposition(runtime, tmp_path):
    model = Model()
    model.main.op(
        "STABLEHLO_COMPOSITE",
        [model.main.input(SHAPE)],
        [model.main.output(SHAPE)],
        "StableHLOCompositeOptions",
        decompositionSubgraphIndex=scaling(model, 1.5),
        compositeAttributes=[0, 0, 1, 0, 0, 36, 1],  # an empty FlexBuffer map
    )
    model.main.table.operators[-1].builtinOptions2.name = "example.scale"
    assert against_profile(model, runtime, tmp_path, "--samples", 2)["verdict"] == "identical"
