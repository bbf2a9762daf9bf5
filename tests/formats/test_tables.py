"""CSV as people save it."""

import gzip
import io
import json
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchsys.formats import csv_file, dates, decimals, quantities, source, units
from benchsys.formats.cells import as_text, restored
from benchsys.spec.dump import Rows

from support.exchange import pick, read, watched

CLEAN = "date,commit,job,value,unit\n2024-01-02,a1,load,1234.5,ms\n2024-01-15,b2,load,2,s\n"
EXPECTED = [
    ("2024-01-02T00:00:00+00:00", "a1", "load", "seconds", 1.2345, "s"),
    ("2024-01-15T00:00:00+00:00", "b2", "load", "seconds", 2, "s"),
]
SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("1234.5", "1.234,5"),
    "quoted thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "tabs": CLEAN.replace(",", "\t"),
    "a byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "capitals and spaces": CLEAN.replace("date,commit,job", "Date, COMMIT ,Benchmark Name"),
    "a title and empty rows": "Run time, by commit\n,,,,\n\n" + CLEAN.replace("ms\n", "ms\n,,,,\n"),
    "dotted dates": CLEAN.replace("2024-01-02", "2.1.2024").replace("2024-01-15", "15.1.2024"),
    "US dates": CLEAN.replace("2024-01-02", "1/2/2024").replace("2024-01-15", "1/15/2024"),
    "named months": CLEAN.replace("2024-01-02", "2 Jan 2024").replace("2024-01-15", "15-Jan-24"),
    "epochs": CLEAN.replace("2024-01-02", "1704153600").replace("2024-01-15", "1705276800000"),
    "serial days": CLEAN.replace("2024-01-02", "45293").replace("2024-01-15", "45306"),
    "units in the cells": CLEAN.replace(",unit", "").replace(",ms", " ms").replace(",s", "s"),
    "an index": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "Markdown": "".join(f"| {line.replace(',', ' | ')} |\n" for line in CLEAN.splitlines()).replace(
        "\n", "\n|-|-|-|--:|:-|\n", 1
    ),
    "margins and full-width letters": CLEAN.replace("1234.5,ms", "1234.5 ± 3,\uff4d\uff53"),
    "two files joined": CLEAN.replace("ms\n", "ms\ndate,commit,job,value,unit\n"),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_gives_the_same(store_project, form):
    rows = store_project.take(SAVED[form])
    assert pick(rows, "time", "commit", "job", "metric", "value", "unit") == EXPECTED


@pytest.mark.parametrize("ending", ["jsonl", "parquet"])
def test_a_table_from_pandas_gives_the_same(store_project, ending):
    frame, file = (
        pd.read_csv(io.StringIO(CLEAN), parse_dates=["date"]),
        store_project.root / f"t.{ending}",
    )
    if ending == "parquet":
        frame.to_parquet(file)
    else:
        frame.to_json(file, orient="records", lines=True, date_format="iso")
    store_project.ok("import", file)
    assert (
        pick(store_project.rows(), "time", "commit", "job", "metric", "value", "unit") == EXPECTED
    )


def test_a_column_for_each_metric(store_project):
    header = "time,Latency (ms),throughput,rss_mb,latency_stddev,widgets,author"
    file = store_project.file("nightly.csv", f"{header}\n2024.01.02 3:00:00 +0100,5,7,2,1,9,Ann\n")
    said = store_project.ok("import", file).out
    assert "left out the column 'author'" in said
    assert "lower is taken to be better for widgets;" in said
    assert pick(store_project.rows(), "job", "metric", "value", "unit", "direction") == [
        ("nightly", "latency_seconds", 0.005, "s", "lower"),
        ("nightly", "throughput", 7, "", "higher"),
        ("nightly", "rss_bytes", 2e6, "B", "lower"),
        ("nightly", "latency_stddev", 1, "", "none"),
        ("nightly", "widgets", 9, "", "lower"),
    ]
    store_project.ok("import", file, "--direction", "widgets=higher")
    assert pick(store_project.rows("--metric", "widgets"), "direction") == [("higher",)]
    assert store_project.cli("import", file, "--direction", "wigets=higher").refused("'wigets'")


