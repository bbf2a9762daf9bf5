"""From a job to its cases. This calls the job's functions, so it too belongs in a child."""

import importlib.util
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from benchsys.devices.cpu import CPU
from benchsys.errors import UsageError
from benchsys.spec.binding import evaluate
from benchsys.spec.case import Case
from benchsys.spec.grid import MAX_CASES, Point, Points, plain, refuse_reserved
from benchsys.spec.job import RANDOM_SUITE, Impl, Job, several
from benchsys.spec.near_grid import Drawn, NearGrid, Shapes
from benchsys.spec.request import Request
from benchsys.spec.sampling import Draws, derive_seed
from benchsys.spec.tracebacks import explain


@dataclass(frozen=True)
class Site:
    """A point of a job, before it is crossed with implementations."""

    params: Point
    dtype: str
    threads: int
    suites: Sequence[str]
    choices: tuple[int, ...] | None = None
    drawn_sizes: tuple[str, ...] = ()

    @staticmethod
    def of(drawn: Drawn, dtype: str, threads: int) -> "Site":
        return Site(drawn.params, dtype, threads, [RANDOM_SUITE], drawn.choices, drawn.sizes)


def values_of(job: Job[Any], case: Case) -> dict[str, Any]:
    """What the job's functions may ask for by name in this case."""
    params = job.restore(case.params)
    drawn = None if case.choices is None else redraw(job, case.choices)
    if drawn and plain(drawn.params) == case.params:  # not so for a stored case of an edited job
        params = drawn.params
    return _values(params, case)


def _values(params: Point, case: Case) -> dict[str, Any]:
    dtype = {"dtype": _dtype(case.dtype)} if case.dtype else {}
    return params | dtype | {"device": case.device, "threads": case.threads}


def _dtype(name: str) -> Any:
    return getattr(importlib.import_module("torch"), name)


def redraw(job: Job[Any], choices: Sequence[int]) -> Drawn | None:
    """What recorded draws give; None if the job draws nothing."""
    if job.sampler is not None:
        return _sample(job, choices)
    return _near_grid(job).replay(choices) if job.resizable else None


def has_no_sizes(job: Job[Any], request: Request) -> bool:
    """Whether the request asks for sizes near the job's grid, and there is none to change."""
    return _draws_near_grid(job, request) and not _near_grid(job).fresh(request.seed, 1)


def _draws_near_grid(job: Job[Any], request: Request) -> bool:
    """A job of another suite is left out, since its grid may be far too large for this one."""
    wanted = request.near_grid and request.random > 0
    in_suite = request.suite in (*job.points, RANDOM_SUITE, None)
    return wanted and in_suite and job.resizable and job.sampler is None


def _near_grid(job: Job[Any]) -> NearGrid:
    """Of all its suites, without `--set`, so that a case's id means the same in every command."""
    reserved = {"dtype": _dtype(job.dtypes[0]), "device": CPU.name, "threads": 1}

    def shapes(params: Point) -> Shapes:
        found: Shapes = job.traits(params | reserved)["shapes"]
        return found

    return NearGrid(job.points.values(), shapes)


def _fresh(job: Job[Any], request: Request) -> list[Drawn]:
    if _draws_near_grid(job, request):
        return _near_grid(job).fresh(derive_seed(request.seed, job.name), request.random)
    count = request.random if job.sampler else 0
    return [_sample(job, derive_seed(request.seed, job.name, index)) for index in range(count)]


def _sample(job: Job[Any], source: int | Sequence[int]) -> Drawn:
    assert job.sampler is not None
    draws = Draws(source)
    params = job.sampler(draws)
    if not isinstance(params, Mapping):
        raise UsageError(f"{job.name}: a sampler must return a dict of parameters")
    refuse_reserved(params)
    return Drawn(dict(params), tuple(draws.made))


def expand(job: Job[Any], file: str, request: Request) -> list[Case]:
    if not job.impls:
        raise UsageError(f'{job.name} has no implementation: add one with @{job.name}.impl("name")')
    _refuse_too_many(job, request)
    cases = {}
    for site in _sites(job, request):
        for impl in job.impls.values():
            if impl.suites is None or set(several(impl.suites)) & set(site.suites):
                case = build(job, impl, file, site, request.known)
                if site.choices is None or not case.skip:  # nobody asked for this particular case
                    cases[case.point, case.impl] = case
    return list(cases.values())


def _suites(job: Job[Any], request: Request) -> dict[str, Points]:
    return {
        name: points.overridden(request.overrides)
        for name, points in job.points.items()
        if request.suite in (name, None)
    }


def _refuse_too_many(job: Job[Any], request: Request) -> None:
    points = sum(points.count() for points in _suites(job, request).values()) * len(job.dtypes)
    draws = request.random if job.sampler or _draws_near_grid(job, request) else 0
    count = (points * len(request.threads or several(job.threads)) + draws) * len(job.impls)
    if count > MAX_CASES:
        raise UsageError(f"{job.name} has {count:,} cases; the limit is {MAX_CASES:,}")


def _sites(job: Job[Any], request: Request) -> Iterator[Site]:
    threads = request.threads or several(job.threads)
    for suite, points in _suites(job, request).items():
        for params in points.expand():
            for dtype in job.dtypes:
                yield from (Site(params, dtype, count, [suite]) for count in threads)
    settings = [(dtype, count) for count in threads for dtype in job.dtypes]
    # Each draw takes the next dtype and thread count; the first-named ones get every other draw.
    turns = [turn for other in settings[1:] for turn in (settings[0], other)] or settings
    for drawn, turn in zip(_fresh(job, request), itertools.cycle(turns)):
        yield Site.of(drawn, *turn)
    if request.choices is not None and (replayed := redraw(job, request.choices)):
        yield from (Site.of(replayed, *setting) for setting in settings)


def build(job: Job[Any], impl: Impl, file: str, site: Site, known: bool) -> Case:
    case = Case(
        file=file,
        job=job.name,
        impl=impl.name,
        kind=job.kind,
        version=str(job.version),
        former_names=several(job.former_names),
        params=plain(site.params),
        dtype=site.dtype,
        device=impl.device,
        threads=site.threads,
        baseline=job.baseline_on(impl.device),
        choices=site.choices,
        drawn_sizes=site.drawn_sizes,
        threshold=job.threshold,
    )
    values = _values(site.params, case)
    try:
        case = replace(case, **job.traits(values))
    except Exception as error:
        return _undeclared(case, "the job's inputs function", error)
    try:
        case = replace(case, skip=_unsupported(job, impl, values))
        marks = [m for m in impl.marks if known and not case.skip and evaluate(m.when, values)]
    except Exception as error:
        return _undeclared(case, "a function in the job's options", error)
    return replace(
        case,
        known=next((mark.reason for mark in marks if not mark.imprecise), ""),
        accepted=next((mark.reason for mark in marks if mark.imprecise), ""),
    )


def _undeclared(case: Case, who: str, error: Exception) -> Case:
    reason = explain(error)
    return replace(case, error=case.refusal(who, reason) if case.drawn_sizes else reason)


def _unsupported(job: Job[Any], impl: Impl, values: Mapping[str, Any]) -> str:
    for package in (*several(job.requires), *several(impl.requires)):
        if not _installed(package):
            return f"needs the package {package}, which is not installed"
    for answer in (evaluate(supports, values) for supports in (job.supports, impl.supports)):
        if isinstance(answer, str) or not answer:
            return answer or "the implementation does not support this case"
    return ""


def _installed(package: str) -> bool:
    try:
        return importlib.util.find_spec(package) is not None
    except ModuleNotFoundError:  # the parent of a dotted name
        return False
