import math

import pytest
import torch

from benchsys import Input, golden, kernel
from benchsys.kinds.kernel import refusals
from benchsys.pipeline.options import Options
from benchsys.settings import Settings
from benchsys.spec.expansion import expand, has_no_sizes, values_of
from benchsys.spec.request import Request
from benchsys.spec.result import Failure, Status

from support.in_process import InProcess


def job_with(inputs, **options):
    job = kernel(name="job", inputs=inputs, **options)(torch.neg)
    job.impl("mine")(torch.neg)
    return job


def drawn(job, random=20, **request):
    cases = expand(job, "job.py", Request(random=random, near_grid=True, **request))
    return [case for case in cases if case.choices is not None]


def test_one_size_changes_at_a_time_whatever_the_seed_and_then_several():
    grid = {"shape": [(64, 4096), (8, 512)], "dim": [1], "causal": [True]}
    job = job_with(lambda shape: [Input(*shape)], grid=grid)
    one, other = ([tuple(c.params["shape"]) for c in drawn(job, seed=seed)] for seed in (1, 2))
    alone = {(n, 512) for n in (0, 1, 7, 9, 5)} | {(8, n) for n in (0, 1, 511, 513, 341)}
    assert set(one[:10]) == set(other[:10]) == alone
    assert one[10:] != other[10:] and len(set(one)) == 20
    assert any(rows != 8 and cols != 512 for rows, cols in one)
    assert max(map(math.prod, one + other)) < 2 * 8 * 512
    assert {(c.params["dim"], c.params["causal"]) for c in drawn(job)} == {(1, True)}


def test_a_smaller_number_may_not_make_a_much_larger_input():
    job = job_with(lambda stride: [Input(10**8 // stride)], grid={"stride": [10**4]})
    assert max(case.shapes[0][0] for case in drawn(job) if case.shapes) < 10**5


def test_the_id_rebuilds_the_case_with_its_tuples_in_any_suite():
    suites = {"nightly": {"shape": [(2, 3, 4)]}, "quick": {"shape": [(5, 6)]}}
    job = job_with(lambda shape: [Input(*shape)], suites=suites)
    for case in drawn(job, 30, overrides={"shape": [[9]]}):
        assert case in expand(job, "job.py", Request(suite=None, choices=case.choices))
        assert values_of(job, case)["shape"] == tuple(case.params["shape"])


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({}, 0),
        ({"suite": "nightly"}, 0),
        ({"suite": "nightly", "random": 3}, 3),
        ({"suite": "random"}, 30),
        ({"suite": "large", "random": 3}, 0),
    ],
)
def test_only_an_explicit_request_draws(options, count):
    job = job_with(lambda n: [Input(n)], grid={"n": [100]})
    cases = expand(job, "job.py", Options(seed=1, **options).request(Settings()))
    assert sum(case.choices is not None for case in cases) == count


def test_golden_jobs_draw_nothing(tmp_path):
    job = golden("files", tmp_path, inputs=lambda case: [Input(case + 1)])
    job.impl("mine")(torch.neg)
    assert drawn(job) == []
    assert not has_no_sizes(job, Request(random=1, near_grid=True))


def test_only_an_exception_near_the_grid_is_a_refusal():
    options = {"inputs": lambda n: [Input(n)], "grid": {"n": [4]}}
    (near,) = drawn(job_with(**options), 1)
    (sampled,) = drawn(job_with(**options, sampler=lambda rng: {"n": 3}), 1)

    def findings(case, status, cause=""):
        failure = Failure(status, "no", cause=cause)
        both = refusals.of_oracle(failure, case), refusals.of_implementation(failure.of(case))
        return [result.finding for result in both]

    assert findings(near, Status.ERROR) == [False, False]
    assert findings(near, Status.ERROR, "AcceleratorError")[1]
    assert findings(sampled, Status.ERROR) == [True, True]
    for status in (Status.CRASH, Status.TIMEOUT, Status.WRONG):
        assert findings(near, status) == [True, True]


@pytest.mark.slow
def test_refusals_are_named_and_a_wrong_result_is_shrunk_past_them(project):
    project.job("""
        @kernel(inputs=lambda n: [Input(n * n // n)], grid={"n": [4]})
        def triple(x):
            return x * 3

        @triple.impl("pairs")
        def pairs(x):
            assert len(x) > 1, "too short"
            return x * (2 if len(x) == 3 else 3)

        kernel(name="rigid", inputs=[Input(2)])(torch.neg).impl("mine")(torch.neg)
    """)
    done = InProcess(project).json("check", "--random", 3, "--seed", 1)
    assert (done.code, done.err.count("nothing to draw for rigid:")) == (1, 1)
    assert done.one(n=3, status="wrong")["shrunk"]["params"] == {"n": 3}
    none, one = (done.one(n=n, status="skipped", refused=True)["message"] for n in (0, 1))
    assert none.startswith("the job's inputs function refuses n=0: ZeroDivisionError")
    assert one.startswith("the implementation refuses n=1: AssertionError: too short")
    again = InProcess(project).cli("repro", done.one(n=1)["case_id"], "--seed", 1)
    assert "the implementation refuses n=1" in again.out