def test_a_direction_that_was_set_for_one_job_is_kept(store_project):
    store_project.take(
        "commit,job,value\na,sales,1\na,cost,2\n", "--direction", "sales:value=higher"
    )
    assert (
        "lower is taken"
        not in store_project.ok("import", store_project.file("b.csv", "job,value\nsales,3\n")).out
    )
    assert pick(store_project.rows(), "direction") == [("higher",), ("lower",), ("higher",)]


def test_summary_statistics_beside_a_median_are_not_watched(store_project):
    rows = store_project.take(
        "command,mean,stddev,median,max,parameter_n\nsort,3,1,2,9,8\n", "--unit", "s"
    )
    assert [(r["metric"], r["params"]) for r in rows if r["direction"] != "none"] == [
        ("seconds", '{"n": 8}')
    ]


def test_time_may_be_a_duration_or_a_time_of_day(store_project):
    assert pick(store_project.take("name,time\na,250\n", "--unit", "ms"), "metric", "value") == [
        ("seconds", 0.25)
    ]
    rows = store_project.take("date,time,name,value\n2001-01-02,14:30,b,1\n")
    assert pick(rows[:1], "job", "time") == [("b", "2001-01-02T14:30:00+00:00")]


def test_missing_and_non_finite_cells_are_no_numbers(store_project):
    rows = store_project.take(
        "commit,seconds,status\na,NaN,\nb,,\nc,inf,\nd,,FAILED\ne,#DIV/0!,\nf,1,ok\n"
    )
    assert pick(rows, "commit", "status", "value") == [
        *((commit, "error", "") for commit in "acde"),
        ("f", "pass", 1),
    ]


def test_rows_without_a_time_are_the_samples_of_one_run(store_project):
    rows = store_project.take("seconds\n3\n4\n1\n")
    assert pick(rows, "value", "ordinal") == [(3, "0")]
    assert store_project.json("show").results[0]["samples"] == {"seconds": [3, 4, 1]}


def test_other_branches_stay_outside_the_history(store_project):
    rows = store_project.take(
        "date,branch,value\n2024-01-01,main,1\n2024-01-02,try,9\n2024-01-03,main,2\n"
    )
    assert pick(rows, "branch", "ordinal") == [("main", "0"), ("try", ""), ("main", "1")]


@pytest.mark.parametrize(
    ("content", "words", "option", "column", "expected"),
    [
        ("date,value\n01/02/2024,1\n", ["line 2", "01/02"], "--day-first", "time", "2024-02-01"),
        ("date,value\n01/02/2024,1\n", ["--month-first"], "--month-first", "time", "2024-01-02"),
        ("job;value\na;1,234\n", ["line 2", "1,234"], "--decimal=comma", "value", "1.234"),
        ("job;value\na;1.234\n", ["--decimal"], "--decimal=comma", "value", "1234"),
        ("job,n,value\na,1,5\na,2,6\n", ["line 3", "'n'"], "--param=n", "params", '{"n": 1}'),
    ],
)
def test_what_is_ambiguous_takes_an_option(store_project, content, words, option, column, expected):
    assert store_project.refuses(content, *words)
    assert store_project.take(content, option)[0][column].startswith(expected)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CLEAN[:-8], ["line 3", "cut short"]),
        (CLEAN + '2024-01-16,c3,"lo', ["line 4", "end of data"]),
        (CLEAN.replace("1234.5", "1234,5"), ["line 2", "quotes"]),
        (CLEAN.replace(",2,", ",fast,"), ["line 3", "'value'", "'fast'"]),
        (CLEAN.replace(",2,", ',"2,5",'), ["line 3", "decimal point"]),
        (CLEAN.replace("01-15", "15-01"), ["line 3", "not a date"]),
        (CLEAN.replace("01-15", "01-15 10:00 XYZ"), ["line 3", "not a date"]),
        (CLEAN.replace("2,s", "2,MB").replace("job", "metric"), ["one unit"]),
        (CLEAN.replace("unit", "Value"), ["two columns"]),
        (CLEAN.replace("load", "café").encode("cp1252"), ["UTF-8"]),
        ("Dear all,\nsee you on Monday.\n", ["unknown"]),
        ("", ["empty"]),
        ("model,mode,batch_size,seconds\na,x,8,1\nTotal,,8,1\n", ["line 3", "total of"]),
        ("job,value,unit\na,1,s\nb,2,s\nTotal,3,\n", ["line 4", "a total"]),
    ],
    ids=lambda value: value[-1] if isinstance(value, list) else "",
)
def test_a_bad_table_is_refused_with_its_name_and_the_place(store_project, content, words):
    assert store_project.refuses(content, *words)


