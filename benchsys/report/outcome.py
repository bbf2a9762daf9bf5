"""A run's outcome on a terminal or in a CI log."""

import textwrap
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from rich.text import Text

from benchsys.report import numbers, roofline, summary_lines, wording
from benchsys.report.summaries import summaries
from benchsys.report.table import styled, table
from benchsys.report.terminal import text
from benchsys.spec.phrases import listed
from benchsys.spec.result import Outcome, Result, Run, Status

_FAILURES_PER_IMPL = 5
_CAUSES_PER_JOB = 5
_REFUSALS_PER_IMPL = 10
_INDENT = " " * 4


def heading(run: Run) -> str:
    parts = [f"run {run.id}"] if run.id is not None else []
    if run.kind == "import":
        parts.append(numbers.printable(f"imported from {run.options['file']}"))
    else:
        parts += [f"suite {run.suite}", f"seed {run.seed}"]
    if run.commit:
        parts.append(f"commit {run.commit.short}" + (" (dirty)" if run.dirty else ""))
    return ", ".join(parts)


def report(outcome: Outcome, verbose: bool = False) -> Iterator[Text]:
    results = outcome.results
    timed = outcome.run.id is not None
    yield from table(results, timed)
    yield from summary_lines.lines(summaries(results), verbose)
    skipped = [r for r in results if r.status is Status.SKIPPED and not r.refused]
    yield from _grouped("Skipped", skipped, lambda result: result.message)
    yield from _refused(results, verbose)
    yield from _grouped("Checked less strictly", results, lambda r: "; ".join(r.caveats))
    yield from _grouped("Known defects", results, lambda result: result.excuse)
    yield from _grouped(
        "Marked as known, but passing: narrow or remove the mark",
        [result for result in results if result.case.choices is None],
        lambda result: result.case.known if result.now_passes else "",
    )
    yield from _blind(results, verbose)
    yield from summary(outcome, verbose)


def summary(outcome: Outcome, verbose: bool = False) -> Iterator[Text]:
    """The findings and the count, without the table."""
    yield from roofline.flags(outcome.results, verbose)
    yield from _findings(outcome, verbose)
    for problem in outcome.problems:
        yield text(f"warning: {problem}", "yellow")
    yield from _closing(outcome)


def _grouped(
    title: str, results: Sequence[Result], reason: Callable[[Result], str]
) -> Iterator[Text]:
    groups: dict[str, list[Result]] = {}
    for result in filter(reason, results):
        groups.setdefault(reason(result), []).append(result)
    if groups:
        yield Text(title, "bold")
        for why, members in groups.items():
            which = listed(dict.fromkeys(f"{r.case.job} {r.case.impl}" for r in members), 2)
            yield text(f"{why} ({numbers.plural(len(members), 'case')}: {which})", indent="  ")
        yield Text()


def _refused(results: Sequence[Result], verbose: bool) -> Iterator[Text]:
    """The first few of each implementation, which are those that change one size at a time."""
    counts: Counter[tuple[str, str]] = Counter()
    shown = []
    for result in (result for result in results if result.refused):
        counts[key := (result.case.job, result.case.impl)] += 1
        if verbose or counts[key] <= _REFUSALS_PER_IMPL:
            shown.append(result)
    left = counts.total() - len(shown)
    title = "Refused sizes, which are no findings"
    title += f" (-v lists {left:,} more)" if left else ""
    yield from _grouped(title, shown, lambda result: result.message.partition("\n")[0])


def _blind(results: Sequence[Result], verbose: bool) -> Iterator[Text]:
    """The cases of a job that are blind for the same causes share them."""
    jobs: dict[str, dict[tuple[str, ...], list[Result]]] = {}
    for result in results:
        if result.blind:
            jobs.setdefault(result.case.job, {}).setdefault(result.blind, []).append(result)
    if not jobs:
        return
    yield Text(f"Blind. {wording.BLIND}", "bold yellow")
    for job, groups in jobs.items():
        shown = list(groups.items())[: None if verbose else _CAUSES_PER_JOB]
        for causes, members in shown:
            named = members if verbose else members[:2]
            yield from (text(result.case.label, indent="  ") for result in named)
            if len(members) > len(named):
                yield Text(f"  and {len(members) - len(named):,} more")
            yield from (text(cause, indent=_INDENT) for cause in causes)
        if left := sum(map(len, list(groups.values())[len(shown) :])):
            yield text(f"{left:,} more blind in {job}; -v lists them", "dim", "  ")
    yield Text()


def _findings(outcome: Outcome, verbose: bool) -> Iterator[Text]:
    counts: Counter[tuple[str, str, Status]] = Counter()
    notable = [result for result in outcome.results if result.finding or result.disagreement]
    for result in sorted(notable, key=lambda r: r.case.choices is not None and r.shrunk is None):
        kind = result.case.job, result.case.impl, result.status
        counts[kind] += 1
        if verbose or counts[kind] <= _FAILURES_PER_IMPL or result.shrunk:
            yield from failure(result, outcome, log=verbose)
            yield Text()
            counts[kind] = min(counts[kind], _FAILURES_PER_IMPL)
    for (job, impl, status), count in counts.items():
        if count > _FAILURES_PER_IMPL:
            yield text(
                f"{count - _FAILURES_PER_IMPL:,} more {status} in {job} {impl}; -v lists them",
                "dim",
            )


def failure(result: Result, outcome: Outcome, log: bool) -> Iterator[Text]:
    where = f" on {result.node}" if result.node and len(outcome.nodes) > 1 else ""
    yield Text.assemble(
        styled(wording.status_word(result)), "  ", text(result.case.label + where, "bold")
    )
    yield from (text(line, indent=_INDENT) for line in wording.account(result))
    yield from (text(f"blind: {cause}", "yellow", _INDENT) for cause in result.blind)
    if outcome.strict and result.blind:
        yield text("a blind pass fails --strict", "bold red", _INDENT)
    if log and result.log:
        lines = textwrap.indent(result.log.rstrip(), _INDENT + "| ").splitlines()
        yield from (text(line, "dim") for line in lines)
    if not result.case.is_file and outcome.run.kind != "import":
        yield text(wording.repro_command(result, outcome.run, outcome.strict), "cyan", _INDENT)


def _closing(outcome: Outcome) -> Iterator[Text]:
    run, count = outcome.run, len(outcome.results)
    cases = (
        numbers.plural(count, "case")
        if count >= run.planned
        else f"{count:,} of {run.planned:,} cases"
    )
    lasted = run.finished and run.finished - run.started
    took = f" in {numbers.duration(lasted.total_seconds())}" if lasted else ""
    tally = wording.results_text(outcome.results, outcome.strict)
    style = "bold red" if outcome.exit_code else "bold green"
    yield Text(f"{cases}{took}" + (f": {tally}" if tally else ""), style)
    yield Text(heading(run), "dim")
    if run.state != "finished":
        resume = "" if run.id is None else f"; `benchsys run --resume {run.id}` finishes it"
        yield Text(f"the run is {run.state}{resume}", "yellow")
    elif outcome.exit_code == 3:
        yield Text("every case was skipped, so nothing was checked", "yellow")
