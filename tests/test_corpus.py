"""Other people's models, on every CPU runtime."""

import pytest
from support.models import faults
from support.program import (
    PROGRAM,
    QUICK_PROGRAM,
    RUNTIMES,
    assert_sound,
    corpus_model,
    diff,
    opblame,
    shared,
)

FLOAT = """basic_pitch_f32 blazeface_fp16 deeplabv3_f32 dilated_dynshape_f32 dtln1_f32
    dtln1_while_f32 hello_world_f32 mlperf_ad_f32 mlperf_ic_f32 mlperf_kws_dynrange mnist_lstm_f32
    mobilenet_v1_025_f32 selfie_seg_fp16 unet_prisma_fp16"""
INTEGER = """ds_cnn_s_int16x8 hello_world_int8 keyword_svdf_int8 micro_speech_int8 mlperf_ad_int8
    mlperf_ic_int8 mlperf_kws_int8 mnist_lstm_int8 mobilenet_v1_025_edgetpu mobilenet_v1_025_uint8
    mobilenet_v2_int8_perchannel mobilenet_v2_uint8 movenet_lightning_int8 okay_nabu_resvar_int8
    person_detect_int8 ssd_mobilenet_v1_uint8 unet_prisma_int8"""
LARGE = ("basic", "blazeface", "deeplab", "mobilenet", "movenet", "selfie", "ssd", "unet")

LITERT = RUNTIMES[:3]
REFUSED = {
    "mobilenet_v1_025_edgetpu": RUNTIMES,
    "person_detect_int8": LITERT,
    "selfie_seg_fp16": ["litert:ref", "litert:cpu", "tflm"],
}
REFUSED_BY_TFLM = """blazeface_fp16 dilated_dynshape_f32 mlperf_kws_dynrange mobilenet_v1_025_uint8
    mobilenet_v2_uint8 movenet_lightning_int8 ssd_mobilenet_v1_uint8 unet_prisma_fp16"""

# Real defects, each confirmed without the oracle in tests/ops/test_sequence_faults.py.
DEFECTS = {
    **{("keyword_svdf_int8", runtime): "SVDF" for runtime in RUNTIMES},
    ("dtln1_while_f32", "tflm"): "WHILE",
}

# docs/results.md says why.
INEXACT = set()


def test_every_model_is_listed():
    names = {path.stem for path in shared("corpus/tflite").iterdir()}
    assert names == {*FLOAT.split(), *INTEGER.split()}


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("name", FLOAT.split() + INTEGER.split())
def test_model(name, runtime):
    model, is_large = corpus_model(name), name.startswith(LARGE)
    how = {"program": QUICK_PROGRAM if is_large else PROGRAM}
    arguments = ["--samples", 2 if is_large else 6]
    if runtime in REFUSED.get(name, []) or (runtime == "tflm" and name in REFUSED_BY_TFLM.split()):
        done = opblame("diff", model, "--on", runtime, *arguments, **how)
        assert (done.returncode, "next:" in done.stderr) == (2, True), done.stdout
        return
    if name in INTEGER.split():
        arguments += ["--ref", "oracle:" + runtime.removeprefix("litert:")]
    report = diff(model, runtime, *arguments, **how)
    if (name, runtime) in DEFECTS:
        assert {report["ops"][ops[0]]["op"] for ops, _ in faults(report)} == {
            DEFECTS[name, runtime]
        }
        assert "unchecked" not in {op["status"] for op in report["ops"]}
        return
    assert_sound(report)
    assert report["builds"] <= 2
    if name in INTEGER.split() and (name, runtime) not in INEXACT:
        assert report["samples_differing"] == 0


def test_photos():
    model, photos = corpus_model("mobilenet_v1_025_uint8"), shared("corpus/inputs/images")
    report = diff(
        model, "litert:xnnpack", "--ref", "litert:ref", "-i", photos, program=QUICK_PROGRAM
    )
    assert_sound(report)
    assert report["target"]["samples_reproduced"] == report["ref"]["samples_reproduced"] == 25
