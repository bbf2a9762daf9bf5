"""Comparisons made up on the spot, for testing what is done with one."""

from benchsys.spec.case import Case
from benchsys.spec.comparison import Comparison, Row, Verdict
from benchsys.spec.result import Commit, Result, Run, Status


def result(job="neg", status="pass", message="", **metrics):
    case = Case(file="jobs/job.py", job=job, impl="mine", dtype="float32")
    return Result(case, Status(status), message, metrics=metrics, hardware="cpu")


def timed(job, verdict, ratio):
    sides = result(job, seconds=1e-3), result(job, seconds=1e-3 * ratio)
    return Row(*sides, Verdict(verdict), "seconds", ratio, ratio - 0.005, ratio + 0.005, 0.02)


def broken(job, message):
    return Row(result(job), result(job, "wrong", message), Verdict.BROKEN, message=message)


def comparison(*rows, state="finished"):
    base, head = (
        Run(
            project="default",
            kind="comparison",
            suite="quick",
            seed=1,
            options={"revision": letter * 10},
            state=state,
            commit=Commit(letter * 40, None, None, None),
        )
        for letter in "ab"
    )
    return Comparison(base=base, head=head, rows=list(rows))
