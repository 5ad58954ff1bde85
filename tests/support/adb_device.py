"""A stand-in for a phone's adbd: adb's wire protocol, and its shell service on this machine."""

import contextlib
import itertools
import os
import queue
import signal
import socket
import struct
import subprocess
import threading

HEADER = struct.Struct("<4s5I")  # command, two arguments, size, checksum, the command inverted
PACKET = struct.Struct("<BI")  # of the shell protocol: kind, size
STDIN, STDOUT, STDERR, EXIT, CLOSE_STDIN = range(5)
VERSION, MAX_PAYLOAD = 0x01000001, 1 << 18


def in_background(function, *arguments):
    def guarded():
        with contextlib.suppress(OSError):
            function(*arguments)

    thread = threading.Thread(target=guarded, daemon=True)
    thread.start()
    return thread


class Shell:
    """One stream. As with adbd, its command leads a session, and gets SIGHUP if the stream goes."""

    def __init__(self, send, command, env):
        self.send, self.is_open = send, True
        self.turn, self.incoming = threading.Semaphore(), queue.Queue()
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        self.process = subprocess.Popen(
            ["/bin/sh", "-c", command], env=env, cwd="/", start_new_session=True, **pipes
        )
        send(b"OKAY")
        in_background(self.feed)
        in_background(self.report)

    def write(self, kind, data):
        self.turn.acquire()  # each write waits for the answer to the one before
        if self.is_open:
            self.send(b"WRTE", PACKET.pack(kind, len(data)) + data)
        else:
            self.turn.release()

    def relay(self, kind, pipe):
        with pipe:
            while self.is_open and (data := os.read(pipe.fileno(), 1 << 16)):
                self.write(kind, data)

    def report(self):
        errors = in_background(self.relay, STDERR, self.process.stderr)
        self.relay(STDOUT, self.process.stdout)
        errors.join()
        status = self.process.wait()
        self.write(EXIT, bytes([status if status >= 0 else 128 - status]))
        self.turn.acquire()
        self.send(b"CLSE")

    def feed(self):
        pending = b""
        with self.process.stdin as stdin:
            while (data := self.incoming.get()) is not None:
                self.send(b"OKAY")
                pending += data
                while len(pending) >= PACKET.size:
                    kind, size = PACKET.unpack_from(pending)
                    end = PACKET.size + size
                    if len(pending) < end:
                        break
                    if kind == CLOSE_STDIN:
                        return
                    if kind == STDIN:
                        stdin.write(pending[PACKET.size : end])
                        stdin.flush()
                    pending = pending[end:]

    def hang_up(self):
        self.is_open = False
        self.process.send_signal(signal.SIGHUP)
        self.incoming.put(None)
        self.turn.release()


class Daemon:
    def __init__(self, env):
        self.env, self.features = env, "shell_v2"
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        in_background(self.accept)

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def accept(self):
        while True:
            in_background(self.serve, self.listener.accept()[0])

    def serve(self, connection):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        lock, shells, numbers = threading.Lock(), {}, itertools.count(1)

        def sender(ours, theirs):
            def send(command, data=b""):
                inverted = int.from_bytes(command, "little") ^ 0xFFFFFFFF
                with lock:
                    connection.sendall(
                        HEADER.pack(command, ours, theirs, len(data), 0, inverted) + data
                    )

            return send

        with connection, connection.makefile("rb") as stream, contextlib.suppress(OSError):
            while len(header := stream.read(HEADER.size)) == HEADER.size:
                command, theirs, ours, size, _, _ = HEADER.unpack(header)
                data = stream.read(size)
                if command == b"CNXN":
                    banner = f"device::ro.product.model=stand-in;features={self.features}"
                    sender(VERSION, MAX_PAYLOAD)(b"CNXN", banner.encode())
                elif command == b"OPEN":
                    service, _, line = data.rstrip(b"\0").partition(b":")
                    if {b"shell", b"v2", b"raw"} <= set(service.split(b",")):
                        ours = next(numbers)
                        shells[ours] = Shell(sender(ours, theirs), line, self.env)
                    else:
                        sender(0, theirs)(b"CLSE")
                elif ours not in shells:
                    continue
                elif command == b"WRTE":
                    shells[ours].incoming.put(data)
                elif command == b"OKAY":
                    shells[ours].turn.release()
                elif command == b"CLSE":
                    shells.pop(ours).hang_up()
        for shell in shells.values():
            shell.hang_up()
