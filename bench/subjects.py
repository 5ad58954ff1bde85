"""The models that get broken, each with its seeded inputs."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from bench import onnx_zoo, tflite_zoo
from bench.kernels import supports
from bench.network import ROOT, Network, Samples
from bench.onnx_network import OnnxNetwork
from bench.op import Array, Op, Tensor, Values
from bench.tflite_network import TfliteNetwork

CORPUS = ROOT.parent / "shared" / "corpus"
NETWORKS: dict[str, Callable[[bytes], Network]] = {"tflite": TfliteNetwork, "onnx": OnnxNetwork}
SAMPLES = 3
FLOAT_RANGES = {  # of a model's inputs, where it is not -1 to 1
    "mlperf_ic_f32": (0, 255),
    "mlperf_ad_f32": (-50, 0),
    "mlperf_kws_dynrange": (-20, 20),
    "selfie_seg_fp16": (0, 1),
    "mnist_lstm_f32": (0, 1),
    "dtln1_f32": (0, 1),
    "zoo_float32": (-2, 2),
    "dtln1_lstm": (0, 1),
    "magika_v3_3": (0, 256),
}


def seed_of(text: str) -> int:
    return zlib.crc32(text.encode())


def pattern(shape: list[int], sample: int, random: np.random.Generator) -> Array:
    """Values from 0 to 1: noise, then waves with a little noise, then faint patches."""
    noise = random.random(shape)
    if sample % 3 == 0:
        return noise
    places = np.indices(shape) / np.reshape(shape, [-1] + [1] * len(shape))
    waves = sum(
        np.sin(np.tensordot(random.normal(0, 9, len(shape)), places, 1) + random.uniform(0, 6))
        for _ in range(3)
    )
    if sample % 3 == 1:
        return np.clip(0.4 + waves / 5 + noise / 5, 0, 1)
    return 0.35 + np.sign(waves) / 5 + noise / 8


def draw(port: Tensor, span: tuple[float, float], sample: int, seed: int) -> Array:
    values = pattern(port.shape, sample, np.random.default_rng([seed, sample, port.index]))
    if port.dtype in ("int8", "uint8", "int16"):
        span = np.iinfo(port.dtype).min, np.iinfo(port.dtype).max
    return (span[0] + values * (span[1] - span[0])).astype(port.dtype)


def build_zoo(form: str, variant: str) -> bytes:
    """A quantised one takes its ranges from the float one."""
    zoo: Any = onnx_zoo if form == "onnx" else tflite_zoo
    if variant in ("extremes", "float32"):
        return bytes(
            zoo.build_extremes() if variant == "extremes" else zoo.build(variant, lambda _: (0, 0))
        )
    calibration = Subject("zoo_float32", format=form)
    tensors = [op.output for op in calibration.ops] + calibration.network.inputs

    def range_of(key: int | str) -> tuple[float, float]:
        (tensor,) = (
            [tensors[key]] if isinstance(key, int) else [t for t in tensors if t.name == key]
        )
        values = np.stack([run[tensor.index] for run in calibration.baseline])
        return float(values.min()), float(values.max())

    return bytes(zoo.build(variant, range_of))


@cache
def network_of(form: str, model: str, span: tuple[int, int] | None) -> Network:
    if span:
        return network_of(form, model, None).excerpt(*span)
    if model.startswith("zoo_"):
        return NETWORKS[form](build_zoo(form, model.removeprefix("zoo_")))
    return NETWORKS[form]((CORPUS / form / f"{model}.{form}").read_bytes())


@dataclass(frozen=True)
class Subject:
    model: str
    weight: float = 1  # how often it is drawn
    span: tuple[int, int] | None = None  # an excerpt's first and last op
    gain: float = 1  # on float inputs, for the faults that only large values show
    has_state: bool = False
    input_seed: int = 0
    format: str = "tflite"

    @property
    def name(self) -> str:
        span = "-ops{}-{}".format(*self.span) if self.span else ""
        return self.model + span + ("-loud" if self.gain != 1 else "")

    @property
    def origin(self) -> str:
        return "zoo" if self.model.startswith("zoo_") else "excerpt" if self.span else "whole"

    @property
    def network(self) -> Network:
        return network_of(self.format, self.model, self.span)

    @cached_property
    def samples(self) -> Samples:
        whole = network_of(self.format, self.model, None)
        low, high = FLOAT_RANGES.get(self.model, (-1, 1))
        limits, seed = (low * self.gain, high * self.gain), self.input_seed
        samples = [[draw(port, limits, n, seed) for port in whole.inputs] for n in range(SAMPLES)]
        return whole.values_at(self.span[0], self.network.inputs, samples) if self.span else samples

    @cached_property
    def ops(self) -> list[Op]:
        """Those that the delegate can take."""
        return [op for op in self.network.single_output_ops() if supports(op)]

    @cached_property
    def baseline(self) -> list[Values]:
        return self.network.run(self.samples)


@cache
def with_inputs(subject: Subject, input_seed: int) -> Subject:
    return replace(subject, input_seed=input_seed)


RARELY = 0.02  # in effect, only for a fault that the others can't show
TFLITE = [
    Subject("micro_speech_int8"),
    Subject("mlperf_ad_f32"),
    Subject("mlperf_ad_int8"),
    Subject("mlperf_ic_f32", 2),
    Subject("mlperf_ic_int8", 2),
    Subject("mlperf_kws_int8", 2),
    Subject("mlperf_kws_dynrange", 0.3),
    Subject("ds_cnn_s_int16x8", 2),
    Subject("dtln1_f32"),
    Subject("okay_nabu_resvar_int8", has_state=True),
    Subject("mnist_lstm_f32", 0.2, has_state=True),
    Subject("mnist_lstm_int8", 0.2, has_state=True),
    Subject("mobilenet_v1_025_uint8", 0.4),
    Subject("mobilenet_v1_025_f32", 0.2),
    Subject("blazeface_fp16", 0.1),
    Subject("blazeface_fp16", span=(47, 64)),
    Subject("blazeface_fp16", span=(102, 163), weight=0.5),
    Subject("deeplabv3_f32", 0.3, (24, 26)),
    Subject("selfie_seg_fp16", span=(153, 170)),
    Subject("basic_pitch_f32", 0.3, (59, 74)),
    Subject("mobilenet_v1_025_uint8", span=(11, 15)),
    Subject("mobilenet_v2_uint8", span=(22, 28)),
    Subject("mobilenet_v2_int8_perchannel", 0.5, (62, 67)),
    Subject("mobilenet_v2_int8_perchannel", 0.5, (25, 29)),
    Subject("movenet_lightning_int8", span=(70, 75)),
    Subject("movenet_lightning_int8", span=(102, 105)),
    Subject("movenet_lightning_int8", 0.5, (116, 122)),
    Subject("ssd_mobilenet_v1_uint8", 0.3, (57, 62)),
    *(Subject(f"zoo_{dtype}", 0.6) for dtype in ("float32", "int8", "uint8", "int16")),
    Subject("mlperf_ic_f32", RARELY, gain=250),
    Subject("mlperf_ad_f32", RARELY, gain=1200),
    Subject("mlperf_kws_dynrange", RARELY, gain=3000),
    Subject("dtln1_f32", RARELY, gain=300),
    Subject("zoo_float32", RARELY, gain=30000),
    Subject("zoo_extremes", RARELY),
]
ONNX = [
    Subject("mnist_opset8", 1.5),
    Subject("dtln1_lstm", 0.7),
    Subject("ultraface_rfb320", 0.1),
    Subject("ultraface_rfb320", span=(44, 53)),
    Subject("ultraface_rfb320", span=(58, 71)),
    Subject("ultraface_rfb320", 0.5, (216, 241)),
    Subject("magika_v3_3", 0.7, (63, 94)),
    Subject("basic_pitch", 0.2, (238, 246)),
    Subject("squeezenet_fp16", 0.5, (32, 39)),
    Subject("shufflenet_v2_qoperator", 0.1),
    Subject("shufflenet_v2_qoperator", 1.5, (60, 70)),
    Subject("shufflenet_v2_qoperator", 1.5, (171, 188)),
    Subject("mobilenet_v2_qdq", span=(303, 322)),
    Subject("mobilenet_v2_qdq", span=(337, 343)),
    Subject("mobilenet_v2_qdq", 0.5, (454, 463)),
    *(Subject(f"zoo_{dtype}", 1.2) for dtype in ("float32", "int8", "uint8")),
    Subject("mnist_opset8", RARELY, gain=30000),
    Subject("dtln1_lstm", RARELY, gain=300),
    Subject("zoo_float32", RARELY, gain=30000),
    Subject("zoo_extremes", RARELY),
]
SUBJECTS = {"tflite": TFLITE, "onnx": [replace(subject, format="onnx") for subject in ONNX]}
