"""Leaks in one cluster that sweeps for half an hour, while its workers and nodes are killed."""

import contextlib
import itertools
import os
import random
import signal
import statistics
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from support.cluster import Cluster
from support.processes import marked
from support.sweeps import stored

MINUTES = float(os.environ.get("SOAK_MINUTES", 30))
CASES = 40


def _kill_a_worker(folder, rng):
    busy = [process for process in marked("TMPDIR", folder) if b"_supervise" in process.command]
    return bool(busy) and rng.choice(busy).signal(signal.SIGKILL)


def _census(folder):
    """By (what is counted, the program that holds it)."""
    counts = Counter({("folders", "benchsys"): len(list(Path(folder).rglob("benchsys-*")))})
    for process in marked("TMPDIR", folder):
        with contextlib.suppress(OSError):
            ours, files = b"benchsys.worker" in process.command, process.folder
            program = "benchsys" if ours else (files / "comm").read_text().strip()
            counts["files", program] += len([*(files / "fd").iterdir()])
            counts["MB", program] += int((files / "statm").read_text().split()[1]) // 256
            counts["processes", program] += 1
    return counts


def soak(project):
    project.job(f"""
        job = kernel(name="neg", inputs=[Input(64)], grid={{"n": range({CASES})}})(torch.neg)
        job.impl("mine")(torch.neg)
    """)
    rng, kills, censuses, faults = random.Random(0), Counter(), [], []
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        os.environ["TMPDIR"] = project.env["TMPDIR"] = folder
        stack.callback(os.environ.pop, "TMPDIR")
        cluster = stack.enter_context(contextlib.closing(Cluster(project.root.parent / "nodes")))
        reader = stack.enter_context(ThreadPoolExecutor(1))  # Ray's news would fill the pipe
        project.env |= cluster.env
        names = (f"node{number}" for number in itertools.count())
        for name in (nodes := list(itertools.islice(names, 3))):
            cluster.add(name)
        deadline = time.monotonic() + 60 * MINUTES
        while time.monotonic() < deadline:
            sweep = reader.submit(project.cli, "run", "--rounds", 2)
            while wait([sweep], rng.uniform(3, 9)).not_done:
                if rng.random() < 0.3:
                    cluster.kill(nodes.pop(rng.randrange(3)))
                    nodes.append(next(names))
                    cluster.add(nodes[-1])
                    kills["nodes"] += 1
                else:
                    kills["workers"] += _kill_a_worker(folder, rng)
            time.sleep(5)  # for its workers to end
            done, number = sweep.result(), len(censuses) + 1
            rows = [(case, status) for _, run, case, status in stored(project) if run == number]
            if done.code or sorted(Counter(rows).values()) != [1] * CASES:
                faults.append(f"sweep {number} stored {len(rows)} results: {done}")
            censuses.append(_census(folder))
            print(f"sweep {number}: {len(faults)} faults so far", file=sys.stderr)
    yield f"{len(censuses)} sweeps in {MINUTES:g} minutes; killed {dict(kills)}"
    yield f"{len(faults)} sweeps lost, doubled or failed a result"
    yield from faults
    third = max(len(censuses) // 3, 1)
    early, late = censuses[:third], censuses[-third:]
    for key in sorted(set().union(*censuses)):
        before, after = (statistics.median(c[key] for c in own) for own in (early, late))
        if before or after:
            yield f"{key[0]} of {key[1]}: {before:g} in the first third, {after:g} in the last"
