import runpy

import pytest

from benchsys.stats.changes import detect_changes

from support.histories import eventful, f1, history
from support.project import SHARED

HISTORIES = SHARED / "histories"


@pytest.mark.skipif(not HISTORIES.is_dir(), reason="the real histories in ../shared are absent")
def test_the_scores_on_real_histories():
    figures = runpy.run_path(str(HISTORIES / "score.py"))["score"](detect_changes, HISTORIES)
    assert figures["f1 asv-injected"] >= 0.87
    assert figures["f1 jmh-injected"] >= 0.70
    assert figures["f1 reverted"] >= 0.82
    assert figures["false alerts per 1000 points"] <= 0.3
    assert figures["large steps seen within 3 points"] >= 0.85
    assert figures["quiet nights with a fresh alert"] <= 0.005


@pytest.mark.parametrize("gap", [20, 70, 200])
def test_long_histories_with_many_changes(gap):
    cases = [eventful(seed, 3000, gap) for seed in range(3)]
    assert f1(lambda values: [c.index for c in detect_changes(values)], cases) > 0.85


def test_clean_histories_seldom_have_a_change_and_never_a_strong_one():
    changes = [c for seed in range(1000) for c in detect_changes(history(seed, 30 + seed % 150))]
    assert len(changes) < 20
    assert not any(change.strong(10_000) for change in changes)


@pytest.mark.parametrize(("noise", "nights", "least"), [(0.01, 7, 45), (0.02, 15, 35)])
def test_a_lasting_step_soon_becomes_strong(noise, nights, least):
    series = [history(seed, 100 + nights, noise=noise, steps={100: 1.1}) for seed in range(50)]
    assert sum(any(c.strong(10_000) for c in detect_changes(v)) for v in series) >= least
