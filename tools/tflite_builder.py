"""Builds small TFLite models with the runtime's own schema module, for the demo and the tests."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import ArrayLike, DTypeLike


class Graph:
    """One subgraph. Tensors are their indices; None is an absent operand."""

    def __init__(self, model: "Model") -> None:
        self.model = model
        self.index = len(model.table.subgraphs)
        self.table = schema.SubGraphT()
        self.table.name = f"graph{self.index}"
        self.table.tensors, self.table.operators = [], []
        self.table.inputs, self.table.outputs = [], []
        model.table.subgraphs.append(self.table)

    def tensor(
        self,
        shape: Sequence[int],
        dtype: DTypeLike = "float32",
        scale: ArrayLike | None = None,
        zero_point: ArrayLike = 0,
        axis: int = 0,
        name: str | None = None,
        **fields: Any,
    ) -> int:
        """`fields` are TensorT's own, such as isVariable or shapeSignature."""
        tensor = schema.TensorT()
        tensor.name = f"tensor{len(self.table.tensors)}" if name is None else name
        tensor.shape = [int(dim) for dim in shape]
        type_name = dtype if isinstance(dtype, str) else np.dtype(dtype).name
        tensor.type = getattr(schema.TensorType, type_name.upper())
        if scale is not None:
            scales = np.atleast_1d(np.asarray(scale, np.float32))
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale = scales.tolist()
            tensor.quantization.zeroPoint = np.broadcast_to(zero_point, scales.shape).tolist()
            tensor.quantization.quantizedDimension = axis
        _assign(tensor, fields)
        self.table.tensors.append(tensor)
        return len(self.table.tensors) - 1

    def input(self, *args: Any, **kwargs: Any) -> int:
        index = self.tensor(*args, **kwargs)
        self.table.inputs.append(index)
        return index

    def output(self, *args: Any, **kwargs: Any) -> int:
        index = self.tensor(*args, **kwargs)
        self.table.outputs.append(index)
        return index

    def constant(self, values: ArrayLike, dtype: DTypeLike | None = None, **kwargs: Any) -> int:
        array = np.asarray(values, dtype)
        buffer = self.model.buffer(array.tobytes())
        return self.tensor(array.shape, array.dtype, buffer=buffer, **kwargs)

    def op(
        self,
        name: str,
        inputs: Sequence[int | None],
        outputs: Sequence[int],
        options: str | None = None,
        version: int = 1,
        custom_options: bytes | None = None,
        **fields: Any,
    ) -> None:
        """`name` is a builtin's or a custom op's; `options` names its table, as "AddOptions"."""
        operator = schema.OperatorT()
        operator.opcodeIndex = self.model.opcode(name, version)
        operator.inputs = [-1 if index is None else index for index in inputs]
        operator.outputs = list(outputs)
        if custom_options is not None:
            operator.customOptions = list(custom_options)
        if options:
            table = getattr(schema, options + "T")()
            _assign(table, fields)
            if hasattr(schema.BuiltinOptions, options):
                operator.builtinOptionsType = getattr(schema.BuiltinOptions, options)
                operator.builtinOptions = table
            else:
                operator.builtinOptions2Type = getattr(schema.BuiltinOptions2, options)
                operator.builtinOptions2 = table
        self.table.operators.append(operator)


class Model:
    def __init__(self) -> None:
        self.table = schema.ModelT()
        self.table.version = 3
        self.table.subgraphs, self.table.operatorCodes = [], []
        self.table.buffers = [schema.BufferT()]
        self.main = Graph(self)

    def buffer(self, data: bytes) -> int:
        buffer = schema.BufferT()
        buffer.data = np.frombuffer(data, np.uint8)
        self.table.buffers.append(buffer)
        return len(self.table.buffers) - 1

    def opcode(self, name: str, version: int) -> int:
        code = schema.OperatorCodeT()
        code.builtinCode = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.version = version
        if code.builtinCode == schema.BuiltinOperator.CUSTOM:
            code.customCode = name
        self.table.operatorCodes.append(code)
        return len(self.table.operatorCodes) - 1

    def to_bytes(self) -> bytes:
        builder = _AligningBuilder()
        builder.Finish(self.table.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())

    def save(self, path: Path) -> Path:
        path.write_bytes(self.to_bytes())
        return path


class _AligningBuilder(flatbuffers.Builder):  # type: ignore[misc]
    """The schema asks for buffers on 16 bytes, which its Python module forgets."""

    def CreateNumpyVector(self, x: Any) -> Any:
        self.Prep(16, x.nbytes)
        return super().CreateNumpyVector(x)


def _assign(table: Any, fields: dict[str, Any]) -> None:
    for field, value in fields.items():
        if not hasattr(table, field):
            raise AttributeError(f"{type(table).__name__} has no field {field}")
        setattr(table, field, value)
