"""The checker's verdicts on mutants of KernelBench's problems, beside those of two tolerances.

`assert_close` has its default tolerances, and compares with the float64 result cast to the dtype,
on one draw of the problem's own inputs. KernelBench's rule is `torch.allclose` with the stock
module's output on five draws, with rtol and atol both 1e-4 in float32 and 1e-2 in 16 bits, as in
src/kernelbench/eval.py of ScalingIntelligence/KernelBench at commit 0312e01.

Every third problem of each level is held out: do not tune the checker on those.
"""

import multiprocessing
import time
import warnings
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from itertools import product
from multiprocessing.connection import wait
from pathlib import Path

import torch

from benchsys.check.checker import Checker
from benchsys.check.verdict import Verdict
from benchsys.kinds.kernel.problems import candidate_of, problem_of, references_of
from benchsys.spec.expansion import expand, values_of
from benchsys.spec.request import Request

from perf.mutants import MUTANTS, SOUND, cast, job_of, stock
from perf.shrinking import LIMITS, LeftOut, shrink

DTYPES, SEEDS, IMPLS = ("float32", "bfloat16"), (1, 2, 3), SOUND + MUTANTS
PARTS = DEVELOPMENT, HELD_OUT = "development", "held out"
TOLERANCES, TRIALS = {"float32": 1e-4, "float16": 1e-2, "bfloat16": 1e-2}, 5
TARGETS = {"eager": "0 % found", "gain_2": "90 % found", "gain_10": "95 % wrong"}


@dataclass(frozen=True)
class Problem:
    name: str
    path: Path
    part: str


@dataclass(frozen=True)
class Record:
    problem: str
    part: str
    status: str
    """The verdict's. If there is none: `inapplicable` or `equivalent` for a mutant, and `left out`
    or `crashed` for a whole problem, which then has this one record."""
    message: str = ""
    dtype: str | None = None
    seed: int | None = None
    impl: str | None = None
    verdict: Verdict | None = None
    seconds: float = 0.0
    """The check's processor time. The first implementation pays for the shared references."""
    assert_close: bool = False
    """Whether that rule flags the implementation; and likewise for `allclose`."""
    allclose: bool = False

    @property
    def found(self):
        return self.verdict is not None and self.status != "pass"


def problems(folder, matching=("",), parts=(DEVELOPMENT,)):
    """Those whose name, such as level1/22_Tanh, contains one of the strings."""
    matching = [matching] if isinstance(matching, str) else matching
    every = [
        Problem(f"{level.name}/{path.stem}", path, HELD_OUT if index % 3 == 2 else DEVELOPMENT)
        for level in sorted(Path(folder).glob("level*"))
        for index, path in enumerate(sorted(level.glob("*.py")))
    ]
    return [p for p in every if p.part in parts and any(text in p.name for text in matching)]


def shrunk_job(problem, dtype, seed=1):
    """It lacks the mutants that are equivalent or do not apply. The seed chooses its weights."""
    return job_of(shrink(problem.path), dtype, seed)[0]


def records(chosen, dtypes=DTYPES, seeds=SEEDS, impls=IMPLS, workers=2):
    """Yields each problem's records as it ends. With no workers, it runs in this process."""
    torch.set_num_threads(1)
    work = partial(_records_of, dtypes=dtypes, seeds=seeds, impls=impls)
    if workers:
        yield from _in_children(work, chosen, workers)
    else:
        for problem in chosen:
            yield from work(problem)


def _in_children(work, chosen, workers):
    import torch._dynamo  # or each child would import it

    torch.testing.assert_close(torch.ones(1), torch.ones(1))  # its first call imports more
    context, waiting, running = multiprocessing.get_context("fork"), list(chosen), {}
    while waiting or running:
        while waiting and len(running) < workers:
            problem, (reader, writer) = waiting.pop(), context.Pipe(duplex=False)
            child = context.Process(target=_send, args=(work, problem, writer), daemon=True)
            child.start()
            writer.close()
            running[reader] = problem, child
        for reader in wait(running):
            problem, child = running.pop(reader)
            with reader:
                try:
                    results = reader.recv()
                except EOFError:
                    results = None
            child.join()
            crash = Record(problem.name, problem.part, "crashed", f"exit code {child.exitcode}")
            yield from [crash] if results is None else results


def _send(work, problem, writer):
    warnings.simplefilter("ignore", UserWarning)  # PyTorch's advice to the problems' authors
    writer.send(work(problem))


