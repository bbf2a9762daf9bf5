"""Other tools' JSON, with the oddities of their old and new versions."""

import gzip
import json

import pytest

from support.exchange import pick

SHA = "ab" * 20
CONTEXT = {"date": "2024-03-01T10:00:00+01:00", "host_name": "ci-7", "num_cpus": 8}


def google(*rows, **context):
    return {"context": CONTEXT | context, "benchmarks": list(rows)}


def row(name, time, **more):
    return {"name": name, "iterations": 9, "real_time": time, "time_unit": "ms"} | more


def aggregate(name, kind, time, **more):
    return row(f"{name}_{kind}", time, run_name=name, run_type="aggregate", **more) | {
        "aggregate_name": kind
    }


def take(store_project, document, *options):
    return store_project.take(document, *options, name="out.json")


def test_google_repetitions_give_their_median_and_one_watched_series(store_project):
    counters = {"cpu_time": 1, "items_per_second": 5.0, "hits": 2, "family_index": 0}
    repetitions = [row("BM_a/8", t, run_type="iteration", **counters) for t in (2, 90, 4)]
    cv = aggregate("BM_a/8", "cv", 0.7, aggregate_unit="percentage")
    rows = take(store_project, google(*repetitions, aggregate("BM_a/8", "mean", 32), cv))
    assert pick(rows, "job", "metric", "value", "unit", "direction") == [
        ("BM_a/8", "seconds", 0.004, "s", "lower"),
        ("BM_a/8", "cpu_seconds", 0.001, "s", "none"),
        ("BM_a/8", "items_per_second", 5, "1/s", "none"),
        ("BM_a/8", "hits", 2, "", "none"),
    ]
    assert pick(rows[:1], "time", "node", "hardware") == [
        ("2024-03-01T09:00:00+00:00", "ci-7", "8 CPUs")
    ]
    assert store_project.json("show").one(job="BM_a/8")["samples"]["seconds"] == [
        0.002,
        0.09,
        0.004,
    ]


@pytest.mark.parametrize(
    "rows",
    [
        [aggregate("BM_a", kind, t) for kind, t in (("mean", 9), ("median", 5), ("cv", 0.1))],
        [row("BM_a_mean", 5), row("BM_a_stddev", 1)],
        [row("BM_a", 5), row("BM_a", 5), row("BM_a_mean", 7), row("BM_a_stddev", 1)],
        [{"name": "BM_a", "real_time": 5_000_000}],
    ],
    ids=["aggregates alone", "old aggregates alone", "no run_type", "no time_unit"],
)
def test_google_files_of_every_age(store_project, rows):
    found = take(store_project, google(*rows, date="2015/03/17-18:40:25"))
    assert pick(found, "job", "value", "time") == [("BM_a", 0.005, "2015-03-17T18:40:25+00:00")]


def test_each_google_row_has_its_own_time_unit_and_a_label_is_no_counter(store_project):
    rows = [row(f"BM_{unit}", 2, time_unit=unit, label="avx2") for unit in ("s", "ms", "us", "ns")]
    assert pick(take(store_project, google(*rows)), "value") == [(2,), (2e-3,), (2e-6,), (2e-9,)]


def test_a_google_benchmark_may_be_called_mean(store_project):
    assert pick(take(store_project, google(row("BM_rolling_mean", 1))), "job") == [
        ("BM_rolling_mean",)
    ]


def test_google_failures_are_statuses_and_never_zero(store_project):
    document = google(
        row("failed", 0, error_occurred=True, error_message="no GPU: -NaN"),
        row("skipped", 0, skipped=True, skip_message="later"),
        row("lost", 777),
        row("ratio", 3, rate=777),
        {"name": "BM_n_BigO", "big_o": "N", "cpu_coefficient": 1.0},
        {"name": "BM_n_RMS", "rms": 0.1},
    )
    rows = take(store_project, json.dumps(document).replace("777", "-NaN"))
    assert pick(rows, "job", "status", "value", "message") == [
        ("failed", "error", "", "no GPU: -NaN"),
        ("skipped", "skipped", "", "later"),
        ("lost", "error", "", "seconds is nan"),
        ("ratio", "pass", 0.003, "rate is nan"),
        ("BM_n", "skipped", "", "it has no time, only BigO and RMS"),
    ]


