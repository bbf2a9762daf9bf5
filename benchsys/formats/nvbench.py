"""nvbench's `--json`. A state's value is the mean GPU time of its cold launches."""

import math
from collections import Counter
from collections.abc import Iterator
from pathlib import PureWindowsPath
from typing import Any

from benchsys.formats import measures, quantities, units
from benchsys.formats.columns import plain
from benchsys.formats.documents import Part, machine, parsed
from benchsys.formats.measures import Found
from benchsys.formats.source import FormatError, Hints
from benchsys.spec.imported import ImportedRun, Origin, Quantity, Reading, Subject
from benchsys.spec.result import Status

_MAIN = ("nv/cold/time/gpu/mean", "nv/batch/time/gpu/mean", "nv/cpu_only/time/cpu/mean")
_MAIN_METRICS = ("seconds", "batch_seconds", "seconds")
_KNOWN = {
    "nv/cold/time/cpu/mean": quantities.secondary("cpu_seconds", "s"),
    "nv/batch/time/gpu/mean": quantities.secondary("batch_seconds", "s"),
    "nv/cold/bw/item_rate": quantities.secondary("items_per_second", "1/s"),
    "nv/cold/bw/global/bytes_per_second": quantities.secondary("bytes_per_second", "B/s"),
}
_BEFORE_TAGS = {
    "Average GPU Time (Cold)": "nv/cold/time/gpu/mean",
    "Average CPU Time (Cold)": "nv/cold/time/cpu/mean",
    "Average GPU Time (Hot)": "nv/batch/time/gpu/mean",
}
_UNITS = {"duration": "s", "bytes": "B", "byte_rate": "B/s", "item_rate": "1/s", "frequency": "1/s"}
_NUMERIC = {*_UNITS, "percentage", "sample_size"}


class _Named(Part):
    name: str
    value: str | float | None = None


_Values = list[_Named] | dict[str, dict[str, Any]] | None


class _Summary(Part):
    tag: str
    hint: str | None = None
    hide: Any = None
    data: _Values = None


class _State(Part):
    device: int | None = None
    axis_values: _Values = None
    summaries: list[_Summary] | dict[str, dict[str, Any]] | None = None
    is_skipped: bool = False
    skip_reason: str = "skipped"


class _Benchmark(Part):
    name: str
    states: list[_State] | dict[str, _State] | None = None

    def listed(self) -> list[_State]:
        return list(self.states.values()) if isinstance(self.states, dict) else self.states or []


class _Device(Part):
    id: int
    name: str


class _Meta(Part):
    """Its `git_sha` is nvbench's own commit, and not that of the code that was measured."""

    argv: list[str] | None = None


class _Document(Part):
    meta: _Meta = _Meta()
    devices: list[_Device] | None
    benchmarks: list[_Benchmark] | None


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and {"devices", "benchmarks"} <= document.keys()


def read(document: Any, stem: str, hints: Hints) -> Found:
    content = parsed(_Document, document)
    names = {device.id: device.name for device in content.devices or ()}
    executable = PureWindowsPath(content.meta.argv[0]).name if content.meta.argv else None
    common = {measures.SUITE: hints.job, "executable": executable}
    readings: list[Reading] = []
    seen = Counter[Subject]()
    for benchmark in content.benchmarks or ():
        used = sorted({s.device for s in benchmark.listed() if s.device is not None} & names.keys())
        for state in benchmark.listed():
            params = common | _by_name(state.axis_values)
            subject = Subject(benchmark.name)
            if state.device in used:
                name = names[state.device]
                alike = [number for number in used if names[number] == name]
                params["gpu_index"] = alike.index(state.device) or None
                where = machine(name, None, {"cpu": None, "gpu": name}, {})
                subject = subject._replace(machine=where, device="cuda")
            elif state.device is not None and state.device >= 0:
                raise FormatError(
                    f"{benchmark.name} ran on device {state.device}, which is not listed"
                )
            subject = subject._replace(params=measures.params_text(params))
            seen[subject] += 1
            if seen[subject] > 1:  # nvbench lets two benchmarks have one name
                params["occurrence"] = seen[subject]
            readings += _readings(subject._replace(params=measures.params_text(params)), state)
    return Found([ImportedRun(Origin(), readings)])


def _by_name(values: _Values) -> dict[str, Any]:
    if isinstance(values, dict):
        return {name: each.get("value") for name, each in values.items()}
    return {each.name: each.value for each in values or ()}


def _summaries(state: _State) -> Iterator[tuple[_Summary, Any]]:
    if not isinstance(state.summaries, dict):
        yield from ((each, _by_name(each.data).get("value")) for each in state.summaries or ())
        return
    for name, fields in state.summaries.items():
        if name in _BEFORE_TAGS:
            fields = {"tag": _BEFORE_TAGS[name], "data": fields.get("values", fields)}
            summary = parsed(_Summary, fields, name)
            yield summary, _by_name(summary.data).get("value")


def _readings(subject: Subject, state: _State) -> Iterator[Reading]:
    if state.is_skipped:
        failed = state.skip_reason.startswith("Unexpected error")
        status = Status.ERROR if failed else Status.SKIPPED
        yield Reading(subject, status=status, message=state.skip_reason)
        return
    summaries = {summary.tag: (summary, value) for summary, value in _summaries(state)}
    main = next((tag for tag in _MAIN if tag in summaries), None)
    if main is None:
        yield Reading(subject, status=Status.ERROR, message="it has no time")
        return
    for tag, (summary, value) in summaries.items():
        if summary.hint in _NUMERIC and "value" not in _by_name(summary.data):
            raise FormatError(f"{tag} of {subject.job} has no entry called 'value'")
        try:
            number = math.nan if value is None else float(value)
        except (ValueError, TypeError):
            if tag == main or summary.hint in _NUMERIC:
                raise FormatError(f"{tag} of {subject.job}, {value!r}, is no number") from None
            continue  # a benchmark may add summaries of text
        if tag == main:
            what = quantities.SECONDS._replace(metric=_MAIN_METRICS[_MAIN.index(tag)])
            yield quantities.reading(subject, what, number)
        elif not summary.hide and math.isfinite(number):
            scale = 100 if summary.hint == "percentage" else 1
            yield Reading(subject, _KNOWN.get(tag) or _secondary(summary), number * scale)


def _secondary(summary: _Summary) -> Quantity:
    unit = "%" if summary.hint == "percentage" else _UNITS.get(summary.hint or "", "")
    stem = plain(summary.tag.removeprefix("nv/"))
    metric = quantities.metric_name(stem, units.Unit(unit))
    return quantities.secondary(f"{stem}_seconds" if metric == "seconds" else metric, unit)
