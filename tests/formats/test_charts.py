"""github-action-benchmark's and Bencher's formats, read and written."""

import json

import pytest

from benchsys.formats.source import FormatError

from support.exchange import pick, read, watched


def bench(name, value, unit, **more):
    return {"name": name, "value": value, "unit": unit, **more}


def entry(tool, *benches, day=1, **commit):
    commit = {"id": f"c{day}", "timestamp": f"2025-01-0{day}T00:00:00Z", **commit}
    date = 1735700000000 + day * 86_400_000
    return {"commit": commit, "date": date, "tool": tool, "benches": benches}


def script(**suites):
    history = {"lastUpdate": 1, "repoUrl": "", "entries": suites}
    return f"window.BENCHMARK_DATA = {json.dumps(history, indent=2)}"


HISTORY = script(
    Benchmark=[
        entry("catch2", bench("sort", 900, "us", range="± 100")),
        entry("catch2", bench("sort", 1.5, "ms"), day=2),
    ],
    Windows=[
        entry("customSmallerIsBetter", bench("sort", 7, "ms"), bench("heap", 2, "Megabytes")),
        entry("customSmallerIsBetter", bench("sort", 8, "ms"), day=3, url="/pull/5/commits/c3"),
    ],
    Scores=[entry("customBiggerIsBetter", bench("hits", 80, "points", range="±5%"), day=2)],
)
VALUE = ("job", "params", "metric", "value", "unit", "direction", "commit", "time")


def test_a_history_keeps_suites_apart_and_pull_requests_outside(store_project):
    store_project.file("pages/data.js", HISTORY + ";\n")
    store_project.ok("import", "pages")
    rows = store_project.rows()
    assert pick(rows, "job", "value", "unit", "low", "direction", "commit", "pull_request") == [
        ("sort", 0.0009, "s", 0.0008, "lower", "c1", ""),
        ("sort", 0.007, "s", "", "lower", "c1", ""),
        ("heap", 2e6, "B", "", "lower", "c1", ""),
        ("sort", 0.0015, "s", "", "lower", "c2", ""),
        ("hits", 80, "points", 76, "higher", "c2", ""),
        ("sort", 0.008, "s", "", "lower", "c3", "5"),
    ]
    assert rows[0]["case_id"] == rows[3]["case_id"] != rows[1]["case_id"]
    assert rows[5]["ordinal"] == ""


def test_what_a_tool_reports_twice_is_watched_once(tmp_path):
    def go(ns):
        yield bench("BenchmarkA", ns, "ns/op\t 9 MB/s\t 16 B/op", extra="9 times\n4 procs")
        for value, unit in ((ns, "ns/op"), (9, "MB/s"), (16, "B/op")):
            yield bench(f"BenchmarkA - {unit}", value, unit, extra="9 times\n4 procs")

    google = [bench(f"BM_a{end}", 2, "us/iter") for end in ("", "_mean", "_median", "_stddev")]
    text = script(
        Go=[entry("go", *go(1), *go(9), *go(2))],
        Cpp=[entry("googlecpp", *google)],
        Java=[entry("jmh", bench("parse", 3, "ops/ms"))],
    )
    assert watched(read(tmp_path / "data.js", text)) == [
        ("BenchmarkA", "seconds", 2e-9, "s", "lower"),
        ("BenchmarkA - B/op", "bytes", 16, "B", "lower"),
        ("BM_a", "seconds", 2e-6, "s", "lower"),
        ("parse", "throughput", 3000, "1/s", "higher"),
    ]


def test_a_list_has_a_guessed_direction_and_keeps_namesakes_apart(tmp_path):
    content = read(tmp_path / "a.json", [bench("a", 1, "points"), bench("a", "2", "points")])
    first, second = content.runs[0].readings
    assert first.quantity.assumed
    assert (first.value, second.value) == (1, 2)
    assert first.subject != second.subject
    with pytest.raises(FormatError, match="'gpu': give --param or --ignore"):
        read(tmp_path / "a.json", [bench("a", 1, "ms", gpu="L4")])


