"""A store with a long history, written in bulk: nightly sweeps of generated kernels."""

import contextlib
import hashlib
import itertools
import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from benchsys.kinds.registry import KINDS
from benchsys.spec.case import Case
from benchsys.spec.result import Result, Status
from benchsys.store import bulk, tables, writing
from benchsys.store.database import Database

from support.histories import history

HARDWARE = "Example 9000 AVX2"
METRICS = ("seconds", "backward_seconds", "control_seconds", "speedup")
START = datetime(2024, 1, 1, tzinfo=UTC)
_IMPLS = ("native", "onednn", "compiled", "fused", "naive")
_DTYPES = ("float32", "bfloat16")
_ROWS = (16, 64, 256, 1024, 4096)
_NODES = 4
_TRIED = ("normal", "positive", "offset", "tiny", "large", "integers", "sparse", "strided")


@dataclass(frozen=True)
class Step:
    """A slowdown of `seconds`, from a night on, in the benchmarks with these ids."""

    night: int
    factor: float
    benchmarks: range


def build(address, series=10_000, points=500, *, project="default", controlled=30):
    """Fills an empty store with `series` timed series of `points` nights. Returns its steps.

    A benchmark has two of them, `seconds` and `backward_seconds`. The last `controlled` nights
    also have `control_seconds` and `speedup`. torch is upgraded on the night of the widest step,
    and one benchmark in 500 is wrong on the last two nights.
    """
    cases = list(itertools.islice(_cases(), series // 2))
    count = len(cases)
    steps = [
        Step(points // 2, 1.25, range(1, count // 2 + 1)),
        Step(points * 3 // 4, 1.5, range(count // 2 + 1, count + 1, 50)),
        Step(points * 19 // 20, 2.0, range(count, count + 1)),
    ]
    database = Database(str(address), Path.cwd())
    with contextlib.closing(database), bulk.loading(database) as connection:

        def append(model, rows):
            columns = {name: [row[name] for row in rows] for name in rows[0]}
            bulk.append(connection, bulk.table_of(model), columns)

        _identities(append, project, cases)
        _runs(append, project, points, count, upgrade=steps[0].night)
        _results(connection, cases, _times(count, points, steps), steps[0].night, controlled)
    return steps


def _cases():
    for job in itertools.count():
        for rows, dtype, impl in itertools.product(_ROWS, _DTYPES, _IMPLS):
            yield Case(
                file=f"jobs/kernel_{job}.py",
                job=f"kernel_{job:03}",
                impl=impl,
                params={"rows": rows, "cols": 1000},
                shapes=[[rows, 1000]],
                dtype=dtype,
                baseline=_IMPLS[0],
            )


def _identities(append, project, cases):
    benchmarks, series = [], []
    for number, case in enumerate(cases, 1):
        row = writing.identity(case, HARDWARE) | {"id": number, "project": project, "job": case.job}
        benchmarks.append(row | {name: json.dumps(row[name]) for name in ("params", "shapes")})
        for metric in METRICS:
            spec = KINDS[case.kind].metrics[metric]
            about = {"unit": spec.unit, "direction": spec.direction.value}
            series.append({"id": len(series) + 1, "benchmark_id": number, "metric": metric} | about)
    append(tables.Benchmark, benchmarks)
    append(tables.Series, series)
    append(tables.Project, [{"name": project, "repository": "https://git.example.invalid/kernels"}])


def _environment(night, node, upgrade):
    return 1 + node + _NODES * (night >= upgrade)


def _runs(append, project, points, count, upgrade):
    facts = json.dumps({"cpu": HARDWARE, "cores": 64, "memory_bytes": 2**38, "gpus": []})
    others = {f"package-{number}": "1.0" for number in range(100)}
    environments = [
        {"id": number, "fingerprint": f"{torch} {node}", "node": f"node-{node}", "hardware": facts}
        | {"packages": json.dumps(others | {"torch": torch})}
        for number, (torch, node) in enumerate(
            itertools.product(("2.12.0", "2.13.0"), range(_NODES)), 1
        )
    ]
    commits, runs, used = [], [], []
    for night in range(points):
        sha, at = hashlib.sha1(b"%d" % night).hexdigest(), START + timedelta(night)
        both = {"id": night + 1, "project": project}
        parent = commits[-1]["sha"] if commits else None
        commit = {"sha": sha, "first_parent": parent, "subject": f"Change number {night}"}
        commits.append(both | commit | {"committed_at": at, "position": night})
        runs.append(
            both
            | {"uid": sha[:32], "kind": "sweep", "state": "finished", "suite": "nightly"}
            | {"seed": night, "planned": count, "commit_id": night + 1, "branch": "main"}
            | {"started_at": at, "finished_at": at + timedelta(hours=2), "dirty": False}
            | {"options": json.dumps({"seed": night, "suite": "nightly"}), "ordinal": night}
        )
        used += [
            {"run_id": night + 1, "environment_id": _environment(night, node, upgrade)}
            for node in range(_NODES)
        ]
    append(tables.Environment, environments)
    append(tables.Commit, commits)
    append(tables.Run, runs)
    append(tables.RunEnvironment, used)


def _times(count, points, steps):
    """By night, benchmark and metric."""
    times = np.empty((points, count, len(METRICS)))
    draw = np.random.default_rng(0)
    for index, level in enumerate(1e-4 * draw.lognormal(0, 0.5, count)):
        for metric in (0, 1):
            times[:, index, metric] = history((index, metric), points, level=level * (1 + metric))
    for step in steps:
        times[step.night :, np.array(step.benchmarks) - 1, 0] *= step.factor
    times[:, :, 2] = 2e-5 * draw.lognormal(0, 0.01, (points, count))
    times[:, :, 3] = times[:, np.arange(count) // len(_IMPLS) * len(_IMPLS), 0] / times[:, :, 0]
    return times


def _results(connection, cases, times, upgrade, controlled):
    points, count, _ = times.shape
    nodes = [index // len(_IMPLS) % _NODES for index in range(count)]
    details = [_details(case, node) for case, node in zip(cases, nodes, strict=True)]
    case_ids, places = [case.id for case in cases], np.arange(count)
    for night in range(points):
        wrong = (places % 500 == 3) & (night >= points - 2)
        results = {
            "id": (night * count + places + 1).tolist(),
            "run_id": [night + 1] * count,
            "benchmark_id": (places + 1).tolist(),
            "environment_id": [_environment(night, node, upgrade) for node in nodes],
            "case_id": case_ids,
            "hardware": [HARDWARE] * count,
            "status": np.where(wrong, "wrong", "pass").tolist(),
            "known": [False] * count,
            "message": np.where(wrong, "output: 3 of 16,000 elements are off", "").tolist(),
            "duration": [1.5] * count,
            "stored_at": [START + timedelta(night)] * count,
            "details": details,
        }
        bulk.append(connection, bulk.table_of(tables.Result), results)
        metrics = len(METRICS) if night >= points - controlled else 2
        timed = places[~wrong]
        values = times[night, timed, :metrics].ravel()
        measurements = {
            "result_id": np.repeat(night * count + timed + 1, metrics).tolist(),
            "series_id": (timed[:, None] * len(METRICS) + np.arange(metrics) + 1).ravel().tolist(),
            "value": values.tolist(),
            "low": (values * 0.98).tolist(),
            "high": (values * 1.02).tolist(),
            "samples": [f"[{v * 0.99:.5g}, {v:.5g}, {v * 1.01:.5g}]" for v in values.tolist()],
        }
        bulk.append(connection, bulk.table_of(tables.Measurement), measurements)


def _details(case, node):
    result = Result(case, Status.PASS, ran=("aten::_softmax",), tried=_TRIED, node=f"node-{node}")
    kept = {"case", "ran", "tried", "node"}
    return writing.RESULT.dump_json(result, include=kept, exclude_defaults=True).decode()
