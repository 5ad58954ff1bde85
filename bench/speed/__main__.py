"""Measures opblame's speed and memory, each as a ratio to a peer's in the same run."""

import argparse
import os
import sys
from pathlib import Path

from bench.network import ROOT
from bench.speed.measure import Invalid
from bench.speed.rows import EXTRA_ROWS, ROWS, Figure
from bench.speed.workplace import CORPUS, Workplace

ALL_ROWS = ROWS | EXTRA_ROWS


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.speed", description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help=f"{', '.join(ROWS)} (all); {', '.join(EXTRA_ROWS)}")
    add("--repeats", type=int, default=2, help="of the short runs, whose fastest counts (2)")
    add("--program", type=Path, default=os.environ.get("OPBLAME", ROOT / "build" / "opblame"))
    add("--folder", type=Path, default=ROOT / "build" / "bench-speed", help="for 1.5 GB of files")
    arguments = parser.parse_args()
    for name in arguments.rows:
        if name not in ALL_ROWS:
            parser.error(f"there is no row {name}; choose from {', '.join(ALL_ROWS)}")
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    if not CORPUS.is_dir():
        parser.error(f"the corpus is not in {CORPUS}")
    if not arguments.program.is_file():
        parser.error(f"{arguments.program} is not there; run make")
    return arguments


def print_table(figures: list[Figure]) -> None:
    print("\n| Work | Target | Figure | |\n|---|---|---|---|")
    for figure in figures:
        target = f"{figure.bound} {figure.target:g}" if figure.bound else ""
        state = "" if not figure.bound else "met" if figure.is_met else "not met"
        print(f"| {figure.work} | {target} | {figure.ratio:.2f} | {state} |")


def main() -> int:
    arguments = parse_arguments()
    os.environ.update(OPBLAME_PYTHON=sys.executable, ORT_DISABLE_TELEMETRY="1")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    place = Workplace(arguments.program, arguments.folder, arguments.repeats)
    print(f"{len(os.sched_getaffinity(0))} cores, with a load of {os.getloadavg()[0]:.1f}")
    figures: list[Figure] = []
    failed = []
    for name in arguments.rows or ROWS:
        print(name, flush=True)
        try:
            figures.extend(ALL_ROWS[name](place))
        except (Invalid, OSError) as problem:
            print(f"  no figure: {problem}", flush=True)
            failed.append(name)
    print_table(figures)
    if failed:
        print(f"\nNot measured: {', '.join(failed)}")
        return 2
    return 0 if all(figure.is_met for figure in figures) else 1


if __name__ == "__main__":
    sys.exit(main())
