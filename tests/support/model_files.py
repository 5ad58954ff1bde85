"""Rewrites models with the program's own code, and runs them in the Python interpreters."""

import json
import subprocess

import numpy as np
from ai_edge_litert import interpreter as litert
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.gpu_options import GpuOptions
from ai_edge_litert.hardware_accelerator import HardwareAccelerator
from ai_edge_litert.options import Options
from tflite_micro.python.tflite_micro import runtime as micro

from support.program import PROGRAM

RESOLVERS = {
    "litert:ref": litert.OpResolverType.BUILTIN_REF,
    "litert:cpu": litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    "litert:xnnpack": litert.OpResolverType.BUILTIN,
}


def drive(*arguments, request=None):
    command = [PROGRAM.parent / "tests" / "model_driver", *map(str, arguments)]
    done = subprocess.run(command, input=json.dumps(request), capture_output=True, text=True)
    assert done.returncode in (0, 2), done.stderr
    return done


def constant_values(path, tensor):
    done = drive("values", path, tensor)
    assert done.returncode == 0, done.stderr
    return np.array(done.stdout.split(), float)


def rewrite(path, new_path, **request):
    done = drive("rewrite", path, new_path, request=request)
    assert done.returncode == 0, done.stderr
    return new_path


def unpack(path):
    return schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)


def interpreter(path, runtime="litert:cpu", **options):
    return litert.Interpreter(
        model_content=path.read_bytes(), experimental_op_resolver_type=RESOLVERS[runtime], **options
    )


def invoke(loaded, inputs):
    for details, values in zip(loaded.get_input_details(), inputs, strict=True):
        if list(details["shape"]) != list(values.shape):
            loaded.resize_tensor_input(details["index"], values.shape)
    loaded.allocate_tensors()
    for details, values in zip(loaded.get_input_details(), inputs, strict=True):
        loaded.set_tensor(details["index"], values)
    loaded.invoke()
    return [loaded.get_tensor(details["index"]) for details in loaded.get_output_details()]


def run(path, runtime, inputs, arena_size=256 << 20):
    if runtime != "tflm":
        return invoke(interpreter(path, runtime), inputs)
    loaded = micro.Interpreter.from_bytes(path.read_bytes(), arena_size=arena_size)
    for index, values in enumerate(inputs):
        loaded.set_input(values, index)
    loaded.invoke()
    count = schema.Model.GetRootAs(path.read_bytes()).Subgraphs(0).OutputsLength()
    return [loaded.get_output(index) for index in range(count)]


def random_values(shape, dtype, seed=0):
    generator = np.random.default_rng(seed)
    if np.issubdtype(dtype, np.integer):
        return generator.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)
    values = np.asarray(generator.random(shape))
    return np.asarray(values < 0.5 if dtype == np.bool_ else values, dtype)


def assert_same(actual, expected):
    assert len(actual) == len(expected)
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


def run_compiled(path, inputs, accelerator=HardwareAccelerator.CPU):
    """By the first signature, as flat arrays; and whether a delegate took every op."""
    options = Options(accelerator, gpu_options=GpuOptions(enforce_f32=True))
    with CompiledModel.from_buffer(path.read_bytes(), options=options) as compiled:
        sources, results = compiled.create_input_buffers(0), compiled.create_output_buffers(0)
        for buffer, values in zip(sources, inputs, strict=True):
            buffer.write(values)
        compiled.run_by_index(0, sources, results)
        details = [buffer.get_tensor_details() for buffer in results]
        outputs = [
            buffer.read(int(np.prod(each["shape"])), np.dtype(each["dtype"]).type)
            for buffer, each in zip(results, details, strict=True)
        ]
        return outputs, compiled.is_fully_accelerated()
