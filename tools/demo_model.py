"""Trains the demo's model with NumPy: which of three spiral arms does a point lie on?

Writes spirals_int8.tflite, and points.npy with fresh points to run it on.
"""

import argparse
from itertools import pairwise
from pathlib import Path

import numpy as np
from ai_edge_litert.schema_py_generated import ActivationFunctionType
from numpy.typing import NDArray
from tflite_builder import Model

Reals = NDArray[np.float64]
Layer = tuple[Reals, Reals]  # weights as outputs by inputs, and bias

ARMS = 3
WIDTHS = (2, 32, 32, ARMS)


def spirals(random: np.random.Generator, count: int) -> tuple[Reals, NDArray[np.int64]]:
    arms = random.integers(ARMS, size=count)
    radius = random.uniform(0.1, 1, count)
    angle = 2 * np.pi * arms / ARMS + 4 * radius + random.normal(0, 0.3, count)
    return np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1), arms


def activations(layers: list[Layer], points: Reals) -> list[Reals]:
    """The input, then each layer's output. All but the last end in a ReLU."""
    values = [points]
    for depth, (weights, bias) in enumerate(layers, 1):
        total = values[-1] @ weights.T + bias
        values.append(total if depth == len(layers) else np.maximum(total, 0))
    return values


def train(random: np.random.Generator) -> list[Layer]:
    """Stochastic gradient descent on the cross-entropy."""
    layers = [
        (random.normal(0, np.sqrt(2 / inputs), (outputs, inputs)), np.zeros(outputs))
        for inputs, outputs in pairwise(WIDTHS)
    ]
    for rate in np.linspace(0.3, 0.01, 3000):
        points, arms = spirals(random, 64)
        *inputs, logits = activations(layers, points)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        gradient = (odds / odds.sum(axis=1, keepdims=True) - np.eye(ARMS)[arms]) / len(arms)
        for (weights, bias), given in zip(layers[::-1], inputs[::-1], strict=True):
            upstream = (gradient @ weights) * (given > 0)
            weights -= rate * gradient.T @ given
            bias -= rate * gradient.sum(axis=0)
            gradient = upstream
    return layers


def calibrate(values: Reals) -> tuple[float, int]:
    """The int8 scale and zero point that cover these values, and zero."""
    low, high = min(values.min(), 0), max(values.max(), 0)
    scale = float(np.float32((high - low) / 255))
    return scale, round(-128 - low / scale)


def quantise(layers: list[Layer], points: Reals) -> Model:
    ranges = [calibrate(values) for values in activations(layers, points)]
    model = Model()
    graph = model.main
    given = graph.input([1, WIDTHS[0]], "int8", *ranges[0], name="point")
    for depth, (weights, bias) in enumerate(layers, 1):
        weight_scale = float(np.float32(np.abs(weights).max() / 127))
        bias_scale = weight_scale * ranges[depth - 1][0]
        operands = [
            given,
            graph.constant(np.round(weights / weight_scale), np.int8, scale=weight_scale),
            graph.constant(np.round(bias / bias_scale), np.int32, scale=bias_scale),
        ]
        if depth == len(layers):
            given = graph.output([1, len(bias)], "int8", *ranges[depth], name="logits")
            activation = ActivationFunctionType.NONE
        else:
            given = graph.tensor([1, len(bias)], "int8", *ranges[depth], name=f"hidden{depth}")
            activation = ActivationFunctionType.RELU
        graph.op(
            "FULLY_CONNECTED",
            operands,
            [given],
            "FullyConnectedOptions",
            version=4,
            fusedActivationFunction=activation,
        )
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the two files")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)

    random = np.random.default_rng(0)
    layers = train(random)
    path = quantise(layers, spirals(random, 2000)[0]).save(folder / "spirals_int8.tflite")
    points, arms = spirals(random, 256)
    np.save(folder / "points.npy", points.astype(np.float32))
    accuracy = np.mean(activations(layers, points)[-1].argmax(axis=1) == arms)
    print(f"trained {path}: {accuracy:.0%} right on {len(points)} new points, in float")


if __name__ == "__main__":
    main()