def saved_by_pytest(data, dirty=False, node="ci-1"):
    stats = {"median": 0.2, "mean": 0.3, "rounds": 3} | ({"data": data} if data else {})
    return {
        "machine_info": {"node": node, "python_version": "3.12.1", "cpu": {"brand_raw": "Z(R) 9"}},
        "commit_info": {"id": SHA, "dirty": dirty, "branch": "main"},
        "benchmarks": [{"name": "test_a[1]", "fullname": "t.py::test_a[1]", "stats": stats}],
        "datetime": "2024-03-01T10:00:00.5",
        "version": "5.1.0",
    }


@pytest.mark.parametrize(
    ("data", "samples"),
    [([0.1, 0.2, 0.6], {"seconds": [0.1, 0.2, 0.6]}), ([0.1, 0.6], {}), (None, {})],
)
def test_pytest_benchmark_keeps_only_whole_data(store_project, data, samples):
    rows = take(store_project, saved_by_pytest(data))
    assert pick(rows, "job", "value", "commit", "hardware", "ordinal") == [
        ("t.py::test_a[1]", 0.2, SHA, "Z 9", "0")
    ]
    shown = store_project.json("show")
    assert shown.results[0]["samples"] == samples
    assert shown.document["nodes"]["ci-1"]["packages"]["python"] == "3.12.1"


def test_an_old_pytest_benchmark_file_has_only_a_processor_and_no_branch(store_project):
    document = saved_by_pytest(None) | {
        "machine_info": {"node": "ci-1", "processor": "aarch64"},
        "commit_info": {"id": SHA, "dirty": False},
        "datetime": "2016-03-01T10:00:00+02:00",
    }
    assert pick(take(store_project, document), "value", "hardware", "commit", "time") == [
        (0.2, "aarch64", SHA, "2016-03-01T08:00:00+00:00")
    ]


def test_a_new_host_name_continues_the_series(store_project):
    for node in ("ci-1", "ci-2"):
        take(store_project, saved_by_pytest(None, node=node))
    assert store_project.query("SELECT count(*), count(DISTINCT series_id) FROM measurements") == [
        (2, 1)
    ]


def test_a_dirty_run_stays_outside_the_history_unless_the_user_vouches(store_project):
    file = store_project.file("dirty.json", saved_by_pytest(None, dirty=True))
    assert "--clean" in store_project.ok("import", file).out
    store_project.ok("import", file, "--clean")
    assert pick(store_project.rows(), "dirty", "ordinal") == [("true", ""), ("false", "0")]


ASV = {
    "commit_hash": SHA,
    "date": 1_700_000_000_000,
    "params": {"machine": "box", "cpu": "Z 9"},
    "python": "3.12",
    "requirements": {"numpy": "2.0"},
}


def test_an_asv_folder_has_units_parameter_names_and_environments(store_project):
    columns = ["result", "params", "version", "started_at", "stats_ci_99_a", "stats_ci_99_b"]
    axes = [["1", "2"], ["'a'", "<function f at 0x7f00>"]]
    results = {
        "m.time_grid": [[1.0, None, float("nan"), 4.0], axes, "v", 1_700_000_500_000, [0.5], [2]],
        "m.track_speed": [[3.0], []],
        "m.peakmem_all": [None, [["1", "2"]]],
    }
    for env in ("py3.12", "py3.13"):
        content = ASV | {"env_name": env, "result_columns": columns, "results": results}
        store_project.file(f"results/box/{env}.json", content)
    store_project.file("results/box/machine.json", {"machine": "box", "version": 1})
    definitions = {
        "m.time_grid": {"type": "time", "unit": "seconds", "param_names": ["n", "kind"]},
        "m.track_speed": {"type": "track", "unit": "MB/s", "param_names": []},
        "version": 2,
    }
    store_project.file("results/benchmarks.json", definitions)
    store_project.ok("import", "results")
    rows = store_project.rows()
    assert [r["impl"] for r in rows] == ["py3.12"] * 7 + ["py3.13"] * 7
    assert pick(rows[:7], "params", "status", "value", "unit", "direction") == [
        ('{"n": 1, "kind": "a"}', "pass", 1, "s", "lower"),
        ('{"n": 1, "kind": "<function f>"}', "error", "", "", ""),
        ('{"n": 2, "kind": "a"}', "skipped", "", "", ""),
        ('{"n": 2, "kind": "<function f>"}', "pass", 4, "s", "lower"),
        ("{}", "pass", 3e6, "B/s", "higher"),
        ('{"param1": 1}', "error", "", "", ""),
        ('{"param1": 2}', "error", "", "", ""),
    ]
    assert pick(rows[:1], "low", "high", "time", "committed_at") == [
        (0.5, 2, "2023-11-14T22:21:40+00:00", "2023-11-14T22:13:20+00:00")
    ]


