"""Declaring a job for each test function of a file that times something."""

import sys
from pathlib import Path
from types import ModuleType

import pytest

from benchsys.kinds.pytest_tests import (
    naming,
    services,  # noqa: F401  (now, so that no child of the job server has to import it)
)
from benchsys.kinds.pytest_tests.job import PytestJob
from benchsys.kinds.pytest_tests.session import Session
from benchsys.spec.case import fingerprint
from benchsys.spec.grid import Point
from benchsys.spec.job import NO_DTYPES, Impl
from benchsys.spec.pytest_files import FIXTURES


def declare_tests(root: Path, path: Path) -> ModuleType:
    """Returns the file's module, which may declare jobs of other kinds too."""
    root, session = root.resolve(), Session(path)
    collected = session.collect()

    def declare(name: str, points: list[tuple[Point, pytest.Function]], skip: str = "") -> None:
        grid, tests = [point for point, _ in points], {fingerprint(p): t for p, t in points}
        job = PytestJob(
            name=name, grid=grid or None, dtypes=NO_DTYPES, session=session, tests=tests
        )
        job.origin, job.supports = path, (lambda: skip) if skip else job.why_not
        job.impls[naming.IMPL] = Impl(name=naming.IMPL, function=session.run)

    functions: dict[str, list[pytest.Function]] = {}
    for test in collected.tests:
        if not FIXTURES.isdisjoint(test.fixturenames):
            functions.setdefault(naming.job_name(root, test), []).append(test)
    for name, tests in functions.items():
        declare(name, list(zip(naming.distinct(root, tests), tests, strict=True)))
    if collected.skip and not collected.tests:
        declare(naming.bounded(naming.file_name(root, path)), [], collected.skip)
    modules = (test.module for test in collected.tests)
    return next(modules, None) or sys.modules.get(path.stem) or ModuleType(path.stem)
