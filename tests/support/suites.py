"""Files of a public suite's format, and the verdicts on its jobs, in this process."""

import textwrap

from benchsys.check.checker import Checker
from benchsys.kinds.kernel.problems import candidate_of, problem_of, references_of
from benchsys.spec.expansion import expand, values_of
from benchsys.spec.request import Request


def write(path, text, head=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(head + textwrap.dedent(text), "utf-8")
    return path


def cases(job):
    return expand(job, "job.py", Request(suite="quick"))


def verdicts(job, **params):
    """The status of each implementation, at the one point that has these parameters."""
    found, references = {}, None
    for case in (case for case in cases(job) if params.items() <= case.params.items()):
        if case.skip or case.error:
            found[case.impl] = "error" if case.error else "skipped"
            continue
        references = references or references_of(
            job, problem_of(job, case, values_of(job, case), 1), {}
        )
        candidate = candidate_of(job.impls[case.impl], references.problem)
        found[case.impl] = Checker(references, candidate).run().status.value
    return found
