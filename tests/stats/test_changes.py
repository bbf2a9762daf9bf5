import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import benchsys
from benchsys.stats.changes import detect_changes

from support.histories import history


def indices(values, **options):
    return [change.index for change in detect_changes(values, **options)]


def normal(length, noise=0.01, seed=0):
    return 1 + noise * np.random.default_rng(seed).standard_normal(length)


def test_a_step_is_described_in_the_units_of_the_values():
    values = 250 * normal(200)
    values[120:] *= 1.1
    (change,) = detect_changes(values)
    assert (change.kind, change.index, change.end, change.points) == ("step", 120, 120, 80)
    assert (change.before, change.after) == pytest.approx((250, 275), rel=0.005)
    assert change.noise == pytest.approx(2.5, rel=0.25)
    assert change.strong(10_000)


@pytest.mark.parametrize(
    ("before", "after"),
    [(1.0, 0.99), (0.9105, 0.9), (4096, 8192), (0, 3e-7), (5, 0), (-2, -3), (-1, 1), (1e300, 1)],
)
def test_a_constant_that_jumps_alerts(before, after):
    assert indices([before] * 30 + [after] * 3) == [30]
    (change,) = detect_changes([before] * 30 + [after] * 8)
    assert (change.before, change.after) == (before, after)
    assert np.isfinite(change.evidence)
    assert change.strong(10_000)


@pytest.mark.parametrize(
    "values",
    [
        [],
        [1],
        [1, 2],
        [1, 1, 9],
        [0] * 50,
        [0.91] * 50,
        [-3] * 50,
        [np.nan] * 9,
        [0.3, 0.1 * 3] * 9,
    ],
)
def test_short_and_constant_histories_have_no_changes(values):
    assert detect_changes(values) == []


def test_min_effect_is_the_least_change_reported():
    values = [0.95] * 30 + [0.948] * 30
    assert indices(values) == []
    assert indices(values, min_effect=0.001) == indices(values, min_effect=0) == [30]
    values = normal(150) * np.repeat([1, 1.1, 1.5], 50)
    assert indices(values) == [50, 100]
    assert indices(values, min_effect=0.2) == [100]


def test_missing_values_are_skipped_and_still_counted():
    values = [1.0] * 20 + [np.nan, np.inf, None, -np.inf] + [2.0] * 10 + [np.nan]
    (change,) = detect_changes(values)
    assert (change.index, change.points, change.after) == (24, 10, 2.0)


@pytest.mark.parametrize("dtype", ["float32", "Float64", "Int64", "object"])
def test_a_pandas_series_is_read_by_position(dtype):
    values = pd.Series([None] + [10] * 19 + [12] * 20, index=range(140, 100, -1), dtype=dtype)
    assert indices(values) == [20]


@pytest.mark.parametrize(
    "values", [None, 3.0, "1234", ["a", "b"], [[1, 2], [3, 4]], [[1], [2, 3]], [1j] * 5, [{}, 1]]
)
def test_what_is_not_a_history_is_refused(values):
    with pytest.raises(ValueError, match="flat sequence of real numbers"):
        detect_changes(values)


@pytest.mark.parametrize("min_effect", [-0.1, np.nan, np.inf])
def test_a_senseless_min_effect_is_refused(min_effect):
    with pytest.raises(ValueError, match="min_effect"):
        detect_changes([1.0] * 10, min_effect=min_effect)


def test_a_large_step_is_seen_within_three_points_but_an_outlier_is_not_one():
    values = normal(103)
    assert indices(np.append(values, 3.0)) == []
    assert indices(np.append(values, [1.2, 1.2, 1.0])) == []
    values[100:] *= 1.1
    (change,) = detect_changes(values)
    assert change.index == 100
    assert not change.strong(1)


@pytest.mark.parametrize("length", [3, 5, 10, 30])
def test_a_short_lived_change_is_found_at_both_ends(length):
    values = normal(200)
    values[80 : 80 + length] *= 1.4
    assert indices(values) == [80, 80 + length]