def test_damaged_gzip_data_is_refused(store_project):
    assert store_project.refuses(gzip.compress(CLEAN.encode())[:-12], "cut short", name="t.csv.gz")


def test_files_past_the_limits_are_refused_quickly(store_project):
    with store_project.file("sparse.csv", CLEAN * 2000).open("ab") as file:
        file.truncate(source.TABLE_BYTES + 1)
    spaces = gzip.compress(b" " * (16 << 20))
    store_project.file("bomb.json.gz", gzip.compress(b"{") + spaces * 1000)
    store_project.file("rows.csv.gz", gzip.compress(b"seconds\n" + b"1\n" * (source.VALUES + 1), 1))
    start = time.process_time()
    assert store_project.cli("import", "sparse.csv").refused("sparse.csv", "1,024 MiB")
    assert store_project.cli("import", "bomb.json.gz").refused("bomb.json.gz", "256 MiB")
    assert store_project.cli("import", "rows.csv.gz").refused("rows.csv.gz", "5,000,000")
    assert time.process_time() - start < 10


@pytest.mark.parametrize(
    ("text", "name", "one"),
    [
        ("µs", "s", 1e-6),
        ("ns/op", "s", 1e-9),
        ("MiB", "B", 2**20),
        ("GB/s", "B/s", 1e9),
        ("gb/s", "B/s", 1e9),
        ("GBps", "B/s", 1e9),
        ("Gb/s", "bit/s", 1e9),
        ("Mbps", "bit/s", 1e6),
        ("kbit/s", "bit/s", 1e3),
        ("Megabytes", "B", 1e6),
        ("ops/ms", "1/s", 1000),
        ("tokens per second", "tokens/s", 1),
        ("apples", "apples", 1),
    ],
)
def test_units_are_normalised(text, name, one):
    assert (units.unit(text).name, units.unit(text).convert(1)) == (name, one)


@given(st.floats(-1e12, 1e12), st.sampled_from([".,", ",.", ", ", ".'"]))
def test_a_number_is_read_back_in_any_convention(number, marks):
    written = f"{number:,.2f}".translate(str.maketrans(".,", marks))
    read = decimals.reader(decimals.decimal_mark([written]), point_is_usual=False)
    assert read(written) == (float(f"{number:.2f}"), "")


@given(
    st.datetimes(datetime(2001, 1, 1), datetime(2049, 1, 1), timezones=st.just(UTC)),  # noqa: DTZ001
    st.sampled_from(["%Y/%m/%d %H:%M:%S", "%d.%m.%Y %X %z", "%c", "%Y%m%d%H%M%S", "%b %d, %Y %r"]),
)
def test_a_date_is_read_back_in_any_spelling(moment, spelling):
    assert dates.instant(moment.strftime(spelling)) == moment.replace(microsecond=0)


@given(st.lists(st.text("=+-@'\" \t\r\n,;#aé"), min_size=1))
def test_exported_text_is_no_formula_and_comes_back(texts):
    assert not any(as_text(text).lstrip().startswith(tuple("=+-@")) for text in texts)
    with tempfile.TemporaryDirectory() as folder:
        path, rows = Path(folder, "t.csv"), Rows("", {"job": texts, "value": [1] * len(texts)})
        with path.open("wb") as file:
            csv_file.write_values({"job": "str", "value": "int"}, [rows], file)
        assert [restored(row[0]) for _, row in csv_file.table(path).rows()] == texts


