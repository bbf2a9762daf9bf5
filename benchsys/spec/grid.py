"""Parameter grids, and the plain form in which their values are stored and shown."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from benchsys.errors import UsageError
from benchsys.spec.binding import RESERVED

Point = dict[str, Any]
Grid = Mapping[str, Iterable[Any]] | Sequence[Mapping[str, Any]]

MAX_CASES = 1_000_000
ORIGINAL_FOLDERS: dict[str, str] = {}
"""In a child that runs a copy of the project: by the copy's path, that of the working tree."""


@dataclass(frozen=True)
class Points:
    """Rows of parameters, each crossed with the axes that it leaves out. Never expanded early."""

    rows: Sequence[Mapping[str, Any]]
    axes: Mapping[str, Sequence[Any]]

    @staticmethod
    def of(grid: Grid | None, common: Grid | None = None) -> "Points":
        """The points of `grid`, with the further axes of `common` if that is a dict."""
        axes = _axes(common) if isinstance(common, Mapping) else {}
        if grid is None or isinstance(grid, Mapping):
            points = Points([{}], axes | _axes(grid or {}))
        elif isinstance(grid, Sequence) and all(isinstance(row, Mapping) for row in grid):
            points = Points(grid, axes)
        else:
            raise UsageError("a grid is a dict of lists or a list of dicts")
        for names in (points.axes, *points.rows):
            refuse_reserved(names)
        return points

    def crossed(self, axes: Mapping[str, Sequence[Any]]) -> "Points":
        """With further axes, for the parameters that it does not set itself."""
        return Points(
            self.rows, {**self.axes, **{k: v for k, v in axes.items() if k not in self.axes}}
        )

    def overridden(self, axes: Mapping[str, Sequence[Any]]) -> "Points":
        """With other values for the parameters that it has."""
        names = {name for name in axes if name in self.axes or any(name in r for r in self.rows)}
        rows = [{k: v for k, v in row.items() if k not in names} for row in self.rows]
        return Points(rows, {**self.axes, **{name: axes[name] for name in axes if name in names}})

    def count(self) -> int:
        return sum(math.prod(map(len, self._free(row).values())) for row in self.rows)

    def expand(self) -> Iterable[Point]:
        for row in self.rows:
            free = self._free(row)
            for values in itertools.product(*free.values()):
                yield {**row, **dict(zip(free, values, strict=True))}

    def declared(self, name: str) -> Iterable[Any]:
        """Every value that the parameter takes."""
        yield from (row[name] for row in self.rows if name in row)
        yield from self.axes.get(name, ())

    def _free(self, row: Mapping[str, Any]) -> dict[str, Sequence[Any]]:
        return {name: axis for name, axis in self.axes.items() if name not in row}


def _axes(grid: Mapping[str, Iterable[Any]]) -> dict[str, Sequence[Any]]:
    axes: dict[str, Sequence[Any]] = {}
    for name, values in grid.items():
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise UsageError(f"grid[{name!r}] must be a list of values: write [{values!r}]")
        if not isinstance(values, Sequence):
            values = list(itertools.islice(values, MAX_CASES + 1))
        axes[name] = values
    return axes


def refuse_reserved(names: Iterable[str]) -> None:
    for name in names:
        if name in RESERVED:
            raise UsageError(f"{name!r} is reserved and cannot be a grid or sampler parameter")


def plain(value: Any) -> Any:
    """A parameter as JSON data that is the same in every process."""
    if type(value).__module__ == "numpy":
        value = value.tolist()
    if value is None or type(value) in (bool, int):
        return value
    if type(value) is str or isinstance(value, PurePath):
        return _outside_copies(str(value))
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, Mapping):
        return {str(name): plain(item) for name, item in value.items()}
    text = getattr(value, "__name__", repr(value))
    if " at 0x" in text or text == "<lambda>":
        raise UsageError(
            f"the parameter {value!r} has no lasting name to keep its history under: "
            "put a string in the grid and look the object up by it"
        )
    return text


def _outside_copies(text: str) -> str:
    """A copy's path changes with its code, and a path made from `__file__` must name one case."""
    for copy, original in ORIGINAL_FOLDERS.items():
        text = text.replace(copy, original)
    return text
