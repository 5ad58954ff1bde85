"""include/opblame_dump.h, from the compiler to diff."""

import base64
import shutil
import subprocess
import zlib

import numpy as np
import pytest
from support.models import faults
from support.program import ROOT, diff, missing, opblame
from tflite_builder import Model

STRICT = ["-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-pedantic", "-Werror"]


def build(folder, compiler, *flags):
    if not shutil.which(compiler):
        missing(f"{compiler} is not installed")
    source = ROOT / "tests/support/firmware.c"
    command = [compiler, *flags, *STRICT, f"-I{ROOT}/include", source, "-o", folder / compiler]
    subprocess.run(command, check=True)
    return folder / compiler


@pytest.fixture(scope="module")
def firmware(tmp_path_factory):
    return build(tmp_path_factory.mktemp("firmware"), "cc", "-std=c99")


@pytest.fixture
def model(tmp_path):
    built = Model()
    graph = built.main
    x, negated = graph.input([1, 25], name="serving/x:0 #1;"), graph.tensor([1, 25])
    graph.op("NEG", [x], [negated])
    graph.op("ABS", [negated], [graph.output([1, 25], name="y")])
    return built.save(tmp_path / "m.tflite")


def lines_of(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()


def as_dump(model, text, encoding="utf-8"):
    (path := model.parent / "console.log").write_bytes(text.encode(encoding))
    return f"dump:{path}"


def test_c_and_cpp_print_what_the_docs_say(firmware, tmp_path):
    lines = lines_of(firmware)
    assert lines == lines_of(build(tmp_path, "c++", "-x", "c++", "-std=c++11"))
    for number, line in enumerate(lines):
        assert line.startswith(f"#OB1 {number} ")
        assert line[-9:] == f"{zlib.crc32(line[:-9].encode()):08x};"
    assert lines[0].split()[2:-1] == ["T", "0", "15", "float32", "1", "25"]
    payload = b"".join(base64.b64decode(line.split()[3]) for line in lines[1:4])
    assert payload == b"serving/x:0 #1;" + (np.arange(25, dtype="<f4") / np.float32(3)).tobytes()


def test_a_log_survives_its_console(firmware, model):
    lines = lines_of(firmware)
    noisy = "boot #2\r\n" + "".join(
        f"\x1b[0;32m04-06 11:25:06.598 #7 I app: {line}\x1b[0m\r\nwifi: beacon; #OB\r\n"
        for line in lines
    )
    for text, encoding, samples in [
        ("\n".join(lines), "utf-8", 3),
        ("\r".join(lines), "utf-8", 3),
        (noisy, "utf-8", 3),
        (noisy, "utf-16", 3),
        ("".join(f"{line}\n{line}\n" for line in lines), "utf-8", 3),
        ("\n".join([*lines, "reset", *lines]), "utf-8", 6),
    ]:
        report = diff(model, as_dump(model, text, encoding))
        assert (report["verdict"], report["samples"]) == ("identical", samples)
    report = diff(model, as_dump(model, "\n".join(lines_of(firmware, "wrong"))))
    assert [ops for ops, _ in faults(report)] == [[0]]


def test_a_log_takes_a_mapping_file(firmware, model):
    log = as_dump(model, "\n".join(lines_of(firmware, "wrong")))
    (model.parent / "map").write_text("t1 -\n")
    report = diff(model, f"{log},map={model.parent / 'map'}")
    assert [ops for ops, _ in faults(report)] == [[0, 1]]


def sealed(text):
    return f"{text} {zlib.crc32(text.encode() + b' '):08x};"


def test_damage_is_an_error_and_never_a_fault(firmware, model):
    lines = lines_of(firmware)
    torn = lines[5][:20] + lines[5][21:]
    for changed, words in [
        ([*lines[:5], torn, *lines[6:]], "line 6: its checksum is wrong"),
        ([*lines[:5], *lines[6:]], "line 6: lines were lost"),
        ([*lines[:4], *lines[8:]], "lines were lost"),
        (lines[4:], "lines were lost"),
        (lines[:-1], "ends in the middle"),
        ([*lines[:2], *lines], "cut short"),
        ([sealed("#OB2 0 X")], "newer"),
        ([sealed("#OB1 0 D AAAA")], "no line of"),
        ([sealed("#OB1 0 T 0 1 int8 999999999 999999999")], "limit"),
        ([sealed("#OB1 0 T 0 1 float32"), sealed("#OB1 1 D eQAAAAA=")], "console.log[sample 0/y]"),
    ]:
        done = opblame("diff", model, "--on", as_dump(model, "\n".join(changed)))
        assert (done.returncode, words in done.stderr) == (2, True), done.stderr
