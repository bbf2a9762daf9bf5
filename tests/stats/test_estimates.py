import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchsys.stats.paired import ALPHA, accuracy_loss
from benchsys.stats.ratios import estimate


@pytest.mark.parametrize("rounds", [3, 6, 10])
@pytest.mark.parametrize("freedom", [2, 100], ids=["heavy tails", "normal"])
def test_intervals_cover_the_truth_95_times_in_100(rounds, freedom):
    noise = np.random.default_rng(0).standard_t(freedom, (2000, rounds))
    intervals = np.array([estimate(row).interval for row in 1.5 * np.exp(0.03 * noise)])
    assert 0.93 < np.mean((intervals[:, 0] < 1.5) & (intervals[:, 1] > 1.5)) < 0.98


def test_one_unlucky_process_does_not_move_the_estimate():
    assert estimate([1.0, 1.01, 0.99, 1.0, 1.0, 3.0]).value == pytest.approx(1.0, abs=0.005)


@given(st.lists(st.floats(1e-9, 1e3), min_size=2, max_size=12))
def test_the_inverse_ratios_give_the_inverse_estimate(ratios):
    found, inverse = estimate(ratios), estimate([1 / ratio for ratio in ratios])
    assert found.value * inverse.value == pytest.approx(1)
    assert found.interval[0] * inverse.interval[1] == pytest.approx(1)


@given(st.integers(1, 60), st.integers(0, 60))
def test_the_accuracy_bound_agrees_with_mcnemars_exact_test(lost, gained):
    found = accuracy_loss(lost, gained, 1000)
    expected = stats.binomtest(lost, lost + gained, alternative="greater").pvalue
    assert found.p_value == pytest.approx(expected)
    assert (found.at_least > 0) == (expected < ALPHA)
    assert found.at_least < found.observed
