"""Whether a command of 50 ms that becomes 3 % slower is caught on a busy machine."""

import json
import shutil
import subprocess
import sys
import time

from perf import workloads
from perf.verdicts import Call, by_threshold, error

SECONDS, SLOWER = 0.05, 1.03
SOURCE = """
#include <cstdio>
#include <cstdlib>
unsigned counts[1 << 16];
int main(int, char **words) {
  unsigned long x = 1, sum = 0;
  for (long left = atol(words[1]); left; --left) {
    x ^= x << 13, x ^= x >> 7, x ^= x << 17;
    sum += ++counts[x % (1 << 16)];
  }
  printf("%lu\\n", sum);
}
"""


def declare(project, program, steps, factor):
    sizes = {"same": steps, "changed": round(steps * factor)}
    jobs = (f"benchsys.command([{program!r}, {n}], name={name!r})" for name, n in sizes.items())
    project.write("jobs/job.py", "\n".join(["import benchsys", *jobs]))


def calibrated(program, steps=10_000_000):
    def seconds():
        start = time.perf_counter()
        subprocess.run([program, str(steps)], stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - start

    return round(steps * SECONDS / min(seconds() for _ in range(10)))


def ours(project):
    """With no option, and so with the threshold of 2 %."""
    rows = project.json("compare", "HEAD").results
    assert all(row["verdict"] != "slower" for row in rows if row["metric"] != "seconds"), rows
    calls = [
        Call(
            SLOWER if r["job"] == "changed" else 1.0, r["verdict"], r["ratio"], r["low"], r["high"]
        )
        for r in rows
        if r["metric"] == "seconds"
    ]
    print(calls, file=sys.stderr)
    return calls


def hyperfine(project, program, steps):
    """With its own number of runs. It gives no verdict, so its means are held to 2 %."""
    lines = [f"{program} {round(steps * factor)}" for factor in (1, 1, SLOWER)]
    file = project.root.parent / "hyperfine.json"
    command = ["hyperfine", "-N", "--warmup", "1", "--export-json", file, *lines]
    subprocess.run(command, capture_output=True, check=True)
    base, same, changed = (row["mean"] for row in json.loads(file.read_text())["results"])
    return [by_threshold(1.0, same / base), by_threshold(SLOWER, changed / base)]


def figures(trial, count):
    start = time.perf_counter()
    trials = [trial() for _ in range(count)]
    calls = [call for own in trials for call in own]
    caught = sum(call.verdict == "slower" for call in calls if call.truth > 1)
    alarms = sum(call.verdict in ("slower", "faster") for call in calls if call.truth == 1)
    return (
        f"3 % caught in {caught} of {count}; an unchanged command called slower or faster in "
        f"{alarms} of {count}; rms error {error(trials):.2%}; "
        f"{(time.perf_counter() - start) / count:.0f} s a trial"
    )


def three_per_cent(project, trials=10):
    """Each trial has the slowed command and an unchanged one."""
    program = str(project.root.parent / "program")
    subprocess.run(["g++", "-O2", "-xc++", "-o", program, "-"], input=SOURCE.encode(), check=True)
    steps = calibrated(program)
    declare(project, program, steps, 1.0)
    project.commit()
    declare(project, program, steps, SLOWER)
    with workloads.machine("busy"):
        yield f"benchsys: {figures(lambda: ours(project), trials)} (target 9 of 10)"
        if shutil.which("hyperfine"):
            yield f"hyperfine: {figures(lambda: hyperfine(project, program, steps), trials)}"
        else:
            yield "hyperfine: not measured, as it is not installed (apt-get install hyperfine)"