BMF = {
    "parse": {
        "latency": {"value": 3247.0, "lower_value": 3000.0, "upper_value": 3500.0},
        "throughput": {"value": 5.5},
    },
    "value": {"file-size": {"value": 42.0}, "build-time": {"value": 87.0}},
    "queue": {"throughput": {"value": 9.0}, "peak-memory-bytes": {"value": 64.0}},
}


def test_benchers_measures_have_their_units(tmp_path):
    flaky = {"flaky-bencher-ignore": {"latency": {"value": 1.0}}}
    assert watched(read(tmp_path / "a.json", json.dumps(BMF | flaky))) == [
        ("parse", "seconds", 3.247e-6, "s", "lower"),
        ("value", "file_size_bytes", 42, "B", "lower"),
        ("value", "build_seconds", 87, "s", "lower"),
        ("queue", "throughput", 9, "1/s", "higher"),
        ("queue", "peak_memory_bytes", 64, "B", "lower"),
    ]
    deviation = {"a": {"Latency": {"value": 9, "lower_value": 1, "upper_value": 1}}}
    (reading,) = read(tmp_path / "a.json", deviation, units={"latency": "ms"}).runs[0].readings
    assert (reading.value, reading.low) == (0.009, None)


def test_benchers_version_1_has_parameters_and_named_statistics(tmp_path):
    variants = [
        {"parameters": {"mb": 16}, "measures": {"latency": {"p99": 9e9, "median": 2e9}}},
        {"parameters": {"mb": 32}, "measures": {"latency": {"value": 1e9}}},
        {"parameters": {"mb": 32.0}, "measures": {"latency": {"value": 4e9}}},
    ]
    content = read(tmp_path / "a.json", {"read": variants})
    assert watched(content) == [("read", "seconds", n, "s", "lower") for n in (2, 4)]
    assert len({reading.subject for reading in content.runs[0].readings}) == 2


def test_benchers_format_comes_back_as_it_was(store_project):
    store_project.take(BMF, name="bmf.json")
    assert json.loads(store_project.ok("export", "--format", "bencher").out) == BMF


def test_a_history_comes_back_with_its_series(store_project):
    before = store_project.take(HISTORY, name="old.js")[:5]
    store_project.ok("export", "-o", "data.js")
    store_project.ok("import", "data.js", "--db", "other.db")
    after = store_project.rows("--db", "other.db")
    assert sorted(pick(after, *VALUE), key=str) == sorted(pick(before, *VALUE), key=str)
    assert sorted(float(row["low"]) for row in after if row["low"]) == pytest.approx([0.0008, 76])


def test_the_newest_commit_is_written_in_the_charts_units(store_project):
    table = """\
commit,date,job,hardware,latency (ms),throughput (ops/s),status
c1,2025-01-01,gone,A,9,9,pass
c2,2025-01-02,a,A,1.5,7,pass
c2,2025-01-03,a,B,2.5,8,pass
c2,2025-01-03,bad,B,1,1,wrong
"""
    store_project.take(table)
    done = store_project.ok("export", "--format", "github-action-benchmark", "--unit", "us/iter")
    assert json.loads(done.out) == [
        bench("a [hardware=A] - latency_seconds", 1500, "us/iter"),
        bench("a [hardware=B] - latency_seconds", 2500, "us/iter"),
    ]
    assert "github-action-benchmark-bigger" in done.err
    done = store_project.ok("export", "--format", "github-action-benchmark-bigger", "--run", "1")
    assert json.loads(done.out) == [bench("gone - throughput", 9, "1/s")]
    assert store_project.cli("export", "-o", "data.js", "--job", "bad").refused("no value")
    assert not (store_project.root / "data.js").exists()
    assert store_project.cli("export", "--format", "bencher", "--unit", "MB").refused("--unit MB")


def test_a_name_that_bencher_would_reject_is_refused(store_project):
    store_project.take(f"job,metric,value\na,{'m' * 65},1\n")
    assert store_project.cli("export", "--format", "bencher").refused("1 to 64 bytes")
