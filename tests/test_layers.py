"""The check that dependencies point down, which `make lint` runs on the tree."""

from check_layers import violations


def test_includes_that_point_up_or_into_a_format_are_named(tmp_path):
    files = {
        "oracle/op.c": ["graph/graph.h", "analysis/diff.h"],
        "analysis/cut.c": ["formats/model.h", "formats/onnx/lower.h", "analysis/fix/fix.h"],
        "formats/onnx/read.c": ["formats/onnx/lower.h", "base/../cli/command.h"],
    }
    for name, headers in files.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("".join(f'#include "{header}"\n' for header in headers))
    assert list(violations(tmp_path)) == [
        "src/analysis/cut.c may not include formats/onnx/lower.h",
        "src/analysis/cut.c may not include analysis/fix/fix.h",
        "src/formats/onnx/read.c may not include base/../cli/command.h",
        "src/oracle/op.c may not include analysis/diff.h",
    ]