def test_asv_version_1_without_definitions(store_project):
    results = {
        "time_a": 0.5,
        "Suite.peakmem_b": {"result": [8, 9], "params": [["1", "2"]], "samples": [[7, 9], None]},
        "track_c": {"result": 2, "stats": [{"ci_99": [1, 3]}]},
        "time_d": None,
    }
    assert pick(
        take(store_project, ASV | {"results": results}), "metric", "value", "unit", "high"
    ) == [
        ("seconds", 0.5, "s", ""),
        ("peak_memory_bytes", 8, "B", ""),
        ("peak_memory_bytes", 9, "B", ""),
        ("value", 2, "", 3),
        ("", "", "", ""),
    ]


def test_asv_version_1_fails_with_null_and_skips_with_nan(store_project):
    rows = take(store_project, ASV | {"results": {"time_a": None, "time_b": float("nan")}})
    assert pick(rows, "job", "status") == [("time_a", "error"), ("time_b", "skipped")]


def test_asv_definitions_alone_are_counted_and_store_nothing(store_project):
    definition = {"type": "time", "unit": "seconds", "param_names": []}
    file = store_project.file(
        "old.benchmarks.json", {"a": definition, "b": definition, "version": 2}
    )
    assert "defines 2 benchmarks" in store_project.ok("import", file).out
    assert store_project.rows() == []


@pytest.mark.parametrize(
    ("metadata", "values", "unit", "expected"),
    [
        ("metadata", "values", {}, ("seconds", "s")),
        ("metadata", "values", {"unit": "byte"}, ("peak_memory_bytes", "B")),
        ("common_metadata", "samples", {"unit": "second"}, ("seconds", "s")),
    ],
)
def test_pyperf_gives_the_median_and_a_sample_for_each_process(
    store_project, metadata, values, unit, expected
):
    runs = [{"warmups": [[1, 99]], "metadata": {"date": "2024-03-01 10:00:00.25"}}]
    runs += [{values: [1, 2, 3]}, {values: [4, 5, 60]}]
    about = {"name": "fib", "cpu_model_name": "Z 9", "commit_id": SHA} | unit
    document = {"benchmarks": [{"runs": runs, metadata: about}]}
    rows = store_project.take(gzip.compress(json.dumps(document).encode()), name="out.json.gz")
    assert pick(rows, "job", "value", "commit", "metric", "unit") == [("fib", 3.5, SHA, *expected)]
    assert store_project.json("show").results[0]["samples"] == {expected[0]: [2, 5]}


def test_a_pyperf_benchmark_inherits_the_files_metadata(store_project):
    runs = [{"values": [1, 2, 9]}]
    document = {
        "metadata": {"name": "fib", "unit": "byte"},
        "benchmarks": [{"runs": runs}, {"runs": runs, "metadata": {"name": "sort"}}],
    }
    assert pick(take(store_project, document), "job", "value", "unit") == [
        ("fib", 2, "B"),
        ("sort", 2, "B"),
    ]


