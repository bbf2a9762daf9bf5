"""Stored values for the charts of github-action-benchmark and of Bencher."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from benchsys.errors import UsageError
from benchsys.formats import bencher, github_action, measures, units
from benchsys.spec.case import describe
from benchsys.spec.metrics import Direction
from benchsys.spec.result import Status

Row = Mapping[str, Any]
_CASE = "job impl dtype params device threads hardware version kind timer shapes".split()
_BENCHER_NAME_BYTES, _BENCHER_MEASURE_BYTES = 1024, 64


class Chart(NamedTuple):
    text: str
    values: int
    notes: Sequence[str] = ()


def write(format: str, rows: Iterable[Row], runs_chosen: bool, unit_texts: Sequence[str]) -> Chart:
    """The rows are in the order of time. `unit_texts` are the units that the charts have."""
    wanted = {units.unit(text).name: text for text in unit_texts}
    passed = [row for row in rows if row["status"] == Status.PASS and "-" not in row["case_id"]]
    if unused := wanted.keys() - {row["unit"] for row in passed}:
        raise UsageError(f"--unit {wanted[unused.pop()]}: no value can be given in that unit")
    if format == "data.js":
        return _history(passed, wanted)
    newest = _newest(passed, runs_chosen)
    if format == "bencher":
        return _bencher(newest, _namer(passed, True), wanted)
    direction = Direction.HIGHER if format.endswith("-bigger") else Direction.LOWER
    return _list(newest, _bench_namer(passed), wanted, direction)


def _newest(rows: Sequence[Row], runs_chosen: bool) -> list[Row]:
    """Each series' last value at the newest run's commit, which may have taken several runs."""
    if rows and not runs_chosen:
        same = ("commit", "dirty") if rows[-1]["commit"] else ("run",)
        rows = [row for row in rows if all(row[name] == rows[-1][name] for name in same)]
    return list({(_case(row), row["metric"]): row for row in rows}.values())


def _case(row: Row) -> tuple[Any, ...]:
    return tuple(row[name] for name in _CASE)


def _suite(row: Row) -> str:
    own = json.loads(row["params"]).get(measures.SUITE) if row["kind"] == "imported" else None
    return github_action.DEFAULT_SUITE if own is None else str(own)


def _label(row: Row) -> str:
    """The name that an imported benchmark had in its chart."""
    params = json.loads(row["params"])
    if row["kind"] == "imported":
        params.pop(measures.SUITE, None)
    device = "" if row["device"] in ("cpu", measures.UNKNOWN_DEVICE) else row["device"]
    threads = (
        f"threads={row['threads']}" if row["threads"] > 1 and row["kind"] != "imported" else ""
    )
    words = (row["job"], row["impl"], row["dtype"], describe(params), device, threads)
    return " ".join(filter(None, words))


def _namer(rows: Iterable[Row], across_suites: bool) -> Callable[[Row], str]:
    """Cases that would have one name get what tells them apart."""
    groups: dict[tuple[str, str], list[Row]] = {}
    for row in {_case(row): row for row in rows}.values():
        groups.setdefault(("" if across_suites else _suite(row), _label(row)), []).append(row)
    names = {}
    for (_, label), cases in groups.items():
        differing = [name for name in _CASE if len({case[name] for case in cases}) > 1]
        for case in cases:
            facts = ", ".join(f"{name}={case[name]}" for name in differing)
            names[_case(case)] = f"{label} [{facts}]" if facts else label
    return lambda row: names[_case(row)]


def _bench_namer(rows: Sequence[Row], across_suites: bool = True) -> Callable[[Row], str]:
    """A chart has one metric. Its name leaves out a metric that the unit tells."""
    watched = [row for row in rows if row["direction"] != Direction.NONE]
    case_name = _namer(watched, across_suites)
    metrics: dict[tuple[Any, ...], set[str]] = {}
    for row in watched:
        metrics.setdefault(_case(row), set()).add(row["metric"])

    def name(row: Row) -> str:
        alone = len(metrics[_case(row)]) == 1 and row["metric"] == measures.usual_metric(
            row["unit"]
        )
        return case_name(row) + (
            "" if alone or row["metric"] == "seconds" else f" - {row['metric']}"
        )

    return name


def _shown(value: float, unit: units.Unit) -> float:
    """Fifteen digits drop the error of converting there and back."""
    return value if unit.times == unit.over else float(f"{value * unit.over / unit.times:.15g}")


def _bench(row: Row, name: str, wanted: Mapping[str, str]) -> dict[str, Any]:
    text = wanted.get(row["unit"])
    unit = units.unit(text) if text else units.Unit(row["unit"])
    bench = {"name": name, "unit": text or row["unit"], "value": _shown(row["value"], unit)}
    if row["low"] is not None and row["high"] is not None:
        bench["range"] = f"± {_shown((row['high'] - row['low']) / 2, unit):.6g}"
    return bench


def _list(
    rows: Sequence[Row], name: Callable[[Row], str], wanted: Mapping[str, str], way: Direction
) -> Chart:
    benches = [_bench(row, name(row), wanted) for row in rows if row["direction"] == way]
    others = sum(row["direction"] not in (way, Direction.NONE) for row in rows)
    other = "github-action-benchmark" + ("-bigger" if way is Direction.LOWER else "")
    notes = [
        f"left out, as better the other way: {others:,} of the values; --format {other} has them"
    ]
    return _chart(benches, len(benches), notes if others else [])


def _history(rows: Sequence[Row], wanted: Mapping[str, str]) -> Chart:
    watched = [row for row in rows if row["direction"] != Direction.NONE]
    watched.sort(key=lambda row: (row["ordinal"] is None, row["ordinal"] or 0))
    name = _bench_namer(watched, across_suites=False)
    mixed = {_suite(row) for row in watched if row["direction"] == Direction.LOWER}
    suites: dict[str, dict[int, dict[str, Any]]] = {}
    for row in watched:
        suite = _suite(row)
        if row["direction"] == Direction.HIGHER and suite in mixed:
            suite += github_action.BIGGER
        entries = suites.setdefault(suite, {})
        if row["run"] not in entries:
            entries[row["run"]] = _entry(row)
        entries[row["run"]]["benches"].append(_bench(row, name(row), wanted))
    last = max((_milliseconds(row) for row in watched), default=0)
    listed = {suite: list(entries.values()) for suite, entries in suites.items()}
    chart = _chart({"lastUpdate": last, "repoUrl": "", "entries": listed}, len(watched))
    return chart._replace(text=github_action.PREFIX + chart.text)


def _milliseconds(row: Row) -> int:
    return round(float(row["time"].timestamp()) * 1000)


def _entry(row: Row) -> dict[str, Any]:
    """The action's page reads every one of these fields, and the store knows no authors."""
    person = {"name": "", "username": ""}
    commit = {"id": row["commit"] or "", "message": "", "url": ""}
    commit |= {"author": person, "committer": person}
    commit["timestamp"] = (row["committed_at"] or row["time"]).isoformat()
    tool = github_action.CUSTOM_TOOLS[Direction(row["direction"])]
    return {"commit": commit, "date": _milliseconds(row), "tool": tool, "benches": []}


