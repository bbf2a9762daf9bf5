"""Our times beside those of `triton.testing.do_bench` and of torch's profiler."""

import json
import math

from gpu.kernels import TIMED
from gpu.wording import failure

_LEAST_SECONDS, _TOLERANCE = 10e-6, 0.02


def run(stage):
    stage.add_jobs("timed.py")
    ours = {}
    with stage.step():
        ours = _ours(stage)
    with stage.step():
        for name, seconds in _reference(stage, "do_bench").items():
            stage.say(f"{name}: do_bench {_beside(seconds, ours.get(name, math.nan))}")
    close = []
    for name, found in _reference(stage, "profiler").items():
        own = ours.get(name, math.nan)
        figure = f"{name}: profiler {_beside(found['seconds'], own)}"
        if found["kernels"] > 1:
            figure += f"; {found['kernels']:g} kernels that span {found['span'] * 1e6:.2f} µs"
        if found["longest"] > _LEAST_SECONDS:
            close.append(abs(own / found["seconds"] - 1) <= _TOLERANCE)
        else:
            figure += "; too short for the target"
        stage.say(figure)
    stage.target(
        f"{sum(close)} of {len(close)} calls with a kernel over 10 µs are close to the profiler",
        f"all within {_TOLERANCE:.0%}",
        bool(close) and all(close),
    )


def _ours(stage):
    done, ours = stage.benchsys("run", "--address", "in-process", "--seed", 1), {}
    for result in done.results:
        if "seconds" not in (metrics := result["metrics"]):
            stage.say(f"{failure(result)} {result['notes']}")
            continue
        ours[result["job"]] = metrics["seconds"]
        figures = (
            f"{metric} {metrics[metric] * 1e6:.2f} µs ({low * 1e6:.2f} to {high * 1e6:.2f})"
            for metric, (low, high) in result["intervals"].items()
            if metric in ("seconds", "end_to_end_seconds")
        )
        stage.say(f"{result['job']}: {'; '.join(figures)}")
    if untimed := [name for name in TIMED if name not in ours]:
        stage.fail(f"benchsys gave no time for {', '.join(untimed)}")
    return ours


def _reference(stage, timer):
    """In a process for each timer, since the profiler slows the launches that follow it."""
    return json.loads(stage.python("gpu.reference_timers", timer).out.splitlines()[-1])


def _beside(theirs, ours):
    return f"{theirs * 1e6:.2f} µs; ours {ours / theirs - 1:+.1%}, {(ours - theirs) * 1e6:+.2f} µs"
