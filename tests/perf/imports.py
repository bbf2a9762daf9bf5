"""Files that other tools wrote, against the values that they are known to hold.

Each subfolder has an EXPECTED.tsv with the columns `file` and `expected`. The second reads like:

    3 benchmarks, 1 errored; BM_copy: 5 raw samples, real_time median 0.25 s
    2 names, 6 series; time_sort(10): result 1.5e-06 s
    4 benchmark definitions; no results
    12 rows, 2 metrics; latency median 3.5; first time 2024.05.01 9:00:00 +0200
"""

import contextlib
import csv
import io
import math
import re
import sqlite3
import statistics
from datetime import UTC, datetime

MAIN_VALUE = r"; '?(.+?)'?(?:\((\d+)\))?(?:: .*?| )(\d[\d.e-]*) (s|second|byte)\b"


def real_files(project, folder):
    files = [
        (listing.with_name(row["file"]), row["expected"])
        for listing in sorted(folder.glob("*/EXPECTED.tsv"))
        for row in csv.DictReader(listing.read_text().splitlines(), delimiter="\t")
    ]
    assert files, f"no subfolder of {folder} has an EXPECTED.tsv that lists a file"
    failures = 0
    for number, (file, expected) in enumerate(files):
        try:
            _check(project, project.root / f"{number}.db", file, expected)
        except AssertionError as error:
            failures += 1
            yield f"{file.relative_to(folder)}: {error}"
    yield f"{len(files) - failures} of {len(files)} files give their expected values"
    assert not failures


def _check(project, store, file, expected):
    def command(*arguments):
        done = project.cli(*arguments, "--db", store)
        assert done.code == 0, done
        return done

    said, before = command("import", file).out, _contents(store)
    command("import", file)
    assert _contents(store) == before, "a second import changed the store"
    rows = list(csv.DictReader(io.StringIO(command("export", "--failures").out)))
    stated = {noun: int(count) for count, noun in re.findall(r"(\d+) (\w+)", expected)}
    if "no results" in expected:
        _same("results", len(rows), 0)
        assert f"defines {stated['benchmark']} benchmarks" in " ".join(said.split()), said
    elif file.suffix == ".csv":
        _same("series", command("db", "--json").document["tables"]["series"], stated["metrics"])
        _check_table(rows, stated, expected)
    else:
        _check_document(rows, stated, expected)


def _check_table(rows, stated, expected):
    metric, median, first = re.search(r"(\w+) median (\S+).*time ([^;]+)", expected).groups()
    values = [float(row["value"]) for row in rows if row["metric"] == metric]
    _same("rows", len(values), stated["rows"])
    _close("median", statistics.median(values), float(median))
    if first.isdecimal():
        time = datetime.fromtimestamp(int(first), UTC)
    else:
        time = datetime.strptime(first, "%Y.%m.%d %H:%M:%S %z").astimezone(UTC)
    _same("first time", rows[0]["time"], time.isoformat())


def _check_document(rows, stated, expected):
    jobs = stated.get("benchmarks", stated.get("names"))
    errors = stated.get("errored", expected.count("= failed"))
    _same("jobs", len({row["job"] for row in rows}), jobs)
    _same("errors", sum(row["status"] == "error" for row in rows), errors)
    _same("series", len(rows), stated.get("series", len(rows)))
    job, parameter, value, unit = re.search(MAIN_VALUE, expected).groups()
    params = f'{{"param1": {parameter}}}' if parameter else "{}"
    main = [r for r in rows if (r["job"], r["params"], r["direction"]) == (job, params, "lower")]
    _same(f"units of {job}", [row["unit"] for row in main], ["B" if unit == "byte" else "s"])
    _close(job, float(main[0]["value"]), float(value))


def _contents(store):
    with contextlib.closing(sqlite3.connect(store)) as connection:
        return list(connection.iterdump())


def _same(what, found, expected):
    assert found == expected, f"{what}: got {found}, expected {expected}"


def _close(what, found, expected):
    assert math.isclose(found, expected, rel_tol=1e-8), f"{what}: got {found}, expected {expected}"
