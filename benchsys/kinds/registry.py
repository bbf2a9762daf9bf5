"""The kinds of job, by name, and the spec of any result's or series' metric."""

from typing import Any

from benchsys.kinds.command.kind import CommandKind
from benchsys.kinds.generation.kind import GenerationKind
from benchsys.kinds.kernel.kind import KernelKind
from benchsys.kinds.kind import JobKind
from benchsys.kinds.model.kind import ModelKind
from benchsys.kinds.plain.kind import PlainKind
from benchsys.kinds.pytest_tests.kind import PytestKind
from benchsys.kinds.training.kind import TrainingKind
from benchsys.plugins import Registry
from benchsys.spec.case import Case
from benchsys.spec.metrics import Aggregation, Direction, MetricSpec, plain_spec
from benchsys.spec.result import Result

KINDS = Registry[JobKind[Any]](
    KernelKind(),
    ModelKind(),
    GenerationKind(),
    TrainingKind(),
    PlainKind(),
    CommandKind(),
    PytestKind(),
)
"""A case that was imported, or that stands for a file, has none of these kinds."""


def scored_kinds() -> list[str]:
    return [name for name, kind in KINDS.all().items() if kind.scored]


def main_metrics() -> list[str]:
    """In the order in which they stand for a benchmark."""
    specs = (item for kind in KINDS.all().values() for item in kind.metrics.items())
    return list(dict.fromkeys(name for name, spec in specs if spec.main))


def spec_of(result: Result, metric: str) -> MetricSpec | None:
    """None if nothing declares it."""
    if spec := result.specs.get(metric):
        return spec
    if direction := dict(result.case.directions).get(metric):
        return plain_spec("", Direction(direction))
    kind = KINDS.get(result.case.kind)
    return kind.metrics.get(metric) if kind else None


def unit_of(result: Result, metric: str) -> str:
    return (spec_of(result, metric) or MetricSpec()).unit


def in_rounds(result: Result) -> dict[str, MetricSpec]:
    """The metrics that rounds may sample."""
    specs = {**KINDS[result.case.kind].metrics, **result.specs}
    return {name: spec for name, spec in specs.items() if spec.aggregation is Aggregation.ROUNDS}


def noise_in_rounds(result: Result) -> dict[str, float]:
    """By metric, the relative change that equal runs may show."""
    return {
        name: spec.least_change(value, 0.0) / abs(value)
        for name, spec in in_rounds(result).items()
        if (value := result.metrics.get(name))
    }


def declared_spec(case: Case, metric: str) -> MetricSpec:
    """As far as the case and its kind tell, without a result."""
    return stored_spec(case, metric, "", dict(case.directions).get(metric, Direction.NONE))


def stored_spec(case: Case, metric: str, unit: str, direction: str) -> MetricSpec:
    stored, kind = plain_spec(unit, Direction(direction)), KINDS.get(case.kind)
    return kind.stored_spec(case, metric, stored) if kind else stored
