"""The options of `verify`, and how they are told from the keywords of the functions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from benchsys.spec.binding import Function
from benchsys.spec.check_options import NonFinite, Tolerance


@dataclass(frozen=True)
class Options:
    """All but the first two mean what they do for a kernel job or for its implementations."""

    seed: int | None = None
    vary_weights: bool = True
    backward: bool | None = None
    contiguous: bool = False
    reuses_output: bool = False
    in_place: bool | str | Sequence[str] = False
    overwrites_gradient: bool = False
    tf32: bool = False
    rounds: Mapping[str, Any] | None = None
    out_dtypes: Any = None
    tolerance: Tolerance | None = None
    nonfinite: NonFinite = False
    statistics: Function | None = None
