"""Liger Kernel's `all_benchmark_data.csv`: a row for each kernel, provider, size and metric."""

import json
import math
import re
from collections.abc import Sequence
from typing import Any

from benchsys.formats import dates, measures, quantities, tool_tables, units
from benchsys.formats.columns import plain
from benchsys.formats.documents import machine
from benchsys.formats.measures import Found
from benchsys.formats.source import FormatError, Hints
from benchsys.formats.table import Table, at
from benchsys.spec.imported import Origin, Quantity, Reading, Subject

_NEEDED = {"kernel_name", "kernel_provider", "metric_name", "metric_unit", "x_name", "x_value"}
_NEEDED |= {"y_value_50"}
_OPTIONAL = {"kernel_operation_mode", "x_label", "y_value_20", "y_value_80", "gpu_name"}
_OPTIONAL |= {"extra_benchmark_config_str", "timestamp", "liger_version", "", "unnamed_0"}
_DEVICES = {"intel": "xpu", "ascend": "npu"}
_USUAL = {("speed", "s"): quantities.SECONDS, ("memory", "B"): quantities.PEAK_MEMORY}


def recognises(header: Sequence[str]) -> bool:
    return set(map(plain, header)) >= _NEEDED


def read(table: Table, stem: str, hints: Hints) -> Found:
    rows = tool_tables.read(table, [plain(cell) for cell in table.header], hints)
    remarks = measures.remarks(rows.names, hints)
    unknown = set(rows.names) - {*_NEEDED, *_OPTIONAL, *remarks, *map(plain, hints.ignored)}
    if undecided := sorted(unknown - set(map(plain, hints.params))):
        raise FormatError(
            f"Liger writes no column {undecided[0]!r}: give --param or --ignore for it"
        )
    day_first = rows.day_first("timestamp") if "timestamp" in rows.names else None
    runs: dict[Origin, list[Reading]] = {}
    for line, row in rows.lines:
        with at(line):
            time = row.get("timestamp")
            origin = Origin(dates.instant(time, day_first) if time else None)
            more = {name: rows.parameter(row, name) for name in unknown}
            subject = _subject(row, rows.parameter(row, "x_value"), more)
            what, unit = _quantity(row["metric_name"], row["metric_unit"], hints)
            numbers = (rows.number(row, f"y_value_{quantile}") for quantile in (50, 20, 80))
            value, low, high = (unit.convert(math.nan if n is None else n) for n in numbers)
            runs.setdefault(origin, []).append(measures.bounded(subject, what, value, low, high))
    merged, notes = measures.runs(runs)
    return Found(merged, [*notes, *measures.left_out(remarks)])


def _quantity(name: str, unit_text: str, hints: Hints) -> tuple[Quantity, units.Unit]:
    if not unit_text and not hints.units:
        raise FormatError(f"{name!r} has no unit: give --unit {name}=UNIT")
    # Its scripts divide by 2**20, and write MB.
    what, unit = measures.quantity(name, "MiB" if unit_text.upper() == "MB" else unit_text, hints)
    return _USUAL.get((plain(name), unit.name), what), unit


def _subject(row: dict[str, str], x: float | str, more: dict[str, float | str]) -> Subject:
    if empty := [name for name in ("kernel_name", "metric_name") if not row[name]]:
        raise FormatError(f"it is no kernel's row, since its {empty[0]!r} is empty")
    config = _config(row.get("extra_benchmark_config_str", ""))
    dtype = str(config.pop("dtype", None) or "").removeprefix("torch.")
    swept = row["x_name"] or "x"
    config[f"config_{swept}"] = config.get(swept)
    params = config | more | {swept: x, "operation_mode": row.get("kernel_operation_mode")}
    gpu = row.get("gpu_name", "")
    maker = re.match("[a-z]*", gpu.lower())
    return Subject(
        row["kernel_name"],
        machine(gpu, None, {"cpu": None, "gpu": gpu}, {"liger-kernel": row.get("liger_version")}),
        impl=row["kernel_provider"],
        params=measures.params_text(params),
        dtype=dtype,
        device=_DEVICES.get(maker[0] if maker else "", "cuda"),
    )


def _config(text: str) -> dict[str, Any]:
    try:
        config = json.loads(text or "null")
    except (ValueError, RecursionError):
        raise FormatError(f"the configuration {text[:60]!r} is not JSON") from None
    return config if isinstance(config, dict) else {"config": config}
