"""The views other than a run's table: one result, cases, runs, nodes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.text import Text

from benchsys.kinds.registry import unit_of
from benchsys.report import numbers, roofline, wording
from benchsys.report.outcome import failure, heading
from benchsys.report.terminal import text
from benchsys.spec.case import Case, describe
from benchsys.spec.result import Outcome, Result, Run

_VERSIONS = ("benchsys", "python", *wording.LIBRARIES)


def result_in_full(result: Result, outcome: Outcome) -> Iterator[Text]:
    yield from failure(result, outcome, log=True)
    yield Text()
    facts = {
        "known": result.excuse,
        "passes now": result.case.known if result.now_passes else "",
        "case": result.case.id + ("" if result.id is None else f", result {result.id}"),
        "from": heading(outcome.run),
        "on": ", ".join(filter(None, [result.node, result.hardware])),
        "shapes": " ".join(map(str, result.case.shapes)),
        "ran": ", ".join(result.ran) + (" (a fall-back)" if result.fallback else ""),
        "tried": "; ".join(result.tried),
        "power": wording.power_text(result),
    }
    yield from (text(f"{name}: {value}") for name, value in facts.items() if value)
    yield from (text(f"note: {note}") for note in wording.other_notes(result))
    width = max(map(len, result.metrics), default=0)
    for name, value in result.metrics.items():
        unit = unit_of(result, name)
        line = f"{name:{width}}  {numbers.with_unit(value, unit)}"
        if name in result.intervals:
            low, high = (numbers.with_unit(end, unit) for end in result.intervals[name])
            line += f"  ({low} to {high})"
        yield text(line, indent="  ")
    yield from roofline.details(result)


def case_list(cases: Sequence[tuple[Case, str]]) -> Iterator[Text]:
    """Each case comes with the reason why it would not run here, if there is one."""
    job = None
    for case, reason in cases:
        if job != (job := case.job):
            yield Text.assemble(text(job, "bold"), text(f"  {case.file}", "dim"))
        words = case.label.removeprefix(case.job).strip()
        line = Text.assemble(Text(f"  {case.id}  ", "dim"), text(words))
        yield line.append(text(f"  ({reason})", "yellow")) if reason else line
    jobs = len({case.job for case, _ in cases})
    yield Text(f"{numbers.plural(len(cases), 'case')} in {numbers.plural(jobs, 'job')}", "bold")


def run_list(runs: Sequence[Run], counts: Mapping[int | None, Mapping[str, int]]) -> Iterator[Text]:
    yield Text(f"{'run':>5}  {'started (UTC)':16}  {'suite':8} {'commit':11} results", "dim")
    for run in runs:
        commit = run.commit.short + ("+" if run.dirty else "") if run.commit else ""
        state = "" if run.state == "finished" else f" ({run.state})"
        results = wording.tally_text(counts[run.id]) + state
        suite = run.suite or run.kind
        yield text(f"{run.id:5}  {run.started:%Y-%m-%d %H:%M}  {suite:8} {commit:11} {results}")


def node_list(nodes: Sequence[Mapping[str, Any]]) -> Iterator[Text]:
    for node in nodes:
        yield Text.assemble(text(node["name"], "bold"), text(f"  {node['address']}", "dim"))
        libraries = [name for name, key in (("MKL", "mkl"), ("oneDNN", "onednn")) if node[key]]
        lines = [
            f"{node['cpu']}, {numbers.plural(node['cores'], 'core')}, "
            f"{numbers.size(node['memory_bytes'])}, {' and '.join(libraries) or 'no MKL'}",
            f"{numbers.plural(node['gpus'], 'GPU')}: {node['gpu']}" if node["gpus"] else "",
            ", ".join(f"{p} {node['packages'][p]}" for p in _VERSIONS if p in node["packages"]),
            f"labels: {describe(node['labels'])}" if node["labels"] else "",
            f"takes {' and '.join(node['takes']) or 'no'} cases",
        ]
        yield from (text(line, indent="  ") for line in lines if line)
