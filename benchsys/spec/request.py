"""Which cases a command asks for, and what a job file answers."""

from dataclasses import dataclass, field
from typing import Any

from benchsys.spec.case import Case


@dataclass(frozen=True, kw_only=True)
class Request:
    suite: str | None = "quick"
    """None stands for every suite."""
    seed: int = 0
    random: int = 0
    """How many cases to draw from each sampler."""
    near_grid: bool = False
    """Whether a job without a sampler gets as many, with sizes near those of its grid."""
    choices: tuple[int, ...] | None = None
    """Recorded draws to replay on each job."""
    threads: tuple[int, ...] = ()
    """Thread counts in place of each job's own."""
    overrides: dict[str, list[Any]] = field(default_factory=dict)
    """Values in place of the grid's, for the jobs that have such a parameter."""
    known: bool = True
    """Whether known-defect marks apply."""


@dataclass(frozen=True)
class Listing:
    """What one job file holds."""

    file: str
    cases: list[Case] = field(default_factory=list)
    origins: list[tuple[str, str]] = field(default_factory=list)
    """For each job, its name and the file that declares it."""
    suites: tuple[str, ...] = ()
    undrawn: tuple[str, ...] = ()
    """The jobs that were to get sizes near their grid's, but have no size to change."""
    error: str = ""
