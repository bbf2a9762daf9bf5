"""The change detector: its scores, its speed, and how often it would notify for nothing.

For a comparison with Apache Otava, `pip install apache-otava==0.8.0` into an environment of its
own (it pins NumPy) and set OTAVA_PYTHON to that environment's interpreter.
"""

import json
import os
import runpy
import subprocess
import time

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
AT_LEAST = {
    "f1 asv-injected": 0.87,
    "f1 jmh-injected": 0.70,
    "f1 reverted": 0.82,
    "large steps seen within 3 points": 0.85,
}
AT_MOST = {"false alerts per 1000 points": 0.3, "quiet nights with a fresh alert": 0.005}


def scores(project, folder):
    """The folder holds asv-injected.jsonl.gz, jmh-injected.jsonl.gz and their score.py."""
    script = runpy.run_path(str(folder / "score.py"))
    figures = script["score"](detect_changes, folder)
    targets = AT_LEAST | AT_MOST
    for label, value in figures.items():
        yield f"{label} {value:.3f}" + (f" (target {targets[label]})" if label in targets else "")
    for label, least in AT_LEAST.items():
        assert figures[label] >= least, f"{label} is below {least}"
    for label, most in AT_MOST.items():
        assert figures[label] <= most, f"{label} is above {most}"
    rng = np.random.default_rng(UNSEEN)
    for name in ("asv-injected", "jmh-injected"):
        rows = script["load"](folder / f"{name}.jsonl.gz")
        quiet = [np.array(row["values"]) for row in rows if not row["changes"]]
        cases = []
        for values in quiet * 8:
            at = int(rng.integers(15, 186))
            factor = 1 + rng.choice([-1, 1]) * rng.choice([0.02, 0.05, 0.1, 0.2])
            cases += [(values, []), (np.append(values[:at], values[at:] * factor), [at])]
        yield f"f1 {name}, with new steps in its quiet half {f1(positions, cases):.3f}"
        loud = sum(
            any(c.strong(10_000) for n in range(20, 201, 2) for c in detect_changes(values[:n]))
            for values in quiet
        )
        yield f"{name}: {loud} of {len(quiet)} quiet histories are ever strong as they grow"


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
