"""Drawing plots with matplotlib, for image files and for the one-file report."""

import contextlib
import io
import math
import re
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_rgba
from matplotlib.figure import Figure, FigureBase
from matplotlib.lines import Line2D

from benchsys.report.plots.description import Axis, Line, Plot, Style


@dataclass(frozen=True)
class Theme:
    """The colours of the dashboard's style.css."""

    card: str
    text: str
    muted: str
    border: str
    bad: str
    lines: tuple[str, ...]

    def line(self, number: int) -> str:
        return self.lines[number % len(self.lines)]

    def colours(self) -> tuple[str, ...]:
        return self.card, self.text, self.muted, self.border, self.bad, *self.lines


LIGHT = Theme(
    card="#ffffff",
    text="#181d26",
    muted="#5a6474",
    border="#dde1e7",
    bad="#bd1f30",
    lines=tuple("#2458d3 #c25a00 #0d8070 #9333b8 #6b7280 #8a6d00 #0e7fae #c0397f".split()),
)
DARK = Theme(
    card="#171b22",
    text="#e5e9f0",
    muted="#98a3b3",
    border="#2d343f",
    bad="#ff858d",
    lines=tuple("#80abff #f5a25d #4fd1bd #d99cf5 #a8b0bd #dcc34f #5cc8f2 #f590c0".split()),
)
_MARKERS = "os^DP*h"  # seven, against eight colours, so that 56 lines all differ
_MARKED_UP_TO, _LABELLED_ROWS, _LEGEND_UP_TO = 60, 16, 24
_SHADE_TICKS = {-1.0: "¼×", -0.5: "½×", 0.0: "1×", 0.5: "2×", 1.0: "4×"}
_FILE_SIZE, _PAGE_SIZE = (7.0, 5.0), (4.5, 3.7)  # inches
_LETTERS_AN_INCH = 11  # at 10 points
_ROW, _SPARE_ROWS = 0.2, 3  # a row of labels in inches, and how many need no more height


def image(plots: Sequence[Plot], format: str, dark: bool = False) -> bytes:
    """One plot, or several side by side."""
    theme, columns = DARK if dark else LIGHT, math.ceil(math.sqrt(len(plots)))
    rows = math.ceil(len(plots) / columns)
    with _styled(theme):
        size = _FILE_SIZE[0] * columns, max(_height(p, _FILE_SIZE) for p in plots) * rows
        figure = Figure(size, layout="constrained")
        parts = figure.subfigures(rows, columns, False, wspace=0.05, hspace=0.05)
        for part, plot in zip(parts.flat, plots, strict=False):
            _draw(part, plot, theme, _FILE_SIZE[0], _wrapped([plot.subtitle], 90))
            part.suptitle(_wrapped([plot.title], 66), weight="bold", color=theme.text)
            if plot.notes:
                part.supxlabel(_wrapped(plot.notes, 95), fontsize=9, color=theme.text)
        return _saved(figure, format)


def inline_svg(plot: Plot) -> str:
    """For a page that shows the title and the notes itself. It follows the page's light or dark."""
    with _styled(LIGHT):
        figure = Figure((_PAGE_SIZE[0], _height(plot, _PAGE_SIZE)), layout="constrained")
        _draw(figure, plot, LIGHT, _PAGE_SIZE[0])
        svg = _saved(figure, "svg").decode()
    both = dict(zip(LIGHT.colours(), DARK.colours(), strict=True))

    def coloured(found: re.Match[str]) -> str:
        return f"light-dark({found[0]},{both.get(found[0], found[0])})"

    def tag(found: re.Match[str]) -> str:
        short = re.sub(r"(\.\d\d)\d+", r"\1", " ".join(found[0].split()))
        short = re.sub(r"""font-family: [^;"]+;? ?""", "", short)
        return re.sub(r"(?<=: )#[0-9a-f]{6}", coloured, short)

    # Users' text is escaped, so that only matplotlib's own tags match.
    svg = re.sub(r"<(metadata|style)\b.*?</\1>", "", svg[svg.index("<svg") :], flags=re.DOTALL)
    return re.sub(r">\s+<", "><", re.sub(r"<[^>]+>", tag, svg))


