import functools

import numpy as np
import pytest
import torch

from benchsys import Input, Known, kernel, model
from benchsys.errors import UsageError
from benchsys.spec.binding import bind
from benchsys.spec.expansion import expand, values_of
from benchsys.spec.request import Request


def job_with(**options):
    job = kernel(**{"name": "job", "inputs": [Input(2)]} | options)(lambda x: x)
    job.impl("first")(torch.clone)
    return job


def cases_of(job, **request):
    return expand(job, "job.py", Request(**request))


@pytest.mark.parametrize(
    ("declare", "cause"),
    [
        (lambda: Input(2, -1), "sizes"),
        (lambda: Input(2.5), "sizes"),
        (lambda: Input(2, positive=True, mask=True), "only one"),
        (lambda: Input(2, range=(1, 1)), "low below high"),
        (lambda: Input(2, indices=3, grad=True), "no gradient"),
        (lambda: Input(2, update=True), "needs grad"),
        (lambda: job_with(dtypes=["float"]), "unknown dtype 'float'"),
        (lambda: job_with(grid={"dtype": [1]}), "reserved"),
        (lambda: job_with(grid={"n": 3}), r"write \[3\]"),
        (lambda: job_with(threads=0), "threads"),
        (lambda: job_with(tolerance="loose"), "tolerance"),
        (lambda: job_with(name=None), "no usable name"),
        (lambda: job_with().impl("first")(abs), "duplicate name"),
        (lambda: job_with().impl(abs), "must be a string"),
        (lambda: job_with().impl("gpu", device="gpu")(abs), "'cpu' or 'cuda'"),
        (lambda: cases_of(job_with(baseline="absent")), "baseline"),
        (lambda: cases_of(job_with(grid={"f": [object()]})), "no lasting name"),
        (lambda: model(name="m", data=list, metrics=["acuracy"])(list), "unknown metric"),
        (lambda: model(name="m", data=list, batch_size=0)(list), "batch_size"),
    ],
)
def test_a_bad_declaration_names_its_cause(declare, cause):
    with pytest.raises(UsageError, match=cause):
        declare()


def test_a_grid_is_crossed_with_dtypes_and_threads():
    job = job_with(
        grid={"a": [1, 2], "b": np.arange(3)}, dtypes=["float32", torch.bfloat16], threads=[1, 2]
    )
    cases = cases_of(job)
    assert len({case.id for case in cases}) == 24
    assert cases[-1].params == {"a": 2, "b": 2}
    assert (cases[-1].dtype, cases[-1].threads) == ("bfloat16", 2)


def test_suites_take_the_axes_that_they_leave_out_from_the_grid():
    job = job_with(
        grid={"n": [9], "dim": [0, 1]}, suites={"quick": {"n": [1]}, "large": [{"n": 5, "dim": 0}]}
    )
    assert [c.params for c in cases_of(job)] == [{"n": 1, "dim": 0}, {"n": 1, "dim": 1}]
    assert [c.params for c in cases_of(job, suite="large")] == [{"n": 5, "dim": 0}]
    assert cases_of(job, suite="nightly") == []


def test_an_override_replaces_only_parameters_that_the_job_has():
    job = job_with(grid=[{"n": 1, "m": 2}, {"n": 3, "m": 2}])
    assert [c.params for c in cases_of(job, overrides={"n": [7], "other": [1]})] == [
        {"m": 2, "n": 7}
    ]


def test_a_huge_grid_is_refused_before_it_is_expanded():
    with pytest.raises(UsageError, match="1,000,000,000,000,000,000 cases; the limit is 1,000,000"):
        cases_of(job_with(grid={"a": range(10**9), "b": range(10**9)}))


def test_functions_get_the_grids_own_objects_back():
    job = job_with(grid={"f": [torch.relu], "shape": [(2, 3)], "flag": [1, True]})
    values = [values_of(job, case) for case in cases_of(job)]
    assert [(v["f"], v["shape"]) for v in values] == [(torch.relu, (2, 3))] * 2
    assert [type(v["flag"]) for v in values] == [int, bool]
    assert values[0]["dtype"] is torch.float32


def test_values_reach_only_the_functions_that_ask():
    values = {"x": "grid", "dim": 1, "dtype": "d"}
    assert bind(lambda x, dim: (x, dim), values, 1)("tensor") == ("tensor", 1)
    assert bind(lambda t, **rest: rest, values, 1)(0) == {"x": "grid", "dim": 1}
    assert bind(functools.partial(lambda t, dtype: dtype), values, 1)(0) == "d"
    for opaque in (torch.mm, torch.ops.aten.mm, torch.nn.ReLU()):
        assert bind(opaque, values, 2) is opaque


def test_support_and_marks_are_decided_for_each_case():
    job = job_with(grid={"n": [1, 2, 3]})
    marks = [Known("bug", lambda n: n == 2), Known("rough", imprecise=True)]
    job.impl("marked", supports=lambda n: n < 3 or "too wide", known=marks)(abs)
    job.impl("absent", requires="no_such_package.inside")(abs)
    marked = [(c.skip, c.known, c.accepted) for c in cases_of(job) if c.impl == "marked"]
    assert marked == [("", "", "rough"), ("", "bug", "rough"), ("too wide", "", "")]
    assert all("no_such_package" in c.skip for c in cases_of(job) if c.impl == "absent")
    assert not any(c.known or c.accepted for c in cases_of(job, known=False))


def test_a_point_whose_inputs_raise_spoils_no_other():
    cases = cases_of(job_with(inputs=lambda n: [Input(6 // n)], grid={"n": [0, 2]}))
    assert "ZeroDivisionError" in cases[0].error
    assert (cases[1].error, cases[1].shapes) == ("", [[3]])
