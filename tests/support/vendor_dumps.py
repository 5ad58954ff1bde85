"""Writes layer dumps as vendors' tools do. `layers` maps names to values, in run order."""

import json
import re
from dataclasses import dataclass

import flatbuffers
import numpy as np


@dataclass
class Fixed:
    """A tensor on a vendor's grid. `step` may be an array that broadcasts."""

    stored: np.ndarray
    step: float
    zero_point: int = 0

    @property
    def real(self):
        return ((self.stored.astype("float64") - self.zero_point) * self.step).astype("float32")


def quantised(values, bits=8, signed=None, asymmetric=False, power_of_two=False, step=None):
    """By default as TIDL does it: symmetric, and unsigned if nothing is negative."""
    low, high = min(float(values.min()), 0), max(float(values.max()), 0)
    signed = low < 0 and not asymmetric if signed is None else signed
    limits = np.iinfo(f"{'' if signed else 'u'}int{bits}")
    if step is None:
        step = (high - low) / (2**bits - 1) if asymmetric else max(high, -low) / limits.max
        step = 2 ** np.ceil(np.log2(step)) if power_of_two else float(np.float32(step))
    zero_point = limits.min - round(low / step) if asymmetric else 0
    stored = np.clip(np.rint(values / step) + zero_point, limits.min, limits.max)
    return Fixed(stored.astype(limits.dtype), step, zero_point)


def real(layer):
    return layer.real if isinstance(layer, Fixed) else layer


def stored(layer):
    return layer.stored if isinstance(layer, Fixed) else layer


def flat_name(name):
    return re.sub(r"[^A-Za-z0-9]", "_", name)


def channels_last(values):
    return np.moveaxis(values, 1, -1) if values.ndim > 2 else values


def tidl_stem(generation, subgraph, data_id, shape):
    n, c, h, w = shape
    fields = f"{data_id:04}_{n:04}_0001_00001_{c:05}_{w:05}x{h:05}"
    return {
        "2019": f"onnx_tidl_infer_net1.txt_{data_id:04}_{c:05}_{w:05}x{h:05}",
        "8": f"tidl_trace{data_id:04}_{n:05}_{c:05}_{w:05}x{h:05}",
        "9": f"tidl_trace{fields}",
        "today": f"tidl_trace_subgraph_{subgraph}_{fields}",
    }[generation]


def write_tidl(folder, layers, generation="today", floats=True, info=True, cores=1, subgraph=0):
    """Values are NCHW, and the first is the input. A plain array is a 32-bit trace."""
    folder.mkdir(parents=True, exist_ok=True)
    for data_id, layer in enumerate(layers.values()):
        files = {".y": stored(layer)} | ({"_float.bin": real(layer)} if floats else {})
        for suffix, values in files.items():
            planes = values.reshape((1,) * (4 - values.ndim) + values.shape)
            for core, part in enumerate(np.array_split(planes, min(cores, planes.shape[2]), 2)):
                prefix = f"C7x_{core + 1}_" if cores > 1 else ""
                stem = tidl_stem(generation, subgraph, data_id, part.shape)
                part.tofile(folder / f"{prefix}{stem}{suffix}")
    if info:
        rows = "".join(f"{index} {index} {name} \n" for index, name in enumerate(layers))
        (folder / f"subgraph_{subgraph}_tidl_net.bin.layer_info.txt").write_text(rows)
    return folder


def write_qnn(folder, layers, sample=0, native=False, snpe=False):
    """Values are written in the order given, so pass them through channels_last()."""
    for name, layer in layers.items():
        is_native = native and isinstance(layer, Fixed)
        stem = name.lstrip("/") if snpe else flat_name(name)
        path = folder / f"Result_{sample}" / f"{stem}{'_native' if is_native else ''}.raw"
        path.parent.mkdir(parents=True, exist_ok=True)
        (layer.stored if is_native else real(layer)).tofile(path)
    return folder


