"""What one series cannot know: a shift of the whole machine, and one that related cases share."""

from string import ascii_lowercase

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchsys.report import alerts as wording
from benchsys.spec.alert import Extent
from benchsys.spec.culprit import Suspect
from benchsys.stats.panel import Panel, pooled
from benchsys.store import alerts
from benchsys.tracking.related import stems
from benchsys.tracking.suspects import Answer, answers

from support.comparisons import timed
from support.in_process import in_this_process
from support.nights import Nights
from support.related import store, suite

STEP = 16


@pytest.fixture
def nights(project):
    made = Nights(project)
    yield made
    made.database.close()


@pytest.fixture
def commits(project):
    return [project.commit(f"commit {number}") for number in range(STEP + 6)]


def found(nights):
    nights.detect()
    return sorted(alerts.load(nights.database, "default"), key=lambda alert: alert.id)


def jobs(alert):
    return {change.benchmark.case.job for change in alert.changes}


def test_a_small_shared_step_is_one_alert_against_its_commit_within_five_nights(nights, commits):
    series = suite(1, STEP + 6, steps={STEP: 1.01})
    store(nights, series, range(STEP), commits=commits)
    assert found(nights) == []
    for night in range(STEP, STEP + 5):
        store(nights, series, [night], commits=commits)
        nights.detect()
    (alert,) = found(nights)
    assert (alert.last_good.sha, alert.first_bad.sha) == (commits[STEP - 1], commits[STEP])
    assert len(jobs(alert)) >= 48
    assert all(change.effect == pytest.approx(1.01, abs=0.003) for change in alert.changes)
    assert "on average over related cases" in wording.what(alert.changes[0])
    assert "--threshold 0.5%" in wording.command(alert)
    store(nights, series, [STEP + 5], commits=commits)
    assert sum(change.strong for change in found(nights)[0].changes) >= 48


def test_a_shared_step_names_only_the_related_cases_and_is_fixed_by_a_revert(nights):
    moved = suite(2, 36, count=40, steps={STEP: 1.012, 28: 1 / 1.012})
    series = moved | suite(3, 36, count=12, name="softmax{}")
    store(nights, series, range(28))
    (alert,) = found(nights)
    assert len(jobs(alert)) >= 38
    assert jobs(alert) <= moved.keys()
    store(nights, series, range(28, 36))
    assert [alert.state.value for alert in found(nights)] == ["fixed"]


def test_unrelated_cases_that_stay_level_clear_the_machine_of_a_shared_step(nights):
    level = suite(22, STEP + 5, count=26).values()
    series = suite(21, STEP + 5, steps={STEP: 1.01}) | dict(
        zip(ascii_lowercase, level, strict=True)
    )
    store(nights, series, range(STEP + 5))
    (alert,) = found(nights)
    assert {job[:4] for job in jobs(alert)} == {"gemm"}


def test_a_suite_that_comes_as_a_run_for_each_case_is_pooled_by_commit(nights, commits):
    series = suite(17, STEP + 4, count=10, steps={STEP: 1.016}, noise=0.005)
    for job, values in series.items():
        store(nights, {job: values}, range(STEP + 4), commits=commits, options={"select": [job]})
    (alert,) = found(nights)
    assert (alert.first_bad.sha, jobs(alert)) == (commits[STEP], set(series))


def test_rates_that_fall_together_alert_and_rates_that_rise_do_not(project, nights):
    rows = ["name,date,throughput (req/s)"]
    series = suite(4, 22, count=36, steps={STEP: 0.988})
    series |= suite(5, 22, count=36, name="conv{}", steps={STEP: 1.012})
    for job, values in series.items():
        rows += [f"{job},2026-01-{day + 1:02},{value}" for day, value in enumerate(values)]
    project.write("rates.csv", "\n".join(rows))
    assert in_this_process(project.root, ["import", "rates.csv"]).code == 0
    (alert,) = found(nights)
    assert {job[:4] for job in jobs(alert)} == {"gemm"}
    assert alert.changes[0].effect == pytest.approx(0.988, abs=0.003)


def test_a_small_step_is_the_machines_if_the_control_or_all_unrelated_cases_share_it(nights):
    control = np.r_[np.ones(STEP), np.full(8, 1.01)]
    store(nights, suite(6, 24, steps={STEP: 1.01}), range(24), control)
    unrelated = suite(7, 24, count=20, steps={STEP: 1.015}, noise=0.003)
    store(
        nights,
        dict(zip(ascii_lowercase[:20], unrelated.values(), strict=True)),
        range(24),
        hardware="other",
    )
    assert found(nights) == []


def test_cases_that_join_or_leave_a_group_are_no_shared_step(nights):
    old, new = suite(8, 30, count=20, steps={12: 0.985}), suite(9, 30, count=40, name="gemm1{}0")
    store(nights, old, range(20))
    store(nights, old | new, range(20, 30))
    assert found(nights) == []


def test_a_slow_node_with_a_noisy_control_raises_nothing(nights):
    control = suite(10, STEP + 3, count=1, steps={STEP: 1.1}, noise=0.03)["gemm0"]
    store(nights, suite(11, STEP + 3, steps={STEP: 1.1}), range(STEP + 3), control)
    assert nights.detect().slow_nodes == {"cpu": 50}
    assert found(nights) == []


