"""Exits with 0 if LiteRT's GPU accelerator starts in this environment."""

from ai_edge_litert.compiled_model import CompiledModel, HardwareAccelerator
from tflite_builder import Model

if __name__ == "__main__":
    model = Model()
    model.main.op("RELU", [model.main.input([1, 4])], [model.main.output([1, 4])])
    content = model.to_bytes()
    CompiledModel.from_buffer(content, HardwareAccelerator.GPU)
