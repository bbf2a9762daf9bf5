"""What `benchsys profile` prints."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.text import Text

from benchsys.report import causes, documents, numbers
from benchsys.report.terminal import text
from benchsys.spec.causes import Explanation
from benchsys.spec.result import Result


def report(results: Sequence[Result], explanations: Mapping[str, Explanation]) -> Iterator[Text]:
    """Of one case, or of the second against the first."""
    against = f", against {results[0].case.impl}" if len(results) == 2 else ""
    yield text(results[-1].case.label + against, "bold")
    for result in results:
        if result.status.failed or not result.samples:
            why = result.message or "; ".join(("it was not timed", *result.notes[-1:]))
            yield text(f"{result.case.impl} is {result.status}: {why}", "red")
    for metric, found in explanations.items():
        times = (numbers.duration(result.metrics[metric]) for result in results)
        yield text("")
        yield text(f"{metric}: {' to '.join(times)}", "bold")
        if against or not found.explained:
            yield from causes.lines(found, in_full=True, indent="  ")
        else:
            yield from _shares(found)
        if found.explained and not found.causes:
            yield text("nothing grew", indent="  ")


def _shares(found: Explanation) -> Iterator[Text]:
    for cause in found.causes:
        count = causes.calls(cause)
        parts = [causes.name(cause), count and f"{count} call{'s' * (count != '1')}", cause.shapes]
        time = numbers.duration(cause.head_seconds)
        yield text(f"{time:>10}  {', '.join(filter(None, parts))}", indent="  ")
        if where := causes.where(cause):
            yield text(f"{'':10}  {where}", "dim", indent="  ")


def print_json(results: Sequence[Result], explanations: Mapping[str, Explanation]) -> None:
    base = results[0] if len(results) == 2 else None

    def fields(metric: str, found: Explanation) -> dict[str, Any]:
        times = {"base_seconds": base and base.metrics[metric]}
        times["head_seconds"] = results[-1].metrics[metric]
        return {"metric": metric, **times, **causes.fields(found)}

    documents.print_document(
        "profiles",
        (fields(*item) for item in explanations.items()),
        base=base and documents.result_fields(base),
        head=documents.result_fields(results[-1]),
    )
