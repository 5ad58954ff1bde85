"""Breaks ops of real models inside their runtimes, and scores what opblame says of them."""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # before NumPy loads: sums must not depend on the cores

import argparse
import sys
from collections import Counter, defaultdict
from pathlib import Path

from bench import cases, score
from bench.network import ROOT
from bench.subjects import CORPUS, SUBJECTS
from bench.trial import Workshop


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("only", nargs="*", metavar="NAME", help="bias, bias/dropped or bias/dropped/2 (all)")
    add("--quick", action="store_true", help="one case of each cause, and each sound control")
    add("--format", choices=SUBJECTS, help="of the models (both)")
    add("--mode", choices=["live", "dump"], help="how opblame meets the fault (both)")
    add("--quarter", action="store_true", help="the first case of each form, and every fourth")
    add("--seed", type=int, default=0, help="draws other cases")
    add("--list", action="store_true", help="draw and describe the cases, without opblame")
    add("-v", "--verbose", action="store_true", help="print every command, and keep every dump")
    add("--program", type=Path, default=os.environ.get("OPBLAME", ROOT / "build" / "opblame"))
    add("--folder", type=Path, default=ROOT / "build" / "bench", help="for the cases' files")
    arguments = parser.parse_args()
    formats = [arguments.format] if arguments.format else SUBJECTS
    arguments.names = {form: select(form, arguments.only, arguments.quick) for form in formats}
    if arguments.quarter:
        for names in arguments.names.values():
            names[:] = [name for name in names if int(name.rpartition("/")[2]) % 4 == 0]
    if not any(arguments.names.values()):
        parser.error("no case has such a name; --list shows them")
    if not CORPUS.is_dir():
        parser.error(f"the corpus is not in {CORPUS}")
    if not arguments.list and not arguments.program.is_file():
        parser.error(f"{arguments.program} is not there; run make")
    return arguments


def select(model_format: str, prefixes: list[str], is_quick: bool) -> list[str]:
    names = [
        name
        for name in cases.names(model_format)
        if not prefixes or any(f"{name}/".startswith(f"{prefix}/") for prefix in prefixes)
    ]
    if not is_quick:
        return names
    firsts: dict[str, str] = {}
    for name in names:
        row, form, _ = name.split("/")
        firsts.setdefault(form if row == "sound" else row, name)
    return list(firsts.values())


def describe(name: str, case: cases.Case) -> str:
    steps = [
        f"op {step.op.index} {step.op.kind} {step.op.output.dtype} {step.form} ({step.rounding})"
        for step in case.steps
    ]
    what = "; ".join(steps) if case.faults else f"{len(steps)} ops ({case.steps[0].rounding})"
    twins = [cause for fault in case.faults for cause in fault.causes[1:]]
    return f"{name}: {case.subject.name}, {what}" + "".join(f", same as {c}" for c in twins)


def run_format(arguments: argparse.Namespace, model_format: str) -> list[str]:
    """Returns the targets that it misses."""
    workshop = Workshop(arguments.folder, arguments.program, arguments.seed, model_format)
    names = arguments.names[model_format]
    by_row: dict[str, Counter[str]] = defaultdict(Counter)
    by_mode: dict[str, Counter[str]] = defaultdict(Counter)
    origins: Counter[str] = Counter()
    for name in names:
        case = workshop.draw(name)
        origins[case.subject.origin] += 1
        is_verbose = arguments.verbose or len(names) == 1
        outcomes = [] if arguments.list else workshop.judge(name, case, arguments.mode, is_verbose)
        has_missed = any(outcome.score.misses for outcome in outcomes)
        print("MISS" if has_missed else "    ", describe(name, case), flush=True)
        for outcome in outcomes:
            by_row[name.split("/")[0]].update(outcome.score.counts)
            by_mode[outcome.mode].update(outcome.score.counts)
            for miss in outcome.score.misses:
                print(f"       {outcome.mode}: {miss}")
            if outcome.score.misses or is_verbose:
                print(f"       $ {outcome.command}")
    print(
        f"\n{origins.total()} {model_format} cases:",
        ", ".join(f"{n} {what}" for what, n in origins.items()),
    )
    if arguments.list:
        return []
    if not by_mode:
        return [f"{model_format}: nothing was scored, as these cases have no dump"]
    print(score.table("Cases", by_row), score.table("Mode", by_mode), sep="\n\n")
    if limit := by_mode["live"]["build_limit"]:
        print(f"\nCrashes, hangs and errors took {by_mode['live']['builds']} builds of {limit}.")
    return [
        f"{model_format}, {mode}: {missed}"
        for mode, sums in by_mode.items()
        for missed in score.missed_targets(sums)
    ]


def main() -> int:
    arguments = parse_arguments()
    missed = [
        m for form, names in arguments.names.items() if names for m in run_format(arguments, form)
    ]
    if arguments.list:
        return 0
    print("\nTargets missed:\n  " + "\n  ".join(missed) if missed else "\nEvery target is met.")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
