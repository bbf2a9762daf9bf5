"""Quantities and changes, read back from their text."""

import math
import re

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from benchsys.formats import units
from benchsys.report import changes
from benchsys.spec.phrases import listed
from benchsys.spec.quantities import common_scale, told_apart, with_unit

IMPORTED = "ms MiB GiB/s ops/ms % req/s items/s ms/token J cycles TFLOPS x count größe".split()
UNITS = st.sampled_from(
    [units.unit(text).name for text in IMPORTED]
    + ["", "ratio", "fraction", "sigma", "GB/s", "GFLOP/s", "FLOP"]
)
SIZES = st.builds(
    lambda digits, power: digits * 10.0**power, st.floats(1, 10), st.integers(-30, 30)
)
VALUES = SIZES | SIZES.map(lambda size: -size) | st.integers(-2000, 2000).map(float)
PREFIXES = {prefix: 1e3**n for n, prefix in enumerate(["", *"kMGTPE"])}
TIMES = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "min": 60, "h": 3600}


def read(text, unit):
    """As a reader would, and in the metric's unit."""
    number, letter, name = re.fullmatch(r"(-?[\d,.]+(?:e[+-]\d+)?)([MGT]?) ?(.*)", text).groups()
    value = float(number.replace(",", "")) * PREFIXES[letter]
    if unit == "s":
        return value * TIMES[name]
    if own := re.fullmatch(r"([GT]?)(B|FLOP)(.*)", unit):
        return value * PREFIXES[name.removesuffix(own[2] + own[3])] / PREFIXES[own[1]]
    assert name == {"fraction": "%", "1/s": "/s", "count": "", "ratio": ""}.get(unit, unit)
    return value / 100 if unit == "fraction" else value


@given(VALUES, UNITS)
def test_a_quantity_reads_back_as_its_value_and_is_short(value, unit):
    text = with_unit(value, unit)
    assert read(text, unit) == pytest.approx(value, rel=0.05 if "%" in text else 0.0051, abs=0)
    assert len(text) <= 23 + len(unit)


@given(SIZES, UNITS)
def test_a_negative_quantity_differs_by_its_sign_alone(size, unit):
    assert with_unit(-size, unit) == f"-{with_unit(size, unit)}"


@given(st.floats(1, 1e20), st.sampled_from(["B", "B/s", "FLOP/s"]))
def test_a_prefix_leaves_a_number_from_1_to_999(value, unit):
    assert 1 <= float(with_unit(value, unit).split()[0]) < 1000


@given(st.floats(), st.floats(), UNITS | st.just("<b>`"), st.sampled_from(["", changes.WORSE]))
def test_no_value_and_no_unit_is_refused_or_reaches_the_size(before, after, unit, way):
    size = changes.worded(before, after, unit, way).size
    assert re.fullmatch(r"|[+-]([\d,.e+]+|inf)%|(up|down) (from|through) 0", size)


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (833.98, "req/s", "834 req/s"),
        (2.5534e10, "items/s", "25.5G items/s"),
        (25.5e9, "B/s", "25.5 GB/s"),
        (25_500, "GFLOP/s", "25.5 TFLOP/s"),
        (3.2e12, "B", "3.20 TB"),
        (999.6, "B", "1.00 kB"),
        (12, "B", "12 B"),
        (0.9994, "s", "999 ms"),
        (0.9996, "s", "1.00 s"),
        (90, "s", "90.0 s"),
        (5400, "s", "90.0 min"),
        (86_400, "s", "24.0 h"),
        (0, "s", "0 s"),
        (-0.0, "", "0"),
        (0.93125001, "fraction", "93.13%"),
        (4e-5, "fraction", "0.004%"),
        (1_234_567, "count", "1,234,567"),
        (math.nan, "s", "NaN"),
        (-math.inf, "B", "-inf B"),
    ],
)
def test_quantities(value, unit, text):
    assert with_unit(value, unit) == text


def test_an_axis_has_the_unit_of_its_middle_value():
    assert common_scale([0, -3e-3, 2e-3, 4e-3, 50], "s") == ("ms", 1e-3)


@given(VALUES, st.floats(1e-6, 0.5), UNITS)
def test_close_values_are_told_apart(value, step, unit):
    assume(value)
    assert len(set(told_apart([value, value * (1 + step)], unit))) == 2


@given(VALUES, VALUES, UNITS, st.sampled_from(["lower", "higher"]))
def test_a_change_tells_which_way_it_went_and_how_far(before, after, unit, direction):
    assume(abs(after - before) > 1e-6 * abs(before))
    change = changes.worded(before, after, unit, changes.way_of(before, after, direction))
    gained = (after > before) == (direction == "higher")
    assert change.brief.endswith(", better" if gained else ", worse")
    assert change.size.startswith(("+", "up ") if after > before else ("-", "down "))
    assert change.before != change.after
    if before and before * after >= 0:
        percent = float(change.size.removesuffix("%").replace(",", ""))
        assert percent == pytest.approx(100 * (after - before) / abs(before), rel=0.05, abs=0.0501)
        assert percent != 0
    else:
        assert change.size.endswith("through 0" if before else "from 0")


@pytest.mark.parametrize(
    ("figures", "text"),
    [
        ((834, 660, "req/s", "worse"), "834 req/s to 660 req/s, -20.9%, worse"),
        ((-100, -120, "", "worse"), "-100 to -120, -20.0%, worse"),
        ((-100, -120, "", "", 1.2, 1.1, 1.3), "-100 to -120, -20.0% (-30.0% to -10.0%)"),
        ((0, 65536, "B", "worse"), "0 B to 65.5 kB, up from 0, worse"),
        ((2, -1, "J", "better"), "2 J to -1 J, down through 0, better"),
        ((1, 1.0002, "s", "worse"), "1.0000 s to 1.0002 s, +0.02%, worse"),
        ((1, 0.9999, "s"), "1.00 s to 1.00 s, +0.0%"),
        ((1, 1e-5, "s", "better"), "1.00 s to 10.0 us, -99.999%, better"),
        ((1, 31, "s", "worse"), "1.00 s to 31.0 s, +3,000%, worse"),
    ],
)
def test_changes(figures, text):
    assert str(changes.worded(*figures)) == text


@given(st.floats(1e-3, 1e3), st.floats(1.001, 2))
def test_nothing_is_less_than_once_faster_or_slower(ratio, margin):
    low, high = ratio / margin, ratio * margin
    factor, word, interval = changes.speedup(ratio, (low, high))
    assert word == ("faster" if low > 1 else "slower" if high < 1 else "")
    first, last = (read(end, "×") for end in interval.split(" to "))
    assert (1 if word else 0) <= first <= read(factor, "×") <= last
    assert read(factor, "×") == pytest.approx(1 / ratio if word == "slower" else ratio, rel=0.0051)


def test_names_beyond_the_first_are_counted():
    assert [listed("abc", most) for most in (2, 3, None)] == ["a, b and 1 more", *["a, b, c"] * 2]
