"""Runs a model on LiteRT with one thread, and prints the CPU seconds that each run took.

usage: litert_alone.py MODEL xnnpack|reference STACK.npy
"""

import sys
import time

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

KERNELS = {"xnnpack": OpResolverType.AUTO, "reference": OpResolverType.BUILTIN_REF}


def main(model: str, kernels: str, stack: str) -> None:
    interpreter = Interpreter(model, num_threads=1, experimental_op_resolver_type=KERNELS[kernels])
    interpreter.allocate_tensors()
    source = interpreter.get_input_details()[0]["index"]
    result = interpreter.get_output_details()[0]["index"]
    for sample in np.load(stack, mmap_mode="r"):
        interpreter.set_tensor(source, sample)
        start = time.thread_time()
        interpreter.invoke()
        print(time.thread_time() - start)
        interpreter.get_tensor(result)


if __name__ == "__main__":
    main(*sys.argv[1:])
