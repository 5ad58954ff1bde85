"""What a diff makes of files that a release stored."""

import json
import os
import sys

from support.program import opblame


def stored_diff(words):
    """A stored runner starts with the python3 of PATH."""
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    return opblame("diff", *words.split(), "--json", "-", env={"PATH": path})


def outcome(words):
    done = stored_diff(words)
    assert done.returncode != 2, done.stderr
    report = json.loads(done.stdout)
    faults = [finding for finding in report["findings"] if finding["severity"] == "fault"]
    return {
        "exit_status": done.returncode,
        **{key: report[key] for key in ("verdict", "samples", "samples_judged")},
        "faults": [[f["op_index"], f["cause"], f["confidence"], f.get("cure")] for f in faults],
        "unchecked": [op["index"] for op in report["ops"] if op["status"] == "unchecked"],
    }
