"""cmake --install and the wheel, both made from the build that is there, and used away from it."""

import json
import os
import subprocess
import sys
import sysconfig
import zipfile

from support.program import QUICK_PROGRAM, ROOT, corpus_model

BUILD = QUICK_PROGRAM.parent
RUNNERS = {path.name for pattern in ("opblame-runner*", "*.py") for path in BUILD.glob(pattern)}


def run(*command, folder):
    """As a user with no virtualenv active, and none of our variables."""
    environment = {"PATH": "/usr/bin:/bin", "HOME": str(folder)}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def make_virtualenv(path):
    """A new one that sees the runtimes of ours, so that nothing is downloaded."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", path], check=True)
    packages = next(path.glob("lib/python3*/site-packages"))
    (packages / "runtimes.pth").write_text(sysconfig.get_path("purelib"))
    return packages


def assert_diffs(*program, folder):
    """Through the C runner and the Python runner."""
    model = corpus_model("hello_world_int8")
    backends = ["--on", "litert:xnnpack", "--ref", "tflm"]
    report = run(
        *program, "diff", model, *backends, "--json", "-", "--html", "page.html", folder=folder
    )
    assert json.loads(report)["findings"][0]["cause"] == "requant-rounding"
    assert "requant-rounding" in (folder / "page.html").read_text()


def test_cmake_install_can_be_moved(tmp_path):
    prefix = tmp_path / "prefix"
    subprocess.run(["cmake", "--install", BUILD, "--prefix", prefix], check=True)
    assert {str(path.relative_to(prefix)) for path in prefix.rglob("*") if path.is_file()} == {
        "bin/opblame",
        *(f"libexec/opblame/{name}" for name in RUNNERS),
        "include/opblame_dump.h",
        "share/man/man1/opblame.1",
        "share/bash-completion/completions/opblame",
        "share/zsh/site-functions/_opblame",
        "share/fish/vendor_completions.d/opblame.fish",
    }
    man_page = run(prefix / "bin/opblame", "help", "--man", folder=tmp_path)
    assert (prefix / "share/man/man1/opblame.1").read_text() == man_page

    moved = prefix.rename(tmp_path / "some where")
    advised = tmp_path / ".local/share/opblame/venv"
    assert f"venv {advised}" in run(moved / "bin/opblame", "backends", folder=tmp_path)
    make_virtualenv(moved)
    (tmp_path / "link").symlink_to(moved / "bin/opblame")
    assert_diffs(tmp_path / "link", folder=tmp_path)


def test_the_wheel_is_self_contained(tmp_path):
    subprocess.run([ROOT / "tools/wheel.sh", BUILD, tmp_path], check=True)
    (wheel,) = tmp_path.glob("opblame-*-py3-none-manylinux*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    assert {"opblame/py.typed", *(f"opblame/bin/{name}" for name in RUNNERS)} < names

    packages = make_virtualenv(venv := tmp_path / "venv")
    python = venv / "bin/python"
    run(python, "-m", "pip", "install", "--no-index", "--no-deps", wheel, folder=tmp_path)
    linked = run("ldd", packages / "opblame/bin/opblame", folder=tmp_path).splitlines()
    outside = {line.split()[0] for line in linked if "=>" in line and str(venv) not in line}
    assert outside <= {"libc.so.6", "libm.so.6", "libpthread.so.0", "libz.so.1"}
    assert all(os.access(path, os.X_OK) for path in packages.glob("opblame/bin/opblame-runner*"))

    assert_diffs(venv / "bin/opblame", folder=tmp_path)
    assert (
        run(python, "-m", "opblame", "--version", folder=tmp_path).split()
        == wheel.name.split("-")[:2]
    )
    code = "import opblame, sys; print(opblame.diff(sys.argv[1], on='litert', inputs=[1.0]).text)"
    assert "on 1 sample" in run(
        python, "-c", code, corpus_model("hello_world_int8"), folder=tmp_path
    )


def test_a_machine_without_the_libraries_is_told_the_apt_line(tmp_path):
    hidden = [f"-DCMAKE_FIND_ROOT_PATH_MODE_{kind}=ONLY" for kind in ("LIBRARY", "INCLUDE")]
    command = ["cmake", "-S", ROOT, "-B", tmp_path, f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", *hidden]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode != 0
    line = next(line for line in done.stderr.splitlines() if "sudo apt-get install" in line)
    packages = set(line.split()[3:])
    assert {"libzip-dev", "libonnx-dev"} < packages
    for listing in ("tools/setup.sh", "docs/install.md"):
        assert packages <= set((ROOT / listing).read_text().replace('"', " ").split())
