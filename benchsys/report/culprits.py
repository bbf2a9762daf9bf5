"""A bisection between two revisions, on a terminal and as JSON."""

from collections.abc import Iterator
from typing import Any

from rich.text import Text

from benchsys.report import causes, verdicts
from benchsys.report.alerts import commit_text
from benchsys.report.comparison import row_fields
from benchsys.report.terminal import text
from benchsys.spec.culprit import Finding


def lines(finding: Finding) -> Iterator[Text]:
    good, bad = finding.bracket.good.short, finding.bracket.bad.short
    if finding.culprit:
        yield text(f"caused by {commit_text(finding.culprit)}", "bold red")
    else:
        yield text(f"in {good}..{bad}: {finding.remark}", "bold yellow")
    for suspect, row in finding.explained.items():
        yield text(suspect.label, indent=" " * 4)
        yield from (text(line, indent=" " * 6) for line in (verdicts.account(row) if row else ()))
        yield from causes.lines(row.explanation if row else None, indent=" " * 6)
    yield Text()


def fields(finding: Finding) -> dict[str, Any]:
    return {
        "culprit": finding.culprit and finding.culprit.sha,
        "last_good": finding.bracket.good.sha,
        "first_bad": finding.bracket.bad.sha,
        "skipped_commits": finding.bracket.skipped,
        "remark": finding.remark,
        "changes": [
            {"case": suspect.label, "metric": suspect.metric} | (row_fields(row) if row else {})
            for suspect, row in finding.explained.items()
        ],
    }
