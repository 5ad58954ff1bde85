"""An `exec:` runner for a model that only negates floats. Its options choose what it reports.

ms=A/B/C gives the runs' times in turn; load=MS the start-up; does= one of the cases below.
Under a name that starts with `board`, it says that it is that device.
"""

import os
import struct
import sys
import time


def send(kind, *fields):
    body = b"".join(b"%s %d\n%s\n" % (name, len(value), value) for name, value in fields)
    sys.stdout.buffer.write(kind + b"\n" + body + b"\n")
    sys.stdout.buffer.flush()


def nanoseconds(milliseconds):
    return [(b"nanoseconds", b"%d" % round(float(milliseconds) * 1e6))] if milliseconds else []


def main():
    requests, options, runs = sys.stdin.buffer, {}, 0
    name = os.path.basename(sys.argv[0])
    device = [(b"device", name.encode())] if name.startswith("board") else []
    send(b"opblame-hello", (b"protocol", b"1"), (b"runtime", b"timed"), *device)
    while kind := requests.readline().strip():
        fields = []
        while header := requests.readline().split():
            fields.append((header[0], requests.read(int(header[1]) + 1)[:-1]))
        if kind == b"load":
            options = dict(value.decode().split("=") for name, value in fields if name == b"option")
            if options.get("does") == "refuse":
                send(b"error", (b"kind", b"unsupported"), (b"message", b"no such op"))
                return
            send(
                b"loaded", (b"nodes", b"1"), (b"delegated", b"1"), *nanoseconds(options.get("load"))
            )
            continue
        does, request = options.get("does"), dict(fields)
        if does == "crash":
            os.abort()
        if does == "vanish":
            os.kill(os.getpid(), 15)
        if does == "hang":
            time.sleep(600)
        values = [-value for (value,) in struct.iter_unpack("<f", request[b"data"])]
        if does == "wrong":
            values = [value + 1 for value in values]
        data = struct.pack(f"<{len(values)}{'e' if does == 'half' else 'f'}", *values)
        if does == "half":
            data = struct.pack(f"<{len(values)}f", *struct.unpack(f"<{len(values)}e", data))
        times = options.get("ms", "").split("/")
        told = nanoseconds(times[runs % len(times)])
        send(b"outputs", (b"output", request[b"input"]), (b"data", data), *told)
        runs += 1


if __name__ == "__main__":
    main()
