"""The `opblame` command, and `python -m opblame`."""

import os
import signal
import sys
from typing import NoReturn

from . import _program


def main() -> NoReturn:
    # Python ignores these two, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    try:
        os.execve(_program.PROGRAM, ["opblame", *sys.argv[1:]], _program.environment())
    except OSError as problem:
        print(f"error: {_program.not_started(problem)}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
