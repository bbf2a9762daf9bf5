"""How often `benchsys diff` calls equal runs slower, and how often it calls a doubling."""

import contextlib
import gzip
import itertools
import json
import random
import time
from dataclasses import replace

from benchsys.pipeline.diff import Question, diff_runs
from benchsys.store import reading
from benchsys.store.database import Database

from support import grids, unpaired
from support.dashboard import record

CASES, TRIALS, RUNS = 50, 100, 5
FACTORS = 2.0, 1.3
JOB = """
@kernel(inputs=lambda n: [Input(n, n)], grid={"n": [16, 64, 256]})
def softmax(x):
    return torch.softmax(x, -1)

softmax.impl("stock")(lambda x: torch.softmax(x, -1))
softmax.impl("logarithms")(lambda x: torch.log_softmax(x, -1).exp())

@kernel(inputs=lambda n: [Input(n, n), Input(n, n)], grid={"n": [16, 64, 192]})
def product(a, b):
    return a @ b

product.impl("stock")(lambda a, b: a @ b)
"""


def _rates(make):
    """`make` gives the pairs of a trial, with the first case slower by a factor."""
    alarms = [unpaired.slower(make(trial, 1.0)) for trial in range(TRIALS)]
    called = {f: sum(unpaired.slower(make(t, f))[0] for t in range(TRIALS)) for f in FACTORS}
    return (
        f"{sum(map(any, alarms))} of {TRIALS} diffs of equal runs have a `slower` "
        f"({sum(map(sum, alarms))} of {sum(map(len, alarms)):,} cases); "
        + ", ".join(f"{factor:g}x is called in {count}" for factor, count in called.items())
    )


def _from(histories):
    def make(trial, factor):
        rng = random.Random(trial)
        places = sorted(rng.sample(range(len(histories[0])), 2))
        return unpaired.single_values(rng.sample(histories, CASES), *places, factor)

    return make


def simulated(project):
    for machine, others in itertools.product(unpaired.MACHINES, (0, 20)):
        rates = _rates(lambda t, f, m=machine, o=others: unpaired.suite(t, m, CASES, o, f))
        yield f"{machine} machine, {others} other runs: {rates}"
    yield f"single values, generated histories: {_rates(_from(unpaired.generated(0, 400)))}"


def real_histories(project, folder):
    """Those without an injected change."""
    for name in ("asv", "jmh"):
        with gzip.open(folder / f"{name}-injected.jsonl.gz", "rt") as file:
            histories = [row["values"] for row in map(json.loads, file) if not row["changes"]]
        yield f"{name}, {len(histories)} series: {_rates(_from(histories))}"


def equal_runs(project):
    """Real runs of one job file, each against every other."""
    project.job(JOB)
    for _ in range(RUNS):
        assert project.cli("run", "--address", "in-process").code == 0
    yield from pairs_in(project.root, range(1, RUNS + 1))


def pairs_in(root, ids):
    """The doubling is made by storing a run again with twice its times."""
    words, doubled = [], []
    with contextlib.closing(Database(".benchsys/results.db", root)) as database:
        runs = [reading.run(database, "default", number) for number in ids]

        def judged(base, head):
            found = diff_runs(database, base, head, Question(lambda case: True, 0.02))
            return [row for row in found.rows if row.metric == "seconds"]

        for base, head in itertools.permutations(runs, 2):
            words += judged(base, head)
        for head in runs:
            results = [_doubled(result) for result in reading.results(database, head.id)]
            slow = record(database, results, {}, project="doubled")
            doubled += [row for base in runs if base is not head for row in judged(base, slow)]
    slower = [sum(row.word == "slower" for row in rows) for rows in (words, doubled)]
    yield (
        f"{slower[0]} of {len(words)} times are `slower` between equal runs, which differ by up to "
        f"{max(row.ratio for row in words):.2f}x; with the head's times doubled, {slower[1]} are"
    )


def _doubled(result):
    samples = result.samples.get("seconds")
    return grids.with_metric(replace(result, id=None), "seconds", 2, samples) if samples else result


def large_runs(project):
    """The commands' wall times on two runs of 9,600 results."""
    with contextlib.closing(Database(".benchsys/results.db", project.root)) as database:
        results = [r for job in range(400) for r in grids.softmax(job=f"job{job}")]
        for _ in range(2):
            record(database, results, {})
    for command in ("diff 1 2", "plot -k job399", "report"):
        start = time.perf_counter()
        assert project.cli(*command.split()).code == 0
        yield f"`{command}` takes {time.perf_counter() - start:.1f} s"
    yield f"the report has {(project.root / 'report.html').stat().st_size / 1e6:.1f} MB"


BENCHMARKS = {
    "diff_simulated": simulated,
    "diff_histories": real_histories,
    "diff_runs": equal_runs,
    "large_runs": large_runs,
}
