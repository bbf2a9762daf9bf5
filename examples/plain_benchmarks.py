"""The plain benchmarks of docs/benchmarks.md. Importing this file imports no torch."""

import asyncio
import json
import random
import sqlite3

import benchsys


@benchsys.benchmark
def dump_a_record():
    return json.dumps({"id": 7, "tags": ["a", "b"]})


def shuffled(size):
    return random.sample(range(size), size)


@benchsys.benchmark(
    grid={"size": [100, 10_000]},
    setup=shuffled,
    check=lambda result, size: result == list(range(size)),
    items=lambda size: size,
)
def sort(numbers):
    return sorted(numbers)


@sort.impl("in_place", fresh=list)
def sort_in_place(numbers):
    numbers.sort()
    return numbers


def database(rows):
    connection = sqlite3.connect(":memory:")
    connection.execute("CREATE TABLE t (n)")
    connection.executemany("INSERT INTO t VALUES (?)", ((n,) for n in range(rows)))
    yield connection
    connection.close()


@benchsys.benchmark(grid={"rows": [1000]}, setup=database, check=lambda n, rows: n == rows)
def count_rows(connection):
    return connection.execute("SELECT count(n) FROM t").fetchone()[0]


@benchsys.benchmark(check=lambda results: len(results) == 10)
async def gather_ten():
    return await asyncio.gather(*(asyncio.sleep(0) for _ in range(10)))
