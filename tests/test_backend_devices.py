"""Backends over ssh and adb: what is found, what is copied, and what is left."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from support import arm, devices, runners
from support.program import PROGRAM, assert_sound, corpus_model, diff, opblame
from tflite_builder import Model

ANDROID_ABI = {"x86_64": "x86_64", "aarch64": "arm64-v8a"}[platform.machine()]


board, phone = devices.board, devices.phone


@pytest.fixture(params=["board", "phone"])
def device(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    model = Model()
    model.main.op("NEG", [model.main.input([8])], [model.main.output([8], name="y")])
    return model.save(tmp_path_factory.mktemp("model") / "negate.tflite")


def refusal(device, model, backend, *arguments, **how):
    done = opblame("diff", model, "--on", backend, *arguments, env=device.env, **how)
    assert done.returncode == 2 and "next: " in done.stderr, done.stdout + done.stderr
    return done.stderr


@pytest.mark.parametrize("via", ["c", "python"])
def test_every_byte_passes_both_ways(device, sessions, tmp_path, via):
    data = np.random.default_rng(0).integers(-128, 128, 1 << 19, dtype=np.int8)
    data[:8] = np.frombuffer(b"\n~.\r\n\x04\x03\0", np.int8)
    model = Model()
    ports = model.main.input([data.size], "int8"), model.main.output([data.size], "int8")
    model.main.op("REVERSE_V2", [ports[0], model.main.constant(np.int32([0]))], [ports[1]])
    backend = f"litert:cpu,via={via}{device.place}"
    result = sessions.run(model.save(tmp_path / "m.tflite"), backend, [[data]], env=device.env)
    assert np.array_equal(result["runs"][0][0], data[::-1])
    assert result["location"].startswith(sys.prefix) and result["version"] == "2.4.1"
    assert result["device"][1] == platform.machine() and all(result["device"])
    device.assert_clean()


def test_a_diagnosis_takes_one_connection_and_copies_only_what_is_stale(board, model):
    def copies():
        before = board.cable.connections
        report = diff(
            model, "litert:cpu" + board.place, "--ref", "litert:ref" + board.place, env=board.env
        )
        assert report["verdict"] == "identical" and board.cable.connections == before + 1
        assert not list(board.cache.glob("run-*"))
        [runner] = board.cache.glob("files-*/opblame-runner")
        assert runner.read_bytes() == PROGRAM.with_name("opblame-runner").read_bytes()
        return runner, runner.stat().st_mtime_ns

    runner, written = copies()
    assert copies() == (runner, written)
    runner.write_bytes(runner.read_bytes()[::-1])
    assert copies()[1] > written
    board.assert_clean()


def test_only_our_own_leftovers_are_removed(phone, model, tmp_path):
    """The folder may be the user's checkout, or shared with another machine."""
    theirs = {"run-results/a": "", "run-99999997/a": "", "run-99999998/.opblame": "# another\n"}
    theirs |= {f"files-{number}/a": "" for number in range(13)}
    ours = {"run-99999999/.opblame": f"# {platform.node()}\n"}
    ours |= {f"files-{number:016x}/.sum": "" for number in range(13)}
    cache = tmp_path / "opblame"
    for age, (name, text) in enumerate((theirs | ours).items()):
        (cache / name).parent.mkdir(parents=True)
        (cache / name).write_text(text)
        os.utime(cache / name, (1000 - age, 1000 - age))
    env = phone.env | {"OPBLAME_DEVICE_FOLDER": str(tmp_path.relative_to("/"))}
    assert_sound(diff(model, "litert:cpu@adb", env=env))
    gone = [name for name in theirs | ours if not (cache / name).parent.exists()]
    assert gone == ["run-99999999/.opblame", f"files-{12:016x}/.sum"]


def test_paths_on_the_device_may_start_at_its_home(phone, model):
    shutil.copy(PROGRAM.with_name("opblame-runner"), phone.home / "mine")
    assert_sound(diff(model, "litert:cpu,runner=~/mine@adb", env=phone.env))
    assert "no program ~/yours" in refusal(phone, model, "litert:cpu,runner=~/yours@adb")


