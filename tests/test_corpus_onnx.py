"""Other people's ONNX models, on ONNX Runtime at each level and on OpenVINO."""

import pytest
from support import processor
from support.hub import hub_file
from support.onnx_files import corpus_onnx
from support.program import PROGRAM, QUICK_PROGRAM, assert_sound, diff, opblame, shared

SMALL = ["dtln1_lstm", "loop11", "mnist_opset1", "mnist_opset8", "silero_vad_if"]
LARGE = """basic_pitch magika_v3_3 mobilenet_v2_qdq shufflenet_v2_qoperator squeezenet_fp16
    ultraface_rfb320""".split()  # noqa: SIM905
LEVELS = [f"ort,opt={level}" for level in ("none", "basic", "extended", "all")]
REFUSED = {("mnist_opset1", level) for level in LEVELS} | {
    (name, "openvino") for name in ("shufflenet_v2_qoperator", "silero_vad_if")
}


def test_every_model_is_listed():
    assert {path.stem for path in shared("corpus/onnx").iterdir()} == {*SMALL, *LARGE}


@pytest.mark.parametrize("backend", [*LEVELS, "openvino"])
@pytest.mark.parametrize("name", SMALL + LARGE)
def test_model(name, backend):
    how = {"program": QUICK_PROGRAM if name in LARGE else PROGRAM}
    arguments = ["--samples", 1 if name in LARGE else 4, "--threads", 1]
    if (name, backend) in REFUSED:
        done = opblame("diff", corpus_onnx(name), "--on", backend, *arguments, **how)
        assert (done.returncode, "next:" in done.stderr) == (2, True), done.stdout
        return
    if name == "shufflenet_v2_qoperator" and not processor.HAS_VNNI:
        if backend in LEVELS[:2]:  # the setting below is part of the extended optimisations
            report = diff(corpus_onnx(name), backend, *arguments, **how)
            processor.assert_sound_but_for_saturation(report)
            return
        backend += ",session.x64quantprecision=1"
    assert_sound(diff(corpus_onnx(name), backend, *arguments, **how))


@pytest.mark.parametrize("backend", [*LEVELS, "openvino"])
def test_a_text_encoder(backend):
    model = hub_file("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    assert_sound(diff(model, backend, "--samples", 1, program=QUICK_PROGRAM))
