"""The metric, the unit and the direction of a table's cell."""

from collections.abc import Sequence

from benchsys.formats import columns, quantities, units
from benchsys.formats.cells import truth
from benchsys.formats.source import FormatError, Hints
from benchsys.spec.imported import Quantity
from benchsys.spec.metrics import Direction

_SECOND_TO = dict.fromkeys(("mean", "average", "avg", "user", "system"), "median")
_SECOND_TO |= {"cpu_time": "real_time", "score_error_99_9": "score"}  # as JMH writes its margin
_EARLIER_UNIT_COLUMNS = ("unit", "units", "time_unit")


def quantity(
    layout: columns.Layout, hints: Hints, place: int, about: Sequence[str], suffix: str
) -> tuple[Quantity, units.Unit]:
    """`about` is the row's metric, unit and direction, and then its cells of `layout.units`."""
    named, stated, direction, *own = about
    if suffix and not units.may_follow_a_number(suffix):
        raise FormatError(f"{suffix!r} after the number is no unit")
    if layout.ours:
        what, unit = quantities.secondary(named, stated), units.Unit(stated)
    else:
        beside = suffix or dict(zip(layout.units, own, strict=True)).get(place, "")
        what, unit = _foreign(layout, hints, place, (named, beside, stated), earlier=False)
        if (
            stated
            and columns.plain(layout.header[layout.roles["unit"]]) not in _EARLIER_UNIT_COLUMNS
        ):
            stated = ""
        cells = (named, suffix, stated)
        former, scale = _foreign(layout, hints, place, cells, earlier=True)
        if former[:2] != what[:2]:
            what = what._replace(former=(former, scale.convert(1) / unit.convert(1)))
    if direction:
        word = columns.plain(direction).partition("_")[0]
        heading = columns.plain(layout.header[layout.roles["direction"]])
        if heading != "direction":
            word = "lower" if truth(direction) == (heading == "lower_is_better") else "higher"
        if word not in tuple(Direction):
            raise FormatError(f"the direction {direction!r} is none of lower, higher, none")
        what = what._replace(direction=Direction(word), assumed=False, by_name=False)
    return what, unit


def _foreign(
    layout: columns.Layout,
    hints: Hints,
    place: int,
    cells: tuple[str, str, str],
    earlier: bool,
) -> tuple[Quantity, units.Unit]:
    """`earlier` reads it as those releases did whose series must continue."""
    split = units.split_trailing_unit if earlier else units.split_unit
    unit_of = units.earlier_unit if earlier else units.unit
    (named, suffix, stated), heading = cells, layout.header[place].strip()
    stem, written = split(heading)
    stem, single = columns.plain(stem), len(layout.measures) == 1
    if earlier and "value" not in layout.roles:
        single = single and not layout.sizes  # earlier releases took those for metrics
    if named and single:
        stem, written = split(named)[0], split(named)[1] or written
    given = {columns.plain(name): unit for name, unit in hints.units.items()}
    if not single and (written or stem in quantities.COUNTS):
        stated = ""  # a row's unit is for those of its columns that have none
    unit = unit_of(
        suffix or stated or written or given.get(columns.plain(stem)) or given.get("", "")
    )
    metric = quantities.metric_name(stem, unit) or columns.plain(heading)
    if named and single and (not written or unit_of(written) == units.Unit(unit.name)):
        metric = named
    elif named and not single:
        metric = f"{named}_{metric}"
    what = quantities.quantity(metric, unit)
    others = (columns.plain(layout.header[place]) for place in layout.measures)
    if (main := _SECOND_TO.get(stem)) and any(main in other for other in others):
        what = quantities.secondary(metric, unit.name)
    return what, unit