def test_the_users_own_shared_connection_is_left_to_them(board, model):
    settings = board.config.read_text()
    board.config.write_text(f"{settings}ControlPath {board.folder}/theirs\n")
    try:
        before = board.cable.connections
        assert_sound(diff(model, "litert:cpu" + board.place, env=board.env))
        assert board.cable.connections > before + 1  # they have set no ControlMaster
    finally:
        board.config.write_text(settings)


def test_arm_over_ssh_is_explained_byte_for_byte(board):
    report = diff(
        corpus_model("mlperf_ic_int8"),
        arm.arm_builtin_kernels() + board.place,
        *("--ref", "litert:cpu", "--samples", 3),
        env=board.env,
    )
    assert_sound(report)
    assert report["verdict"] == "rounding" and report["outputs"][0]["samples_differing"]
    assert [report[side]["profile"] for side in ("target", "ref")] == ["cpu-arm", "cpu"]
    assert [report[side]["samples_reproduced"] for side in ("target", "ref")] == [3, 3]
    assert list(board.cache.glob("files-*/opblame-runner-aarch64"))
    board.assert_clean()


def test_local_libraries_with_awkward_paths_are_copied(device, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / f"-{devices.AWKWARD}\n"
    folder.mkdir()
    shutil.copy(runners.classic_library(), folder / "lib;touch oops.so")
    runners.negating_delegate(folder)
    libraries = f"lib={folder.name}/lib;touch oops.so,delegate={folder.name}/libnegator.so"
    report = diff(model, f"litert:external,{libraries},offset=1{device.place}", env=device.env)
    assert report["verdict"] == "fault" and report["findings"][0]["op"] == "NEG"
    assert report["target"]["location"].startswith(f"{device.cache}/files-")
    assert list(device.cache.glob("files-*/libnegator.so"))
    device.assert_clean()


def test_an_aar_is_unpacked_for_the_phone(phone, model, tmp_path):
    def archive(name, files):
        with zipfile.ZipFile(tmp_path / name, "w") as aar:
            for entry, data in files.items():
                aar.writestr(f"jni/{entry}", data)
        return tmp_path / name

    library = {f"{ANDROID_ABI}/libtensorflowlite_jni.so": runners.classic_library().read_bytes()}
    aar = archive("litert-1.4.0.aar", {"mips/libtensorflowlite_jni.so": b"other"} | library)
    report = diff(model, f"litert:cpu,lib={aar}@adb", env=phone.env)
    assert report["verdict"] == "identical"
    assert report["target"]["location"].endswith("/libtensorflowlite_jni.so")

    archive("litert-gpu-1.4.0.aar", {f"{ANDROID_ABI}/libtensorflowlite_gpu_jni.so": b"junk"})
    assert "can't load the GPU delegate" in refusal(phone, model, f"litert:gpu,lib={aar}@adb")
    other = archive("other.aar", {"mips/libLiteRt.so": b"", f"{ANDROID_ABI}/../../up.so": b""})
    assert f"no libraries for {ANDROID_ABI}" in refusal(phone, model, f"litert,lib={other}@adb")
    other.write_bytes(aar.read_bytes().replace(b"TfLiteVersion", b"TfLiteVersiom"))
    assert "is damaged" in refusal(phone, model, f"litert,lib={other}@adb")
    assert "add @adb" in refusal(phone, model, f"litert,lib={aar}")
    phone.assert_clean()


def test_external_data_is_sent_along(board, tmp_path):
    from onnx import TensorProto, helper, numpy_helper, save

    ports = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [512])] for name in "xy"]
    weights = [numpy_helper.from_array(np.arange(512, dtype="float32"), "w")]
    graph = helper.make_graph([helper.make_node("Add", ["x", "w"], ["y"])], "g", *ports, weights)
    onnx = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    save(onnx, tmp_path / "m.onnx", save_as_external_data=True, location="w.bin")
    seen = tmp_path / "requests"
    spy = f'sh -c \'tee -a "$0" | "$@"\' {seen}'
    assert_sound(diff(tmp_path / "m.onnx", "ort" + board.place, "--launcher", spy, env=board.env))
    assert b"\nsidecar 5\nw.bin\n" in seen.read_bytes() and b"\nfolder " not in seen.read_bytes()
    board.assert_clean()


