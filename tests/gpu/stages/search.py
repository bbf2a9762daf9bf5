"""A search for defects in stock operators: batches of random cases, with the seeds 1, 2, 3..."""

import time

from gpu.device import DEVICE, REHEARSAL
from gpu.wording import failure, processes, tally

_BATCHES, _DRAWS = (2, 1) if REHEARSAL else (20, 4)
"""With four draws, a job gets each of three dtypes."""


def run(stage):
    if REHEARSAL:
        stage.add_jobs("built_in.py")
    results, longest = [], 0.0
    for seed in range(1, _BATCHES + 1):
        if time.monotonic() + 2 * longest > stage.deadline:
            break
        chosen = "--suite", "random", "--random", _DRAWS, "--seed", seed, "-k", DEVICE
        done = stage.benchsys("check", *chosen)
        results += done.results
        longest = max(longest, done.seconds)
        counts = tally(map(_word, done.results))
        stage.say(f"seed {seed}: {counts} in {done.seconds:.0f} s; {processes(done.log)}")
        for result in done.results:
            if _word(result) not in ("pass", "skipped", "known"):
                stage.say(failure(result))
                if shrunk := result["shrunk"]:
                    stage.say(f"  the smallest that fails alike: {shrunk['params']}")
                stage.say(f"  benchsys repro {result['case_id']} --seed {seed}")
    stage.say(f"{len(results)} cases in all: {tally(map(_word, results))}")


def _word(result):
    return "known" if result["known"] else result["status"]
