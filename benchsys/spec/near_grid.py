"""Drawing sizes near a job's grid, for a job that has no sampler.

The choices of such a case are the number of a grid point, followed by the value of each of that
point's sizes. Lower choices therefore give a smaller case, which is what shrinking relies on.
"""

import itertools
import math
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from numbers import Integral
from typing import Any

from benchsys.spec.grid import Point, Points
from benchsys.spec.sampling import Draws

Shapes = Sequence[Sequence[int]]
Place = tuple[Any, ...]
"""A parameter's name, followed by the indices that lead into its tuples and lists."""

_POINTS_PER_SUITE = 256
_STEP = 3  # the furthest that a size is drawn above the grid's
_SMALL = 1 << 16  # a case with this many elements is cheap to check, whatever the grid has
_GROWTH = 2
_ATTEMPTS = 20  # for each case wanted, since a small grid has few neighbours
_SYSTEMATIC: tuple[Callable[[int], int], ...] = (
    lambda size: size - 1,
    lambda size: 0,
    lambda size: 1,
    lambda size: size + 1,
    lambda size: size * 2 // 3 | 1,
)


@dataclass(frozen=True)
class Drawn:
    params: Point
    choices: tuple[int, ...]
    sizes: tuple[str, ...] = ()
    """If it was drawn near the grid, the parameters that hold its sizes."""


@dataclass(frozen=True)
class _Origin:
    """A grid point, with the integers that decide its shapes."""

    number: int
    params: Point
    sizes: dict[Place, int]

    def resized(self, sizes: Sequence[int]) -> Drawn:
        params = self.params
        for place, size in zip(self.sizes, sizes, strict=True):
            params = _with(params, place, size)
        names = tuple(dict.fromkeys(place[0] for place in self.sizes))
        return Drawn(params, (self.number, *sizes), names)


class NearGrid:
    def __init__(self, suites: Iterable[Points], shapes: Callable[[Point], Shapes]) -> None:
        """`shapes` gives the shapes of the inputs at a point, or raises."""
        self._shapes = shapes
        distinct = {id(points): points for points in suites}.values()
        self._points = [
            p for s in distinct for p in itertools.islice(s.expand(), _POINTS_PER_SUITE)
        ]

    def fresh(self, seed: int, count: int) -> list[Drawn]:
        """At most `count` different cases, of which none is a point of the grid."""
        origins = self._small_origins()
        if not origins:
            return []
        rng, found = random.Random(seed), dict[str, Drawn]()
        at_random = (_at_random(rng.choice(origins), rng) for _ in range(_ATTEMPTS * count))
        known = set(map(repr, self._points))
        for origin, sizes in itertools.chain(_one_at_a_time(origins[0]), at_random):
            if len(found) == count:
                break
            drawn = origin.resized(sizes)
            # A smaller number can give a larger input, as a stride does.
            limit = max(_GROWTH * self._elements(origin.params), _SMALL)
            if repr(drawn.params) not in known and self._elements(drawn.params) <= limit:
                found.setdefault(repr(drawn.params), drawn)
        return list(found.values())

    def replay(self, choices: Sequence[int]) -> Drawn | None:
        """None if the point that they name has no sizes."""
        if not self._points:
            return None
        draws = Draws(choices)
        origin = self._origin(draws.randrange(len(self._points)))
        sizes = [draws.randrange(size + _STEP + 1) for size in origin.sizes.values()]
        return origin.resized(sizes) if sizes else None

    def _small_origins(self) -> list[_Origin]:
        """The smallest first. An empty input has no neighbours of interest, so it comes last."""
        elements = [self._elements(point) or math.inf for point in self._points]
        found: list[_Origin] = []
        for number in sorted(range(len(elements)), key=elements.__getitem__):
            if found and elements[number] > max(_GROWTH * elements[found[0].number], _SMALL):
                break
            if (origin := self._origin(number)).sizes:
                found.append(origin)
        return found

    def _origin(self, number: int) -> _Origin:
        params = self._points[number]
        usual = self._shapes_at(params)

        def decides(place: Place, size: int) -> bool:
            """Doubling keeps what must divide it, and shows a size that is rounded to blocks."""
            others = (other for other in (size + 1, size - 1, 2 * size, size // 2) if other >= 0)
            return any(
                self._shapes_at(_with(params, place, n)) not in (None, usual) for n in others
            )

        integers = (found for name, value in params.items() for found in _integers((name,), value))
        sizes = {} if usual is None else {p: n for p, n in integers if decides(p, n)}
        return _Origin(number, params, sizes)

    def _shapes_at(self, params: Point) -> Shapes | None:
        try:
            return self._shapes(params)
        except Exception:  # a case with these parameters reports it
            return None

    def _elements(self, params: Point) -> int:
        return sum(map(math.prod, self._shapes_at(params) or ()))


def _one_at_a_time(origin: _Origin) -> Iterator[tuple[_Origin, list[int]]]:
    """Every size gets one change before any gets the next, so that a few draws reach them all."""
    sizes = list(origin.sizes.values())
    for change, (position, size) in itertools.product(_SYSTEMATIC, enumerate(sizes)):
        yield origin, [*sizes[:position], max(change(size), 0), *sizes[position + 1 :]]


def _at_random(origin: _Origin, rng: random.Random) -> tuple[_Origin, list[int]]:
    """Some sizes stay, since they may have to agree. Zero is rare, since it hides the others."""

    def near(size: int) -> int:
        close, below = max(size + rng.randint(-_STEP, _STEP), 1), rng.randint(1, max(size, 1))
        return rng.choices((size, close, below | 1, below, 1, 0), weights=(12, 10, 8, 5, 4, 1))[0]

    return origin, [near(size) for size in origin.sizes.values()]


def _integers(place: Place, value: Any) -> Iterator[tuple[Place, int]]:
    """A negative one, such as `dim=-1`, is no size."""
    if isinstance(value, tuple | list):
        for index, item in enumerate(value):
            yield from _integers((*place, index), item)
    elif isinstance(value, Integral) and not isinstance(value, bool | Enum) and int(value) >= 0:
        yield place, int(value)


def _with(value: Any, place: Place, size: int) -> Any:
    """A copy with another number at this place."""
    if not place:
        return size
    if isinstance(value, dict):
        return value | {place[0]: _with(value[place[0]], place[1:], size)}
    items = list(value)
    items[place[0]] = _with(items[place[0]], place[1:], size)
    return getattr(value, "_make", type(value))(items)  # a named tuple is built with `_make`
