"""Which result of one run stands against which of another, on the same hardware or not."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from benchsys.errors import UsageError
from benchsys.spec.case import fingerprint
from benchsys.spec.result import Result, Run, Status

Match = tuple[Result | None, Result | None]


def on_hardware(results: Sequence[Result], run: Run, name: str) -> list[Result]:
    """Those of the hardware class with this name, or with this text in its name."""
    if not name:
        return list(results)
    classes = sorted({result.hardware for result in results})
    fitting = [name] if name in classes else [c for c in classes if name.lower() in c.lower()]
    if len(fitting) != 1:
        problem = "several hardware classes" if fitting else "no hardware class"
        listed = "; ".join(fitting or classes) or "no results"
        raise UsageError(f"run {run.id} has {problem} like {name!r}; it has {listed}")
    return [result for result in results if result.hardware == fitting[0]]


def matched(
    base: Sequence[Result], head: Sequence[Result], renames: Mapping[str, str]
) -> Iterator[Match]:
    """`renames` has the current names of jobs."""
    cases: dict[str, tuple[dict[str, Result], ...]] = defaultdict(lambda: ({}, {}))
    for side, results in ((1, head), (0, base)):
        for result in sorted(results, key=lambda result: result.case.version):
            case = result.case
            family = renames.get(case.job, case.job), case.impl, case.dtype, case.device
            parts = [*family, case.threads, case.params, case.choices]
            if result.hardware in cases[fingerprint(*parts)][side]:  # two versions in one import
                parts.append(case.version)
            cases[fingerprint(*parts)][side][result.hardware] = result
    for before, after in cases.values():
        for old, new in _across_hardware(before, after):
            # Each seed draws other cases, so one on one side only is no news unless it failed.
            drawn = any(r and r.case.choices is not None for r in (old, new))
            if (old and new) or not drawn or (new and new.status.failed):
                yield old, new


def _across_hardware(before: Mapping[str, Result], after: Mapping[str, Result]) -> list[Match]:
    """A class stands against itself. A side's only other class stands against the rest."""
    found: list[Match] = [(before[name], after[name]) for name in after if name in before]
    old = [result for name, result in before.items() if name not in after]
    new = [result for name, result in after.items() if name not in before]
    if len(old) > 1 and len(new) > 1 and any(r.status is not Status.SKIPPED for r in (*old, *new)):
        sides = ("; ".join(result.hardware for result in side) for side in (old, new))
        raise UsageError(
            "the base ran on {}, and the head on {}: choose one of each with --base-hardware and "
            "--head-hardware".format(*sides)
        )
    if old and new:
        return [*found, *itertools.product(old, new)]
    return [*found, *((result, None) for result in old), *((None, result) for result in new)]


def mismatch(base: Result, head: Result) -> str:
    """Why the two did different work, and so have figures that cannot be compared."""
    for name, words in (("version", "version"), ("shapes", "input shapes"), ("timer", "timer")):
        old, new = getattr(base.case, name), getattr(head.case, name)
        if old and new and old != new:
            return f"not comparable: the {words} changed from {old} to {new}"
    return ""
