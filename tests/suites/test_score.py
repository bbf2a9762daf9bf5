from benchsys.report.score import score_table, scores
from benchsys.spec.case import Case
from benchsys.spec.result import Result, Status
from benchsys.spec.selection import any_of


def result(job, impl="mine", status=Status.PASS, speedup=None, blind=(), **more):
    case = Case(file="job.py", job=job, impl=impl, baseline="stock", **more)
    return Result(case, status, metrics={"speedup": speedup} if speedup else {}, blind=blind)


RESULTS = [
    *(result(f"job_{name}", "stock") for name in "abcde"),
    result("job_a", speedup=3.0, blind=("all zeros",)),
    result("job_b", speedup=1.0),
    result("job_c", status=Status.IMPRECISE, speedup=9.0),
    result("job_d"),
    result("job_a", choices=(1,)),
]


def test_only_passes_count_and_every_point_is_a_problem():
    (score,) = scores(RESULTS, [1, 0, 0.5], any_of([]))
    assert [(x.p, x.share, x.blind) for x in score.fast] == [
        (0, 0.6, 1),
        (0.5, 0.4, 1),
        (1, 0.2, 1),
    ]
    assert (score.counts, score.untimed) == ({"pass": 3, "imprecise": 1, "missing": 1}, 1)
    assert "1 of those in fast_0 blind" in list(score_table([score]))[-1].plain


def test_selecting_an_implementation_keeps_the_problems_that_it_lacks():
    assert scores(RESULTS, [0], any_of(["mine"]))[0].problems == 5
    assert scores(RESULTS, [0], any_of(["job_a or job_e"]))[0].problems == 2