def _records_of(problem, dtypes, seeds, impls):
    record, results = partial(Record, problem.name, problem.part), []
    try:
        shrunk = shrink(problem.path)
    except LeftOut as reason:
        return [record("left out", str(reason))]
    for dtype, seed in product(dtypes, seeds):
        job, absent = job_of(shrunk, dtype, seed, impls)
        point = partial(record, dtype=dtype, seed=seed)
        results += [point(reason, impl=impl) for impl, reason in absent.items()]
        flags = _other_rules(job, shrunk, dtype, seed)
        results += [
            point(v.status.value, v.message, impl=impl, verdict=v, seconds=seconds, **flags[impl])
            for impl, v, seconds in _verdicts(job, seed)
        ]
    return results


def _verdicts(job, seed):
    references = None
    for case in expand(job, "job.py", Request(suite="quick")) if job.impls else ():
        start, values = time.process_time(), values_of(job, case)
        if references is None:
            references = references_of(job, problem_of(job, case, values, seed), {})
        verdict = Checker(references, candidate_of(job.impls[case.impl], references.problem)).run()
        yield case.impl, verdict, time.process_time() - start


def _other_rules(job, shrunk, dtype, seed):
    precision, tolerance = getattr(torch, dtype), TOLERANCES[dtype]
    trials = [cast(shrunk.inputs(seed * TRIALS + trial), precision) for trial in range(TRIALS)]
    module = stock(shrunk, precision, seed)
    outputs = [module(*cast(xs, precision)) for xs in trials]
    [exact] = cast([job.oracle(*cast(trials[0], torch.float64))], precision)

    def flags(function):
        results = (function(*cast(xs, precision)) for xs in trials)
        pairs = zip(outputs, results, strict=True)
        return {
            "assert_close": not _is_close(function(*cast(trials[0], precision)), exact),
            "allclose": not all(torch.allclose(a, b, tolerance, tolerance) for a, b in pairs),
        }

    return {name: flags(impl.function) for name, impl in job.impls.items()}


def _is_close(actual, expected):
    try:
        torch.testing.assert_close(actual, expected)
    except AssertionError:
        return False
    return True


def _share(flags):
    return f"{100 * sum(flags) / len(flags):.1f} %"


def _named(results):
    """Each problem once, with the seeds that these records have."""
    seeds = defaultdict(list)
    for r in sorted(results, key=lambda r: (r.problem, r.seed)):
        seeds[r.problem].append(str(r.seed))
    return ", ".join(f"{name} (seeds {' '.join(found)})" for name, found in seeds.items())


def _lines_on(impl, results):
    if checked := [r for r in results if r.verdict is not None]:
        passes = [r for r in checked if not r.found]
        blind = sum(bool(getattr(r.verdict, "blind", ())) for r in passes)
        yield (
            f"of {len(checked)}, {_share([r.found for r in checked])} found, "
            f"{_share([r.status == 'wrong' for r in checked])} wrong"
            + (f" (target {TARGETS[impl]})" if impl in TARGETS else "")
            + f"; assert_close flags {_share([r.assert_close for r in checked])}, "
            f"KernelBench {_share([r.allclose for r in checked])}; "
            f"{blind} of {len(passes)} passes are blind"
            + (f" ({100 * blind / len(passes):.1f} %)" if passes else "")
        )
    lists = {
        "false alarms": [r for r in checked if r.found and impl in SOUND],
        "missed": [r for r in checked if not r.found and impl.startswith("gain")],
        "found but not wrong": [
            r for r in checked if r.found and r.status != "wrong" and impl == "gain_10"
        ],
        "equivalent": [r for r in results if r.status == "equivalent"],
    }
    yield from (f"{len(some)} {label}: {_named(some)}" for label, some in lists.items() if some)
    if names := sorted({r.problem for r in results if r.status == "inapplicable"}):
        numbers = ", ".join(name.partition("_")[0] for name in names)
        yield f"does not apply to {len(names)} problems: {numbers}"


def report(results):
    results = sorted(results, key=lambda r: r.problem)
    for part in PARTS:
        of_part = [r for r in results if r.part == part]
        if of_part:
            yield f"{part}: {len({r.problem for r in of_part if r.impl})} problems checked"
        yield from (f"{part}: {r.problem} {r.status}: {r.message}" for r in of_part if not r.impl)
        for dtype, impl in product(TOLERANCES, IMPLS):
            lines = _lines_on(impl, [r for r in of_part if (r.dtype, r.impl) == (dtype, impl)])
            yield from (f"{part}, {dtype}, {impl}: {line}" for line in lines)


def mutants(project, folder):
    chosen, start = problems(folder, parts=PARTS), time.perf_counter()
    assert chosen, f"{folder} holds no level*/*.py"
    yield (
        f"{len(chosen)} problems, each shrunk to at most {LIMITS.parameters} parameters, "
        f"{LIMITS.operators} operators and {LIMITS.elements} elements in a tensor"
    )
    yield from report(records(chosen))
    yield f"{time.perf_counter() - start:.0f} s (target 900)"
