"""Different benchmarks never share a series, and stored series continue."""

import contextlib
import json
import sqlite3
from pathlib import Path

import pytest

from benchsys.formats import files

from support import earlier_imports
from support.earlier_imports import google, pytest_benchmark
from support.exchange import pick

SERIES = (
    "SELECT job, params, metric, direction, count(*) FROM v_measurements "
    "GROUP BY series_id ORDER BY job, min(value)"
)


def take(project, *contents, options=()):
    paths = [project.file(f"{n}.json", content) for n, content in enumerate(contents)]
    return project.ok("import", *paths, *options).out


def series(project):
    return [(json.loads(row[1]), row[4]) for row in project.query(SERIES)]


def test_two_executables_are_kept_apart_and_each_continues_alone(store_project):
    said = take(store_project, google(1, "./a", "BM_x", 1), google(1, "./b", "BM_x", 8))
    assert "kept apart by executable: BM_x" in said
    take(store_project, google(2, "/tmp/build-2/b-9f3a61c2", "BM_x", 1))
    assert series(store_project) == [({"executable": "a"}, 1), ({"executable": "b"}, 2)]


def test_the_first_benchmark_keeps_its_series_when_a_namesake_comes(store_project):
    for night, executable, time in [
        (1, "a", 1),
        (1, "b", 8),
        (2, "b", 8),
        (2, "a", 8),
        (3, "a", 1),
    ]:
        take(store_project, google(night, executable, "BM_x", time))
    assert series(store_project) == [({}, 3), ({"executable": "b"}, 2)]
    assert store_project.json("show").results[0]["job"] == "BM_x"


def test_folders_count_only_side_by_side(store_project):
    take(store_project, *(google(n, f"/tmp/{n}/run", "BM_x", 1) for n in (1, 2)))
    take(store_project, google(3, "gcc/run", "BM_y", 2), google(3, "clang/run", "BM_y", 3))
    assert series(store_project) == [({}, 2), ({"folder": "gcc"}, 1), ({"folder": "clang"}, 1)]


def test_a_family_is_known_by_its_order_and_not_by_its_index(store_project):
    for night, first in ((1, 0), (2, 5)):
        rows = [
            {"name": "BM_x", "family_index": first + n, "real_time": 1 + 90 * n + night}
            for n in (0, 1, 0)
        ]
        take(store_project, {"context": {"commit": str(night)}, "benchmarks": rows})
    assert series(store_project) == [({"occurrence": 1}, 2), ({"occurrence": 2}, 2)]


def test_a_patch_release_of_python_continues_and_another_interpreter_does_not(store_project):
    for night, python in enumerate(["3.12.1", "3.12.2", "3.13.0"], 1):
        take(store_project, pytest_benchmark(night, python))
    take(store_project, pytest_benchmark(4, "3.12.1").replace("CPython", "PyPy"))
    pypy = {"interpreter": "pypy", "python": "3.12"}
    assert series(store_project) == [({}, 2), ({"python": "3.13"}, 1), (pypy, 1)]


