"""Files that the tools themselves wrote, against the values in each folder's EXPECTED.tsv."""

import csv
import re
import statistics

import pytest

from benchsys.formats.dates import instant

from support.exchange import pick
from support.project import SHARED

pytestmark = pytest.mark.skipif(not SHARED.exists(), reason="../shared/imports is not here")
FILES = [
    pytest.param(listing.with_name(row["file"]), row["expected"], id=row["file"])
    for listing in sorted(SHARED.glob("imports/*/EXPECTED.tsv"))
    for row in csv.DictReader(listing.read_text().splitlines(), delimiter="\t")
]
MAIN_VALUE = r"; '?(.+?)'?(?:\((\d+)\))?(?:: .*?| )(\d[\d.e-]*) (s|second|byte)\b"


@pytest.mark.parametrize(("file", "expected"), FILES)
def test_a_real_file_gives_its_expected_values(desk, file, expected):
    said = desk.ok("import", file).out
    before, rows = desk.tables(), desk.rows()
    desk.ok("import", file)
    assert desk.tables() == before
    stated = {noun: int(count) for count, noun in re.findall(r"(\d+) (\w+)", expected)}
    if "no results" in expected:
        assert not rows
        assert f"defines {stated['benchmark']} benchmarks" in said
    elif file.suffix == ".csv":
        metric, median, first = re.search(r"(\w+) median (\S+).*time ([^;]+)", expected).groups()
        values = [float(row["value"]) for row in rows if row["metric"] == metric]
        assert statistics.median(values) == pytest.approx(float(median))
        assert (len(values), len(before["series"])) == (stated["rows"], stated["metrics"])
        assert rows[0]["time"] == instant(first).isoformat()
    else:
        assert len({row["job"] for row in rows}) == stated.get("benchmarks", stated.get("names"))
        errors = stated.get("errored", expected.count("= failed"))
        assert sum(row["status"] == "error" for row in rows) == errors
        assert len(rows) == stated.get("series", len(rows))
        job, parameter, value, unit = re.search(MAIN_VALUE, expected).groups()
        params = f'{{"param1": {parameter}}}' if parameter else "{}"
        main = [
            r for r in rows if (r["job"], r["params"], r["direction"]) == (job, params, "lower")
        ]
        unit = "B" if unit == "byte" else "s"
        assert pick(main, "value", "unit") == [(pytest.approx(float(value), rel=1e-8), unit)]
