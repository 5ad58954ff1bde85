"""The manual's links lead somewhere, and its reference pages agree with the program."""

import re
import subprocess

import pytest
from support import interface, reports
from support.pages import DOCS, PAGES, blocks, code_words, prose
from support.program import ROOT, opblame


def links(page):
    """The file and the anchor of each link within the repository."""
    for target in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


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
    commands = reports.ARGUMENTS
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
    for cause in reports.reports_of("explain")[0]["causes"]:
        remedy = cause["remedy"].partition("; or keep this op off")[0]
        rows.append(f"| `{cause['cause']}` | {cause['what']} | {remedy[0].upper()}{remedy[1:]}. |")
    tables = prose(DOCS / "causes.md").partition("\n## ")[2]
    assert [line for line in tables.splitlines() if line.startswith("| `")] == rows


def test_every_backend_and_profile_is_described():
    (found,) = reports.reports_of("backends")
    table = prose(DOCS / "backends.md")
    assert [b["name"] for b in found["backends"] if f"| `{b['name']}" not in table] == []
    assert [r["binding"] for r in found["runtimes"] if f"| {r['binding']} |" not in table] == []
    table = prose(DOCS / "method.md")
    assert [profile for profile in found["profiles"] if f"| `{profile}` |" not in table] == []


def test_the_contributors_examples_compile():
    examples = blocks(DOCS / "contributing.md", "c")
    assert len(examples) == 4
    command = ["cc", "-std=c11", "-D_GNU_SOURCE", "-Wall", "-Werror", "-fsyntax-only", "-Isrc"]
    for example in examples:
        subprocess.run([*command, "-xc", "-"], input=example, text=True, cwd=ROOT, check=True)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return reports.write_files(tmp_path_factory.mktemp("reports"))


# The pages that have a command's keys, besides report.md.
KEY_PAGES = {
    "diff": ["dumps.md", "vendor-quantization.md", "two-models.md"],
    "record": ["traces.md"],
    "inspect": ["models.md"],
    **{command: [f"{command}.md"] for command in ("reduce", "fix", "quant", "place", "survey")},
}


@pytest.mark.parametrize("command", reports.ARGUMENTS)
def test_a_reports_keys_are_described_and_none_is_lost(files, monkeypatch, command):
    monkeypatch.chdir(files)
    found = reports.reports_of(command)
    assert all(list(report)[:3] == ["schema", "command", "opblame"] for report in found)
    described = code_words(*(DOCS / page for page in ["report.md", *KEY_PAGES.get(command, [])]))
    assert {f"{at}.{key}" for at, key, _ in reports.entries(found) if key not in described} == set()
    assert interface.lost(f"json {command}", interface.of_reports(command, found)) == []


def test_every_command_has_its_report_checked():
    assert set(interface.commands()) - {"help", "completion"} == set(reports.ARGUMENTS)


def test_the_program_has_every_key_that_the_report_page_lists():
    first_cells = re.findall(r"^\| (`.*?) \|", prose(DOCS / "report.md"), re.MULTILINE)
    listed = set(re.findall(r"`(\w+)`", " ".join(first_cells)))
    assert listed and listed - interface.quoted_words() == set()
