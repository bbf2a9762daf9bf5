"""The stopping rule, on simulated rounds with heavy tails."""

import numpy as np
import pytest

from benchsys.stats.sequential import LOOKS, StoppingRule


def outcomes(truth, noise, trials, seed=0):
    random, plan, found = np.random.default_rng(seed), StoppingRule(0.02, 40), []
    for _ in range(trials):
        ratios = []
        while more := plan.more_rounds({"seconds": ratios}, 0.0):
            ratios += (truth * np.exp(noise * random.standard_t(3, more))).tolist()
        found.append((plan.judge(ratios), len(ratios)))
    return found


@pytest.mark.parametrize("noise", [0.01, 0.05])
def test_identical_code_is_not_called_changed_however_noisy(noise):
    found = outcomes(1.0, noise, 400)
    assert sum(judged.verdict == "slower" for judged, _ in found) <= 1  # twenty comparisons of 20
    assert np.mean([judged.low <= 1 <= judged.high for judged, _ in found]) > 0.9


def test_slowdowns_are_caught_and_confirmed_on_fresh_rounds():
    found = outcomes(1.03, 0.01, 200)
    assert np.mean([judged.verdict == "slower" for judged, _ in found]) > 0.9
    assert min(rounds for judged, rounds in found if judged.verdict == "slower") > LOOKS[0]


def test_only_undecided_cases_get_more_rounds():
    assert {(j.verdict, rounds) for j, rounds in outcomes(1.0, 0.001, 20)} == {("same", LOOKS[0])}
    assert {j.verdict for j, _ in outcomes(1.0, 0.3, 20)} == {"inconclusive"}
