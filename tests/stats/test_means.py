import math

import pytest

from benchsys.stats.means import Ratio, geometric_mean

from perf.summaries import measured, sweeps


@pytest.mark.parametrize("sizes", [(1, 4, 6), (6, 1, 8), (4, 3, 3)])
def test_the_interval_covers_the_truth_though_cases_share_a_baseline(sizes):
    assert 0.92 <= sweeps(*sizes, trials=400) <= 0.985


def test_taking_such_cases_for_independent_would_not():
    assert sweeps(2, 5, 6, trials=100, apart=True) < 0.8


def test_without_the_rounds_it_errs_on_the_wide_side():
    assert sweeps(3, 3, 6, trials=100, pruned=True) >= 0.95


@pytest.mark.parametrize("pruned", [False, True])
def test_one_ratio_keeps_its_own_interval(pruned):
    one = measured([1.9, 2.0, 2.2, 2.1, 9.0, 1.95], pruned)
    found = geometric_mean([[one], []])
    assert (found.value, *found.interval) == pytest.approx((one.value, *one.interval))


def test_twice_as_fast_and_twice_as_slow_cancel_and_no_interval_is_made_up():
    found = geometric_mean([[Ratio(2.0, (1.9, 2.1))], [Ratio(0.5, rounds=[0.5])]])
    assert (found.value, found.interval) == (pytest.approx(1), None)
    assert geometric_mean([[]]) is None


def test_odd_figures_give_finite_ones():
    assert geometric_mean([[Ratio(2.0, rounds=[2.0] * 6)]]).interval == pytest.approx((2, 2))
    assert geometric_mean([[Ratio(2.0, (-1.0, 3.0), [0.0, math.nan])]]).interval is None
    assert math.isfinite(geometric_mean([[Ratio(1.0, rounds=[1e-300, 1e300])]]).interval[1])