def test_a_slow_node_without_a_control_is_one_event_and_hides_no_commit(nights, commits):
    series = suite(12, STEP + 6, steps={STEP: 1.1}, untidy=True)
    series |= suite(13, STEP + 6, count=1, name="at once", steps={STEP: 1.1 * 1.3})
    series |= suite(
        14, STEP + 6, count=1, name="later", steps={STEP: 1.1, STEP + 3: 1.1}, noise=0.002
    )
    store(nights, series, range(STEP), commits=commits)
    for night in range(STEP, STEP + 6):
        store(nights, series, [night], commits=commits)
        nights.detect()
    live = [
        alert
        for alert in found(nights)
        if any(c.strong for c in alert.changes) or "later" in jobs(alert)
    ]
    blamed = {alert.first_bad.sha: jobs(alert) for alert in live if alert.first_bad}
    assert blamed == {commits[STEP]: {"at once"}, commits[STEP + 3]: {"later"}}
    (event,) = (alert for alert in live if not alert.first_bad)
    assert len(jobs(event)) >= 49
    assert {change.extent for change in event.changes} == {Extent.NODE}
    assert "suspect the machine" in wording.commits(event)


@pytest.mark.parametrize(("node", "code"), [(1.1, 1.08), (1.5, 1.2)])
def test_a_case_that_slows_on_the_same_night_as_its_node_is_singled_out(nights, node, code):
    series = suite(18, STEP + 4, count=12, steps={STEP: node})
    series["gemm3"][STEP:] *= code
    store(nights, series, range(STEP + 4), np.r_[np.ones(STEP), np.full(4, node)])
    (alert,) = found(nights)
    assert jobs(alert) == {"gemm3"}
    assert alert.changes[0].effect == pytest.approx(code, abs=0.02)


def test_a_node_that_slows_gradually_is_one_event_until_it_recovers(nights):
    course = np.interp(np.arange(50), [STEP, 41, 44, 45], [1, 1.1, 1.1, 1])
    series = {job: values * course for job, values in suite(19, 50, count=15).items()}
    series["constant"] = np.ones(50)
    for span in (range(28), range(28, 33), range(33, 38), range(38, 44)):
        store(nights, series, span)
        assert [alert.changes[0].extent for alert in found(nights)] == [Extent.NODE]
    store(nights, series, range(44, 50))
    assert [alert.state.live for alert in found(nights)] == [False]


def test_one_of_two_hosts_that_slows_is_an_event_of_that_host(nights):
    for host, factor in (("a", 1.1), ("b", 1)):
        series = suite(20, STEP + 3, count=10, steps={STEP: factor})
        store(nights, series, range(STEP + 3), case={"params": {"node": host}})
    (alert,) = found(nights)
    assert {(c.extent, c.benchmark.machine[1]) for c in alert.changes} == {(Extent.NODE, "a")}


@pytest.mark.parametrize(
    ("names", "related"),
    [
        ("test_mm[half-8] test_mm[int8-16]", True),
        ("BM_Gemm/small BM_Gemm/large", True),
        ("core.Json.time_load core.Json.time_dump", True),
        ("resnet18 resnet50", True),
        ("test_mm[half] test_conv[half]", False),
        ("parse load", False),
    ],
)
def test_cases_are_related_by_all_but_the_last_part_of_their_names(names, related):
    assert bool(set.intersection(*map(stems, names.split()))) == related


@pytest.mark.parametrize(
    "sign", ["a steady control", "steady cases", "unlike sizes", "two machines"]
)
def test_a_commit_that_slows_many_cases_is_blamed_on_any_sign_of_it(nights, commits, sign):
    series = suite(15, STEP + 3, count=12, steps={STEP: 1.1})
    if sign == "steady cases":
        series |= suite(16, STEP + 3, count=2, name="softmax{}")
    if sign == "unlike sizes":
        for rank, values in enumerate(series.values()):
            values[STEP:] *= 1.1**rank
    control = np.ones(STEP + 3) if sign == "a steady control" else None
    store(nights, series, range(STEP + 3), control, commits)
    if sign == "two machines":
        assert [alert.first_bad for alert in found(nights)] == [None]
        store(nights, series, range(STEP + 3), None, commits, hardware="other")
    assert [a.first_bad.sha for a in found(nights) if a.first_bad] == [commits[STEP]]


@pytest.mark.parametrize(
    ("true", "count", "expected"),
    [(1.01, 30, Answer.PRESENT), (1.0, 30, Answer.ABSENT), (1.01, 3, Answer.UNKNOWN)],
)
def test_paired_rounds_judge_a_shared_step_by_all_of_its_cases(true, count, expected):
    ratios = true * np.random.default_rng(0).lognormal(0, 0.005, count)
    suspects = [Suspect(("cpu", str(n)), "", "seconds", 1.01, shared=True) for n in range(count)]
    rows = {s.key: [timed("a", "same", ratio)] for s, ratio in zip(suspects, ratios, strict=True)}
    for halfway in (False, True):
        assert {answer for answer, _ in answers(suspects, rows, halfway).values()} == {expected}


@given(
    st.lists(st.dictionaries(st.integers(0, 12), st.floats(-9, 9), min_size=1), min_size=1),
    st.integers(0, 11),
)
def test_a_panel_agrees_with_each_series_taken_alone(points, place):
    series = [tuple(map(np.array, zip(*sorted(own.items()), strict=True))) for own in points]
    expected = {
        row: np.median(values[places > place][:2]) - np.median(values[places <= place][-3:])
        for row, (places, values) in enumerate(series)
        if places[0] <= place < places[-1]
    }
    shifts = Panel(series).shifts((place, place + 1), 3, 2)
    assert dict(zip(shifts.rows, shifts.sizes, strict=True)) == pytest.approx(expected)
    _, means = pooled([series[0]] * 5, 5)
    assert means == pytest.approx(series[0][1] - np.median(series[0][1]), abs=1e-9)
