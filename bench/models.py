"""Reads, excerpts and runs TFLite models, with LiteRT's own Python modules."""

import copy
from pathlib import Path
from typing import Any

from ai_edge_litert import interpreter as litert
from ai_edge_litert import schema_py_generated as schema

from bench.op import Array, Op, Tensor
from tools.tflite_builder import Model

Values = dict[int, Array]  # by tensor index
KINDS = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
TYPES = {code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()}


class Network:
    """The first graph of a model."""

    def __init__(self, content: bytes) -> None:
        self.content = content
        self.table = schema.ModelT.InitFromPackedBuf(content)
        self.graph = self.table.subgraphs[0]
        self.inputs = [self.tensor(index) for index in self.graph.inputs]
        self.outputs = [self.tensor(index) for index in self.graph.outputs]
        self.constants = {
            index
            for index, tensor in enumerate(self.graph.tensors)
            if self.table.buffers[tensor.buffer].data is not None
        }
        # The ops that only unpack fp16 weights, by the tensor that each makes.
        self.decoders = {
            int(op.outputs[0]): index
            for index, op in enumerate(self.graph.operators)
            if self.kind(op) == "DEQUANTIZE" and op.inputs[0] in self.constants
        }

    def kind(self, operator: Any) -> str:
        code = self.table.operatorCodes[operator.opcodeIndex]
        return str(KINDS[max(code.builtinCode, code.deprecatedBuiltinCode)])

    def tensor(self, index: int) -> Tensor:
        table = self.graph.tensors[index]
        dtype, quantization = TYPES[table.type], table.quantization
        is_scaled = "int" in dtype and quantization and quantization.scale is not None
        scales = quantization.scale.tolist() if is_scaled else []
        shape = [] if table.shape is None else table.shape.tolist()
        zero_point = int(quantization.zeroPoint[0]) if scales else 0
        return Tensor(int(index), (table.name or b"").decode(), dtype, shape, scales, zero_point)

    def single_output_ops(self) -> list[Op]:
        return [
            Op(
                index,
                self.kind(operator),
                {
                    name: value
                    for name, value in getattr(operator.builtinOptions, "__dict__", {}).items()
                    if isinstance(value, int | float)
                },
                [self.tensor(tensor) for tensor in operator.inputs if tensor >= 0],
                self.tensor(operator.outputs[0]),
            )
            for index, operator in enumerate(self.graph.operators)
            if len(operator.outputs) == 1
        ]

    def readers(self, tensor: int) -> list[int]:
        return [index for index, op in enumerate(self.graph.operators) if tensor in op.inputs]

    def excerpt(self, first: int, last: int) -> "Network":
        """These ops as a model of their own. Tensors keep their names."""
        operators = self.graph.operators
        chosen = {n for n in range(first, last + 1) if n not in self.decoders.values()}
        chosen |= {
            self.decoders[t] for n in chosen for t in operators[n].inputs if t in self.decoders
        }
        model, renumbered = Model(), {-1: -1}
        model.table.operatorCodes = self.table.operatorCodes
        graph = model.main.table
        for operator in (copy.copy(operators[n]) for n in sorted(chosen)):
            for index in [*operator.inputs, *operator.outputs]:
                if index not in renumbered:
                    renumbered[int(index)] = len(graph.tensors)
                    tensor = copy.copy(self.graph.tensors[index])
                    data = self.table.buffers[tensor.buffer].data
                    tensor.buffer = 0 if data is None else model.buffer(data.tobytes())
                    graph.tensors.append(tensor)
            operator.inputs = [renumbered[index] for index in operator.inputs]
            operator.outputs = [renumbered[index] for index in operator.outputs]
            graph.operators.append(operator)
        read = {int(t) for n in chosen for t in operators[n].inputs}
        made = {int(t) for n in chosen for t in operators[n].outputs}
        inputs = sorted(read - made - self.constants - {-1})
        graph.inputs = [renumbered[index] for index in inputs]
        graph.outputs = [renumbered[index] for index in sorted(made - read)]
        return Network(model.to_bytes())

    def run(
        self, samples: list[list[Array]], *delegate: Path, keeps_all: bool = True
    ) -> list[Values]:
        """Each run's tensors, or only its ends. `delegate` is a library and a plan, or nothing."""
        interpreter = litert.Interpreter(
            model_content=self.content,
            experimental_delegates=[litert.load_delegate(delegate[0], {"plan": delegate[1]})]
            if delegate
            else [],
            experimental_op_resolver_type=litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
            experimental_preserve_all_tensors=keeps_all,
        )
        interpreter.allocate_tensors()
        made = [int(t) for op in self.graph.operators for t in op.outputs]
        made = [t for t in made if self.tensor(t).dtype != "resource"]
        made = made if keeps_all else [port.index for port in self.outputs]
        fixed = {t: interpreter.get_tensor(t) for t in self.constants}
        runs = []
        for sample in samples:
            given = {port.index: array for port, array in zip(self.inputs, sample, strict=True)}
            for index, array in given.items():
                interpreter.set_tensor(index, array)
            interpreter.invoke()
            runs.append(fixed | given | {t: interpreter.get_tensor(t) for t in made})
        return runs