def test_asv_machines_and_parameters_that_look_alike(store_project):
    axis = [f"<function <lambda> at 0x{n}>" for n in (1, 2)]
    for box, time in (("left", 1), ("right", 5)):
        results = {"time_a": {"result": [time, time + 1], "params": [axis]}}
        take(store_project, {"commit_hash": "c", "params": {"machine": box}, "results": results})
    told = [(params["occurrence"], params.get("node")) for params, _ in series(store_project)]
    assert told == [(1, None), (2, None), (1, "right"), (2, "right")]


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (
            "Case Name,tag,seconds\na,x,1\nb,x,9\n",
            [({"case_name": "a"}, 1), ({"case_name": "b"}, 1)],
        ),
        (",seconds\nadd,1\nmul,2\n", [({"column": "add"}, 1), ({"column": "mul"}, 1)]),
        (
            "commit,batch_size,seconds\na,8,1\nb,16,2\nc,8,1.5\n",
            [({"batch_size": 8}, 2), ({"batch_size": 16}, 1)],
        ),
        (
            "commit,tint,seconds\na,red,1\na,tan,2\nb,red,1\nb,tan,2\n",
            [({"tint": "red"}, 2), ({"tint": "tan"}, 2)],
        ),
        (
            "commit,host,seconds\na,p,1\na,q,2\nb,p,1\nb,q,2\n",
            [({"node": "p"}, 2), ({"node": "q"}, 2)],
        ),
        (
            'batch_size,seconds\n8.0,1\n"1,024",2\n',
            [({"batch_size": 8}, 1), ({"batch_size": 1024}, 1)],
        ),
        ("tp,seconds\n1,1\n8,2\n", [({"tp": 1}, 1), ({"tp": 8}, 1)]),
        ("commit,tp,seconds\na,310,1\nb,305,2\n", [({}, 2), ({}, 2)]),
        ("args_gain,seconds\n1.125,1\n2,2\n", [({"args_gain": "1.125"}, 1), ({"args_gain": 2}, 1)]),
        ("M,N,K,seconds\n8,4,2,1\n8,4,6,2\n", [({"k": 2}, 1), ({"k": 6}, 1)]),
        (
            "direction,seconds\nfwd,1\nbwd,2\n",
            [({"direction": "fwd"}, 1), ({"direction": "bwd"}, 1)],
        ),
        ("model,dtype,seconds\na,x,1\nb,y,2\n", [({"model": "a"}, 1), ({"model": "b"}, 1)]),
        ("model,label,seconds\na,x,1\nb,y,2\n", [({"model": "a"}, 1), ({"model": "b"}, 1)]),
        ("commit,host,author,model,seconds\na,p,Ann,m,1\nb,q,Bo,m,2\n", [({}, 2)]),
    ],
)
def test_a_tables_describing_columns(store_project, table, expected):
    store_project.take(table)
    assert series(store_project) == expected


@pytest.mark.parametrize(
    ("table", "option"),
    [
        ("M,N,seconds\n1,2,5\n1,4,6\n", "--param N"),
        ("size,seconds\n4KB,1\n1MB,9\n", "--param size"),
        ("commit,size_bytes,seconds\na,10,1\na,500,9\n", "--param size_bytes"),
        ("commit,delay_ms,seconds\na,10,1\na,500,9\n", "--param delay_ms"),
        ("commit,build,seconds\na,debug,9\na,release,1\n", "--param build"),
        ("id,seconds\n1,5\n2,600\n", "--param id"),
        ("commit,tint,seconds\na,red,1\nb,tan,9\nc,red,1\n", "--param tint"),
        ("commit,k,seconds\n" + "".join(f"c{n},{n % 2},1.{n}\n" for n in range(6)), "--param k"),
    ],
)
def test_a_column_that_may_describe_or_measure_takes_an_option(store_project, table, option):
    assert store_project.refuses(table, option)
    rows = store_project.take(table, *option.split())
    assert len({row["params"] for row in rows}) == 2


def test_whole_numbers_that_scatter_are_a_metric(store_project):
    rows = "".join(f"c{n},{100 + n % 3},1.{n}\n" for n in range(9))
    store_project.take(f"commit,widgets,seconds\n{rows}")
    assert series(store_project) == [({}, 9), ({}, 9)]


def test_powers_of_two_may_describe_even_if_each_row_has_its_own_time(store_project):
    rows = "".join(f"2025-01-01 10:0{n},{16 << n},1.{n}\n" for n in range(3))
    assert store_project.refuses(f"date,tile,seconds\n{rows}", "--param tile")


def test_each_nights_file_continues_the_series_at_the_date_in_its_name(store_project):
    store_project.take("seconds\n2\n", name="ops_20250102_030000_9f3a61c.csv")
    rows = store_project.take("seconds\n1\n", name="ops-2025-01-01.csv")
    assert pick(rows, "job", "time", "ordinal") == [
        ("ops", "2025-01-01T00:00:00+00:00", "0"),
        ("ops", "2025-01-02T03:00:00+00:00", "1"),
    ]


@pytest.mark.parametrize("name", ["add1024", "ops_add1024", "copy-16777216", "bench_"])
def test_a_size_in_a_files_name_is_no_hash_or_date(name):
    assert files.job(Path(f"{name}.csv")) == name


def test_a_job_that_was_stored_with_a_date_in_its_name_continues(store_project):
    store_project.take("seconds\n1\n", "--job", "since-2025-01-01")
    store_project.take("seconds\n2\n", name="since-2025-01-01.csv")
    assert series(store_project) == [({}, 2)]


