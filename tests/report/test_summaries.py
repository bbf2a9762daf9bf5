import json
from dataclasses import replace

import pytest

from benchsys.report import comparison as views
from benchsys.report import summary_lines
from benchsys.report.comment import comment
from benchsys.report.mean_changes import mean_changes, worth_showing
from benchsys.report.summaries import summaries
from benchsys.spec.comparison import Row, Verdict
from benchsys.spec.result import Status
from benchsys.store import comparisons

from support.comparisons import broken, comparison, result, timed
from support.dashboard import record
from support.profiled import point

RUN = [
    *point("softmax", 1, mine=4.0, naive=0.5),
    *point("softmax", 2, mine=1.0, naive="wrong"),
    *point("softmax", 3, mine="skipped"),
    *point("gelu", 4, mine=2.0),
]


def about(value):
    return pytest.approx(value, rel=0.04)


def means(results):
    (summary,) = summaries(results)
    return {(mean.job, mean.impl): mean for mean in summary.means}


def fastest(results):
    return [sorted(one.impls) for summary in summaries(results) for one in summary.fastest]


def test_each_level_has_its_mean_without_the_baseline_and_counts_what_it_leaves_out():
    found = means(RUN)
    assert {key: (m.speedup, m.cases, m.left_out) for key, m in found.items()} == {
        ("softmax", "mine"): (about(2), 2, {"skipped": 1}),
        ("softmax", "naive"): (about(0.5), 1, {"wrong": 1, "missing": 1}),
        ("softmax", None): (about(2 ** (1 / 3)), 3, {"wrong": 1, "skipped": 1, "missing": 1}),
        ("gelu", "mine"): (about(2), 1, {}),
        ("gelu", None): (about(2), 1, {}),
        (None, "mine"): (about(2), 3, {"skipped": 1}),
        (None, "naive"): (about(0.5), 1, {"wrong": 1, "missing": 1}),
        (None, None): (about(2**0.5), 4, {"wrong": 1, "skipped": 1, "missing": 1}),
    }
    assert all(mean.low < mean.speedup < mean.high for mean in found.values())


@pytest.mark.parametrize(
    ("status", "marks", "earns"),
    [
        (Status.WRONG, {}, False),
        (Status.WRONG, {"accepted": "int8"}, False),
        (Status.IMPRECISE, {}, False),
        (Status.IMPRECISE, {"known": "a bug"}, False),
        (Status.IMPRECISE, {"accepted": "int8"}, True),
    ],
)
def test_only_a_right_result_earns_a_speed_up_or_the_first_place(status, marks, earns):
    stock, mine = point("softmax", 1, mine=9.0)
    results = [stock, replace(mine, status=status, case=replace(mine.case, **marks))]
    assert means(results)["softmax", "mine"].speedup == (about(9) if earns else None)
    assert fastest(results) == [["mine" if earns else "stock"]]


def test_hardware_classes_devices_and_passes_stay_apart():
    stock, mine = point("a", 1, mine=2.0)
    backward = {"backward_seconds": 1.0, "backward_speedup": 5.0}
    results = [stock, replace(mine, metrics=mine.metrics | backward), *point("b", 1, mine=2.0)]
    results += point("a", 1, "cpu B", mine=3.0) + point("a", 1, "cpu B", "cuda", mine=4.0)
    found = [(s.hardware, s.device, s.metric, s.means[-1]) for s in summaries(results)]
    assert [(*place, mean.speedup, mean.cases, mean.left_out) for *place, mean in found] == [
        ("cpu A", "cpu", "speedup", about(2), 2, {}),
        ("cpu A", "cpu", "backward_speedup", about(5), 1, {}),
        ("cpu B", "cpu", "speedup", about(3), 1, {}),
        ("cpu B", "cuda", "speedup", about(4), 1, {}),
    ]


def test_ties_are_named_and_the_baseline_can_win_or_be_lost():
    assert fastest(RUN) == [["mine"], ["mine", "stock"], ["stock"], ["mine"]]
    assert fastest(point("a", 2, x=3.0, y=3.0, z=2.0)) == [["x", "y"]]
    assert fastest(point("a", 1, x=0.5)[1:]) == [["stock"]]  # it was not selected
    lost = point("a", 1, stock="crash", x=2.0, y=3.0)
    assert (fastest(lost), means(lost)["a", "x"].left_out) == ([["y"]], {"untimed": 1})
    once = [replace(r, samples={}, intervals={}) for r in point("a", 1, x=1.2)]
    assert fastest(once) == [["stock", "x"]]


def test_equal_implementations_are_seldom_given_a_winner():
    found = fastest([r for n in range(200) for r in point("a", n, x=1.0)])
    assert sum(len(impls) == 1 for impls in found) <= 20


def test_there_is_no_summary_without_times_or_without_a_rival():
    assert summaries([replace(r, metrics={}) for r in RUN]) == summaries(point("a", 1)) == []


def test_a_stored_run_shows_its_summary_before_and_after_pruning(store_project):
    with store_project.store() as database:
        record(database, RUN, {})
    shown = " ".join(store_project.cli("show").out.split())
    assert "2 of 3 cases; 1 skipped" in shown and "all jobs" in shown
    assert "fastest: a tie of mine and stock, at float32 n=2" in shown
    whole = store_project.json("show").document
    assert whole["means"] == json.loads(json.dumps(summary_lines.fields(summaries(RUN))))["means"]
    assert [one["tie"] for one in whole["fastest"]] == [False, True, False, False]
    assert store_project.json("score").document["scores"][0]["speedup"] == about(2)
    store_project.ok("db", "prune", "--older-than", 0)
    before, after = whole["means"][-1], store_project.json("show").document["means"][-1]
    assert after["low"] < before["low"] < after["speedup"] == before["speedup"] < after["high"]


def test_a_mean_below_the_threshold_is_not_called_worse():
    rows = [replace(timed(job, "same", 1.01), threshold=0.02) for job in "ab"]
    ((_, figures),) = worth_showing(comparison(*rows))
    assert figures == "+1.0% (+0.6% to +1.4%), over 2 cases"


def test_a_comparison_averages_every_time_and_nothing_else(store_project):
    sides = result("a", peak_memory_bytes=1), result("a", peak_memory_bytes=9)
    memory = Row(*sides, Verdict.SLOWER, "peak_memory_bytes", 9.0)
    lossy = replace(timed("e", "broken", 0.5), metric="accuracy")
    rows = [memory, timed("a", "slower", 1.21), timed("b", "same", 1.0), broken("c", "off")]
    rows += [Row(None, result("d"), Verdict.NEW), timed("e", "faster", 0.1), lossy]
    (mean,) = mean_changes(found := comparison(*rows))
    assert (mean.ratio, mean.cases) == (pytest.approx(1.1), 2)
    assert mean.left_out == {"broken": 2, "new": 1}
    figures = "+10.0% (+9.6% to +10.4%), worse, over 2 of 5 cases; 2 broken, 1 new"
    assert f"geometric mean, time: {figures}" in map(str, views.lines(found, False))
    assert f"Geometric mean, `time`: {figures}" in comment(found, "b", 65_536, None, "x")
    with store_project.store() as database:
        comparisons.save(database, comparison(*rows[1:3]))
    (stored,) = store_project.json("show", "--comparison").document["means"]
    assert (stored["ratio"], stored["low"]) == (mean.ratio, mean.low)
