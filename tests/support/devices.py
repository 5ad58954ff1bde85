"""Devices for tests, all on loopback: a real OpenSSH server, and the real adb with a stand-in."""

import contextlib
import getpass
import os
import shlex
import shutil
import socket
import subprocess
import threading
from pathlib import Path

import pytest

from support import adb_device
from support.processes import wait_until
from support.program import missing

LOOPBACK = "127.0.0.1"
AWKWARD = 'it\'s $(a) "b" `c`; é*'


def tool(name):
    path = shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin")
    if not path:
        missing(f"{name} is not installed; run tools/setup.sh test")
    return path


def processes_with(variable):
    """The live processes that have NAME=VALUE in their environment, by id."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if variable.encode() in (folder / "environ").read_bytes().split(b"\0"):
                found[int(folder.name)] = (folder / "cmdline").read_bytes()
    return found


def free_port():
    with socket.create_server((LOOPBACK, 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def server(command, port, log, env):
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, env=env)

    def is_listening():
        assert process.poll() is None, log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, port)) == 0

    try:
        wait_until(is_listening)
        yield
    finally:
        process.kill()
        process.wait()


class Cable:
    """Relays connections to a port. It can be cut, or made to hold back all that it carries."""

    def __init__(self, port):
        self.listener = socket.create_server((LOOPBACK, 0))
        self.port = self.listener.getsockname()[1]
        self.connections, self.ends = 0, []
        self.carries = threading.Event()
        self.carries.set()
        threading.Thread(target=self.accept, args=[port], daemon=True).start()

    def accept(self, port):
        with contextlib.suppress(OSError):
            while True:
                ends = [self.listener.accept()[0], socket.create_connection((LOOPBACK, port))]
                self.connections += 1
                self.ends += ends
                for pair in (ends, ends[::-1]):
                    pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self.carry, args=pair, daemon=True).start()

    def carry(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                self.carries.wait()
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def cut(self):
        ends, self.ends = self.ends, []
        for end in ends:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()
        self.carries.set()

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
        self.cut()


class Device:
    """`place` names it, and `env` is for opblame. What it keeps goes to `cache`."""

    def __init__(self, folder):
        self.folder = folder
        self.home = folder / AWKWARD
        self.home.mkdir()
        (folder / "tmp").mkdir()
        self.cache = self.home / "kept" / "opblame"
        self.mark = f"OPBLAME_TEST_DEVICE={folder}"  # on the processes of both ends
        self.env = {
            "OPBLAME_DEVICE_FOLDER": "~/kept",
            "OPBLAME_TEST_DEVICE": str(folder),
            "TMPDIR": str(folder / "tmp"),
        }

    def reconnect(self):
        pass

    def assert_clean(self):
        wait_until(lambda: not processes_with(self.mark))
        assert not list(self.cache.glob("run-*")) and not list((self.folder / "tmp").iterdir())


@contextlib.contextmanager
def ssh_device(folder):
    device, port = Device(folder), free_port()
    for name in ("host", "user"):
        keygen = [tool("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / name]
        subprocess.run(keygen, check=True)
    if os.geteuid() == 0:  # its service would have made this
        Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
    (device.home / ".bashrc").write_text("printf 'a talkative login'\n")
    home = str(device.home).replace('"', '\\"')
    (folder / "sshd_config").write_text(
        f"ListenAddress {LOOPBACK}:{port}\nHostKey {folder}/host\nPidFile none\nUsePAM no\n"
        f"AuthorizedKeysFile {folder}/user.pub\nStrictModes no\nAuthenticationMethods publickey\n"
        f'SetEnv "HOME={home}" {device.mark}\n'
    )
    device.cable = Cable(port)
    (folder / "known_hosts").write_text("board " + (folder / "host.pub").read_text())
    device.config = folder / "ssh_config"
    device.config.write_text(
        f"HostName {LOOPBACK}\nPort {device.cable.port}\nHostKeyAlias board\nBatchMode yes\n"
        f"IdentityFile {folder}/user\nIdentityAgent none\nUserKnownHostsFile {folder}/known_hosts\n"
        "KexAlgorithms curve25519-sha256\nRequestTTY force\nRemoteCommand top\n"
    )
    # ssh finds its configuration through the password file, not through HOME.
    wrapper = folder / "bin" / "ssh"
    wrapper.parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\nexec {tool("ssh")} -F {shlex.quote(str(device.config))} "$@"\n')
    wrapper.chmod(0o755)
    device.env["PATH"] = f"{wrapper.parent}:{os.environ['PATH']}"
    device.place = f"@ssh://{getpass.getuser()}@board"
    command = [tool("sshd"), "-D", "-e", "-f", folder / "sshd_config"]
    with server(command, port, folder / "sshd.log", {}), contextlib.closing(device.cable):
        yield device


@contextlib.contextmanager
def adb_phone(folder):
    device, port = Device(folder), free_port()
    (folder / "bin").mkdir()
    getprop = folder / "bin" / "getprop"
    getprop.write_text(
        "#!/bin/sh\ncase $1 in *.sdk) echo 34;; *.release) echo 14;;\n"
        "*.manufacturer) echo Acme;; *.model) echo Phone 7;; esac\n"
    )
    getprop.chmod(0o755)
    shell_env = {"PATH": f"{getprop.parent}:/usr/bin:/bin", "HOME": str(device.home)}
    device.daemon = adb_device.Daemon(shell_env | {"OPBLAME_TEST_DEVICE": str(folder)})
    device.cable = Cable(device.daemon.port)
    serial = f"{LOOPBACK}:{device.cable.port}"
    device.place = f"@adb://{serial}"
    # A server of its own, which looks for no emulator, USB device or announcement.
    private = {
        "ANDROID_ADB_SERVER_PORT": str(port),
        "HOME": str(folder),
        "ADB_SERVER_SOCKET": f"tcp:{port}",
    }
    private |= dict.fromkeys(["ADB_EMU", "ADB_USB", "ADB_MDNS"], "0")
    private["ADB_LOCAL_TRANSPORT_MAX_PORT"] = "1"
    device.env |= private

    def adb(*arguments):
        return subprocess.run([tool("adb"), *arguments], env=private, capture_output=True).stdout

    def reconnect():
        adb("disconnect")
        adb("connect", serial)
        wait_until(lambda: adb("-s", serial, "get-state").strip() == b"device")

    device.reconnect = reconnect
    with (
        server([tool("adb"), "nodaemon", "server"], port, folder / "adb.log", private),
        contextlib.closing(device.daemon),
        contextlib.closing(device.cable),
    ):
        reconnect()
        yield device


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    with ssh_device(tmp_path_factory.mktemp("ssh")) as device:
        yield device


@pytest.fixture(scope="module")
def phone(tmp_path_factory):
    with adb_phone(tmp_path_factory.mktemp("adb")) as device:
        yield device
