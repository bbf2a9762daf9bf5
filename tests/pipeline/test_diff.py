import json
import re
from dataclasses import replace

import numpy as np
import pytest

from benchsys.spec.metrics import Direction, plain_spec
from benchsys.spec.result import Status

from support import unpaired
from support.dashboard import client_for, record
from support.grids import failed, timed, with_metric


@pytest.fixture
def diff(store_project):
    """Stores the runs, and compares the last two."""

    def compared(*runs, options=(), nodes=({}, {}), **fields):
        with store_project.store() as database:
            for earlier in runs[:-2]:
                record(database, earlier, {})
            base = record(database, runs[-2], nodes[0])
            record(database, runs[-1], nodes[1], **fields)
        done = store_project.json("diff", base.id, *options)
        assert store_project.cli("diff", base.id, "-v", *options).code == done.code
        return done

    return compared


def verdicts(done):
    return {row["job"]: row["verdict"] for row in done.results}


def controlled(seconds, control, **fields):
    return with_metric(timed(seconds, **fields), "control_seconds", control)


def test_tight_rounds_settle_a_doubling_and_not_a_small_change(diff):
    factors = {"double": 2, "half": 0.5, "little": 1.15, "equal": 1}
    done = diff(*([timed(f**power, job=job) for job, f in factors.items()] for power in (0, 1)))
    assert verdicts(done) == dict.fromkeys(factors, "inconclusive") | {
        "double": "slower",
        "half": "faster",
    }
    row, mean = done.one(job="double"), done.document["geometric_mean"]
    assert (done.code, done.document["paired"], row["evidence"]) == (1, False, "rounds")
    assert 1 < row["low"] < row["ratio"] == pytest.approx(2)
    assert mean["low"] < mean["speedup"] == pytest.approx(1.15**-0.25) and mean["high"] > 1


def test_two_machines_are_matched_and_their_differences_shown(diff, store_project):
    nodes = [{"a": {"cores": n, "packages": {"torch": f"2.{n}", "rich": "1"}}} for n in (8, 9)]
    old, new = ([controlled(t, t, hardware=name)] for t, name in ((1, "old"), (3, "new")))
    done = diff(old, new, nodes=nodes)
    assert (done.one()["verdict"], done.one()["base_hardware"]) == ("slower", "old")
    assert [tuple(fact.values()) for fact in done.document["environment"]] == [
        ("hardware", "old", "new"),
        ("torch", "2.8", "2.9"),
        ("cores", "8", "9"),
    ]
    out = store_project.cli("diff", 1, 2).out
    assert "were not paired" in out and "torch: 2.8 -> 2.9" in out


def test_a_machine_that_slowed_its_control_too_is_not_blamed_on_the_code(diff):
    done = diff(
        [controlled(1, 1, job=job) for job in ("busy", "real")],
        [controlled(1.8, 1.4, job="busy"), controlled(1.8, 1, job="real")],
    )
    assert verdicts(done) == {"busy": "inconclusive", "real": "slower"}
    assert "moved by +40%" in done.one(job="busy")["message"]


def test_negative_scores_are_judged_like_positive_ones(diff, store_project):
    def run(**scores):
        specs = {"reward": plain_spec("", Direction.HIGHER)}
        return [
            replace(
                timed(1, job=job), metrics={"reward": score}, specs=specs, samples={}, intervals={}
            )
            for job, score in scores.items()
        ]

    usual = [run(down=-100 + n % 2, up=-100 - n % 2, over=-1) for n in range(11)]
    done = diff(*usual, run(down=-120, up=-80, over=1))
    assert verdicts(done) == {"down": "slower", "up": "faster", "over": "inconclusive"}
    out = store_project.cli("diff", 11, 12).out
    assert re.search(r"-100 to -120, -20.0% \(-2[\d.]+% to -1[\d.]+%\), worse", out)
    assert re.search(r"-100 to -80, \+20.0% .*, better", out) and "-1 to 1, up through 0" in out


def test_single_values_need_a_history(diff):
    rng, noises = np.random.default_rng(0), {"calm": 0.005, "wild": 0.3}

    def run(factor, scale=1):
        drawn = {job: factor * rng.lognormal(0, scale * noise) for job, noise in noises.items()}
        return [timed(value, job=job, rounds=()) for job, value in drawn.items()]

    done = diff(run(1), run(10))
    assert (done.code, done.document["counts"]) == (0, {"inconclusive": 2})
    assert done.one(job="calm")["low"] is done.document["geometric_mean"]["low"] is None
    done = diff(*(run(1) for _ in range(32)), run(1, 0), run(1.25, 0))
    assert verdicts(done) == {"calm": "slower", "wild": "inconclusive"}
    assert done.one(job="calm")["evidence"] == "history"


