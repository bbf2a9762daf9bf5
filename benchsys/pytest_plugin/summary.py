"""The table of the fixture's results, at the end of a session."""

import statistics
from collections.abc import Iterator, Mapping
from typing import Any

from benchsys.report.numbers import duration, printable, with_unit


def table(records: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    """By group, and else by test function. Each time is also given over the least of those."""
    groups: dict[str, dict[str, list[float]]] = {}
    for name, record in sorted(records.items(), key=lambda item: item[1]["place"]):
        if seconds := record["seconds"]:
            groups.setdefault(record["group"] or name.partition("[")[0], {})[name] = seconds
    if groups:
        yield f"{'a call':>10}  {'middle half':>20}  {'relative':>8}  test"
    for group in groups.values():
        least = min(map(statistics.median, group.values()))
        for name, seconds in group.items():
            low, median, high = statistics.quantiles(seconds * 2, method="inclusive")
            spread = f"{duration(low)} to {duration(high)}" if len(seconds) > 1 else ""
            ratio = with_unit(median / least, "x") if len(group) > 1 and least else ""
            yield printable(f"{duration(median):>10}  {spread:>20}  {ratio:>8}  {name}")
    for complaint in sorted({record["crowded"] for record in records.values()} - {""}):
        yield f"{complaint}: set OMP_NUM_THREADS to 1, or to the number of idle cores"
