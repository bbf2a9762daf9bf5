"""The narrow formats that a lossy implementation may round an input to."""

from dataclasses import dataclass
from typing import NamedTuple

from benchsys.errors import UsageError


class Grid(NamedTuple):
    """The values of a format, before any scale."""

    largest: float
    least_step: float
    roundoff: float = 0.0
    """Of a floating-point format."""


GRIDS = {f"int{bits}": Grid(2.0 ** (bits - 1) - 1, 1.0) for bits in range(2, 9)} | {
    "float4_e2m1": Grid(6.0, 0.5, 2.0**-2),
    "float8_e4m3fn": Grid(448.0, 2.0**-9, 2.0**-4),
    "float8_e5m2": Grid(57344.0, 2.0**-16, 2.0**-3),
    "float16": Grid(65504.0, 2.0**-24, 2.0**-11),
    "bfloat16": Grid(3.39e38, 2.0**-133, 2.0**-8),
}
_SCALES = ("tensor", "row", "column")


@dataclass(frozen=True, init=False)
class Format:
    """A format, such as "int8" or "float8_e4m3fn", and the elements that share one scale.

    scale: "tensor", "row" (all along the last axis), "column" (all along the axis before it), a
    number of neighbours in a row, the shape of a block, or None for a plain cast.
    """

    name: str
    scale: str | tuple[int, ...] | None

    def __init__(self, name: object, scale: str | int | tuple[int, ...] | None = "tensor") -> None:
        name = str(name).removeprefix("torch.")
        if name not in GRIDS:
            raise UsageError(f"unknown format {name!r}: choose from {', '.join(GRIDS)}")
        block = (scale,) if isinstance(scale, int) else scale
        block = tuple(block) if isinstance(block, list) else block
        sizes = isinstance(block, tuple) and all(type(n) is int and n > 0 for n in block)
        if not (block is None or block in _SCALES or (block and sizes)):
            raise UsageError(
                f"a format's scale is one of {', '.join(map(repr, _SCALES))}, "
                f"a block's size or shape, or None: got {scale!r}"
            )
        vars(self).update(name=name, scale=block)

    @property
    def grid(self) -> Grid:
        return GRIDS[self.name]

    def __str__(self) -> str:
        if isinstance(self.scale, tuple):
            return f"{self.name} with a scale for each block of {'x'.join(map(str, self.scale))}"
        return f"{self.name} with a scale for each {self.scale}" if self.scale else self.name