@pytest.mark.parametrize(
    ("heading", "unit", "one", "direction"),
    [
        ("img/s", "img/s", 1, "higher"),
        ("train tokens/sec", "tokens/s", 1, "higher"),
        ("IMG/S", "img/s", 1, "higher"),
        ("tokens_s", "tokens/s", 1, "higher"),
        ("read GB/s", "B/s", 1e9, "higher"),
        ("time / ms", "s", 1e-3, "lower"),
        ("speed\uff08ms\uff09", "s", 1e-3, "lower"),
        ("耗时【us】", "s", 1e-6, "lower"),
        ("latency (ms) p50", "s", 1e-3, "lower"),
        ("speed [p50, ms]", "s", 1e-3, "lower"),
        ("speed (ms/token)", "ms/token", 1, "lower"),
        ("latency_ms_p50", "s", 1e-3, "lower"),
        ("ms_per_token", "ms/token", 1, "lower"),
        ("copy_gb_per_s", "B/s", 1e9, "higher"),
        ("net_Mbps", "bit/s", 1e6, "higher"),
        ("tokens/s/GPU", "tokens/s/GPU", 1, "higher"),
        ("matmul (TFLOPS)", "TFLOPS", 1, "higher"),
    ],
)
def test_a_heading_gives_the_unit_and_that_the_direction(heading, unit, one, direction):
    stem, written = units.split_unit(heading)
    found = units.unit(written)
    what = quantities.quantity(stem, found)
    assert (found.name, found.convert(1)) == (unit, one)
    assert (what.direction, what.assumed, what.by_name) == (direction, False, False)


def test_a_unit_column_wins_over_the_name_and_a_guess_is_printed(store_project):
    file = store_project.file("a.csv", "job,speed,speed_unit,score\na,2,ms,7\n")
    assert "by the name alone, higher is better for score;" in store_project.ok("import", file).out
    assert pick(store_project.rows(), "value", "unit", "direction") == [
        (0.002, "s", "lower"),
        (7, "", "higher"),
    ]


@pytest.mark.parametrize(
    "row", ["parse,total_time,{},0.5", "2024-01-0{},test,12 ms", "a{},time,nan"]
)
def test_a_file_without_a_header_is_refused(store_project, row):
    assert store_project.refuses("\n".join(map(row.format, (1, 2))), "no header")


@pytest.mark.parametrize("lines", [True, False])
def test_json_records_with_a_key_for_each_metric(tmp_path, lines):
    records = [{"name": "mm", "config": {"m": m}, "took": {"cpu_ms": m / 4}} for m in (4, 8)]
    content = read(tmp_path / "t.json", "\n".join(map(json.dumps, records)) if lines else records)
    assert watched(content) == [("mm", "took_cpu_seconds", s, "s", "lower") for s in (1e-3, 2e-3)]


def test_a_column_that_is_first_filled_far_down_counts(tmp_path):
    records = [{"commit": n, "value": 1} for n in range(1100)] + [{"value": 9, "backend": "x"}]
    content = read(tmp_path / "t.jsonl", "\n".join(map(json.dumps, records)))
    assert content.runs[-1].readings[0].subject.qualifiers[0][:2] == ("backend", "x")


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("job,gain\na,2.10x\n", [("gain", 2.1, "x", "lower")]),
        ("job,perf\na,3.5 TFLOPS\n", [("perf", 3.5, "TFLOPS", "higher")]),
        ("job,trial,seconds\na,1,3\na,2,5\n", [("seconds", 4, "s", "lower")]),
        ("job,value,higher_is_better\na,4,true\n", [("value", 4, "", "higher")]),
        ("job,value,lower_is_better\na,4,false\n", [("value", 4, "", "higher")]),
        ("job,Score,Score Error (99.9%),Unit\na,9,1,ops/s\n", [("score", 9, "1/s", "higher")]),
        ("job,cuda_version,seconds\na,12.4,3\n", [("seconds", 3, "s", "lower")]),
    ],
)
def test_what_is_watched_in_peoples_own_tables(tmp_path, table, expected):
    assert [each[1:] for each in watched(read(tmp_path / "t.csv", table))] == expected


def test_a_word_in_place_of_a_number_is_a_status(store_project):
    rows = store_project.take("job,seconds\na,1\nb,OOM\nc,skipped\nd,timeout\n")
    assert [row["status"] for row in rows] == ["pass", "error", "skipped", "timeout"]
