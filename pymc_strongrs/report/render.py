"""What `diagnose` returns, and its layout as plain text and as HTML."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from pymc_strongrs.report.result import Cause, Check, Verdict, first_fault

WIDTH = 100
MARKS = {"consistent": "ok", "violated": "FAIL", "inconclusive": "?"}
COLOURS = {"consistent": "#2e8b57", "violated": "#d64541", "inconclusive": "#c77c02"}
MEANINGS = {
    "consistent": "The draws behave like those of a posterior with a single state.",
    "violated": "The posterior is not the single state that a well-specified model should give.",
    "inconclusive": "These draws cannot tell whether the posterior has a single state.",
}


@dataclass(frozen=True, repr=False)
class Report:
    """A verdict with the checks behind it. Print it, or leave it last in a notebook cell.

    Attributes
    ----------
    subject : str
        What was examined.
    scope : str
        Whether it measured thermal fluctuations only, or concentration over disorder too.
    checks : tuple of Check
        In order of precedence: the first that names a cause gives the verdict.
        ``report[name]`` picks one.
    """

    subject: str
    scope: str
    checks: Sequence[Check]

    @property
    def decisive(self) -> Check | None:
        """The check that gives the verdict, or None if all passed."""
        return first_fault(self.checks)

    @property
    def verdict(self) -> Verdict:
        """One of "consistent", "violated" and "inconclusive"."""
        return self.decisive.verdict if self.decisive else "consistent"

    @property
    def cause(self) -> Cause | None:
        """The reason for the verdict, or None if it is "consistent"."""
        return self.decisive.cause if self.decisive else None

    def __getitem__(self, name: str) -> Check:
        return {check.name: check for check in self.checks}[name]

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return as_html(self)


def as_text(report: Report) -> str:
    """Lay the report out for a terminal."""
    lines = [_headline(report), *map(_wrap, _summary(report)), ""]
    column = max(len(check.name) for check in report.checks) + 2
    for check in report.checks:
        label = f"{MARKS[check.verdict]:>4}  {check.name:<{column}}"
        lines.append(_wrap(_figure(check, "+/-"), label))
        lines += [_wrap(text, " " * len(label)) for text in _remarks(report, check)]
    return "\n".join([*lines, "", _wrap(report.subject), _wrap(report.scope)])


def as_html(report: Report) -> str:
    """Lay the report out for a notebook, in the notebook's own font and background."""
    cell = '<td style="text-align:left;vertical-align:top">{}</td>'
    rows = []
    for check in report.checks:
        contents = (
            _coloured(MARKS[check.verdict], check.verdict),
            _html(check.name),
            _html(_figure(check, "\N{PLUS-MINUS SIGN}")),
            _lines(_remarks(report, check)),
        )
        rows.append(f"<tr>{''.join(map(cell.format, contents))}</tr>")
    return (
        f"<div><p>{_coloured(_headline(report), report.verdict)}<br>{_lines(_summary(report))}</p>"
        f"<table>{''.join(rows)}</table>"
        f"<p>{_lines([report.subject, report.scope])}</p></div>"
    )


def _headline(report: Report) -> str:
    return f"Verdict: {report.verdict}" + (f" ({report.cause})" if report.cause else "")


def _summary(report: Report) -> list[str]:
    advice = [f"Next: {report.decisive.advice}"] if report.decisive else []
    return [MEANINGS[report.verdict], *advice]


def _figure(check: Check, plus_minus: str) -> str:
    if check.error is None:
        return f"{check.figure}: {check.value:,.0f}"
    digits = next((digits for digits in range(2, 7) if check.error >= 10**-digits), 2)
    return f"{check.figure}: {check.value:z.{digits}f} {plus_minus} {check.error:.{digits}f}"


def _remarks(report: Report, check: Check) -> list[str]:
    """Give the finding, and the advice unless it was given higher up."""
    first = next(other for other in report.checks if other.cause == check.cause)
    is_new = check.cause and check is first and check is not report.decisive
    return [check.finding, *([f"Next: {check.advice}"] if is_new else [])]


def _printable(text: str) -> str:
    """Spell out control characters, which a variable's name can hold and a terminal obeys."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _wrap(text: str, label: str = "") -> str:
    return textwrap.fill(
        _printable(text),
        WIDTH,
        initial_indent=label,
        subsequent_indent=" " * len(label),
        break_on_hyphens=False,
    )


def _html(text: str) -> str:
    return escape(_printable(text))


def _lines(texts: list[str]) -> str:
    return "<br>".join(map(_html, texts))


def _coloured(text: str, verdict: str) -> str:
    return f'<b style="color:{COLOURS[verdict]}">{_html(text)}</b>'
