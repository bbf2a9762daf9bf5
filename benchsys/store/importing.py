"""Storing other tools' runs like our own."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, select, update

from benchsys.spec.case import fingerprint
from benchsys.spec.imported import ImportedRun, Machine, Quantity, Reading, Subject
from benchsys.spec.metrics import Direction
from benchsys.spec.result import Result, Status
from benchsys.store import bulk, scans, tables
from benchsys.store.earlier_imports import QUALIFIERS, READING
from benchsys.store.renames import current_names
from benchsys.store.rows import ensure, find, in_parts
from benchsys.store.writing import RESULT, identity

_RESULT_COLUMNS = "id run_id benchmark_id environment_id case_id hardware known details"
_COLUMNS = {
    tables.Run: "id uid project kind state planned started_at finished_at commit_id branch dirty "
    "pull_request import_id options",
    tables.RunEnvironment: "run_id environment_id",
    tables.Result: f"{_RESULT_COLUMNS} status message duration stored_at",
    tables.Measurement: "result_id series_id value low high samples",
}


@dataclass
class Added:
    runs: list[int] = field(default_factory=list)
    statuses: Counter[str] = field(default_factory=Counter)
    values: int = 0


@dataclass(eq=False, slots=True)
class _Stored:
    """A subject's rows."""

    benchmark_id: int
    environment_id: int | None
    key: tuple[str, str]
    """The case and the hardware class, which a run holds once."""
    known: bool
    details: str
    series: dict[Quantity, int]


class _Gathered(NamedTuple):
    stored: _Stored
    values: dict[int, Reading]
    remarks: list[Reading]


