"""Shares of the hardware's limit, from the sweep to the store and the reports."""

import contextlib
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchsys.cluster.nodes import HardwareClass
from benchsys.pipeline import doctor
from benchsys.pipeline.roofline import Roofline
from benchsys.spec.case import Case
from benchsys.spec.result import Result, Status
from benchsys.spec.roofline import Bandwidth, Counts, Limits, place
from benchsys.store import calibrations
from benchsys.store.database import Database

from support.browser import Visitor, chromium, serving
from support.in_process import InProcess
from support.project import Project
from support.stand_in import HERE

MB = 1 << 20
JOBS = """
    product = kernel(name="product", inputs=[Input(64, 64, grad=True), Input(64, 64)])(torch.mm)
    product.impl("mm")(torch.mm)

    same = kernel(name="same", inputs=[Input(64, 64)])(lambda x: x)
    same.impl("clone")(torch.clone)
    same.impl("view")(lambda x: x.view(64, 64))

    negated = kernel(name="negated", inputs=[Input(64, 64)])(lambda x: -x[:8])
    negated.impl("in_place", in_place=True)(lambda x: x[:8].neg_())

    claims = kernel(name="claims <b>", inputs=[Input(4)], flops=1e12)(torch.neg)
    claims.impl("neg")(torch.neg)
"""


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project"))
    project.job(JOBS)
    done = InProcess(project).json("run", *HERE, "--rounds", 1)
    assert done.code == 0, done
    return project, {result["impl"]: result for result in done.document["results"]}


def stored_limits(project):
    with contextlib.closing(Database(".benchsys/results.db", project.root, create=False)) as store:
        assert calibrations.latest(store) == []
        (limits,) = calibrations.limits(store).values()
        return limits


def test_work_is_counted_without_being_declared(swept):
    found = {
        (impl, name): (own["flops"], own["bytes"], own["flagged"])
        for impl, result in swept[1].items()
        for name, own in result["roofline"].items()
    }
    matrix = 64 * 64 * 4
    assert found == {
        ("mm", "forward"): (2 * 64**3, 3 * matrix, False),
        ("mm", "backward"): (2 * 64**3, 4 * matrix, False),
        ("clone", "forward"): (0, 2 * matrix, False),
        ("in_place", "forward"): (0, matrix / 4, False),
        ("neg", "forward"): (1e12, 32, True),
    }


def test_a_flag_is_shown_from_the_store(swept):
    shown = InProcess(swept[0]).cli("show").out
    assert "share of the backward arithmetic limit: mm " in shown
    assert "claims <b> neg" in shown.partition("Faster than the hardware's limit")[2]
    one = InProcess(swept[0]).cli("show", "--result", swept[1]["clone"]["id"]).out
    assert "memory-bound: 32.8 kB at" in one


@pytest.mark.slow
def test_the_pages_show_shares_and_flags(swept):
    with serving(swept[0]) as address, chromium() as browser:
        visitor = Visitor(browser, address, viewport={"width": 375, "height": 700})
        page = visitor.open("/runs/1")
        assert page.locator(".matrix .share").count() == 4
        page.locator("#beyond-limit + .card a", has_text="claims <b> neg").click()
        assert "beats the limit" in page.locator("#limit").inner_text()
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        assert "262 kB" in visitor.open("/nodes").locator("#limits + section").inner_text()
        assert visitor.problems == []


def test_only_needed_limits_are_stored_and_the_doctor_replaces_them(swept):
    before = stored_limits(swept[0])
    assert (set(before.peaks), set(before.bandwidths)) == ({"float32"}, {1 << 18})
    with mock.patch.multiple(doctor, LARGEST_WORKING_SET=1 << 19, _DTYPES=["int8"]):
        assert "524 kB" in InProcess(swept[0]).cli("doctor", "--limits").out
    after = stored_limits(swept[0])
    assert after.peaks["float32"] == before.peaks["float32"] and "int8" in after.peaks
    assert after.bandwidths[1 << 18] != before.bandwidths[1 << 18]


def rates(each):
    return Bandwidth(each, each, each, each)


def placed(known, *answers):
    """Of a call that reads a megabyte in a second: the result, and what was measured for it."""
    counts, case = Counts(read=MB, least_bytes=MB), Case(file="f", job="j")
    result = Result(case, Status.PASS, "", {"seconds": 1.0}, counts={"seconds": counts})
    runner, limits = SimpleNamespace(active=SimpleNamespace(classes={})), {("", 1): known}
    steps, asked = Roofline(runner, limits).placed(HardwareClass("cpu", ""), [result]), []
    with pytest.raises(StopIteration) as end:
        asked += next(steps)
        for answer in answers:
            sizes = asked[-1].item.sizes
            value = answer if isinstance(answer, str) else Limits({}, dict.fromkeys(sizes, answer))
            asked += steps.send([SimpleNamespace(value=value)])
    assert len(asked) == len(answers)
    return end.value.value[0]


def test_a_known_limit_is_not_measured_again():
    assert placed(Limits({}, {MB: rates(4 * MB)})).roofline["seconds"].share == 0.25


def test_a_limit_from_a_busy_machine_is_raised_and_flags_nothing():
    own = placed(Limits(), rates(MB / 10), rates(2 * MB)).roofline["seconds"]
    assert (own.share, own.flagged) == (0.5, False)


def test_a_limit_that_holds_flags_the_result_and_is_never_lowered():
    own = placed(Limits({}, {MB: rates(MB / 2)}), rates(MB / 10)).roofline["seconds"]
    assert (own.share, own.flagged) == (2, True)


def test_a_result_outlives_a_failure_to_measure():
    result = placed(Limits(), "out of memory")
    assert result.metrics and not result.roofline and "out of memory" in result.notes[0]


@given(st.floats(MB, 2 * MB), st.floats(0, 1), st.floats(0, 1e12))
def test_a_place_lies_between_the_measured_sizes_under_the_fastest_dtype(size, read, flops):
    limits = Limits({"float16": 1e9, "float32": 1e11}, {MB: rates(8e10), 2 * MB: rates(2e10)})
    counts = Counts(flops, ("float16", "float32"), int(size * read), int(size) - int(size * read))
    own = place(counts, 1.0, limits, MB)
    assert own.dtype == "float32" and 1.99e10 < own.bandwidth < 8.01e10
    assert own.share == pytest.approx(max(flops / 1e11, int(size) / own.bandwidth))
    assert not place(replace(counts, least_flops=1e11), 1.0, limits, MB).flagged
