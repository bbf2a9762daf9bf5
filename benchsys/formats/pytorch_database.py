"""Records for PyTorch's benchmark database, version 3: one for each metric of a model."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from benchsys.formats import dates, dynamo, measures, quantities, vllm
from benchsys.formats.columns import plain
from benchsys.formats.documents import Part, first_of, machine, parsed
from benchsys.formats.measures import Found
from benchsys.formats.source import FormatError, Hints
from benchsys.spec.imported import Origin, Reading, Subject
from benchsys.spec.result import Status

_OF_THE_RUN = re.compile(
    r"(^|_)(date|time|timestamp|commit|sha|branch|version|url|host|hostname|port|dir"
    r"|directory|filename|(job|run|workflow|partition|request)_id(_prefix)?|total_partitions)$"
    r"|^(args_)?(output|output_json|only)$"
)
"""Keys of `extra_info` that change from night to night while the benchmark stays the same."""
_READ_ELSEWHERE = {"device", "arch", "unit", "benchmark_values"}


class _Described(Part):
    name: str | None = None
    mode: str | None = None
    dtype: str | None = None
    type: str | None = None
    backend: str | None = None
    origins: list[str] | None = None
    extra_info: dict[str, Any] | None = None


class _Metric(Part):
    name: str
    unit: str | None = None
    benchmark_values: list[float | None] | float | None = None
    extra_info: dict[str, Any] | None = None


class _Runner(_Described):
    cpu_info: str | None = None
    cpu_count: int | None = None
    gpu_info: str | None = None
    gpu_count: int | None = None


class _Record(Part):
    benchmark: _Described = _Described()
    model: _Described | None = None
    metric: _Metric
    inputs: dict[str, Any] | None = None
    runners: list[_Runner] | None = None
    timestamp: str | None = None
    head_sha: str | None = None
    head_branch: str | None = None
    workflow_id: int | None = None
    run_attempt: int | None = None


def recognises(document: Any) -> bool:
    first = next(_flat(document), None)
    return (
        isinstance(first, dict)
        and isinstance(first.get("metric"), dict)
        and bool(first.keys() & {"benchmark", "model"})
    )


def _flat(document: Any) -> Iterator[Any]:
    """A line of JSON Lines holds a record or a list of them."""
    for each in document if isinstance(document, list) else [document]:
        yield from each if isinstance(each, list) else [each]


def read(document: Any, stem: str, hints: Hints) -> Found:
    runs: dict[tuple[Any, ...], dict[Subject, list[_Record]]] = {}
    left_out: dict[tuple[Any, ...], dict[str, Any]] = {}
    for number, each in enumerate(_flat(document)):
        record = parsed(_Record, each, str(number))
        attempt = (record.workflow_id, record.run_attempt) if record.workflow_id else None
        run = (record.head_sha, record.head_branch, attempt or record.timestamp)
        subject, rest = _subject(record, number, hints)
        earlier = left_out.setdefault((run, subject, record.metric.name), rest)
        if differing := sorted(key for key in earlier | rest if earlier.get(key) != rest.get(key)):
            raise FormatError(
                f"at {number}: it measures the same as an earlier record, unless a key tells them "
                f"apart: give --param or --ignore for {', '.join(map(repr, differing))}"
            )
        runs.setdefault(run, {}).setdefault(subject, []).append(record)
    found: dict[Origin, list[Reading]] = {}
    for (commit, branch, _), subjects in runs.items():
        stamps = {record.timestamp for records in subjects.values() for record in records}
        times = (dates.instant(s, hints.day_first) for s in stamps if s and s != "0")
        origin = Origin(min(times, default=None), commit or None)
        origin = origin._replace(branch=(branch or "").removeprefix("refs/heads/") or None)
        while origin in found:  # another attempt, with no time of its own
            origin = origin._replace(repeat=origin.repeat + 1)
        found[origin] = measures.one_statistic_watched(
            [each for pair in subjects.items() for each in _readings(*pair, hints)]
        )
    return Found(*measures.runs(found))


def _pairs(values: Mapping[str, Any] | None, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """What is off or empty is left out, so that a new option's default continues a series."""
    for key, written in (values or {}).items():
        value = measures.typed(written)
        if isinstance(value, dict):
            yield from _pairs(value, f"{prefix}{key}.")
        elif value is not False and value not in (None, "", []):
            yield f"{prefix}{key}", value