class Importer:
    """Works within the caller's transaction, and remembers rows from one file to the next."""

    def __init__(self, connection: Connection, project: str) -> None:
        self._connection, self.project = connection, project
        self._names = current_names(connection, project)
        self._subjects: dict[Subject, _Stored] = {}
        self._pending: dict[type[tables.Base], list[tuple[Any, ...]]] = {t: [] for t in _COLUMNS}
        self._now = datetime.now(UTC)
        self._factors: dict[tuple[int, Quantity], float] = {}
        self.assumed: set[str] = set()
        """The metrics whose direction is a guess."""
        self.by_name: dict[str, Direction] = {}
        """Those whose direction is a guess from their name."""
        self.as_before: dict[str, Quantity] = {}
        """Those that continue a series whose unit an earlier release missed."""

    def has_file(self, digest: str) -> bool:
        key = ["project", "digest"]
        return bool(find(self._connection, tables.Import, key, [(self.project, digest)]))

    def known_runs(self, uids: Iterable[str]) -> set[str]:
        keys = ((uid, self.project) for uid in uids)
        return {uid for uid, _ in find(self._connection, tables.Run, ["uid", "project"], keys)}

    def add(
        self, digest: str, name: str, format: str, runs: Mapping[str, ImportedRun], content: str
    ) -> Added:
        """The runs are by uid. Each has a time. `content` is the digest without the options."""
        file = {"project": self.project, "digest": digest, "file_name": name, "format": format}
        file_row = file | {"imported_at": self._now}
        (import_id,) = ensure(self._connection, tables.Import, ["project", "digest"], [file_row])
        self._prepare(reading for run in runs.values() for reading in run.readings)
        commits, added = self._commit_ids(runs.values()), Added()
        run_id, self._result_id = (
            bulk.last_id(self._connection, bulk.table_of(t)) for t in (tables.Run, tables.Result)
        )
        options = json.dumps({"file": name, "format": format, READING: content})
        for uid, run in runs.items():
            origin = run.origin
            for number, results in enumerate(self._gathered(run.readings)):
                added.runs.append(run_id := run_id + 1)
                named = (run_id, f"{uid}-{number}" if number else uid, self.project)
                state = ("import", "finished", len(results), origin.time, origin.time)
                place = (commits.get(origin.commit), origin.branch, origin.dirty)
                rest = (origin.pull_request, import_id, options)
                self._pending[tables.Run].append((*named, *state, *place, *rest))
                self._add_results(run_id, results, added)
        self._flush()
        return added

    def _commit_ids(self, runs: Iterable[ImportedRun]) -> dict[str | None, int]:
        dates = {run.origin.commit: run.origin.committed_at for run in runs if run.origin.commit}
        rows = ({"project": self.project, "sha": s, "committed_at": t} for s, t in dates.items())
        ids = ensure(self._connection, tables.Commit, ["project", "sha"], rows)
        return dict(zip(dates, ids, strict=True))

    def _prepare(self, readings: Iterable[Reading]) -> None:
        """Find or create the environments, benchmarks and series."""
        pairs = dict.fromkeys(reading[:2] for reading in readings)
        self._add_subjects([s for s in {s: None for s, _ in pairs} if s not in self._subjects])
        new = [(s, q) for s, q in pairs if q and q not in self._subjects[s].series]
        self._continue_former(new)
        new = [(s, q) for s, q in new if q not in self._subjects[s].series]
        rows = [
            {"benchmark_id": self._subjects[subject].benchmark_id, "metric": what.metric}
            | {"unit": what.unit, "direction": what.direction.value}
            for subject, what in new
        ]
        ids = ensure(self._connection, tables.Series, ["benchmark_id", "metric"], rows)
        stored: dict[int, Any] = {}
        for part in in_parts(ids):
            some = tables.Series.id.in_(part)
            stored |= {r.id: r for r in self._connection.execute(select(tables.Series).where(some))}
        for (subject, what), number in zip(new, ids, strict=True):
            if what.assumed and stored[number].direction == what.direction:
                self.assumed.add(what.metric)
            elif what.by_name and stored[number].direction == what.direction:
                self.by_name[what.metric] = what.direction
            if stored[number].unit != what.unit:
                raise bulk.RefusedError(
                    f"{what.metric} of {subject.job} is in {what.unit or 'no unit'} here, and in "
                    f"{stored[number].unit or 'no unit'} before: a series has one unit"
                )
            self._subjects[subject].series[what] = number

    def _continue_former(self, pairs: Iterable[tuple[Subject, Quantity]]) -> None:
        """Such a series keeps its name and its scale. A direction that the user set stays too."""
        wanted = [(self._subjects[s], what, *what.former) for s, what in pairs if what.former]
        keys = [
            (stored.benchmark_id, former.metric, former.unit) for stored, _, former, _ in wanted
        ]
        ids = find(self._connection, tables.Series, ["benchmark_id", "metric", "unit"], set(keys))
        for key, (stored, what, former, factor) in zip(keys, wanted, strict=True):
            if number := ids.get(key):
                stored.series[what], self._factors[number, what] = number, factor
                self.as_before[former.metric] = what
                if not what.assumed:
                    guesses = (former.direction.value, Direction.LOWER.value)
                    guessed = update(tables.Series).filter_by(id=number)
                    guessed = guessed.where(tables.Series.direction.in_(guesses))
                    self._connection.execute(guessed.values(direction=what.direction.value))

    def _add_subjects(self, subjects: Sequence[Subject]) -> None:
        environments = self._environment_ids({subject.machine for subject in subjects})
        for part in in_parts(subjects):
            cases = {subject: subject.case() for subject in part}
            rows = (
                identity(case, subject.machine.hardware)
                | {"project": self.project, "job": self._names.get(case.job, case.job)}
                for subject, case in cases.items()
            )
            key = ["project", "job", "fingerprint"]
            ids = ensure(self._connection, tables.Benchmark, key, rows)
            for (subject, case), number in zip(cases.items(), ids, strict=True):
                result = Result(case, Status.PASS, node=subject.machine.node)
                details = RESULT.dump_json(result, exclude={"status"}, exclude_defaults=True)
                if subject.qualifiers:
                    told = {QUALIFIERS: {each.name: each.value for each in subject.qualifiers}}
                    details = json.dumps(json.loads(details) | told).encode()
                self._subjects[subject] = _Stored(
                    benchmark_id=number,
                    environment_id=environments.get(subject.machine),
                    key=(case.id, subject.machine.hardware),
                    known=subject.known,
                    details=details.decode(),
                    series={},
                )

    def _environment_ids(self, machines: Iterable[Machine]) -> dict[Machine, int]:
        described = sorted(m for m in machines if m.node or m.facts or m.packages)
        rows = (
            {"fingerprint": fingerprint(*m), "node": m.node, "packages": dict(m.packages)}
            | {"hardware": {"cpu": m.hardware, **dict(m.facts)}}
            for m in described
        )
        ids = ensure(self._connection, tables.Environment, ["fingerprint"], rows)
        return dict(zip(described, ids, strict=True))

    def _gathered(self, readings: Iterable[Reading]) -> list[dict[tuple[str, str], _Gathered]]:
        """A run's results. What it measured a second time goes to a second run, and so on."""
        runs: list[dict[tuple[str, str], _Gathered]] = [{}]
        places: dict[_Stored, int] = {}
        for reading in readings:
            stored = self._subjects[reading.subject]
            series = stored.series[reading.quantity] if reading.quantity else None
            place = places.get(stored, 0)
            while (result := runs[place].get(stored.key)) is not None and (
                result.stored is not stored or series in result.values
            ):
                place = places[stored] = place + 1
                runs += [{}] if place == len(runs) else []
            if result is None:
                result = runs[place][stored.key] = _Gathered(stored, {}, [])
            if series is None:
                result.remarks.append(reading)
            else:
                result.values[series] = reading
        return runs

    def _add_results(
        self, run_id: int, results: Mapping[tuple[str, str], _Gathered], added: Added
    ) -> None:
        rows, values = self._pending[tables.Result], self._pending[tables.Measurement]
        environments = {result.stored.environment_id for result in results.values()} - {None}
        self._pending[tables.RunEnvironment] += [(run_id, number) for number in environments]
        for stored, measured, remarks in results.values():
            self._result_id = number = self._result_id + 1
            status, message = _verdict(remarks, bool(measured)) if remarks else ("pass", "")
            known = stored.known and Status(status).failed
            owners = (number, run_id, stored.benchmark_id, stored.environment_id)
            rows.append(
                (*owners, *stored.key, known, stored.details, status, message, 0.0, self._now)
            )
            for series, reading in measured.items():
                if self._factors and reading.quantity:
                    reading = _scaled(reading, self._factors.get((series, reading.quantity), 1))
                samples = json.dumps(reading.samples) if reading.samples else None
                values.append((number, series, reading.value, reading.low, reading.high, samples))
            added.statuses["known" if known else status] += 1
            added.values += len(measured)
            if len(rows) >= bulk.BATCH or len(values) >= bulk.BATCH:
                self._flush()

    def _flush(self) -> None:
        for model, rows in self._pending.items():
            if rows:
                columns = dict(zip(_COLUMNS[model].split(), zip(*rows, strict=True), strict=True))
                bulk.append(self._connection, bulk.table_of(model), columns)
                rows.clear()

    def direct(self, name: str, direction: Direction) -> int:
        """Set it for the imported series of `METRIC` or `JOB:METRIC`; gives how many there are."""
        job, series = tables.Benchmark.job, tables.Series
        imported = (
            select(series.id)
            .join(tables.Benchmark)
            .filter_by(project=self.project, kind="imported")
        )
        named = imported.where((series.metric == name) | (job + ":" + series.metric == name))
        if self._connection.scalar(named.where(series.direction != direction.value).limit(1)):
            scans.save(self._connection, self.project, [])
        chosen = update(series).where(series.id.in_(named.correlate(None)))
        return self._connection.execute(chosen.values(direction=direction.value)).rowcount


def _scaled(reading: Reading, factor: float) -> Reading:
    if factor == 1:
        return reading
    value, low, high = (x and x * factor for x in (reading.value, reading.low, reading.high))
    samples = reading.samples and [sample * factor for sample in reading.samples]
    return reading._replace(value=value, low=low, high=high, samples=samples)


def _verdict(remarks: Sequence[Reading], measured: bool) -> tuple[str, str]:
    """The last status that was stated. A result with nothing but remarks did not pass."""
    stated = [remark.status for remark in remarks if remark.status is not Status.PASS]
    status = stated[-1] if stated else Status.PASS if measured else Status.ERROR
    return status.value, "; ".join(dict.fromkeys(r.message for r in remarks if r.message))


def outside_history(connection: Connection, project: str) -> dict[int, bool]:
    """The imported runs that have no place in it, and whether each is dirty."""
    run = tables.Run
    query = select(run.id, run.dirty).filter_by(project=project, kind="import", ordinal=None)
    return {number: dirty for number, dirty in connection.execute(query)}
