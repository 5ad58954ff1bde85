"""Holds opblame's reports against the truth, and adds them up."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from bench.behaviours import FATAL_CAUSES
from bench.cases import Fault

Report = dict[str, Any]
NAMED_SHARE = 0.95
COLUMNS = {
    "reports": "Reports",
    "faults": "Faults",
    "located": "Located",
    "nameable": "Nameable",
    "named": "Named",
    "proven": "Proven",
    "also_fits": "Only in also_fits",
    "wrongly_proven": "Wrongly proven",
    "blamed": "Sound op blamed",
}
MUST_BE_NONE = {
    "wrongly_proven": "wrongly proven",
    "blamed": "blaming a sound op",
    "no_verdict": "without the right verdict",
    "too_many_builds": "with too many builds",
}


@dataclass
class Score:
    counts: Counter[str] = field(default_factory=Counter)
    misses: list[str] = field(default_factory=list)

    def miss(self, what: str, count: str | None = None) -> None:
        self.misses.append(what)
        if count:
            self.counts[count] += 1


def ops_of(finding: Report) -> set[int]:
    return set(finding.get("op_indices") or [finding["op_index"]]) - {None}


def describe(finding: Report) -> str:
    return f"{finding['cause']} ({finding['confidence']}) at {sorted(ops_of(finding))}"


def concerns(finding: Report, fault: Fault) -> bool:
    if finding["side"] != "target":
        return False
    is_about_ports = finding["cause"] == fault.causes[0] == "output-order"
    return is_about_ports or bool(ops_of(finding) & set(fault.ops))


def score_fault(fault: Fault, findings: list[Report], score: Score) -> None:
    truth = f"{' or '.join(fault.causes)} at {fault.ops}"
    score.counts.update(faults=1, nameable=int(fault.is_nameable))
    if not findings:
        score.miss(f"not located: {truth}")
        return
    score.counts["located"] += 1
    if not fault.is_nameable:
        return
    right = [finding for finding in findings if finding["cause"] in fault.causes]
    if right:
        is_proven = fault.causes[0] != "unknown" and right[0]["confidence"] == "proven"
        score.counts.update(named=1, proven=int(is_proven))
    elif any(set(finding["also_fits"]) & set(fault.causes) for finding in findings):
        score.miss(f"only in also_fits: {truth}, got {describe(findings[0])}", "also_fits")
    else:
        score.miss(f"not named: {truth}, got {describe(findings[0])}")


def true_causes(fault: Fault) -> set[str]:
    """What may be said of it with proof, though it may not be the name that is wanted."""
    causes = {*fault.causes, "unknown"}
    if len(fault.ops) > 1 and "output-order" not in causes:
        causes.add("fusion")
    if not fault.is_nameable:
        causes.add("stale-output")  # a constant result does not follow the input
    return causes


def score_report(report: Report, faults: list[Fault], decoders: set[int]) -> Score:
    """`decoders` only unpack weights or belong to an op's QDQ group, so a finding may list them."""
    score = Score(Counter(reports=1))
    findings = [finding for finding in report["findings"] if finding["severity"] == "fault"]
    if report["verdict"] not in (["fault"] if faults else ["identical", "rounding"]):
        score.miss(f"verdict {report['verdict']}: {report['summary']}", "no_verdict")
    for fault in faults:
        score_fault(fault, [finding for finding in findings if concerns(finding, fault)], score)
    for finding in findings:
        about = [fault for fault in faults if concerns(finding, fault) or not ops_of(finding)]
        is_true = any(finding["cause"] in true_causes(fault) for fault in about)
        if finding["confidence"] == "proven" and not is_true:
            score.miss(f"wrongly proven: {describe(finding)}", "wrongly_proven")
    accused = {op["index"] for op in report["ops"] if op["status"] == "fault"}
    accused = accused.union(*map(ops_of, findings))
    if sound := accused.difference(decoders, *(fault.ops for fault in faults)):
        score.miss(f"sound ops blamed: {sorted(sound)}", "blamed")
    if report["ops"] and any(fault.causes[0] in FATAL_CAUSES for fault in faults):
        limit = math.ceil(2 * math.log2(len(report["ops"])) + 4)
        score.counts.update(builds=report["builds"], build_limit=limit)
        if report["builds"] > limit:
            score.miss(f"{report['builds']} builds, limit {limit}", "too_many_builds")
    return score


def table(heading: str, rows: dict[str, Counter[str]]) -> str:
    lines = [[heading, *COLUMNS.values()], ["---"] * (len(COLUMNS) + 1)]
    lines += [[name, *(str(counts[key]) for key in COLUMNS)] for name, counts in rows.items()]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def missed_targets(counts: Counter[str]) -> list[str]:
    missed = [f"{counts[key]} {words}" for key, words in MUST_BE_NONE.items() if counts[key]]
    if counts["located"] < counts["faults"]:
        missed.append(f"{counts['faults'] - counts['located']} not located")
    if counts["named"] < NAMED_SHARE * counts["nameable"]:
        missed.append(f"only {counts['named'] / counts['nameable']:.1%} named")
    return missed
