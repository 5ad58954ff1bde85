"""The manual's links lead somewhere, and its reference pages agree with the program."""

import json
import re
import subprocess

import numpy as np
import pytest
from support import stem
from support.onnx_files import parse, save
from support.pages import PAGES, blocks, prose
from support.program import ROOT, opblame
from support.vendor_dumps import write_tidl
from tflite_builder import Model

DOCS = ROOT / "docs"


def report(*arguments):
    return json.loads(opblame(*arguments, "--json", "-").stdout)


def links(page):
    """The file and the anchor of each link within the repository."""
    for target in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def code_words(*pages):
    spans = re.findall(r"`([^`\n]+)`", "\n".join(prose(DOCS / page) for page in pages))
    return set(re.findall(r"\w+", " ".join(spans)))


def test_every_link_leads_to_a_file_and_a_heading():
    found = [(page.name, *link) for page in PAGES for link in links(page)]
    assert len(found) > len(PAGES)
    assert [link for link in found if not link[1].exists()] == []
    assert [link for link in found if link[2] and link[2] not in anchors(link[1])] == []


def test_the_index_has_every_page():
    index = DOCS / "README.md"
    assert set(PAGES) - {path for path, _ in links(index)} - {index} == set()


def test_source_files_that_pages_name_exist():
    pattern = r"`((?:src|tests|tools|runner|bench|include)/[a-z0-9_/.]+)`"
    named = {(page.name, path) for page in PAGES for path in re.findall(pattern, prose(page))}
    assert named and [entry for entry in named if not (ROOT / entry[1]).exists()] == []


def test_the_options_that_any_page_gives_a_command_exist():
    commands = {command.split()[0] for command, _ in REPORTS}
    known = {name: re.findall(r"--[\w-]+", opblame(name, "--help").stdout) for name in commands}
    pattern = rf"opblame ({'|'.join(commands)}) ([^`|#;\n]*)"
    used = [
        (page.name, name, option)
        for page in PAGES
        for name, rest in re.findall(pattern, page.read_text().replace("\\\n", ""))
        for option in re.findall(r"(?<!\S)--[\w-]+", re.sub("'.*?'", "", rest))
    ]
    assert used and [entry for entry in used if entry[2] not in [*known[entry[1]], "--help"]] == []


def test_the_causes_page_says_what_explain_says():
    rows = []
    for cause in report("explain")["causes"]:
        remedy = cause["remedy"].partition("; or keep this op off")[0]
        rows.append(f"| `{cause['cause']}` | {cause['what']} | {remedy[0].upper()}{remedy[1:]}. |")
    tables = prose(DOCS / "causes.md").partition("\n## ")[2]
    assert [line for line in tables.splitlines() if line.startswith("| `")] == rows


def test_every_backend_and_profile_is_described():
    listing = report("backends")
    table = prose(DOCS / "backends.md")
    assert [b["name"] for b in listing["backends"] if f"| `{b['name']}" not in table] == []
    assert [r["binding"] for r in listing["runtimes"] if f"| {r['binding']} |" not in table] == []
    table = prose(DOCS / "method.md")
    assert [profile for profile in listing["profiles"] if f"| `{profile}` |" not in table] == []


