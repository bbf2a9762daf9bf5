"""Whole nights: naming culprits, staying quiet, and scanning a large store."""

import itertools
import os
import random
import subprocess
import sys
import time
from collections import Counter
from datetime import UTC, datetime, timedelta

from benchsys.store import alerts

from perf import large_store, workloads
from perf.detector import UNSEEN
from support.histories import history
from support.hosts import Hosts
from support.nights import Nights
from support.project import Project
from support.related import store, suite

COMMITS, TRIALS, CLEAN = 64, 10, 2
KERNELS = ["mm224", "conv36", "attention128", "linear256"]


def _history(project, rng, faulty):
    """Returns the commits, and those that brought the slowdown and the wrong result."""
    slow, wrong = rng.sample(range(1, COMMITS), 2) if faulty else (COMMITS, COMMITS)
    slowed, broken = rng.sample(KERNELS, 2)
    project.job(workloads.JOBS)
    commits = []
    for number in range(COMMITS):
        kept = f"{{name: COMPUTE[name] for name in {KERNELS}}}"
        text = workloads.source(kept, {slowed: 0.08} if number >= slow else {})
        fault = f"sound = KERNELS[{broken!r}]\nKERNELS[{broken!r}] = lambda *x: sound(*x) * 1.01\n"
        project.write("mylib.py", f"{text}{fault * (number >= wrong)}# {number}\n")
        commits.append(project.commit(f"commit {number}"))
    return commits, {commits[n] for n in (slow, wrong) if faulty}


def _nights(project, seed, faulty):
    """Two nights only, at the first commit and the last: no history helps."""
    commits, guilty = _history(project, random.Random(seed), faulty)
    hosts = Hosts()
    project.env["BENCHSYS_WEBHOOK"] = f"{hosts.url}/hook"
    for sha in (commits[0], commits[-1]):
        project.git("checkout", "-q", sha)
        start = time.perf_counter()
        assert (done := project.cli("nightly")).code in (0, 1), done
    seconds = time.perf_counter() - start
    hosts.close()
    found = project.json("alerts", "--all").document["alerts"]
    right = sorted(alert["culprit"] or "" for alert in found) == sorted(guilty)
    print(f"seed {seed}: {seconds:.0f} s" + f", but {found}" * (not right), file=sys.stderr)
    return right and len(hosts.messages) == faulty, seconds


def culprits(project):
    with workloads.machine("busy"):
        for faulty, count in ((True, TRIALS), (False, CLEAN)):
            found = [
                _nights(Project(project.root / f"{faulty}{n}"), n, faulty) for n in range(count)
            ]
            what = "named both commits and nothing else" if faulty else "raised nothing when clean"
            right, seconds = map(sum, zip(*found, strict=True))
            yield f"{what} in {right} of {count}; {seconds / count:.0f} s a night"


def large_history(project):
    """The whole command, with its own start, on a store that the system has cached."""
    large_store.build(str(database := project.root / "large.db"))
    command = [sys.executable, "-P", "-m", "benchsys", "detect", "--db", str(database)]
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=project.root, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 1)
    seconds = time.perf_counter() - start
    yield f"{seconds:.0f} s (target 60), {usage.ru_maxrss / 1000:.0f} MB (target 1,000)"


def quiet_nights(project, count=10_000, past=60, nights=20):
    """Imported series, the hard case: nothing can be measured again to weed out false suspects."""
    series = [history((7, number), past + nights) for number in range(count)]
    hosts, first = Hosts(), datetime(2026, 1, 1, tzinfo=UTC)
    project.env["BENCHSYS_WEBHOOK"] = f"{hosts.url}/hook"
    for span in [range(past), *([night] for night in range(past, past + nights))]:
        rows = (
            f"job{number},{night + 1:040x},{first + timedelta(night):%F},{values[night]},s"
            for night in span
            for number, values in enumerate(series)
        )
        project.write("night.csv", "\n".join(["job,commit,time,value,unit", *rows]))
        assert (done := project.cli("import", "night.csv")).code == 0, done
        assert (done := project.cli("nightly", "--no-sweep")).code in (0, 1), done
    hosts.close()
    yield f"{len(hosts.messages)} of {nights + 1} nights notified (target 1 in 20)"


def related_suites(project, trials=20, past=30):
    """50 related series in 1 % noise, scanned on each of the five nights after an event."""
    commits = [project.commit(f"commit {number}") for number in range(past + 5)]
    events = {
        "nothing happens": (1, None),
        "a 1 % step": (1.01, None),
        "a 1 % step beside a steady control": (1.01, 1),
        "the node slows by 10 %, with a control": (1.1, 1.1),
        "the node slows by 10 %, without one": (1.1, None),
    }
    for untidy, (name, (step, control_step)) in itertools.product((False, True), events.items()):
        outcomes = Counter()
        for seed in range(UNSEEN, UNSEEN + trials):
            series = suite(seed, past + 5, steps={past: step}, untidy=untidy)
            control = control_step and suite(
                [seed, 1], past + 5, count=1, steps={past: control_step}
            )
            nights = Nights(project, f"{untidy}-{step}-{control_step}-{seed}.db")
            for span in (range(past), *([night] for night in range(past, past + 5))):
                store(nights, series, span, control and control["gemm0"], commits)
                nights.detect()
            outcomes[_alerts_in_words(nights, commits[past])] += 1
            nights.database.close()
        noise = "with outliers and bursts" if untidy else "normal noise"
        yield f"{noise}, {name}: " + "; ".join(f"{n} of {trials}: {o}" for o, n in outcomes.items())


def _alerts_in_words(nights, guilty):
    def words(alert):
        if alert.first_bad is None:
            return "the machine"
        if len(alert.changes) < 25:
            return "a strong suspect" if any(c.strong for c in alert.changes) else "a weak suspect"
        return "the commit" if alert.first_bad.sha == guilty else "another commit"

    live = [alert for alert in alerts.load(nights.database, "default") if alert.state.live]
    return ", ".join(sorted(map(words, live))) or "no alert"
