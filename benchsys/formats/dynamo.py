"""The CSV files of PyTorch's `benchmarks/dynamo`: a row for each model, device and batch size."""

import re
from collections.abc import Iterator, Mapping, Sequence

from benchsys.formats import dates, measures, quantities, tool_tables, units
from benchsys.formats.columns import plain
from benchsys.formats.measures import Found
from benchsys.formats.source import FormatError, Hints
from benchsys.formats.table import Table, at
from benchsys.formats.units import Unit
from benchsys.spec.imported import Origin, Quantity, Reading, Subject
from benchsys.spec.metrics import Direction
from benchsys.spec.result import Status

_MS, _GB = units.unit("ms"), units.unit("GB")
_COLUMNS = {
    "abs_latency": (quantities.SECONDS, _MS),
    "speedup": (Quantity("speedup", "", Direction.HIGHER), Unit("")),
    "compilation_latency": (Quantity("compile_seconds", "s", Direction.LOWER), Unit("s")),
    "compression_ratio": (Quantity("compression_ratio", "", Direction.HIGHER), Unit("")),
    "dynamo_peak_mem": (quantities.PEAK_MEMORY, _GB),
    "graph_breaks": (Quantity("graph_breaks", "", Direction.LOWER), Unit("")),
    "eager_latency": (quantities.secondary("eager_seconds", "s"), _MS),
    "eager_peak_mem": (quantities.secondary("eager_peak_memory_bytes", "B"), _GB),
}
_ZERO_IS_ABSENT = _COLUMNS.keys() - {"graph_breaks"}  # the writer fills short rows with zeros
PASSED = quantities.secondary("accuracy_passed")
_OWN = {"speedup", "abs_latency", "accuracy", "pct_ops", "total_aot_graphs"}
_NO_VALUES = ("", "unnamed_0", "dev", "name", "accuracy")
_ADDED = {
    "time": ("date", "timestamp", "datetime"),
    "commit": ("commit", "commit_sha", "commit_hash", "git_commit", "git_sha", "sha", "head_sha"),
    "branch": ("branch", "head_branch"),
}
"""Columns that a team adds when it collects the files of many nights."""
_SETTING = re.compile(
    r"inductor|eager|aot|cudagraphs|dynamic|export|torchbench|huggingface|timm|training|inference"
    r"|amp|(b?float|fp|bf|int)\d+|cpu|cuda|rocm|xpu|mps|[abhl]\d\d0?g?|mi\d+x?|x86|aarch64|fx2trt"
)
_NO_SETTING = {"dynamo", "speedup", "speedups", "performance", "perf", "accuracy", "results"}
_NO_SETTING |= {"before", "after", "old", "new", "base", "head", "copy"}


def recognises(header: Sequence[str]) -> bool:
    names = set(map(plain, header))
    return {"name", "accuracy", "graph_breaks"} <= names or (
        {"dev", "name"} <= names and bool(names & _OWN)
    )


def names_models(header: Sequence[str]) -> bool:
    return list(header[:2]) == ["dev", "name"]


def is_compilation_metrics(stem: str) -> bool:
    return stem.endswith("_compilation_metrics")


def read(table: Table, stem: str, hints: Hints) -> Found:
    rows = tool_tables.read(table, [plain(cell) for cell in table.header], hints)
    added = {r: next((n for n in names if n in rows.names), "") for r, names in _ADDED.items()}
    taken = {*_NO_VALUES, *added.values(), *map(plain, hints.ignored)}
    remarks = measures.remarks(rows.names, hints)
    rest = [name for name in rows.names if name not in {*taken, *remarks}]
    described = [
        name
        for name in rest
        if name in ("batch_size", "tag", "threads", *map(plain, hints.params))
        or (name not in _COLUMNS and _holds_text(rows.column(name)))
    ]
    suite = hints.job or _suite(stem)
    day_first = rows.day_first(added["time"]) if added["time"] else None
    runs: dict[Origin, list[Reading]] = {}
    for line, row in rows.lines:
        with at(line):
            time, commit, branch = (row[name] or None if name else None for name in added.values())
            origin = Origin(dates.instant(time, day_first) if time else None, commit, branch=branch)
            if "tag" in row and row.get("batch_size") == "0":  # a failure's row has no tag
                row = row | {"tag": ""} | ({"accuracy": row["tag"]} if "accuracy" in row else {})
            subject = _subject(row, {name: rows.parameter(row, name) for name in described}, suite)
            values = {name: rows.number(row, name) for name in rest if name not in described}
            runs.setdefault(origin, []).extend(readings(subject, values, row.get("accuracy")))
    merged, notes = measures.runs(runs)
    notes += measures.left_out(remarks)
    if not hints.job:
        taken_as = f"are taken from its name, as suite={suite}" if suite else "are not in the file"
        notes.append(f"the backend, mode and precision {taken_as}; --job NAME names the suite")
    return Found(merged, notes)


def _holds_text(cells: Sequence[str]) -> bool:
    return bool(cells) and not any(map(tool_tables.is_number, cells))


def _suite(stem: str) -> str:
    """Only the file's name tells training from inference. A date or a hash in it is left out."""
    words = [word for word in plain(stem).split("_") if word not in _NO_SETTING]
    if not any(map(_SETTING.fullmatch, words)):
        return ""
    return "_".join(word for word in words if word.isalpha() or _SETTING.fullmatch(word))


def _subject(row: Mapping[str, str], params: Mapping[str, float | str], suite: str) -> Subject:
    if empty := [name for name in ("dev", "name", "accuracy") if row.get(name) in ("", "-")]:
        raise FormatError(f"it is no model's row, since its {empty[0]!r} is empty")
    known = {name: value for name, value in params.items() if (name, value) != ("batch_size", 0)}
    more = {measures.SUITE: suite, "test": "accuracy" if "accuracy" in row else ""}
    device = measures.device(row.get("dev"))
    return Subject(row["name"], params=measures.params_text(known | more), device=device)


def readings(
    subject: Subject, values: Mapping[str, float | None], accuracy: str | None
) -> Iterator[Reading]:
    """Of one row. The benchmark database's records hold the same columns."""
    if accuracy and type(score := measures.typed(accuracy)) in (int, float) and score:
        yield Reading(subject, Quantity("accuracy", "", Direction.HIGHER), float(score))
    elif accuracy is not None:
        status = accuracy_status(accuracy)
        if status is not Status.PASS:
            yield Reading(subject, status=status, message=f"accuracy: {accuracy}")
        if status not in (Status.PASS, Status.WRONG):
            return
        yield Reading(subject, PASSED, float(status is Status.PASS))
    elif "speedup" in values and not values["speedup"] and not values.get("abs_latency"):
        yield Reading(subject, status=Status.ERROR, message="it did not run: it has no speedup")
        return
    for name, value in values.items():
        if value is not None and (value or name not in _ZERO_IS_ABSENT):
            rate = "tokens/s" if name.endswith("tokens_per_second") else ""
            what, unit = _COLUMNS.get(name) or (quantities.secondary(name, rate), Unit(rate))
            yield quantities.reading(subject, what, unit.convert(value))


def accuracy_status(word: str) -> Status:
    word = plain(word)
    if word.startswith(("fail_accuracy", "not_bitwise_equivalent", "fail_batch_invariance")):
        return Status.WRONG
    known = {"pass": Status.PASS, "pass_due_to_skip": Status.SKIPPED, "timeout": Status.TIMEOUT}
    return known.get(word, Status.ERROR)
