"""Trains the demo's picture classifier with NumPy: a circle, a square or a triangle?

Edge filters in eight directions feed a trained layer. Writes shapes_f32.tflite, shapes_int8.tflite
and fresh pictures to run them on in photos/, with the names of the classes in labels.txt.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.schema_py_generated import Padding
from demo_model import Reals, calibrate
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from tflite_builder import Graph, Model

CLASSES = ("circle", "square", "triangle")
CORNERS = (64, 4, 3)
SIDE = 64
DIRECTIONS = 8


def pictures(random: np.random.Generator, count: int) -> tuple[Reals, NDArray[np.int64]]:
    """A bright shape on a dark ground in each, from 0 to 1. The classes take turns."""
    classes = np.arange(count) % len(CLASSES)
    rows, columns = np.mgrid[:SIDE, :SIDE] - SIDE / 2
    images = []
    for shape in classes:
        corners = CORNERS[shape]
        normals = np.pi / 2 + random.normal(0, 0.04) + 2 * np.pi * np.arange(corners) / corners
        y, x = rows - random.uniform(-4, 4), columns - random.uniform(-4, 4)
        reach = (y[..., None] * np.sin(normals) + x[..., None] * np.cos(normals)).max(axis=2)
        inner_radius = random.uniform(19, 25) * np.cos(np.pi / corners)
        cover = np.clip(inner_radius - reach, 0, 1)[..., None]
        ground, colour = random.uniform(0.05, 0.25, 3), random.permutation([1, 0.8, 0.35])
        images.append(ground + cover * (colour - ground) + random.normal(0, 0.02, (SIDE, SIDE, 3)))
    return np.clip(images, 0, 1), classes


def filters() -> tuple[Reals, Reals]:
    """A blur to grey, and a slope in each direction; as outputs, rows, columns, inputs."""
    bell = np.array([1, 2, 1]) / 4
    blur = np.outer(bell, bell)[None, ..., None].repeat(3, axis=3) / 3
    across = np.outer(bell, [-1, 0, 1])
    angles = 2 * np.pi * np.arange(DIRECTIONS) / DIRECTIONS
    slopes = [np.cos(angle) * across + np.sin(angle) * across.T for angle in angles]
    return blur, 16 * np.array(slopes)[..., None]


def convolve(images: Reals, weights: Reals) -> Reals:
    windows = sliding_window_view(images, (3, 3), axis=(1, 2))
    return np.tensordot(windows, weights, axes=([4, 5, 3], [1, 2, 3]))


@dataclass
class Network:
    tensors: dict[str, Reals]  # on the training pictures, for calibration
    weights: Reals
    bias: Reals


def train(random: np.random.Generator) -> Network:
    """Gradient descent on the last layer's cross-entropy."""
    images, classes = pictures(random, 60)
    blur, slopes = filters()
    grey = convolve(images, blur)
    gradients = convolve(grey, slopes) - 2
    edges = np.clip(gradients, 0, 6)
    pooled = edges.reshape(-1, 30, 2, 30, 2, DIRECTIONS).max(axis=(2, 4))
    amounts = pooled.mean(axis=(1, 2))
    centre, spread = amounts.mean(axis=0), amounts.std()
    given = (amounts - centre) / spread
    weights = np.zeros((len(CLASSES), DIRECTIONS))
    for _ in range(300):
        odds = np.exp(given @ weights.T)
        errors = odds / odds.sum(axis=1, keepdims=True) - np.eye(len(CLASSES))[classes]
        weights -= 0.3 * errors.T @ given / len(given)
    weights /= spread
    tensors = {"picture": images, "grey": grey, "gradients": gradients, "edges": edges}
    tensors |= {"pooled": edges, "amounts": amounts, "logits": (amounts - centre) @ weights.T}
    return Network(tensors, weights, -weights @ centre)


class Writer:
    """Appends each op to the one before it, in float or in int8."""

    def __init__(self, graph: Graph, network: Network, is_int8: bool) -> None:
        self.graph, self.is_int8 = graph, is_int8
        self.grids = {name: calibrate(values) for name, values in network.tensors.items()}
        self.grids["scores"] = (1 / 256, -128)
        self.last, self.scale = self.tensor("picture", [1, SIDE, SIDE, 3])
        graph.table.inputs.append(self.last)

    def tensor(self, name: str, shape: list[int]) -> tuple[int, float]:
        if not self.is_int8:
            return self.graph.tensor(shape, name=name), 1
        return self.graph.tensor(shape, "int8", *self.grids[name], name=name), self.grids[name][0]

    def weights(self, weights: Reals, bias: Reals) -> list[int]:
        if not self.is_int8:
            return [self.graph.constant(values, np.float32) for values in (weights, bias)]
        step = float(np.float32(np.abs(weights).max() / 127))
        bias_step = step * self.scale
        return [
            self.graph.constant(np.round(weights / step), np.int8, scale=step),
            self.graph.constant(np.round(bias / bias_step), np.int32, scale=bias_step),
        ]

    def op(
        self, op: str, name: str, shape: list[int], constants: list[int], **options: Any
    ) -> None:
        result, self.scale = self.tensor(name, shape)
        self.graph.op(op, [self.last, *constants], [result], **options)
        self.last = result


def build(network: Network, is_int8: bool) -> Model:
    model = Model()
    add = Writer(model.main, network, is_int8)
    blur, slopes = filters()
    window = {"options": "Conv2DOptions", "padding": Padding.VALID, "strideH": 1, "strideW": 1}
    add.op("CONV_2D", "grey", [1, 62, 62, 1], add.weights(blur, np.zeros(1)), **window)
    maps = [1, 60, 60, DIRECTIONS]
    add.op("CONV_2D", "gradients", maps, add.weights(slopes, np.full(DIRECTIONS, -2)), **window)
    add.op("RELU6", "edges", maps, [])
    window |= {"options": "Pool2DOptions", "strideH": 2, "strideW": 2}
    window |= {"filterHeight": 2, "filterWidth": 2}
    add.op("MAX_POOL_2D", "pooled", [1, 30, 30, DIRECTIONS], [], **window)
    axes = model.main.constant([1, 2], np.int32)
    add.op("MEAN", "amounts", [1, DIRECTIONS], [axes], options="ReducerOptions")
    last = add.weights(network.weights, network.bias)
    add.op("FULLY_CONNECTED", "logits", [1, len(CLASSES)], last, options="FullyConnectedOptions")
    add.op("SOFTMAX", "scores", [1, len(CLASSES)], [], options="SoftmaxOptions", beta=1.0)
    model.main.table.outputs.append(add.last)
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the files")
    folder = parser.parse_args().folder
    for name in CLASSES:
        (folder / "photos" / name).mkdir(parents=True, exist_ok=True)

    random = np.random.default_rng(0)
    network = train(random)
    build(network, is_int8=False).save(folder / "shapes_f32.tflite")
    path = build(network, is_int8=True).save(folder / "shapes_int8.tflite")
    images, classes = pictures(random, 12)
    for number, (image, shape) in enumerate(zip(images, classes, strict=True)):
        pixels = np.round(image * 255).astype(np.uint8).tobytes()
        photo = folder / "photos" / CLASSES[shape] / f"{number // len(CLASSES) + 1}.ppm"
        photo.write_bytes(f"P6 {SIDE} {SIDE} 255\n".encode() + pixels)
    (folder / "labels.txt").write_text("\n".join(CLASSES) + "\n")
    print(f"trained {path}, and drew {len(images)} new pictures in {folder / 'photos'}")


if __name__ == "__main__":
    main()