def write_rknn(folder, layers, run="simulator"):
    (folder / run).mkdir(parents=True, exist_ok=True)
    rows = [f"{'layer_name':62} file_name", "-" * 126]
    for name, layer in layers.items():
        file = re.sub(r"[/.]", "_", name) + ".txt"
        np.savetxt(folder / run / file, real(layer).ravel(), "%f")
        rows.append(f"{name:62} {file:62}")
    (folder / "map_name_to_file.txt").write_text("\n".join(rows) + "\n")
    return folder


def armnn_record(guid, name, values):
    def nested(part):
        return f"[{', '.join(map(nested, part))}]" if part.ndim else f"{part:g}"

    return (
        f'{{ "layerGuid": {guid}, "layerName": "DebugLayerAfter{name}_0", "outputSlot": 0, '
        f'"shape": {list(values.shape)}, "min": {values.min():g}, "max": {values.max():g}, '
        f'"data": {nested(values)} }}\n'
    )


def write_armnn_log(path, *runs):
    text = "Info: ArmNN v33.1.0\n"
    for layers in runs:
        for guid, (name, layer) in enumerate(layers.items()):
            text += armnn_record(guid + 40, name, stored(layer))
        text += "Info: Inference time: 1.25 ms\n"
    path.write_text(text)
    return path


def write_armnn_files(folder, layers):
    folder.mkdir(parents=True, exist_ok=True)
    for guid, (name, layer) in enumerate(layers.items()):
        record = armnn_record(guid + 40, name, stored(layer))
        (folder / f"DebugLayerAfter{name}_0.numpy").write_text(record)
    return folder


def write_verisilicon_json(folder, layers, run="npu"):
    (folder / run).mkdir(parents=True, exist_ok=True)
    for name, layer in layers.items():
        text = json.dumps(stored(layer).tolist())
        (folder / run / f"{name.replace('/', '_')}.json").write_text(text)
    return folder


def write_verisilicon_text(folder, layers, driver=False):
    """The files carry no names of the model's."""
    folder.mkdir(parents=True, exist_ok=True)
    for uid, layer in enumerate(layers.values()):
        values = stored(layer)
        dims = "_".join(map(str, reversed(values.shape)))
        name = f"{uid}_TensorCopy_operation_{uid}" if driver else f"OP_uid_{uid}_t_0_s_{dims}"
        np.savetxt(folder / f"{name}.txt", values.ravel(), "%f")
    return folder


def write_tflm(path, inputs, outputs):
    """Both map tensor indices to arrays."""
    codes = {"float32": 0, "int32": 2, "uint8": 3, "int64": 4, "bool": 6, "int16": 7, "int8": 9}
    builder, absent = flatbuffers.Builder(), 0xFFFFFFFF

    def vector(tables):
        builder.StartVector(4, len(tables), 4)
        for table in reversed(tables):
            builder.PrependUOffsetTRelative(table)
        return builder.EndVector()

    def tensor(index, values, input_index, layer):
        shape = builder.CreateNumpyVector(np.array(values.shape, "int32"))
        data = builder.CreateByteVector(values.tobytes())
        builder.StartObject(7)
        for slot, number in {0: input_index, 1: index, 5: values.nbytes, 6: layer}.items():
            builder.PrependUint32Slot(slot, number, 0)
        builder.PrependUOffsetTRelativeSlot(2, shape, 0)
        builder.PrependInt8Slot(3, codes[values.dtype.name], 0)
        builder.PrependUOffsetTRelativeSlot(4, data, 0)
        return builder.EndObject()

    def table(*children):
        builder.StartObject(2)
        for slot, child in enumerate(children):
            builder.PrependUOffsetTRelativeSlot(slot, child, 0)
        return builder.EndObject()

    given = vector([tensor(*item, at, absent) for at, item in enumerate(inputs.items())])
    made = vector([tensor(*item, absent, at) for at, item in enumerate(outputs.items())])
    builder.Finish(table(given, vector([table(made)])))
    path.write_bytes(builder.Output())
    return path
