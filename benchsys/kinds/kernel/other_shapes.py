"""Choosing the shapes of a job that an implementation is called on before a case's own."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from benchsys.errors import UsageError
from benchsys.kinds.kernel.job import Kernel
from benchsys.spec.case import Case
from benchsys.spec.expansion import Site, build
from benchsys.spec.grid import plain
from benchsys.spec.job import several

_MOST = 3
_POINTS = 256  # of each suite; every point of a large grid would otherwise go through all others
_ELEMENTS = 1 << 22
_FOREIGN_ELEMENTS = 1 << 18  # another suite's shape must not make a quick suite slow


@dataclass(frozen=True)
class _Point:
    site: Site
    differing: frozenset[str]
    """The parameters in which it differs from the case's point."""
    foreign: bool
    """Whether the case is not in its suite."""


def other_shapes(job: Kernel, cases: Sequence[Case]) -> dict[str, list[Case]]:
    """By implementation, for the cases of one point whose implementations the job has."""
    points = list(_points(job, cases[0])) if cases[0].choices is None else []
    return {case.impl: _chosen(job, case, points) for case in cases if case.impl in job.impls}


def _points(job: Kernel, case: Case) -> Iterator[_Point]:
    for suite, declared in job.points.items():
        found = []
        for params in itertools.islice(declared.expand(), _POINTS):
            try:
                ours, theirs = case.params, plain(params)
            except UsageError:  # its own suite reports that
                continue
            names = frozenset(n for n in ours | theirs if ours.get(n) != theirs.get(n))
            found.append((Site(params, case.dtype, case.threads, [suite]), names))
        foreign = len(found) < _POINTS and all(names for _, names in found)
        yield from (_Point(site, names, foreign) for site, names in found if names)


def _chosen(job: Kernel, case: Case, points: Sequence[_Point]) -> list[Case]:
    """The nearest and smallest: a few of the case's own suite, or else one of another."""
    impl, fit = job.impls[case.impl], list[tuple[_Point, Case]]()
    for point in points:
        if impl.suites is not None and point.site.suites[0] not in several(impl.suites):
            continue
        other = build(job, impl, case.file, point.site, known=True)
        limit = max(_FOREIGN_ELEMENTS if point.foreign else _ELEMENTS, 2 * _elements(case))
        usable = not (other.skip or other.error or other.known) and _elements(other) <= limit
        if usable and other.shapes != case.shapes:
            fit.append((point, other))
    # An empty tensor seldom gets as far as making a plan.
    fit.sort(key=lambda p: (_has_empty(p[1]), len(p[0].differing) > 1, _elements(p[1])))
    own = [pair for pair in fit if not pair[0].foreign]
    # A plan may be kept by some sizes and not by others, so each parameter gets its turn first.
    firsts = {point.differing: other for point, other in reversed(own)}
    ranked = sorted(own or fit[:1], key=lambda pair: firsts.get(pair[0].differing) is not pair[1])
    distinct: dict[str, Case] = {}
    for _, other in ranked:
        distinct.setdefault(str(other.shapes), other)
    return list(distinct.values())[:_MOST]


def _elements(case: Case) -> int:
    return sum(map(math.prod, case.shapes))


def _has_empty(case: Case) -> bool:
    return not all(map(math.prod, case.shapes))
