import numpy as np
import pytest

from benchsys import detect_changes

from support.histories import eventful, f1, history


def positions(values):
    return [change.index for change in detect_changes(values)]


def test_single_steps_of_2_to_20_per_cent_among_clean_histories():
    factors = [1.02, 1.05, 1.1, 1.2, 0.98, 0.95, 0.9, 0.8]
    cases = []
    for seed in range(200):
        at = 15 + seed * 7 % 170
        cases += [(history(seed, steps={at: factors[seed % 8]}), [at]), (history(seed + 200), [])]
    assert f1(positions, cases) >= 0.88


def test_slowdowns_that_are_undone_after_8_to_30_points():
    cases = []
    for seed in range(150):
        start, factor = 30 + seed % 110, [1.05, 1.1, 1.2][seed % 3]
        end = start + 8 + seed % 23
        cases.append((history(seed, steps={start: factor, end: 1 / factor}), [start, end]))
    assert f1(positions, cases) >= 0.8


def test_most_large_steps_are_seen_within_three_points():
    factors = [1.1, 1.2, 0.9, 0.8]
    series = [history(seed, 103, steps={100: factors[seed % 4]}) for seed in range(200)]
    assert sum(any(at >= 95 for at in positions(values)) for values in series) >= 175


def test_a_quiet_night_seldom_brings_a_fresh_change():
    nights = [history(seed)[:length] for seed in range(200) for length in range(60, 200, 20)]
    fresh = sum(any(at >= len(values) - 3 for at in positions(values)) for values in nights)
    assert fresh / len(nights) <= 0.006


@pytest.mark.parametrize("gap", [20, 70, 200])
def test_long_histories_with_many_changes(gap):
    cases = [eventful(seed, 3000, gap) for seed in range(3)]
    assert f1(positions, cases) > 0.85


def test_clean_histories_seldom_have_a_change_and_never_a_strong_one():
    changes = [c for seed in range(1000) for c in detect_changes(history(seed, 30 + seed % 150))]
    assert len(changes) < 20
    assert not any(change.strong(10_000) for change in changes)


@pytest.mark.parametrize(("noise", "nights", "least"), [(0.01, 7, 45), (0.02, 15, 35)])
def test_a_lasting_step_soon_becomes_strong(noise, nights, least):
    series = [history(seed, 100 + nights, noise=noise, steps={100: 1.1}) for seed in range(50)]
    assert sum(any(c.strong(10_000) for c in detect_changes(v)) for v in series) >= least


@pytest.mark.parametrize("lengths", [(12, 16, 12), (6, 14, 6), (8, 6, 8), (20, 10, 5), (5, 25, 8)])
@pytest.mark.parametrize("factor", [1.16, 0.9])
def test_a_clear_plateau_in_a_short_history(lengths, factor):
    found = 0
    for seed in range(20):
        noise = np.random.default_rng(seed).normal(1, 0.005, sum(lengths))
        values = np.repeat([10, 10 * factor, 10], lengths) * noise
        found += positions(values) == [lengths[0], lengths[0] + lengths[1]]
    assert found >= 19


def test_steps_of_ten_times_the_noise_in_30_points():
    places = [4 + seed % 23 for seed in range(200)]
    series = (history(seed, 30, noise=0.01, steps={at: 1.1}) for seed, at in enumerate(places))
    pairs = zip(map(positions, series), places, strict=True)
    found = sum(any(abs(index - at) <= 2 for index in own) for own, at in pairs)
    assert found >= 190


def test_a_level_that_looks_like_a_burst_is_strong_only_once_it_lasts():
    def strong(values):
        return any(change.strong(100) for change in detect_changes(values))

    calm = np.random.default_rng(0).normal(1, 0.003, 100)
    ragged = np.random.default_rng(1).uniform(1.2, 1.4, 50)
    assert strong([*calm, *(1.3 * calm[:8])])
    assert not strong([*calm, *ragged[:12]])
    assert strong([*calm, *ragged])
    restless = np.concatenate([calm[:30], [1.3] * 3, calm[30:60], [1.3] * 4, calm[60:]])
    assert not strong([*restless, *(1.3 * calm[:8])])
    assert strong([*restless, *(1.3 * calm[:50])])


@pytest.mark.parametrize("factor", [1.1, 0.9])
@pytest.mark.parametrize(("at", "since"), [(45, 3), (45, 9), (60, 3), (60, 6)])
def test_a_second_step_like_the_first_is_seen_as_soon_as_the_first(at, since, factor):
    for seed in range(10):
        levels = factor ** np.searchsorted([30, at], np.arange(at + since), "right")
        values = levels * np.random.default_rng(seed).normal(1, 0.005, at + since)
        assert positions(values) == [30, at]


def test_a_rise_that_is_under_way_is_reported_on_every_night():
    for seed in range(5):
        values = np.interp(np.arange(70), [30, 55], [1, 1.1])
        values *= np.random.default_rng(seed).normal(1, 0.0025, 70)
        assert all(detect_changes(values[:night]) for night in range(40, 70))


def among_outliers(seed, length=200, share=0.25):
    """A narrow core, as on a shared machine where every fourth run is disturbed."""
    rng = np.random.default_rng(seed)
    disturbed = (rng.random(length) < share) * rng.uniform(0.03, 0.4, length)
    return np.exp(rng.normal(0, 0.004, length) + disturbed)


def test_a_small_step_among_many_large_outliers_is_found_and_placed():
    cases = []
    for seed in range(40):
        at = 20 + 4 * seed
        cases += [(among_outliers(seed) * np.where(np.arange(200) < at, 1, 1.025), [at])]
        cases += [(among_outliers(seed + 40), [])]
    assert f1(positions, cases, margin=3) >= 0.9


def test_a_busy_spell_that_only_makes_a_slow_mode_more_common_is_seldom_a_step():
    def flickering(seed):
        rng = np.random.default_rng(seed)
        slow = rng.random(200) < np.where(np.arange(200) < 100, 0.3, 0.7)
        return rng.normal(1, 0.003, 200) * np.where(slow, 1.1, 1)

    assert sum(bool(positions(flickering(seed))) for seed in range(40)) <= 2


def test_lone_outliers_elsewhere_do_not_hide_a_reverted_slowdown():
    for seed in range(10):
        values = np.random.default_rng(seed).normal(1, 0.003, 200)
        values[5::17] *= 1.05
        values[108:120] = values[:4].mean() * np.random.default_rng(seed).normal(1.05, 0.003, 12)
        assert f1(positions, [(values, [108, 120])], margin=1) == 1


def test_the_first_rise_of_a_sawtooth_is_not_strong_and_a_long_drift_is():
    rise = np.random.default_rng(0).normal(1, 0.002, 90) * np.linspace(1, 1.2, 90)
    assert [change.strong(100) for change in detect_changes(rise[:40])] == [False]
    assert [change.strong(100) for change in detect_changes(rise)] == [True]