def test_backends_and_place_take_a_place(phone, model):
    listing = json.loads(opblame("backends", "@adb", "--json", "-", env=phone.env).stdout)
    assert listing["device"]["name"] == "Acme Phone 7"
    assert listing["device"]["system"] == "Android 14 (API 34)"
    found = {runtime["binding"]: runtime for runtime in listing["runtimes"]}
    assert found["CompiledModel from C"]["found"] and found["OrtApi from C"]["found"]
    assert "AAR" in found["TfLiteInterpreter from C"]["install"]
    done = opblame("place", model, "--on", "litert:xnnpack@adb", "--json", "-", env=phone.env)
    assert json.loads(done.stdout)["placement"]["delegated"] == 1


def test_what_is_absent_is_named(board, phone, model, tmp_path):
    assert "can't reach adb://no such; one" in refusal(phone, model, "litert@adb://no such; one")
    stranger = refusal(board, model, "litert@ssh://no-such-user@board")
    assert "can't reach" in stranger and "Permission denied" in stranger
    assert "on ssh://" in refusal(board, model, "litert,lib=/no/lib.so" + board.place)
    assert "has no /no/python" in refusal(board, model, "tflm,python=/no/python" + board.place)
    assert "built for aarch64" in refusal(board, model, f"litert,lib={arm.LIBRARY}{board.place}")
    alone = shutil.copy(PROGRAM, tmp_path)
    backend = arm.arm_builtin_kernels() + board.place
    assert "make arm" in refusal(board, model, backend, program=alone)
    for env, words in [
        ({"PATH": "/absent"}, "install ssh"),
        ({"OPBLAME_DEVICE_FOLDER": "/dev/null"}, "no folder"),
    ]:
        done = opblame("diff", model, "--on", "litert" + board.place, env=board.env | env)
        assert done.returncode == 2 and words in done.stderr
    board.assert_clean()


def test_a_phone_without_the_shell_protocol_is_refused(phone, model):
    phone.daemon.features = ""
    phone.reconnect()
    try:
        assert "Android 7 or later" in refusal(phone, model, "litert@adb")
    finally:
        phone.daemon.features = "shell_v2"
        phone.reconnect()


def test_each_side_has_its_own_launcher(model, tmp_path):
    def noting(name):
        return f'sh -c \'echo "$2" >>"$0"; exec "$@"\' \'{tmp_path}/{name}, a=b@adb\''

    launchers = "--launcher", noting("on"), "--ref-launcher", noting("ref")
    assert_sound(diff(model, "litert:cpu", "--ref", "litert:ref", *launchers))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["on, a=b@adb", "ref, a=b@adb"]
    for backend, launcher, words in [
        ("oracle", "env", "no runner for a launcher"),
        ("litert", "/no/emulator", "can't start /no/emulator"),
        (f"litert,lib={arm.LIBRARY}", None, "--launcher 'qemu-aarch64"),
        ("litert,runner=/no/runner", None, "can't start /no/runner"),
    ]:
        done = opblame("diff", model, "--on", backend, *(["--launcher", launcher] * bool(launcher)))
        assert done.returncode == 2 and words in done.stderr


@pytest.mark.parametrize("triple", ["aarch64-linux-gnu", "arm-linux-gnueabihf"])
def test_cross_runners_need_only_an_old_glibc(triple, model, tmp_path):
    architecture, compiler = triple.split("-")[0], devices.tool(f"{triple}-gcc")
    runner = PROGRAM.with_name(f"opblame-runner-{architecture}")
    needs = subprocess.check_output(["readelf", "-dVW", runner], text=True)
    assert set(re.findall(r"library: \[(\w+)", needs)) <= {"libc", "libdl", "libpthread"}
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", needs))) <= 17

    # It starts, loads a library of its own kind, and speaks the protocol.
    library = tmp_path / "libempty.so"
    subprocess.run([compiler, "-shared", "-xc", "/dev/null", "-o", library], check=True)
    emulator = f"{devices.tool(f'qemu-{architecture}')} -L /usr/{triple}"
    done = opblame("diff", model, "--on", f"litert,lib={library}", "--launcher", emulator)
    assert done.returncode == 2 and "libempty.so does not export" in done.stderr