@contextlib.contextmanager
def _styled(theme: Theme) -> Iterator[None]:
    """Whatever the user's matplotlibrc says. Names are never read as mathematics."""
    style = {
        "text.parse_math": False,
        "svg.fonttype": "none",
        "svg.hashsalt": "benchsys",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.formatter.useoffset": False,
        "legend.frameon": False,
        **dict.fromkeys(("figure.facecolor", "axes.facecolor"), theme.card),
        **dict.fromkeys(("text.color", "axes.labelcolor"), theme.text),
        **dict.fromkeys(("xtick.color", "ytick.color", "axes.edgecolor"), theme.muted),
        "grid.color": theme.border,
    }
    with matplotlib.style.context(["default", style]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")
        yield


def _saved(figure: Figure, format: str) -> bytes:
    dateless = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(format)
    figure.savefig(buffer := io.BytesIO(), format=format, dpi=150, metadata=dateless)
    return buffer.getvalue()


def _wrapped(lines: Sequence[str], width: int) -> str:
    return "\n".join(textwrap.fill(line, width) for line in lines)


def _legend_shape(plot: Plot, inches: float) -> tuple[int, int]:
    lengths = [len(line.name) for line in plot.lines[:_LEGEND_UP_TO]]
    columns = max(int(inches * _LETTERS_AN_INCH) // (max(lengths, default=0) + 7), 1)
    return columns, math.ceil(len(lengths) / columns)


def _height(plot: Plot, size: tuple[float, float]) -> float:
    """It grows with the legend and the kinds of gap, which would otherwise crowd out the axes."""
    rows = _legend_shape(plot, size[0])[1] + len({gap.word for gap in plot.gaps})
    return size[1] + _ROW * max(rows - _SPARE_ROWS, 0)


def _draw(figure: FigureBase, plot: Plot, theme: Theme, inches: float, subtitle: str = "") -> None:
    words = list(dict.fromkeys(gap.word for gap in plot.gaps))
    heights = [len(words), 12] if words else [1]
    every = figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)
    top: Axes = every[0, 0]
    axes: Axes = every[-1, 0]
    _scale(axes, plot.x, plot.y, inches)
    if plot.cells:
        _heat_map(figure, axes, plot, theme, inches)
        top.set_title(subtitle, fontsize=9, color=theme.muted)
        return
    axes.grid(True)
    axes.set_axisbelow(True)
    handles = [_line(axes, line, theme) for line in plot.lines]
    if words:
        _gaps(top, plot, words, theme)
    names = [line.name for line in plot.lines[:_LEGEND_UP_TO]]
    columns, rows = _legend_shape(plot, inches)
    legend = top.legend(
        handles[:_LEGEND_UP_TO],
        ["name"] * len(names),
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=columns,
        fontsize=9,
        borderaxespad=0.1,
        columnspacing=1.2,
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(name)  # a label that starts with an underscore would be left out
    top.set_title(subtitle, fontsize=9, color=theme.muted, pad=10 + 14 * rows)


def _scale(axes: Axes, x: Axis, y: Axis, inches: float) -> None:
    axes.set(xscale="log" if x.log else "linear", yscale="log" if y.log else "linear")
    axes.minorticks_off()
    for axis, own in ((axes.xaxis, x), (axes.yaxis, y)):
        if own.ticks or own.log:
            axis.set_ticks([value for value, _ in own.ticks], [name for _, name in own.ticks])
    axes.set(xlim=x.range, ylim=y.range, xlabel=x.title, ylabel=_wrapped([y.title], 36))
    longest = max((len(name) for _, name in x.ticks), default=0)
    if (longest + 1) * len(x.ticks) > (inches - 1) * _LETTERS_AN_INCH:
        for label in axes.get_xticklabels():
            label.set(rotation=35, horizontalalignment="right", rotation_mode="anchor")


def _line(axes: Axes, line: Line, theme: Theme) -> Line2D:
    x, y, low, high = np.array([(p.x, p.y, p.low, p.high) for p in line.points], float).T
    if line.style is Style.ROOF:
        return axes.plot(x, y, color=theme.muted, linewidth=1.2, dashes=[4, 2] * line.colour)[0]
    if line.style is Style.LIMITS:
        return axes.plot(x, y, "_", color=theme.text, markersize=13, markeredgewidth=1.6)[0]
    colour, marker = theme.line(line.colour), _MARKERS[line.colour % len(_MARKERS)]
    joined = line.style is Style.LINE
    size = 6 if len(x) <= _MARKED_UP_TO else 2
    (drawn,) = axes.plot(x, y, "-" if joined else " ", color=colour, marker=marker, ms=size)
    axes.vlines(x, low, high, color=colour, linewidth=1.2)
    if joined:
        axes.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)
    hollow = np.array([point.doubtful for point in line.points])
    axes.plot(x[hollow], y[hollow], marker, color=colour, markerfacecolor=theme.card, ms=8)
    return drawn


def _gaps(axes: Axes, plot: Plot, words: Sequence[str], theme: Theme) -> None:
    """A row for each word, in which the implementations are a little apart."""
    colours = sorted({gap.colour for gap in plot.gaps})
    for place, colour in enumerate(colours):
        own, shift = [g for g in plot.gaps if g.colour == colour], (place + 1) / (len(colours) + 1)
        rows = [words.index(gap.word) + shift for gap in own]
        axes.plot([gap.x for gap in own], rows, "x", color=theme.line(colour), ms=7, mew=2)
    axes.set_yticks([row + 0.5 for row in range(len(words))], words, color=theme.bad)
    axes.set_ylim(len(words) + 0.1, -0.1)
    axes.set_facecolor(to_rgba(theme.border, 0.4))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def _heat_map(figure: FigureBase, axes: Axes, plot: Plot, theme: Theme, inches: float) -> None:
    """The colours are translucent, so that the text is legible on a light page and a dark one."""
    shape = round(plot.y.range[1] + 0.5), round(plot.x.range[1] + 0.5)
    shades = np.full(shape, np.nan)
    for cell in plot.cells:
        shades[cell.row, cell.column] = np.nan if cell.shade is None else cell.shade
    slower, faster = theme.line(1), theme.line(0)
    stops = ((0, slower, 0.6), (0.5, slower, 0), (0.5, faster, 0), (1, faster, 0.6))
    colours = [(at, to_rgba(colour, alpha)) for at, colour, alpha in stops]
    shading = LinearSegmentedColormap.from_list("speed-up", colours, N=41)
    mesh = axes.pcolormesh(
        *(np.arange(count + 1) - 0.5 for count in shape[::-1]),
        shades,
        cmap=shading,
        vmin=-1,
        vmax=1,
    )
    bar = figure.colorbar(mesh, ax=axes, aspect=30)
    bar.set_ticks(list(_SHADE_TICKS), labels=list(_SHADE_TICKS.values()))
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    letters = shape[1] * (max(len(cell.label) for cell in plot.cells) + 1)
    size = min(int(10 * (inches - 1.5) * _LETTERS_AN_INCH / letters), 10)
    if size >= 7 and shape[0] <= _LABELLED_ROWS:
        for cell in plot.cells:
            colour = theme.bad if cell.shade is None else theme.text
            axes.text(
                cell.column, cell.row, cell.label, c=colour, size=size, ha="center", va="center"
            )
    else:
        empty = [cell for cell in plot.cells if cell.shade is None]
        axes.plot([c.column for c in empty], [c.row for c in empty], "x", color=theme.bad)
