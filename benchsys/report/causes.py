"""Why a case is slower, worded once for every report; and its JSON."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from rich.text import Text

from benchsys.report import numbers
from benchsys.report.terminal import text
from benchsys.spec.causes import Cause, CauseKind, Explanation

TOP = 3
"""The causes that a report shows, unless it is asked for all."""
PERFETTO = "https://ui.perfetto.dev"
_NOTES, _NAME = 4, 100


def growth(cause: Cause) -> str:
    """It holds no text of the user's."""
    return "+" * (cause.growth >= 0) + numbers.duration(cause.growth)


def name(cause: Cause) -> str:
    """A card's kernels have names of many hundred characters."""
    short = cause.name if len(cause.name) <= _NAME else f"{cause.name[:_NAME]}…"
    return f"{short} (Python)" if cause.kind is CauseKind.PYTHON else short


def calls(cause: Cause) -> str:
    """Empty if they were not counted."""
    base, head = (numbers.with_unit(n, "count") for n in (cause.base_calls, cause.head_calls))
    if base == head == "0":
        return ""
    return head if base in (head, "0") else f"{base} to {head}"


def times(cause: Cause) -> str:
    if not (cause.base_seconds or cause.base_calls):
        return "new"
    return f"{numbers.duration(cause.base_seconds)} to {numbers.duration(cause.head_seconds)}"


def what(cause: Cause) -> str:
    count = calls(cause)
    parts = [times(cause), count and f"{count} call{'s' * (count != '1')}", cause.shapes]
    return f"{name(cause)}: {', '.join(filter(None, parts))}"


def where(cause: Cause) -> str:
    return "  ".join(filter(None, [cause.line, cause.code.strip()]))


def brief(cause: Cause) -> str:
    return f"{growth(cause)} {name(cause)}" + (f" at {cause.line}" if cause.line else "")


def doubt(explanation: Explanation) -> str:
    """Empty if the causes account for the change."""
    if explanation.explained:
        return ""
    return next(iter(explanation.notes), "the profile does not explain the change")


def headline(explanation: Explanation) -> str:
    return doubt(explanation) or next(map(brief, explanation.causes), "")


def file_name(verdict_id: int | None, side: str) -> str:
    return f"profile-{verdict_id}-{side}.json.gz"


def remarks(explanation: Explanation, in_full: bool = False) -> tuple[str, ...]:
    """The notes, other than the doubt."""
    return explanation.notes[not explanation.explained :][: None if in_full else _NOTES]


def _parts(explanation: Explanation | None, in_full: bool) -> Iterator[tuple[str, str]]:
    """Lines with their styles. A doubt comes first, lest the causes be taken for the answer."""
    if explanation is None:
        return
    if reason := doubt(explanation):
        yield reason, "yellow"
    if shown := explanation.causes[: None if in_full else TOP]:
        some = f" ({len(shown)} of {len(explanation.causes)})" * (shown != explanation.causes)
        yield f"what grew in one call{some}:", "dim"
    for cause in shown:
        yield f"{growth(cause):>10}  {what(cause)}", ""
        if where(cause):
            yield f"{'':10}  {where(cause)}", "dim"
    yield from ((note, "") for note in remarks(explanation, in_full))


def account(explanation: Explanation | None) -> list[str]:
    """The top few, as plain lines."""
    return [line for line, _ in _parts(explanation, False)]


def lines(
    explanation: Explanation | None, in_full: bool = False, indent: str = ""
) -> Iterator[Text]:
    """For a terminal."""
    return (text(line, style, indent) for line, style in _parts(explanation, in_full))


def fields(explanation: Explanation | None) -> dict[str, Any]:
    """`explained` is null where no profile was called for."""
    return {
        "causes": [asdict(cause) for cause in explanation.causes] if explanation else [],
        "explained": explanation and explanation.explained,
        "profile_notes": explanation.notes if explanation else [],
    }
