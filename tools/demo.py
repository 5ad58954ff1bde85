"""Shows opblame on two models of its own and on real runtimes, and fails if it misses anything."""

import argparse
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

TOOLS = Path(__file__).resolve().parent


class Demo:
    def __init__(self, program: Path, folder: Path) -> None:
        self.program, self.folder = program.resolve(), folder

    def train(self, title: str, script: str) -> None:
        print(f"\n== {title}\n", flush=True)
        subprocess.run([sys.executable, TOOLS / script, self.folder], check=True)

    def run(self, arguments: str, status: int) -> Any:
        """Shows the command and its text, and returns its JSON."""
        print(f"\n$ opblame {arguments}", flush=True)
        report = self.folder / "last.json"
        command = [str(self.program), *shlex.split(arguments), "--json", report.name]
        environment = {**os.environ, "OPBLAME_PYTHON": sys.executable}
        done = subprocess.run(command, cwd=self.folder, env=environment)
        expect(done.returncode == status, f"the exit status is {done.returncode}, not {status}")
        text = report.read_text()
        report.unlink()
        return json.loads(text)


def expect(holds: bool, complaint: str) -> None:
    if not holds:
        sys.exit(f"\nTHE DEMO FAILED: {complaint}")


def causes(report: Any, severity: str) -> set[tuple[str, str, str]]:
    findings = [finding for finding in report["findings"] if finding["severity"] == severity]
    return {(finding["op"], finding["cause"], finding["confidence"]) for finding in findings}


def show_rounding(demo: Demo) -> None:
    demo.train("Two runtimes disagree, and both are right", "demo_model.py")
    report = demo.run("diff spirals_int8.tflite --on litert:xnnpack --ref tflm -i points.npy", 0)
    found = causes(report, "rounding")
    expect(found == {("FULLY_CONNECTED", "requant-rounding", "proven")}, f"it found {found}")


def show_defect(demo: Demo) -> None:
    demo.train("A real defect of TensorFlow Lite Micro, found and fixed", "demo_shapes.py")
    for earlier in ("fixed.tflite", "report.html"):
        (demo.folder / earlier).unlink(missing_ok=True)
    arguments = "diff shapes_int8.tflite --on tflm -i photos --labels labels.txt --html report.html"
    report = demo.run(arguments, 1)
    found = causes(report, "fault")
    expect(found == {("RELU6", "scale", "proven")}, f"it found {found}")
    demo.run("fix shapes_int8.tflite --on tflm -i photos -o fixed.tflite", 0)
    report = demo.run("diff fixed.tflite --on tflm -i photos", 0)
    expect(report["samples_flipped"] == 0, "the fixed model still flips predictions")
    page = (demo.folder / "report.html").resolve()
    expect(page.exists() and "RELU6" in page.read_text(), f"{page} does not have the defect")
    print(f"\nSee the defect in pictures: {page.as_uri()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the built opblame")
    parser.add_argument("folder", type=Path, help="where to write the models and the page")
    arguments = parser.parse_args()
    demo = Demo(arguments.program, arguments.folder)
    show_rounding(demo)
    show_defect(demo)


if __name__ == "__main__":
    main()