def test_files_that_differ_only_in_their_names_get_a_note_and_an_option(store_project):
    half, again, full = (
        store_project.file(f"{n}.csv", f"job,seconds\nmm,{n}\n") for n in (5, 6, 9)
    )
    assert "far apart" not in store_project.ok("import", half, again, "--commit", "a").out
    assert "mm: two files" in store_project.ok("import", full, "--commit", "a").out
    store_project.ok("import", "--undo")
    store_project.ok("import", full, "--commit", "a", "--set", "bits=32")
    assert series(store_project) == [({}, 2), ({"bits": 32}, 1)]


def test_text_that_differs_only_between_files_gets_a_note(store_project):
    store_project.take("job,card,seconds\nmm,old,9\n")
    file = store_project.file("b.csv", "job,card,seconds\nmm,new,4\n")
    assert "give --param card" in store_project.ok("import", file).out
    assert store_project.cli("import", file, "--set", "card=x").refused("--set card")


@pytest.fixture
def earlier(store_project):
    store = store_project.file(".benchsys/results.db", b"")
    with contextlib.closing(sqlite3.connect(store)) as connection:
        connection.executescript(Path(__file__).with_name("earlier_imports.sql").read_text())
    for name, content in earlier_imports.first_nights().items():
        store_project.file(f"in/{name}", content)
    return store_project


def test_what_an_earlier_release_stored_continues_and_is_not_repeated(earlier):
    before = earlier.query(SERIES)
    earlier.ok("import", "in")
    assert earlier.query(SERIES) == before
    for name, content in earlier_imports.tables(5).items():
        earlier.file(f"in/{name}", content)
    for name, benchmark, time in [
        ("a", "Sort", 70),
        ("sort", "Sort", 10),
        ("json", "Parse", 10),
        ("xml", "Parse", 80),
    ]:
        earlier.file(f"in/{name}5.json", google(5, f"./{name}_bench", f"BM_{benchmark}", time))
    earlier.file("in/py5.json", pytest_benchmark(5, "3.12.4"))
    earlier.file("in/py6.json", pytest_benchmark(6, "3.13.0"))
    said = earlier.ok("import", "in").out
    assert "the stored series of BM_Parse mix several benchmarks" in said
    assert earlier.query(SERIES) == [
        ("BM_Parse", "{}", "seconds", "lower", 8),
        ("BM_Parse", '{"executable": "json_bench"}', "seconds", "lower", 1),
        ("BM_Parse", '{"executable": "xml_bench"}', "seconds", "lower", 1),
        ("BM_Sort", "{}", "seconds", "lower", 5),
        ("BM_Sort", '{"executable": "a_bench"}', "seconds", "lower", 1),
        ("fused", "{}", "speed", "lower", 5),
        ("labelled", "{}", "seconds", "lower", 5),
        ("plain", "{}", "seconds", "lower", 5),
        ("test_load", "{}", "seconds", "lower", 5),
        ("test_load", '{"python": "3.13"}', "seconds", "lower", 1),
        ("train", "{}", "batch_size", "lower", 4),
        ("train", "{}", "img_s", "higher", 5),
    ]
    assert pick(earlier.rows("--job", "fused"), "value")[-1] == (pytest.approx(2.5),)


def test_a_mixed_series_is_separated_by_undoing_and_importing_again(earlier):
    earlier.ok("import", "--undo", "in")
    earlier.ok("import", "in", "--ignore", "flavour")
    assert series(earlier)[:2] == [
        ({"executable": "json_bench"}, 4),
        ({"executable": "xml_bench"}, 4),
    ]


def test_a_column_that_an_earlier_release_left_out_repeats_no_run(earlier):
    header, *rows = earlier_imports.tables(5)["plain.csv"].splitlines()
    earlier.take("\n".join([f"{header},speedup", *(f"{row},1.5x" for row in rows)]))
    counts = {row[2]: row[4] for row in earlier.query(SERIES) if row[0] == "plain"}
    assert counts == {"seconds": 5, "speedup": 1}


def test_bits_that_were_stored_as_bytes_keep_their_scale(store_project):
    store_project.take("commit,link (GB/s)\na,8\n")
    rows = store_project.take("commit,link (Gb/s)\nb,8\n")
    assert pick(rows, "metric", "value") == [("link", 8e9), ("link", 8e9)]
