"""What a plot shows, as plain data. `images.py` and the dashboard's plots.js draw it."""

from dataclasses import dataclass, field
from enum import StrEnum


class Kind(StrEnum):
    LINES = "lines"
    SPEEDUPS = "speedups"
    ROOFLINE = "roofline"


class Style(StrEnum):
    LINE = "line"
    DOTS = "dots"
    ROOF = "roof"
    """A limit that holds all along the axis. With the colour 1 it is dashed."""
    LIMITS = "limits"
    """A limit for each point."""


@dataclass(frozen=True)
class Choice:
    """What was asked for. Whatever is empty is chosen to suit each job."""

    kind: str = ""
    metric: str = ""
    x: str = ""
    y: str = ""
    scale: str = ""


@dataclass(frozen=True)
class Axis:
    title: str
    range: tuple[float, float]
    log: bool = False
    ticks: list[tuple[float, str]] = field(default_factory=list)
    """Where there are none, the drawing library places them."""


@dataclass(frozen=True)
class Point:
    x: float
    y: float | None
    """None breaks the line."""
    low: float | None = None
    high: float | None = None
    text: str = ""
    result: int | None = None
    doubtful: bool = False
    """It is drawn hollow, and a note says why."""


@dataclass(frozen=True)
class Line:
    name: str
    colour: int
    style: Style
    points: list[Point]


@dataclass(frozen=True)
class Gap:
    """A case without a value. It is marked outside the axes, where it cannot pass for one."""

    x: float
    word: str
    colour: int
    text: str
    result: int | None


@dataclass(frozen=True)
class Cell:
    column: int
    row: int
    shade: float | None
    """From -1 for four times slower to 1 for four times faster. None without a speed-up."""
    label: str
    text: str
    result: int | None


@dataclass(frozen=True)
class Plot:
    kind: Kind
    title: str
    subtitle: str
    """All that its points have in common."""
    x: Axis
    y: Axis
    lines: list[Line] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    cells: list[Cell] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