def test_hyperfines_processor_times_are_stored_and_not_watched(store_project):
    result = {"command": "sort", "mean": 9, "median": 2, "user": 1.5, "system": 0.25}
    assert pick(take(store_project, {"results": [result]}), "metric", "value", "direction") == [
        ("seconds", 2, "lower"),
        ("user_seconds", 1.5, "none"),
        ("system_seconds", 0.25, "none"),
    ]


def test_hyperfine_with_parameters_failures_and_a_repeated_command(store_project):
    results = [
        {"command": "sort 1", "mean": 9, "median": 2, "parameters": {"n": "1"}},
        {"command": "old", "mean": 9, "times": [1, 3, 23], "memory_usage_byte": [4, 4, 6]},
        {"command": "false", "mean": 1, "median": 1, "exit_codes": [0, 1]},
        {"command": "sort 1", "mean": 9, "median": 5, "parameters": {"n": "1"}},
    ]
    rows = take(store_project, {"results": results}, "--commit", SHA, "--time", "2024-03-01")
    assert pick(rows, "job", "params", "value", "status", "run") == [
        ("sort 1", '{"n": "1", "occurrence": 1}', 2, "pass", "1"),
        ("old", "{}", 3, "pass", "1"),
        ("old", "{}", 4, "pass", "1"),
        ("false", "{}", "", "error", "1"),
        ("sort 1", '{"n": "1", "occurrence": 2}', 5, "pass", "1"),
    ]
    assert set(pick(rows, "commit", "time")) == {(SHA, "2024-03-01T00:00:00+00:00")}


@pytest.mark.parametrize(
    "document",
    [
        google(row("BM_a", 1)),
        saved_by_pytest([0.1, 0.2, 0.6]),
        ASV | {"results": {"time_a": 0.5}},
        {"benchmarks": [{"runs": [{"values": [1, 2]}], "metadata": {"name": "fib"}}]},
        {"results": [{"command": "sort", "mean": 9, "median": 2}]},
    ],
    ids=["google", "pytest-benchmark", "asv", "pyperf", "hyperfine"],
)
def test_a_second_import_changes_nothing(store_project, document):
    assert take(store_project, document)
    before = store_project.tables()
    store_project.ok("import", "out.json")
    assert store_project.tables() == before


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (json.dumps(google(row("a", 1)), indent=1)[:-30], ["line 11", "cut short"]),
        ('{"benchmarks": [,]}', ["line 1, column 17", "damaged"]),
        ("// a comment, time\n{}", ["line 1, column 1"]),
        ({"colour": "red"}, ["unknown", "colour"]),
        ([1, 2], ["unknown", "a list"]),
        ("[" * 100_000, ["cannot be read"]),
        (google(row("a", "soon")), ["benchmarks.0.real_time"]),
        (google(row("a", 1, time_unit="days")), ["benchmarks.0.time_unit"]),
        (google(row("a", 1), date="at noon"), ["'at noon' is not a date"]),
        (google(), ["no results"]),
        (ASV | {"results": {"time_a": {"result": [1], "params": [["1", "2"]]}}}, ["time_a"]),
        (json.dumps(google(row("é", 1))).encode("utf-16"), ["UTF-8"]),
    ],
    ids=lambda value: value[-1] if isinstance(value, list) and isinstance(value[0], str) else "",
)
def test_a_bad_document_is_refused_with_its_name_and_the_place(store_project, content, words):
    assert store_project.refuses(content, *words, name="out.json")


@pytest.mark.parametrize(
    ("figures", "expected"),
    [([9, 9, 20], [("0", 9), ("2", 20)]), ([9, 9, 4], [("0", 9), ("1", 9), ("2", 4)])],
    ids=["accumulated", "measured for each"],
)
def test_hyperfines_memory_is_stored_only_as_its_own_commands(store_project, figures, expected):
    results = [
        {"command": str(n), "mean": 1, "memory_usage_byte": [m, m]} for n, m in enumerate(figures)
    ]
    rows = take(store_project, {"results": results})
    assert pick([row for row in rows if row["unit"] == "B"], "job", "value") == expected
