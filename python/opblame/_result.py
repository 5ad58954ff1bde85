"""What a command gives back: views of its JSON report, beside its text and its page."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from html import escape
from typing import Any, TypeVar

_GOOD_VERDICTS = frozenset({"identical", "rounding", "delegated", "partial", "cpu", "fixed"})


@dataclass(frozen=True, kw_only=True)
class Finding:
    """A fault, a rounding difference or a note. What does not apply is None."""

    severity: str
    cause: str | None
    confidence: str | None
    side: str | None
    op_index: int | None
    op: str | None
    tensor: str | None
    message: str
    remedy: str | None
    json: dict[str, Any] = field(repr=False, hash=False)
    """All of its keys."""

    def __str__(self) -> str:
        place = None if self.op_index is None else f"op {self.op_index} {self.op or ''}".strip()
        heading = ", ".join(filter(None, [self.severity, self.cause, self.confidence, place]))
        return f"{heading}: {self.message}" + (f"\n  next: {self.remedy}" if self.remedy else "")


@dataclass(frozen=True, kw_only=True)
class Op:
    """An op of the model: `diff` gives its `status`, and `place` says `where` it runs."""

    index: int
    op: str
    tensor: str | None
    status: str | None
    where: str | None
    json: dict[str, Any] = field(repr=False, hash=False)
    """All of its keys."""


_View = TypeVar("_View", Finding, Op)


def _views(kind: type[_View], entries: list[dict[str, Any]]) -> list[_View]:
    keys: list[str] = [key.name for key in fields(kind) if key.name != "json"]
    rows: list[dict[str, Any]] = [{key: entry.get(key) for key in keys} for entry in entries]
    return [kind(**row, json=entry) for row, entry in zip(rows, entries, strict=True)]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Result:
    """The outcome of a command. It prints as the text report, and shows in Jupyter as the page."""

    exit_status: int
    json: dict[str, Any]
    """The whole report, as --json writes it."""
    text: str
    """What the command prints."""
    html: str | None
    """The page, for `diff`, `quant`, `place` and `survey`."""
    log: str
    """What went to stderr; with `verbose`, all that the runtimes printed."""

    @property
    def verdict(self) -> str | None:
        """For `fix`, its outcome. None for `survey`, which has one a row, and for listings."""
        verdict: str | None = self.json.get("verdict") or self.json.get("outcome")
        return verdict

    @property
    def findings(self) -> list[Finding]:
        """Faults first. For `fix`, those of the model as it was."""
        return _views(Finding, (self.json.get("before") or self.json).get("findings", []))

    @property
    def ops(self) -> list[Op]:
        """Of `diff`, and of `place` unless it read a log; otherwise empty."""
        has_ops = self.json["command"] in ("diff", "place")
        return _views(Op, self.json.get("ops", []) if has_ops else [])

    @property
    def passed(self) -> bool:
        """The exit status is 0, and no verdict in the report is a fault, a fallback or a doubt."""
        if self.json["command"] == "reduce":  # its verdict is that of the fault that it was given
            return self.exit_status == 0
        rows = [*self.json.get("results", []), *self.json.get("runs", [])]
        verdicts = {self.verdict, *(row["verdict"] for row in rows)} - {None}
        return self.exit_status == 0 and verdicts <= _GOOD_VERDICTS

    def assert_passed(self) -> None:
        """Raises AssertionError with the report and its findings, unless `passed`."""
        __tracebackhide__ = True
        if self.passed:
            return
        reason = self.verdict or "not every backend is known to be correct"
        if self.json["command"] == "reduce":
            reason = "no case was written"
        elif self.verdict in _GOOD_VERDICTS and self.exit_status:
            reason += ", beyond what exact or max_flips allows"
        raise AssertionError(f"opblame {self.json['command']} did not pass: {reason}\n{self.text}")

    def __bool__(self) -> bool:
        # Or `assert opblame.diff(...)` would hold whatever was found.
        return self.passed

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        parts = [self.json["command"], self.verdict, self.json.get("summary")]
        return f"<opblame.Result {': '.join(filter(None, parts))!r}, exit {self.exit_status}>"

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(self.text)

    def _repr_html_(self) -> str:
        text = f"<pre>{escape(self.text)}</pre>"
        if not self.html:
            return text
        # The sandbox keeps the page from the notebook's origin. Viewers that drop frames, as
        # GitHub does, still show the text.
        return (
            f'<iframe sandbox="allow-scripts" title="opblame report" srcdoc="{escape(self.html)}" '
            'style="width:100%;height:720px;border:0;resize:vertical"></iframe>'
            f"<details><summary>As text</summary>{text}</details>"
        )
