"""A timed sweep of the built-in quick cases, on Ray, into SQLite."""

import statistics

from gpu.device import DEVICE, REHEARSAL
from gpu.wording import failure, label, processes, tally

_TARGET_SECONDS = 180


def run(stage):
    if REHEARSAL:
        stage.add_jobs("built_in.py")
    done = stage.benchsys("run", "-k", DEVICE, "--seed", 1)
    results = [r for r in done.results if r["status"] != "skipped"]
    timed = [r for r in results if "seconds" in r["metrics"]]
    failed = [r for r in results if r["status"] != "pass" and not r["known"]]
    untimed = [r for r in results if r["status"] == "pass" and r not in timed]
    stage.say(f"{tally(r['status'] for r in done.results)}; {processes(done.log)}")
    stage.target(
        f"{len(timed)} of {len(results)} cases timed in {done.seconds:.0f} s",
        f"all pass and are timed in {_TARGET_SECONDS} s",
        done.code == 0 and not untimed and done.seconds <= _TARGET_SECONDS,
    )
    for result in failed:
        stage.say(failure(result))
    stage.say(f"notes: {tally(f'× {note}' for r in results for note in r['notes'])}")
    kernels = [r for r in timed if r["kind"] == "kernel"]
    stage.say(f"kernels whose `ran` is empty: {[label(r) for r in kernels if not r['ran']]}")
    if not timed:
        stage.fail("no case was timed")
    for metric in ("seconds", "end_to_end_seconds"):
        if intervals := [r["intervals"][metric] for r in timed if metric in r["intervals"]]:
            margin = statistics.median((high / low) ** 0.5 - 1 for low, high in intervals)
            stage.say(f"{metric}: the median half-width of {len(intervals)} is {margin:.2%}")
    stored = stage.python("benchsys", "show", "--json", codes=(0, 1, 3)).results
    if {r["id"]: r["metrics"] for r in stored} == {r["id"]: r["metrics"] for r in done.results}:
        stage.say(f"{len(stored)} results read back from SQLite")
    else:
        stage.fail("the results in SQLite differ from those that the sweep printed")
