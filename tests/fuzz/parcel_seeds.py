"""Seeds for the targets that take a parcel (parcel.h): a small model's number, and files."""

import base64
import io
import json
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import test_place_log as logs
from onnx import numpy_helper
from PIL import Image
from support import onnx_files
from support import vendor_dumps as dumps
from support.models import dense_chain
from support.program import ROOT, opblame
from support.runners import tampering
from tflite_builder import Model

CONVOLUTIONS = """g (float[1,3,4,6] x) => (float[1,4,2,3] y) {
  conv = Conv<pads=[1,1,1,1]>(x, w)
  relu = Relu(conv)
  sum = Add(relu, conv)
  y = MaxPool<kernel_shape=[2,2],strides=[2,2]>(sum)
}"""
DYNAMIC = """g (float[N,M] x, int64[N] more) => (float[N,M] y, int64[?,?] z) {
  y = Tanh(x)
  z = NonZero(more)
}"""


@dataclass
class Subject:
    """A small model, and one run of it."""

    number: int
    path: Path
    trace: dict
    manifest: dict

    @property
    def layers(self):
        first = self.trace["inputs/0"][0]
        rest = {each["name"]: self.trace[each["array"]][0] for each in self.manifest["tensors"]}
        return {"x": first} | rest

    def parcel(self, files):
        packed = bytes([self.number])
        for name, data in files.items():
            packed += f"\n=8<= {name}\n".encode() + (
                data.encode() if isinstance(data, str) else data
            )
        return packed


def quantised_model(path):
    model, grid = Model(), {"scale": 0.05, "zero_point": -3}
    graph = model.main
    x = graph.input([1, 4, 6, 3], "int8", name="x", **grid)
    weights = graph.constant(np.arange(12).reshape(4, 1, 1, 3) * 9 - 50, "int8", scale=0.01)
    bias = graph.constant([1, 2, 3, 4], "int32", scale=0.0005)
    conv = graph.tensor([1, 4, 6, 4], "int8", name="conv", **grid)
    graph.op("CONV_2D", [x, weights, bias], [conv], "Conv2DOptions", strideH=1, strideW=1)
    total = graph.output([1, 4, 6, 4], "int8", name="sum", **grid)
    graph.op("ADD", [conv, conv], [total], "AddOptions")
    return model.save(path)


def record(number, path, scratch, backend="oracle"):
    done = opblame("record", path, "--on", backend, "--samples", 2, "-o", scratch / "trace.npz")
    assert done.returncode == 0, done.stderr
    trace = dict(np.load(scratch / "trace.npz"))
    return Subject(number, path, trace, json.loads(trace.pop("opblame_trace").tobytes()))


def make_subjects(folder, scratch):
    weights = np.random.default_rng(0).normal(size=(4, 3, 3, 3)).astype("float32")
    paths = [
        onnx_files.save(onnx_files.parse(CONVOLUTIONS, w=weights), folder, "0.onnx"),
        quantised_model(folder / "1.tflite"),
        dense_chain(folder / "2.tflite", 2),
        onnx_files.save(onnx_files.parse(DYNAMIC), folder, "3.onnx"),
    ]
    return [record(number, path, scratch) for number, path in enumerate(paths)]


def written(write, *arguments, **options):
    file = io.BytesIO()
    write(file, *arguments, **options)
    return file.getvalue()


def npy(array):
    return written(np.save, array)


def polygraphy(arrays):
    return {
        name: {"array": base64.b64encode(npy(array)).decode(), "polygraphy_class": "ndarray"}
        for name, array in arrays.items()
    }


