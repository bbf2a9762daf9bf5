"""How many of a public suite's problems load, and pass when their own code is the candidate.

Each is checked at size="tiny" on one core, in a child of this process.
"""

import multiprocessing
import time
import warnings

import torch

import benchsys
from benchsys.check.checker import Checker
from benchsys.kinds.kernel.problems import candidate_of, problem_of, references_of
from benchsys.spec.expansion import expand, values_of
from benchsys.spec.request import Request
from benchsys.spec.tracebacks import explain
from benchsys.suites.sources import REFERENCE

SEED, SECONDS = 1, 300


def _verdict(job, seed):
    """The status, its reason, and whether a pass is blind."""
    case = next(c for c in expand(job, "job.py", Request(suite="quick")) if c.impl == REFERENCE)
    if case.skip or case.error:
        return "not loaded", case.skip or case.error, False
    try:
        references = references_of(job, problem_of(job, case, values_of(job, case), seed), {})
        references.plan  # noqa: B018  (the oracle runs)
    except Exception as error:
        return "not loaded", explain(error), False
    verdict = Checker(references, candidate_of(job.impls[REFERENCE], references.problem)).run()
    return verdict.status.value, verdict.message, bool(verdict.blind)


def _send(job, seed, writer):
    warnings.simplefilter("ignore")  # PyTorch's advice to the problems' authors
    writer.send(_verdict(job, seed))


def verdicts(jobs, seed=SEED, seconds=SECONDS):
    import torch._dynamo  # or each child would import it

    torch.set_num_threads(1)
    context = multiprocessing.get_context("fork")
    for job in jobs:
        reader, writer = context.Pipe(duplex=False)
        child = context.Process(target=_send, args=(job, seed, writer), daemon=True)
        child.start()
        writer.close()
        try:
            found = reader.recv() if reader.poll(seconds) else ("timeout", f"{seconds} s", False)
        except EOFError:
            found = "crash", "the child died", False
        child.kill()
        child.join()
        yield job.name, *found


def against_themselves(suite, folder):
    start, jobs = time.perf_counter(), getattr(benchsys, suite)(folder, size="tiny")
    results = []
    for name, status, reason, blind in verdicts(jobs.values()):
        results.append((status, blind))
        if status != "pass" or blind:
            yield f"{name}: {'blind pass' if status == 'pass' else f'{status}: {reason}'}"
    passed = sum(status == "pass" for status, _ in results)
    yield (
        f"of {len(results)}, {sum(status != 'not loaded' for status, _ in results)} load and "
        f"{passed} pass ({100 * passed / len(results):.1f} %, target 98 %), "
        f"{sum(blind for _, blind in results)} of them blind; torch {torch.__version__}, "
        f"{time.perf_counter() - start:.0f} s"
    )