def _subject(record: _Record, number: int, hints: Hints) -> tuple[Subject, dict[str, Any]]:
    """Also gives what the record says besides, which does not make it another benchmark."""
    benchmark, model = record.benchmark, record.model or _Described()
    if not (job := model.name or benchmark.name):
        raise FormatError(f"at {number}: it names neither a model nor a benchmark")
    said = dict(_pairs(benchmark.extra_info))
    for prefix, values in (("model.", model.extra_info), ("inputs.", record.inputs)):
        said |= _pairs(values, prefix)
    beside = {k: v for k, v in _pairs(record.metric.extra_info) if k not in _READ_ELSEWHERE}
    beside = {f"metric.{key}": value for key, value in beside.items()}
    rest = {key: value for key, value in beside.items() if not isinstance(value, str)}
    said |= beside
    for pattern in (_OF_THE_RUN, measures.REMARK):
        rest |= {key: value for key, value in said.items() if pattern.search(plain(key))}
    rest = {k: v for k, v in rest.items() if k not in (*hints.params, *hints.ignored)}
    params = {k: v for k, v in said.items() if k not in (*rest, *hints.ignored, *_READ_ELSEWHERE)}
    own = {measures.SUITE: hints.job or benchmark.name, "mode": benchmark.mode, "type": model.type}
    own["benchmark"] = benchmark.name if hints.job else None
    own["origins"] = ",".join(sorted(filter(None, model.origins or ())))
    params |= {f"extra_info.{k}": params[k] for k, v in own.items() if v and params.get(k, v) != v}
    params |= {key: value for key, value in own.items() if value}
    runner = record.runners[0] if record.runners else _Runner()
    hardware = runner.gpu_info or runner.type or first_of(said, "arch")
    if not hardware and runner.cpu_info:
        hardware = runner.cpu_info + (f", {runner.cpu_count} CPUs" if runner.cpu_count else "")
    if hardware and (cards := sum(each.gpu_count or 0 for each in record.runners or ())) > 1:
        hardware = f"{cards} x {hardware}"
    device = first_of(said, "device") or runner.name
    subject = Subject(
        job,
        machine(hardware, first_of(runner.extra_info, "hostname"), {"cpu": runner.cpu_info}, {}),
        impl=model.backend or "",
        params=measures.params_text(params),
        dtype=(benchmark.dtype or "").removeprefix("torch."),
        device=measures.device(device),
    )
    return subject, rest


def _readings(subject: Subject, records: list[_Record], hints: Hints) -> Iterator[Reading]:
    writer = (records[0].benchmark.name or "").lower()
    if writer == "torchinductor":
        yield from _of_dynamo(subject, records)
        return
    served: dict[str, float] = {}
    for record in records:
        metric, samples = record.metric, _numbers(record.metric)
        if not samples:
            word = _word(metric)
            yield _without_number(subject, metric.name, word)
        elif "vllm" in writer and len(samples) == 1 and vllm.is_serving(metric.name):
            if metric.name in served:
                yield from vllm.values(subject, served)
                served = {}
            served[metric.name] = samples[0]
        else:
            stated = metric.unit or first_of(metric.extra_info, "unit") or ""
            what, unit = measures.quantity(metric.name, stated, hints)
            yield quantities.summary(subject, what, [unit.convert(sample) for sample in samples])
    yield from vllm.values(subject, served)


def _of_dynamo(subject: Subject, records: list[_Record]) -> Iterator[Reading]:
    """Each row of its CSV file became several records."""
    rows: list[dict[str, _Metric]] = [{}]
    for record in records:
        name = plain(record.metric.name)
        rows += [{}] if name in rows[-1] else []
        rows[-1][name] = record.metric
    for row in rows:
        accuracy = _word(row.pop("accuracy")) if "accuracy" in row else None
        values = {name: numbers[0] for name, metric in row.items() if (numbers := _numbers(metric))}
        yield from dynamo.readings(subject, values, accuracy)


def _numbers(metric: _Metric) -> list[float]:
    values = metric.benchmark_values
    listed = values if isinstance(values, list) else [] if values is None else [values]
    return [float("nan") if value is None else value for value in listed]


def _word(metric: _Metric) -> str:
    """The database holds only numbers, so text is in `extra_info`. It gives lists back as JSON."""
    words = (metric.extra_info or {}).get("benchmark_values") or ""
    return (words if isinstance(words, str) else json.dumps(words)).strip("[]\"' ")


def _without_number(subject: Subject, name: str, word: str) -> Reading:
    status = dynamo.accuracy_status(word) if plain(name) == "accuracy" and word else None
    if status is Status.PASS:
        return Reading(subject, dynamo.PASSED, 1.0)
    return Reading(subject, status=status or Status.PASS, message=f"{name}: {word or 'no value'}")