def array_seeds(subjects):
    for subject in subjects:
        x = subject.layers["x"]
        stack = np.stack([x, x + 1, x - 1])
        proto = numpy_helper.from_array(x, "x").SerializeToString()
        for files in [
            {"in.npy": npy(x), "more.npy": npy(np.arange(len(x)))},
            {"in.npy": written(np.lib.format.write_array, np.asfortranarray(stack), (3, 0))},
            {"in.npy": npy(stack.astype(">f8")), "shape": "x=" + "x".join(map(str, x.shape))},
            {"in.npz": written(np.savez_compressed, x=stack)},
            {"in.npz!a/x.npy": npy(x), "in.npz!b/x.npy": npy(x.astype("float16"))},
            {"in.bin": stack.tobytes()},
            {"in.pb": proto},
            {"in.json": json.dumps([polygraphy({"x": x})] * 2)},
            {"in/test_data_set_0/input_0.pb": proto, "in/test_data_set_0/output_0.pb": proto},
            {"in/x/1.npy": npy(x), "in/x/2.raw": x.tobytes(), "in/more/1.npy": npy([1])},
        ]:
            yield subject.parcel(files)
    yield subjects[1].parcel({"in.bin": subjects[0].layers["x"].tobytes()})
    yield subjects[1].parcel({"in.npy": npy(subjects[1].layers["x"].astype("int32"))})
    picture = Image.fromarray(np.arange(60, dtype="uint8").reshape(4, 5, 3))
    for kind in ("png", "bmp", "ppm"):
        options = {"mean": "1,2,3", "scale": "1/127.5", "channels": "bgr"}
        yield subjects[0].parcel({"in.png": written(picture.save, kind), **options})
    files = {f"in/{name}.bin": subjects[1].layers["x"].tobytes() for name in ("cat/a", "dog/b")}
    for labels in [
        {"labels": "0\n2\n"},
        {"labels": 'A title\r\nfile;label\r\n"a.bin";cat\r\nb.bin;1\r\n', "names": "cat\ndog\nfox"},
        {"labels": "0,1,0\n1,0,0\n"},
        {"labels": "[1, 2, 0, 1]", "rows": ""},
        {"labels": npy(np.eye(3)[:2])},
        {"names": "0 cat, puss\n1 dog\n2 fox\n"},
    ]:
        yield subjects[1].parcel(files | labels)


def trace_seed(subject):
    members = {f"trace.npz!{name}.npy": npy(array) for name, array in subject.trace.items()}
    return subject.parcel({"trace.npz!opblame_trace.npy": json.dumps(subject.manifest), **members})


def trace_seeds(subjects):
    yield from map(trace_seed, subjects)
    for subject in subjects[:2]:
        spoilt = {name: array[..., ::-1] if "inputs" not in name else array
                  for name, array in subject.trace.items()}  # fmt: skip
        yield trace_seed(Subject(subject.number, subject.path, spoilt, subject.manifest))
    manifest = np.frombuffer(json.dumps(subject.manifest).encode(), "uint8")
    archive = written(np.savez_compressed, opblame_trace=manifest, **subject.trace)
    yield subject.parcel({"trace.npz": archive})


def trace_with_cuts(subject, scratch):
    """A runner's fault makes `record` try cut models too."""

    def spoil(run):
        for values in run.showing("conv"):
            values[..., 0] += 9

    backend = tampering(scratch / "runner", spoil)
    return trace_seed(record(subject.number, subject.path, scratch, backend))


def console_lines(layers):
    lines = []
    for name, values in layers.items():
        data = name.encode() + values.tobytes()
        lines.append(f"T 0 {len(name)} {values.dtype} {' '.join(map(str, values.shape))}")
        for at in range(0, len(data), 48):
            lines.append(f"D {base64.b64encode(data[at : at + 48]).decode()}")
    return "".join(f"#OB1 {number} {line} \n" for number, line in enumerate(lines))


def dump_seeds(subjects, scratch):
    floats, integers = subjects[0].layers, subjects[1].layers
    fixed = {name: dumps.quantised(values) for name, values in floats.items()}
    moved = {
        name: dumps.Fixed(dumps.channels_last(each.stored), each.step)
        for name, each in fixed.items()
    }
    mapping = {"map": "layer;tensor\n1 conv scale=0.03\nrelu = relu layout=same\nsum -> -\n- y\n"}
    given = {"in.npy": npy(floats["x"])}
    for number, write, files in [
        (0, lambda to: dumps.write_tidl(to, fixed), {}),
        (0, lambda to: dumps.write_tidl(to, fixed, "9", False, False, 2), mapping | given),
        (0, lambda to: dumps.write_tidl(to, floats, "2019", False), {"format": "tidl"}),
        (0, lambda to: dumps.write_qnn(to, moved, native=True), given),
        (0, lambda to: dumps.write_qnn(to / "net", fixed, snpe=True), mapping),
        (0, lambda to: dumps.write_rknn(to, fixed), {}),
        (1, lambda to: dumps.write_armnn_log(to, integers, integers), {}),
        (1, lambda to: dumps.write_armnn_files(to, integers), {}),
        (1, lambda to: dumps.write_verisilicon_json(to, integers), {}),
        (1, lambda to: dumps.write_verisilicon_text(to, integers), {}),
        (1, lambda to: dumps.write_verisilicon_text(to, integers, driver=True), {}),
        (1, lambda to: dumps.write_tflm(to, {0: integers["x"]}, {3: integers["conv"]}), {}),
    ]:
        folder = scratch / "vendor"
        folder.mkdir()
        write(folder / "dump")
        paths = sorted(path for path in folder.rglob("*") if path.is_file())
        made = {str(path.relative_to(folder)): path.read_bytes() for path in paths}
        yield subjects[number].parcel(made | files)
        shutil.rmtree(folder)
    reals = {f"dump/{name}.npy": npy((each + 3.0) * 0.05) for name, each in integers.items()}
    yield subjects[1].parcel(reals)
    for subject in subjects[:3]:
        layers = subject.layers.items()
        yield subject.parcel({f"dump.npz!{name}.npy": npy(each) for name, each in layers})
        yield subject.parcel({f"dump/0/{name}.npy": npy(each) for name, each in layers})
        yield subject.parcel({f"dump/l_{name}.bin": each.tobytes() for name, each in layers})
        yield subject.parcel(
            {f"dump/{name}.txt": written(np.savetxt, each.ravel(), "%g") for name, each in layers}
        )
        runs = [["runner", [{"outputs": polygraphy(subject.layers)}]]]
        yield subject.parcel({"dump.json": json.dumps({"lst": runs})})
        yield subject.parcel({"console": console_lines(subject.layers)})