def test_the_end_of_a_brief_level_is_not_strong():
    values = normal(200)
    values[80:85] *= 3
    assert [change.strong(1) for change in detect_changes(values)] == [False, False]


def test_plateaus_that_keep_coming_back_are_noise_and_hide_no_step():
    values = normal(300)
    for start in range(20, 300, 50):
        values[start : start + 8] *= 1.3
    assert indices(values) == []
    values[150:] *= 1.08
    assert indices(values) == [150]


def test_a_sawtooth_is_noise():
    assert indices(normal(300, 0.003) * (1 + np.arange(300) % 30 / 150)) == []


def test_a_level_that_flips_between_two_ticks_is_not_strong():
    flips = np.random.default_rng(0).random(120) < np.repeat([0.1, 0.9], 60)
    (change,) = detect_changes(20 + flips)
    assert not change.strong(10_000)


def test_noise_is_judged_stretch_by_stretch():
    values = np.concatenate([normal(600, 0.08), normal(600, 0.003, seed=1)])
    values[900:] *= 1.03
    assert indices(values) == [900]


@pytest.mark.parametrize(
    ("length", "start", "end", "rise"),
    [(300, 100, 250, 0.1), (300, 100, 299, 0.2), (200, 50, 150, -0.3), (3000, 500, 2500, 0.1)],
)
def test_a_slow_drift_is_one_change(length, start, end, rise):
    ramp = np.interp(np.arange(length), [start, end], [1, 1 + rise])
    (change,) = detect_changes(normal(length) * ramp)
    assert change.kind == "drift"
    assert (change.index, change.end) == pytest.approx((start, end), abs=(end - start) / 10)
    assert (change.before, change.after) == pytest.approx((1, 1 + rise), abs=0.015)
    assert change.strong(10_000)


def test_steps_in_one_direction_stay_steps():
    changes = detect_changes(normal(250) * np.repeat(1.06 ** np.arange(5), 50))
    assert [(c.kind, c.index) for c in changes] == [("step", at) for at in (50, 100, 150, 200)]


def test_a_step_in_the_middle_of_a_drift_is_found():
    values = normal(300) * np.linspace(1, 1.2, 300)
    values[150:] *= 1.2
    (step,) = (change for change in detect_changes(values) if change.kind == "step")
    assert step.index == 150
    assert step.after / step.before == pytest.approx(1.2, abs=0.02)
    assert step.strong(10_000)


def test_more_series_need_more_evidence():
    (change,) = detect_changes(normal(200) * np.repeat([1, 1.025], 100))
    assert change.strong(1)
    assert not change.strong(10_000)
    with pytest.raises(ValueError, match="series_count"):
        change.strong(0)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from([1e-12, 0.37, 1e9]), st.sampled_from([0, 1.05]))
def test_the_unit_does_not_matter(seed, unit, offset):
    values = history(seed, steps={70: 1.15}) * normal(200, 1e-4, seed) - offset
    changes, scaled = detect_changes(values), detect_changes(values * unit)
    assert [c.index for c in scaled] == [c.index for c in changes]
    assert [c.after / unit for c in scaled] == pytest.approx([c.after for c in changes])
    assert [c.evidence for c in scaled] == pytest.approx([c.evidence for c in changes])


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.floats(), st.integers(1, 40), st.floats(-0.1, 0.1)), max_size=8))
def test_any_floats_give_ordered_finite_changes(runs):
    values = [level * (1 + slope * i) for level, length, slope in runs for i in range(length)]
    changes = detect_changes(values)
    starts = [change.index for change in changes]
    assert starts == sorted(set(starts))
    for change in changes:
        assert change.index <= change.end
        assert np.isfinite([values[change.index], change.before, change.after]).all()
        assert change.evidence > 0
        assert change.points > 0
        assert change.before != change.after


def test_the_package_exports_the_detector_without_importing_scipy_first():
    assert benchsys.detect_changes is detect_changes
    assert not hasattr(benchsys, "detect_chances")
    code = "import sys, benchsys; sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
