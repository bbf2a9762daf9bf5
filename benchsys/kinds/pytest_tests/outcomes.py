"""From pytest's reports to statuses."""

import re
from dataclasses import dataclass

import pytest

from benchsys.spec.result import Status
from benchsys.spec.tracebacks import explain

_FAILED_ASSERTIONS = AssertionError, pytest.fail.Exception


@dataclass(frozen=True)
class Verdict:
    status: Status
    message: str = ""
    cause: str = ""
    known: str = ""
    """The reason of an `xfail` mark."""
    account: str = ""
    """pytest's own, in full."""


def verdict_of(
    report: pytest.TestReport | pytest.CollectReport, error: BaseException | None
) -> Verdict:
    """Of one phase: the set-up, the call or the tear-down."""
    known = (report.wasxfail or "marked xfail") if hasattr(report, "wasxfail") else ""
    if report.passed:
        return Verdict(Status.PASS, known=known)
    if isinstance(error, pytest.xfail.Exception):
        return Verdict(Status.SKIPPED, f"xfail: {error}")
    if report.skipped and not known:
        reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longreprtext
        return Verdict(Status.SKIPPED, reason.removeprefix("Skipped: "))
    if isinstance(error, pytest.FixtureLookupError):
        message = error.msg or f"the fixture {error.argname!r} was not found"
    else:
        message = explain(error) if error else report.longreprtext[-600:]
    message = re.sub(r"\s*Use -v to get more diff|\n\s*(?=\n)", "", message)
    if report.when == "call" and isinstance(error, _FAILED_ASSERTIONS):
        return Verdict(Status.WRONG, message, known=known)
    phase = {"setup": "in its set-up: ", "teardown": "in its tear-down: "}.get(
        report.when or "", ""
    )
    return Verdict(Status.ERROR, phase + message, type(error).__name__ if error else "", known)