def _bencher(rows: Sequence[Row], name: Callable[[Row], str], wanted: Mapping[str, str]) -> Chart:
    built_in = {(q.metric, q.unit): (slug, unit) for slug, (q, unit) in bencher.BUILT_IN.items()}
    document: dict[str, dict[str, dict[str, float]]] = {}
    for row in rows:
        slug = bencher.slug(row["metric"])
        if slug in bencher.BUILT_IN:  # which has another unit in Bencher
            slug = f"{slug}-{bencher.slug(row['unit']) or 'value'}"
        slug, unit = built_in.get((row["metric"], row["unit"]), (slug, units.Unit(row["unit"])))
        unit = units.unit(wanted[row["unit"]]) if row["unit"] in wanted else unit
        numbers = {"value": row["value"], "lower_value": row["low"], "upper_value": row["high"]}
        measure = {key: _shown(value, unit) for key, value in numbers.items() if value is not None}
        benchmark = name(row).strip()
        for text, limit in ((benchmark, _BENCHER_NAME_BYTES), (slug, _BENCHER_MEASURE_BYTES)):
            if not 0 < len(text.encode()) <= limit:
                raise UsageError(
                    f"Bencher takes names of 1 to {limit:,} bytes, and not {text[:80]!r}: "
                    "--job or --metric leaves it out"
                )
        if document.setdefault(benchmark, {}).setdefault(slug, measure) is not measure:
            raise UsageError(f"two metrics of {row['job']} are {slug!r} in Bencher: give --metric")
    return _chart(document, len(rows))


def _chart(document: Any, values: int, notes: Sequence[str] = ()) -> Chart:
    if not values:  # the action fails on an empty list, and an empty history would erase its own
        raise UsageError("; ".join(["there is no value of a passed result to write", *notes]))
    return Chart(json.dumps(document, indent=2, ensure_ascii=False) + "\n", values, notes)
