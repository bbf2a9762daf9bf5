"""From a job to its cases. This calls the job's functions, so it too belongs in a child."""

import importlib.util
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from benchsys.errors import UsageError
from benchsys.spec.binding import evaluate
from benchsys.spec.case import Case
from benchsys.spec.grid import MAX_CASES, Point, Points, plain, refuse_reserved
from benchsys.spec.job import RANDOM_SUITE, Impl, Job, several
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


def values_of(job: Job[Any], case: Case) -> dict[str, Any]:
    """What the job's functions may ask for by name in this case."""
    params = job.restore(case.params)
    if case.choices is not None and job.sampler is not None:
        drawn, _ = draw(job, case.choices)
        if plain(drawn) == case.params:  # not so for a stored case whose sampler has changed
            params = drawn
    return _values(params, case)


def _values(params: Point, case: Case) -> dict[str, Any]:
    reserved = {"dtype": getattr(torch, case.dtype), "device": case.device, "threads": case.threads}
    return params | reserved


def draw(job: Job[Any], source: int | Sequence[int]) -> tuple[Point, tuple[int, ...]]:
    assert job.sampler is not None
    draws = Draws(source)
    params = job.sampler(draws)
    if not isinstance(params, Mapping):
        raise UsageError(f"{job.name}: a sampler must return a dict of parameters")
    refuse_reserved(params)
    return dict(params), tuple(draws.made)


def expand(job: Job[Any], file: str, request: Request) -> list[Case]:
    if not job.impls:
        raise UsageError(f'{job.name} has no implementation: add one with @{job.name}.impl("name")')
    _refuse_too_many(job, request)
    cases = {}
    for site in _sites(job, request):
        for impl in job.impls.values():
            if impl.suites is None or set(several(impl.suites)) & set(site.suites):
                case = build(job, impl, file, site, request.known)
                if site.choices is None or not case.skip:  # a sampler promises no particular case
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
    draws = request.random if job.sampler else 0
    count = (points * len(request.threads or several(job.threads)) + draws) * len(job.impls)
    if count > MAX_CASES:
        raise UsageError(f"{job.name} has {count:,} cases; the limit is {MAX_CASES:,}")


def _sites(job: Job[Any], request: Request) -> Iterator[Site]:
    threads = request.threads or several(job.threads)
    for suite, points in _suites(job, request).items():
        for params in points.expand():
            for dtype in job.dtypes:
                yield from (Site(params, dtype, count, [suite]) for count in threads)
    if job.sampler is None:
        return
    settings = [(dtype, count) for count in threads for dtype in job.dtypes]
    # Each draw takes the next dtype and thread count; the first-named ones get every other draw.
    turns = [turn for other in settings[1:] for turn in (settings[0], other)] or settings
    for index in range(request.random):
        params, choices = draw(job, derive_seed(request.seed, job.name, index))
        yield Site(params, *turns[index % len(turns)], [RANDOM_SUITE], choices)
    if request.choices is not None:
        params, choices = draw(job, request.choices)
        yield from (Site(params, *setting, [RANDOM_SUITE], choices) for setting in settings)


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
        threshold=job.threshold,
    )
    values = _values(site.params, case)
    try:
        case = replace(case, **job.traits(values), skip=_unsupported(job, impl, values))
        marks = [m for m in impl.marks if known and not case.skip and evaluate(m.when, values)]
    except Exception as error:
        return replace(case, error=explain(error))
    return replace(
        case,
        known=next((mark.reason for mark in marks if not mark.imprecise), ""),
        accepted=next((mark.reason for mark in marks if mark.imprecise), ""),
    )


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
