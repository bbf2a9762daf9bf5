"""A pull request's comparison in a file, for a trusted job to post.

Whoever wrote the pull request could write this file. So it is data: its reader takes the commit and
the labels from the host, and renders every text in it as text.
"""

import math
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError

from benchsys.errors import UsageError
from benchsys.spec.comparison import Comparison
from benchsys.spec.metrics import Direction
from benchsys.spec.result import Run

MAX_BYTES = 50_000_000
_UNIT = re.compile(r"[A-Za-z0-9/%]{0,16}")  # a comment shows units outside code
_TRACES: Any = {"comparison": {"rows": {"__all__": {"explanation": {"traces"}}}}}


@dataclass(frozen=True)
class Saved:
    schema_version: Literal[1]
    pull_request: Annotated[int, Field(ge=0)]
    head: str
    """The author's commit that was measured."""
    comparison: Comparison


@dataclass(frozen=True)
class _Options:
    """Those of a run's options that a report shows."""

    revision: str = ""
    python: str = ""
    paths: tuple[str, ...] = ()
    threads: tuple[int, ...] = ()
    overrides: dict[str, Any] | None = None
    random: int | None = None
    known: bool = True
    timeout: float | None = None


@dataclass(frozen=True)
class _Node:
    cpu: str
    packages: dict[str, str]


def write(path: Path, saved: Saved) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(TypeAdapter(Saved).dump_json(saved, exclude=_TRACES))
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def read(path: Path) -> Saved:
    try:
        with path.open("rb") as file:
            if len(data := file.read(MAX_BYTES + 1)) > MAX_BYTES:
                raise UsageError(f"{path} is over {MAX_BYTES // 10**6} MB, the limit for a report")
        saved = TypeAdapter(Saved).validate_json(data.decode("utf-8-sig"))
        found = saved.comparison
        TypeAdapter(dict[str, dict[str, _Node]]).validate_python(found.nodes)
        found = replace(found, base=_checked(found.base), head=_checked(found.head))
    except (OSError, UnicodeError) as error:
        raise UsageError(f"cannot read {path}: {error}") from None
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))[:100]
        raise UsageError(f"{path} is no report of `benchsys pr`: {place} {first['msg']}") from None
    results = [result for row in found.rows for result in (row.base, row.head) if result]
    figures = [x for row in found.rows for x in (row.ratio, row.low, row.high) if x is not None]
    figures += [x for r in results for x in (*r.metrics.values(), *r.power.values())]
    causes = [cause for row in found.rows if row.explanation for cause in row.explanation.causes]
    figures += [x for c in causes for x in (c.growth, c.base_calls, c.head_calls)]
    if not all(map(math.isfinite, figures)):
        raise UsageError(f"{path} is no report of `benchsys pr`: a figure is not finite")
    if not all(way in list(Direction) for r in results for _, way in r.case.directions):
        raise UsageError(f"{path} is no report of `benchsys pr`: a metric has no direction")
    if not all(_UNIT.fullmatch(spec.unit) for r in results for spec in r.specs.values()):
        raise UsageError(f"{path} is no report of `benchsys pr`: a metric's unit is no plain word")
    return replace(saved, comparison=found.accepting(""))


def _checked(run: Run) -> Run:
    options = TypeAdapter(_Options).validate_python(run.options)
    return replace(run, options=vars(options) | {"overrides": options.overrides or {}})
