"""The job and the parameters that stand for a test, alike in every run and every revision."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchsys.spec.binding import RESERVED
from benchsys.spec.case import fingerprint
from benchsys.spec.grid import Point, plain

if TYPE_CHECKING:
    import pytest

KIND = IMPL = "pytest"
_LONGEST = 200


def file_name(root: Path, path: Path) -> str:
    return path.relative_to(root).as_posix() if path.is_relative_to(root) else path.name


def job_name(root: Path, test: "pytest.Function") -> str:
    """Its node id without the parameters, and from the project's root, whatever pytest's is."""
    chain = test.listchain()
    module = max(i for i, node in enumerate(chain) if node.name.endswith(".py") and node != test)
    classes = (node.name for node in chain[module + 1 : -1])
    file = file_name(root, chain[module].path.resolve())
    return bounded("::".join([file, *classes, test.originalname]))


def parameters(root: Path, test: "pytest.Function") -> Point:
    """By name if the test's id spells them out. Otherwise that id, which names any object."""
    if (call := getattr(test, "callspec", None)) is None:
        return {}
    # Each revision has its own folder, and each process its own addresses.
    lasting = re.sub(r" at 0x[0-9a-f]+", "", call.id.replace(str(root), "."))
    values: dict[str, Any] = call.params
    simple = all(
        value is None or type(value) in (bool, int, float, str) for value in values.values()
    )
    spelt_out = simple and bounded(lasting) == "-".join(map(str, values.values()))
    named = spelt_out and values.keys().isdisjoint(RESERVED)
    return dict(plain(values)) if named else {"id": bounded(lasting)}


def bounded(name: str) -> str:
    if len(name) <= _LONGEST and name.isprintable():
        return name
    start = "".join(filter(str.isprintable, name))[: _LONGEST - 11]
    return f"{start}...{fingerprint(name)[:8]}"


def distinct(root: Path, tests: Iterable["pytest.Function"]) -> Iterator[Point]:
    """The parameters of one function's tests. Ids that differed only in an address are numbered."""
    seen = Counter[str]()
    for point in (parameters(root, test) for test in tests):
        seen[key := fingerprint(point)] += 1
        yield point if seen[key] == 1 else point | {"number": seen[key]}


def point_of(root: Path, test: "pytest.Function") -> Point:
    """What `distinct` gives this test among those of its session."""
    point = parameters(root, test)
    if " at 0x" not in test.name:
        return point
    earlier = itertools.takewhile(lambda item: item is not test, test.session.items)
    family = job_name(root, test)
    siblings = [t for t in earlier if isinstance(t, type(test)) and job_name(root, t) == family]
    return [*distinct(root, [*siblings, test])][-1]
