"""No file makes opblame read or write outside the folders that it was given."""

import os
import zipfile

import numpy as np
import onnx
import pytest
from support import vendor_dumps as dumps
from support.data import saved
from support.model_files import unpack
from support.onnx_files import parse, save, store_outside
from support.program import diff, opblame, shared
from tflite_builder import Model

X = np.float32([[1, 2]])
ESCAPE = "../../../escaped"


@pytest.fixture
def model(tmp_path):
    return save(parse("g (float[1,2] x) => (float[1,2] y) { y = Neg(x) }"), tmp_path)


def refusal(*arguments, **how):
    done = opblame("diff", *arguments, **how)
    assert done.returncode == 2, done.stdout
    return done.stderr


@pytest.mark.parametrize("link", ["x.npy", "0/x.npy", "0"])
def test_links_dont_lead_out_unless_trusted(model, tmp_path, link):
    outside, folder = saved(tmp_path / "given-not/x.npy", X), tmp_path / "given"
    (folder / link).parent.mkdir(parents=True)
    (folder / link).symlink_to(outside if link.endswith("npy") else outside.parent)
    for arguments in (["--on", "oracle", "-i", folder], ["--on", f"dump:{folder}"]):
        assert "OPBLAME_FOLLOW_LINKS=1" in refusal(model, *arguments)
    assert diff(model, "oracle", "-i", folder, env={"OPBLAME_FOLLOW_LINKS": "1"})["samples"] == 1


def test_links_within_a_folder_and_to_it_are_followed(model, tmp_path):
    saved(tmp_path / "real/a.npy", X)
    (tmp_path / "real/b.npy").symlink_to("a.npy")
    (tmp_path / "real/model.onnx").symlink_to(model)
    (tmp_path / "given").symlink_to("real")
    assert diff(model, "oracle", "-i", tmp_path / "given")["samples"] == 2


def test_a_layer_list_names_no_file_outside(model, tmp_path):
    folder = dumps.write_rknn(tmp_path / "dump", {"x": X, "y": -X})
    outside = (folder / "simulator/y.txt").rename(tmp_path / "y.txt")
    for name in (outside, "../../y.txt"):
        (folder / "map_name_to_file.txt").write_text(f"x x.txt\ny {name}\n")
        assert opblame("diff", model, "--on", f"dump:{folder}").returncode in (2, 3)
    (folder / "simulator/y.txt").symlink_to(outside)
    (folder / "map_name_to_file.txt").write_text("x x.txt\ny y.txt\n")
    assert opblame("diff", model, "--on", f"dump:{folder}").returncode in (2, 3)


def test_a_mapping_file_names_no_file_outside(model, tmp_path):
    saved(tmp_path / "dump/x.npy", X)
    saved(tmp_path / "y.npy", -X)
    (tmp_path / "map").write_text("x.npy x\n../y.npy y\n")
    assert "line 2" in refusal(model, "--on", f"dump:{tmp_path / 'dump'},map={tmp_path / 'map'}")


def test_members_of_an_archive_are_never_files(model, tmp_path):
    folder = tmp_path / "a/b/c"
    contents = saved(folder / "x.npy", X).read_bytes()
    with zipfile.ZipFile(folder / "in.npz", "w") as archive:
        archive.writestr(f"{ESCAPE}.npy", contents)
    before = set(tmp_path.rglob("*"))
    assert (
        diff(model, "oracle", "-i", folder / "in.npz", env={"TMPDIR": str(folder)})["samples"] == 1
    )
    assert set(tmp_path.rglob("*")) == before


def test_pipes_and_devices_are_not_waited_for(model, tmp_path):
    folder = tmp_path / "pipes"
    folder.mkdir()
    for name in ("x.npy", "x.npz", "x.png", "x.json", "m.onnx", "w.bin"):
        os.mkfifo(folder / name)
    weighted = parse("g (float[1,2] x) => (float[1,2] y) { y = Add(x, w) }", w=X)
    store_outside(weighted.graph.initializer[0], "w.bin")
    onnx.save(weighted, folder / "weighted.onnx")
    tries = [[path, "--on", "oracle"] for path in (folder / "m.onnx", folder / "weighted.onnx")]
    for path in (folder, *folder.glob("x.*"), "/dev/zero"):
        tries += [[model, "--on", "oracle", "-i", path], [model, "--on", f"dump:{path}"]]
    for arguments in tries:
        assert "not a regular file" in refusal(*arguments)


def test_names_of_tensors_are_no_paths(tmp_path):
    case, folder = shared("faults/ref-lrn-window"), tmp_path / "a/b/c/d"
    folder.mkdir(parents=True)
    faulty = Model()
    faulty.table = unpack(case / "model.tflite")
    faulty.table.signatureDefs = None
    for at, tensor in enumerate(faulty.table.subgraphs[0].tensors):
        tensor.name = f"{tmp_path}/escaped{at}" if at else ESCAPE
    model = faulty.save(folder / "m.tflite")
    for command in ("reduce", "record", "fix"):
        done = opblame(command, model, "--on", "litert:ref", "-o", folder / command)
        assert done.returncode == 0, done.stderr
    made = {path for path in tmp_path.rglob("*") if path.is_file()}
    tops = {path.relative_to(folder).parts[0] for path in made}
    assert tops == {"m.tflite", "reduce", "record", "fix"}