def every_message():
    """The patterns of the log reader's table, filled in."""
    table = (
        (ROOT / "src/analysis/place/log/messages.c").read_text().partition("ob_log_messages[]")[2]
    )
    for pattern in re.findall(r'^ +\{"([^"]+)"', table, re.MULTILINE):
        yield re.sub("%.", "GPU", pattern.replace("%n", "2")) + "\n"


def log_seeds(subjects):
    rows = logs.profile(("FULLY_CONNECTED", 0), ("TANH", 1), ("TfLiteNnapiDelegate", 4))
    texts = [text for name, text in vars(logs).items() if name.isupper() and isinstance(text, str)]
    messages = [*every_message()]
    texts += ["".join(messages[at::8]) for at in range(8)]
    texts += [logs.nnapi_run("acme,nnapi-reference", text) + rows for text in texts]
    rules = ["nnapi:29,partitions=2", "gpu", "xnnpack"]
    backends = [
        "litert:gpu,precision=fp16@ssh://me@board:22",
        "ort:cpu,opt=all",
        "exec:a 'b c',k=v",
    ]
    for at, text in enumerate(texts):
        yield subjects[2].parcel({"log": text, "rules": rules[at % 3], "backend": backends[at % 3]})
    yield b"\xff\xfe" + logs.GPU_LIST.encode("utf-16-le")


def protocol_seeds(subjects):
    hello = "opblame-hello\nprotocol=1\nruntime=r\nversion=2\nbinding=b\ndevice=d\n\n"
    loaded = "loaded\nnodes=4\ndelegated=2\npartitions=1\nprecision=fp16\nnote=n\nfallback=f\n"
    loaded += "nanoseconds=5\nnode=0 1 0\tGPU\tTANH\tname\nnode=-1 -1 -1\tCPU\t\t\n\n"
    error = "error\nkind=unsupported\nmessage=Node number 9\nhint=h\nreason-in-log=1\n\n"
    for subject in subjects[:3]:
        y = subject.trace["outputs/0"][0]
        outputs = (
            f"outputs\noutput={y.dtype} {' '.join(map(str, y.shape))}\ndata={'?' * y.nbytes}\n"
        )
        outputs += "kernel=0 0 -1\tCPU\tConv\tc\n\n"
        for rest in (loaded + outputs * 4, "loaded\n\n" + outputs + error, error):
            yield bytes([subject.number]) + (hello + rest).encode()
    yield b"opblame-hello\nprotocol=1\nmissing=m\nhint=h\n\n"


def make(models, scratch, is_thorough):
    """Writes the models that the parcels refer to, and returns the seeds of each target."""
    subjects = make_subjects(models, scratch)
    cuts = [trace_with_cuts(subjects[1], scratch)] if is_thorough else []
    return {
        "log": list(log_seeds(subjects)),
        "array": list(array_seeds(subjects)),
        "trace": [*trace_seeds(subjects), *cuts],
        "dump": list(dump_seeds(subjects, scratch)),
        "protocol": list(protocol_seeds(subjects)),
    }
