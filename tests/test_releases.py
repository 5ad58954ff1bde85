"""What each release promised (docs/stability.md) still holds.

The keys of reports are checked in test_manual_reference.py, which has the runs.
"""

import json
import shutil

import numpy as np
import pytest
from opblame import __version__
from support import interface
from support.stored import outcome, stored_diff

DIFFS = [
    pytest.param(release, words, expected, id=f"{release.name} {words}")
    for release in interface.RELEASES
    for words, expected in json.loads((release / "diffs.json").read_text()).items()
]
TRACES = [diff for diff in DIFFS if diff.id.endswith(".npz") and " -i " not in diff.id]


def test_this_version_is_frozen():
    assert __version__ in [release.name for release in interface.RELEASES]


@pytest.mark.parametrize(
    ("kind", "today"),
    [
        ("option", interface.of_command_line),
        ("python", interface.of_python),
        ("header", interface.of_header),
        ("word", lambda: {"word": interface.quoted_words()}),
    ],
)
def test_no_name_is_lost(kind, today):
    assert interface.lost(kind, today()) == []
    assert interface.lost(kind, {}), "nothing was compared"


def test_a_key_that_changes_its_type_is_lost():
    today = interface.of_reports("explain", [{"schema": "1", "command": None}])
    lost = [name for _, _, name in interface.lost("json explain", today)]
    assert {"schema:number", "causes:list", "signedness"} <= set(lost)
    assert "command:text" not in lost


@pytest.mark.parametrize(("release", "words", "expected"), DIFFS)
def test_stored_files_give_the_same_answer(release, words, expected, monkeypatch):
    monkeypatch.chdir(release)
    assert outcome(words) == expected


@pytest.mark.parametrize(("release", "words", "_expected"), TRACES)
def test_every_array_of_a_stored_trace_is_read(release, words, _expected, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(release, tmp_path / "copy"))
    trace = words.rpartition(":")[2]
    arrays = dict(np.load(trace))

    def answer(**changes):
        np.savez(trace, **arrays | changes)
        done = stored_diff(words)
        return done.stdout, done.stderr

    whole = answer()
    assert whole == answer() and '"verdict"' in whole[0]
    for name, array in arrays.items():
        # Of some cut models it only counts that they are wrong, which other values would be too.
        changed = array.astype(np.float64) if name.startswith("cuts/") else array + 9
        assert answer(**{name: changed}) != whole, name
