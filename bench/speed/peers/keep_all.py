"""The script that users write: keep every tensor of two interpreters, and compare them.

usage: keep_all.py MODEL FOLDER_OF_PHOTOS
"""

import sys
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from PIL import Image


def build(model: str, kernels: OpResolverType) -> Interpreter:
    interpreter = Interpreter(
        model,
        num_threads=1,
        experimental_op_resolver_type=kernels,
        experimental_preserve_all_tensors=True,
    )
    interpreter.allocate_tensors()
    return interpreter


def main(model: str, folder: str) -> None:
    reference = build(model, OpResolverType.BUILTIN_REF)
    target = build(model, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
    port = target.get_input_details()[0]
    _, height, width, _ = port["shape"]
    worst = {int(tensor): 0 for op in target._get_ops_details() for tensor in op["outputs"]}
    for path in sorted(Path(folder).iterdir()):
        pixels = np.asarray(Image.open(path).convert("RGB").resize((width, height)), port["dtype"])
        for interpreter in (reference, target):
            interpreter.set_tensor(port["index"], pixels[None])
            interpreter.invoke()
        for tensor in worst:
            error = target.get_tensor(tensor).astype(np.int16) - reference.get_tensor(tensor)
            worst[tensor] = max(worst[tensor], int(np.abs(error).max()))
    for tensor, steps in worst.items():
        print(f"tensor {tensor}: up to {steps} steps")


if __name__ == "__main__":
    main(*sys.argv[1:])
