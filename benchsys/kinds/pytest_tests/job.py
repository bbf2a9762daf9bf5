"""The job that stands for a test function, with a point for each set of parameters."""

from dataclasses import dataclass, field
from typing import Any

import pytest

from benchsys.kinds.pytest_tests import naming
from benchsys.kinds.pytest_tests.session import Session
from benchsys.spec.binding import RESERVED
from benchsys.spec.case import fingerprint
from benchsys.spec.job import Impl, Job


@dataclass(kw_only=True, eq=False)
class PytestJob(Job[Impl]):
    kind = naming.KIND

    session: Session
    tests: dict[str, pytest.Function] = field(default_factory=dict)
    """By the fingerprint of their parameters."""

    def why_not(self, **values: Any) -> str | bool:
        test = self.tests.get(fingerprint({k: v for k, v in values.items() if k not in RESERVED}))
        if test is None:
            return "pytest collects no test with these parameters"
        return (
            "the project's pytest options deselect it" if test in self.session.deselected else True
        )
