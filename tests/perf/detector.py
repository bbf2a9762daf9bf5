"""The change detector: its scores, its speed, and how often it would notify for nothing.

For a comparison with Apache Otava, `pip install apache-otava==0.8.0` into an environment of its
own (it pins NumPy) and set OTAVA_PYTHON to that environment's interpreter.
"""

import itertools
import json
import os
import runpy
import subprocess
import time
import zlib

import numpy as np

from benchsys import detect_changes

from support.histories import eventful, f1, history

OTAVA = """
import json, sys, time
from otava.analysis import compute_change_points
series = json.load(sys.stdin)
compute_change_points(series[0])
start = time.process_time()
found = [[int(c.index) for c in compute_change_points(values)[0]] for values in series]
json.dump([time.process_time() - start, found], sys.stdout)
"""
UNSEEN = 10**6  # seeds from here up had no part in choosing the detector's constants
PARTS = "chosen on", "kept aside"


def scores(project, folder):
    """The folder holds asv-injected.jsonl.gz, jmh-injected.jsonl.gz and their score.py."""
    script = runpy.run_path(str(folder / "score.py"))
    for label, value in script["score"](detect_changes, folder).items():
        yield f"all families: {label} {value:.3f}"
    for (number, part), name in itertools.product(enumerate(PARTS), ("asv", "jmh")):
        rows = script["load"](folder / f"{name}-injected.jsonl.gz")
        rows = [row for row in rows if zlib.crc32(row["family"].encode()) % 2 == number]
        quiet = [row for row in rows if not row["changes"]]
        series = [np.array(row["values"]) for row in quiet]
        alerts = 1000 * sum(len(positions(values)) for values in series) / sum(map(len, series))
        loud = sum(
            any(c.strong(10_000) for n in range(20, 201, 2) for c in detect_changes(values[:n]))
            for values in series
        )
        yield (
            f"{part}, {len(rows)} {name} histories: F1 {script['f1'](positions, rows):.3f}; "
            f"reverted {script['f1'](positions, list(script['reverted'](quiet))):.3f}; "
            f"{alerts:.2f} false alerts per 1,000; {loud} of {len(quiet)} quiet ones ever strong; "
            f"{in_30_points(series)}"
        )


def in_30_points(series):
    """Changes of ten standard deviations, and at least 2 %, in stretches of quiet histories."""
    rng, steps, plateaus = np.random.default_rng(UNSEEN), [], []
    for window in (values[at : at + 30] for values in series for at in range(0, 171, 34)):
        factor, places = np.exp(10 * max(np.log(window).std(), 0.002)), np.arange(30)
        at, start = rng.integers(4, 27), rng.integers(6, 14)
        stop = start + rng.integers(5, 12)
        for found, ends in ((steps, [at]), (plateaus, [start, stop])):
            seen = positions(window * factor ** (np.searchsorted(ends, places, "right") % 2))
            found.append(all(any(abs(index - end) <= 2 for index in seen) for end in ends))
    return f"in 30 points, {np.mean(steps):.1%} of steps and {np.mean(plateaus):.1%} of plateaus"


def against_otava(project):
    sets = {
        "clean, 500 points": [(history(UNSEEN + seed, 500), []) for seed in range(100)],
        **{
            f"3,000 points, a change every {gap}": [
                eventful(UNSEEN + seed, 3000, gap) for seed in range(10)
            ]
            for gap in (200, 70, 20)
        },
    }
    for name, cases in sets.items():
        series = [values.tolist() for values, _ in cases]
        seconds, found = timed(series)
        line = f"{name}: {describe(cases, seconds, found)}"
        if python := os.environ.get("OTAVA_PYTHON"):
            done = subprocess.run(
                [python, "-c", OTAVA],
                input=json.dumps(series),
                capture_output=True,
                text=True,
                check=True,
            )
            theirs, found = json.loads(done.stdout)
            line += f"; Otava {describe(cases, theirs, found)}"
            line += f"; {theirs / seconds:.1f} times its speed (target 3)"
        yield line


def linearity(project):
    for name, make in (("clean", history), ("eventful", lambda *a: eventful(*a)[0])):
        costs = []
        for length in (500, 5_000, 100_000):
            series = [make(UNSEEN + seed, length) for seed in range(300_000 // length)]
            costs.append(f"{timed(series)[0] * 1000 / 300:.1f} at {length:,} points")
        yield f"{name}, ms per 1,000 points: {', '.join(costs)}"


def replay(project, count=10_000, nights=range(100, 120)):
    """Each night adds a value to every series, and each whole history is scanned again."""
    loud, suspects = set(), 0
    for seed in range(count):
        values = history(UNSEEN + seed, nights[-1])
        for night in nights:
            changes = detect_changes(values[:night])
            suspects += any(change.index >= night - 3 for change in changes)
            if any(change.strong(count) for change in changes):
                loud.add(night)
    yield (
        f"{count:,} clean series: a strong change on {len(loud)} of {len(nights)} nights "
        f"(target 1 in 20); {suspects / len(nights):.1f} fresh suspects a night"
    )
    for noise in (0.01, 0.02):
        waits = []
        for seed in range(200):
            values = history(UNSEEN + seed, 160, noise=noise, steps={100: 1.1})
            tries = (detect_changes(values[: 100 + wait]) for wait in range(1, 61))
            sure = (i for i, found in enumerate(tries, 1) if any(c.strong(count) for c in found))
            waits.append(next(sure, np.inf))
        half, most = np.quantile(waits, [0.5, 0.9], method="higher")
        yield (
            f"a 10 % step in {noise:.0%} noise is strong after {half:.0f} nights at the median, "
            f"and after {most:.0f} for nine in ten"
        )


def positions(values):
    return [change.index for change in detect_changes(values)]


def timed(series):
    positions(series[0][:500])
    start = time.process_time()
    found = [positions(values) for values in series]
    return time.process_time() - start, found


def describe(cases, seconds, found):
    thousands = sum(len(values) for values, _ in cases) / 1000
    cost = f"{seconds * 1000 / thousands:.1f} ms per 1,000"
    if not any(changes for _, changes in cases):
        return f"{cost}, {sum(map(len, found)) / thousands:.2f} false alerts per 1,000"
    answers = iter(found)
    return f"{cost}, F1 {f1(lambda _: next(answers), cases):.2f}"