def test_statuses_and_cases_on_one_side(diff):
    both = {job: timed(1, job=job) for job in ("broken", "fixed", "skips", "edited", "untimed")}
    base = [*(both | {"fixed": failed(both["fixed"])}).values(), timed(1, job="removed")]
    base += [timed(1, job="old name"), timed(1, job="drawn", choices=(1,))]
    head = [
        failed(timed(0.01, job="broken")),
        both["fixed"],
        failed(both["skips"], Status.SKIPPED),
        timed(9, job="edited", version="2"),
        replace(both["untimed"], metrics={}),
        timed(1, job="new"),
        timed(3, job="renamed", former_names=("old name",)),
        timed(1, job="drawn", choices=(2,)),
    ]
    done = diff(base, head)
    assert verdicts(done) == {job: job for job in ("broken", "fixed", "removed", "new")} | {
        "skips": "removed",
        "edited": "inconclusive",
        "untimed": "inconclusive",
        "renamed": "slower",
    }
    mean = done.document["geometric_mean"]
    assert (mean["speedup"], mean["cases"], mean["left_out"]) == (pytest.approx(1 / 3), 1, 7)


def test_each_metric_follows_its_own_direction_and_evidence(diff):
    def run(memory, breaks, accuracy, rate):
        result = timed(1, kind="model", device="other")
        for name, value in (("peak_memory_bytes", memory), ("graph_breaks", breaks)):
            result = with_metric(result, name, value)
        result = with_metric(result, "accuracy", accuracy)
        result.intervals["accuracy"] = accuracy - 0.02, accuracy + 0.02
        return [with_metric(result, "samples_per_second", rate, (0.99, 1, 1.01))]

    def by_metric(done):
        return {row["metric"]: row["verdict"] for row in done.results}

    base, head = run(2e6, 0, 0.9, 100), run(1e6, 1, 0.7, 300)
    assert by_metric(diff(base, head)) == {
        "seconds": "inconclusive",
        "peak_memory_bytes": "faster",
        "graph_breaks": "slower",
        "accuracy": "slower",
    }
    assert by_metric(diff(base, run(2e6, 0, 0.89, 1))) == dict.fromkeys(
        ["seconds", "accuracy"], "inconclusive"
    )
    done = diff(base, head, options=["--metric", "samples_per_second"])
    assert by_metric(done) == {"samples_per_second": "faster"}
    assert done.document["geometric_mean"]["speedup"] == pytest.approx(3)


def test_hardware_classes_are_chosen_where_it_is_not_clear(diff, store_project):
    base, head = (
        [timed(n + 1, hardware=f"{name} cpu") for n, name in enumerate(names)]
        for names in ("ab", "cd")
    )
    with store_project.store() as database:
        record(database, base, {})
        record(database, head, {})
    assert store_project.cli("diff", 1, 2).refused("a cpu; b cpu", "--base-hardware")
    assert len(store_project.json("diff", 1, 2, "--base-hardware", "a").results) == 2
    within = store_project.json("diff", 1, 1, "--base-hardware", "b", "--head-hardware", "A")
    assert within.one()["verdict"] == "faster"
    for arguments, words in (
        ([2], "both sides are run 2"),
        ([1, 9], "has no run 9"),
        ([1, 2, "--base-hardware", "cpu"], "several hardware classes"),
        ([1, 2, "--base-hardware", "a", "-k", "conv"], "matches -k"),
        ([1, 2, "--metric", "joules"], "has a metric 'joules'"),
    ):
        assert store_project.cli("diff", *arguments).refused(words)


def test_exit_codes(diff):
    one = [timed(1)]
    assert diff(one, one).code == 0
    assert diff(one, one, options=["--strict"]).code == 1
    assert diff(one, one, options=["--strict", "--threshold", "50%"]).code == 0
    assert diff(one, one, state="interrupted").code == 3
    assert diff(one, [timed(1, job="other")]).code == 3


def test_imported_runs_and_the_api(store_project):
    for name, mean in (("old", 1.0), ("new", 2.1)):
        times = [mean * share for share in (0.98, 1, 1.01, 1.02)]
        result = {"command": "gzip", "mean": mean, "median": mean, "times": times}
        store_project.ok("import", store_project.file(f"{name}.json", {"results": [result]}))
    done = store_project.json("diff", 1, 2)
    assert (done.code, done.one()["verdict"]) == (1, "slower")
    with store_project.store() as database:
        client = client_for(database)
        assert (
            client.get("/api/diff?base=1&head=2").json["results"] == json.loads(done.out)["results"]
        )
        assert client.get("/api/diff?base=1&head=2&q=-gzip").json["results"] == []
        codes = [client.get(f"/diff?{query}").status_code for query in ("", "base=1&head=9")]
        assert codes == [400, 404]


@pytest.mark.parametrize(("machine", "others"), [("noisy", 0), ("noisy", 20), ("very noisy", 0)])
def test_equal_runs_raise_few_alarms_and_a_doubling_is_called(machine, others):
    found = [unpaired.slower(unpaired.suite(seed, machine, 20, others, 2.0)) for seed in range(20)]
    assert sum(any(own[1:]) for own in found) <= 1
    assert sum(own[0] for own in found) >= 15