def test_the_contributors_examples_compile():
    examples = blocks(DOCS / "contributing.md", "c")
    assert len(examples) == 3
    command = ["cc", "-std=c11", "-D_GNU_SOURCE", "-Wall", "-Werror", "-fsyntax-only", "-Isrc"]
    for example in examples:
        subprocess.run([*command, "-xc", "-"], input=example, text=True, cwd=ROOT, check=True)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A RELU6 that TFLM gets wrong, in a model whose input is clipped; and a vendor's dump."""
    folder = tmp_path_factory.mktemp("reports")
    weights = np.random.default_rng(0).integers(-127, 128, (16, 8))
    for name, dtype in [("float", "float32"), ("int8", "int8")]:
        model = Model()
        graph, grid = model.main, lambda *given, dtype=dtype: given * (dtype == "int8")
        operands = [graph.input([1, 8], dtype, *grid(0.005, 0), name="x")]
        if dtype == "int8":
            operands.append(graph.constant(weights, dtype, scale=0.01))
        else:
            operands.append(graph.constant(weights * 0.01, dtype))
        sums = graph.tensor([1, 16], dtype, *grid(0.02, 3), name="sums")
        graph.op("FULLY_CONNECTED", [*operands, None], [sums], "FullyConnectedOptions")
        graph.op("RELU6", [sums], [graph.output([1, 16], dtype, *grid(6 / 255, -128), name="y")])
        model.save(folder / f"{name}.tflite")
    np.save(folder / "x.npy", np.random.default_rng(1).normal(size=(16, 8)))
    np.save(folder / "classes.npy", np.arange(16))
    stem.stem_model(folder)
    write_tidl(folder / "traces", stem.run_device(stem.picture(), 8, {"pool": stem.unsigned}))
    for name, second in [("twin", "Relu(a)"), ("other", "Abs(a)")]:
        graph = f"g (float[1,64] x) => (float[1,64] y) {{ y = {second}\n a = Neg(x) }}"
        save(parse(graph), folder, f"{name}.onnx")
    (folder / "run.log").write_text(blocks(DOCS / "guides" / "falls-back.md", "text")[0])
    return folder


# A command, and the pages that have its keys besides report.md.
REPORTS = [
    ("diff int8.tflite --on tflm --ref oracle:xnnpack -i x.npy --labels classes.npy", ""),
    ("diff int8.tflite --on oracle:tflm --ref oracle:xnnpack --samples 64", ""),
    ("diff model.onnx --on dump:traces", "dumps.md vendor-quantization.md"),
    ("diff twin.onnx --on oracle --ref-model other.onnx", "two-models.md"),
    ("record int8.tflite --on litert:xnnpack --samples 2 -o trace.npz", "traces.md"),
    ("reduce int8.tflite --on tflm -i x.npy --keep-values -o case", "reduce.md"),
    ("fix int8.tflite --on tflm -i x.npy -o fixed.tflite", "fix.md"),
    ("quant float.tflite int8.tflite -i x.npy --labels classes.npy", "quant.md"),
    ("place int8.tflite --on litert:xnnpack", "place.md"),
    ("place --log run.log", "place.md"),
    ("survey int8.tflite --on litert:xnnpack --samples 2", "survey.md"),
    ("survey --logs run.log", "survey.md"),
    ("inspect int8.tflite -v", "models.md"),
    ("inspect model.onnx -v", "models.md"),
    ("backends", ""),
    ("explain", ""),
]
KEYED_BY_THE_MODEL = ("op_counts", "oracle_lacks", "attributes", "kernels")


def keys(value, path=""):
    if isinstance(value, list):
        return {key for item in value for key in keys(item, path)}
    if not isinstance(value, dict) or path.endswith(KEYED_BY_THE_MODEL):
        return set()
    paths = {f"{path}.{name}": item for name, item in value.items()}
    return set(paths).union(*(keys(item, inner) for inner, item in paths.items()))


@pytest.mark.parametrize(("command", "pages"), REPORTS, ids=[command for command, _ in REPORTS])
def test_every_key_of_a_report_is_described(files, monkeypatch, command, pages):
    monkeypatch.chdir(files)
    found, described = keys(report(*command.split())), code_words("report.md", *pages.split())
    assert {".schema", ".command"} <= found
    assert sorted(key for key in found if key.rpartition(".")[2] not in described) == []


def test_every_command_has_its_report_checked():
    listed = re.findall(r"^  (\w+)  +\w", opblame("--help").stdout, re.MULTILINE)
    assert set(listed) - {"help", "completion"} == {command.split()[0] for command, _ in REPORTS}


def test_the_program_has_every_key_that_the_report_page_lists():
    sources = "".join(path.read_text() for path in (ROOT / "src").rglob("*.c"))
    first_cells = re.findall(r"^\| (`.*?) \|", prose(DOCS / "report.md"), re.MULTILINE)
    listed = set(re.findall(r"`(\w+)`", " ".join(first_cells)))
    assert listed and sorted(key for key in listed if f'"{key}"' not in sources) == []
