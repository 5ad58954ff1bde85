"""Reads, excerpts and runs TFLite models, with LiteRT's own Python modules."""

import copy
import json
import subprocess
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from ai_edge_litert import interpreter as litert
from ai_edge_litert import schema_py_generated as schema

from bench.network import ROOT, Network, Samples
from bench.op import Op, Tensor, Values
from tools.tflite_builder import Model

KINDS = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
TYPES = {code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()}


OPTIONS_IN_OPERANDS = {
    **{kind: ["widths"] for kind in ("PAD", "PADV2", "MIRROR_PAD")},
    "MEAN": ["axes"],
    "TRANSPOSE": ["order"],
    "GATHER": ["indices"],
    "STRIDED_SLICE": ["begin", "end", "strides"],
}


@cache
def delegate_library() -> Path:
    """Built once a process, and moved into place whole, as another may be using it."""
    folder = ROOT / "build"
    folder.mkdir(exist_ok=True)
    root = f"-DSOURCE_ROOT={json.dumps(str(ROOT), ensure_ascii=False)}"
    flags = ["-shared", "-fPIC", "-D_GNU_SOURCE", "-Wall", "-Wextra", root]
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        made = Path(scratch, "libfaulty.so")
        subprocess.run(
            ["cc", *flags, "-o", made, ROOT / "bench" / "delegate.c", "-ldl"], check=True
        )
        return made.replace(folder / made.name)


class TfliteNetwork(Network):
    """The first graph of a model."""

    def __init__(self, content: bytes) -> None:
        self.content = content
        self.table = schema.ModelT.InitFromPackedBuf(content)
        self.graph = self.table.subgraphs[0]
        self.op_count = len(self.graph.operators)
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

    def constant(self, tensor: Tensor) -> Any:
        data = self.table.buffers[self.graph.tensors[tensor.index].buffer].data
        return data.view(tensor.dtype).reshape(tensor.shape).tolist()

    def with_plain_operands(self, op: Op) -> Op:
        """Constants that only say where to read become options."""
        if op.kind == "TRANSPOSE_CONV":
            return replace(op, inputs=[op.inputs[2], op.inputs[1], *op.inputs[3:]])
        names = OPTIONS_IN_OPERANDS.get(op.kind, [])
        given = op.inputs[1 : 1 + len(names)]
        has_masks = any(value for name, value in op.options.items() if name.endswith("Mask"))
        if has_masks or any(tensor.index not in self.constants for tensor in given):
            return replace(op, kind="")
        options = dict(zip(names, map(self.constant, given), strict=True))
        if op.kind == "STRIDED_SLICE":
            options = {"slices": list(zip(*options.values(), strict=True))}
        inputs = op.inputs[:1] + op.inputs[1 + len(names) :]
        return replace(op, inputs=inputs).with_options(**options)

    def single_output_ops(self) -> list[Op]:
        ops = [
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
        return list(map(self.with_plain_operands, ops))

    def backend(self, plan_path: Path) -> str:
        return f"litert:external,via=python,delegate={delegate_library()},plan={plan_path}"

    def key(self, tensor: int) -> str:
        return f"t{tensor}"

    def is_dumped(self, tensor: int) -> bool:
        return tensor not in self.constants and tensor not in self.decoders

    def values_at(self, first: int, ports: list[Tensor], samples: Samples) -> Samples:
        lead_in = self.excerpt(0, first - 1)
        indices = {t.name.decode(): index for index, t in enumerate(lead_in.graph.tensors)}
        return [[run[indices[port.name]] for port in ports] for run in lead_in.run(samples)]

    def readers(self, tensor: int) -> list[int]:
        return [index for index, op in enumerate(self.graph.operators) if tensor in op.inputs]

    def excerpt(self, first: int, last: int) -> "TfliteNetwork":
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
        return TfliteNetwork(model.to_bytes())

    def run(
        self, samples: Samples, plan_path: Path | None = None, keeps_all: bool = True
    ) -> list[Values]:
        interpreter = litert.Interpreter(
            model_content=self.content,
            experimental_delegates=[litert.load_delegate(delegate_library(), {"plan": plan_path})]
            if plan_path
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
