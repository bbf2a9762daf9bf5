"""A base that cannot be exported, built or imported never excuses a wrong head."""

import pytest

from benchsys.pipeline.verdicts import by_status, despite_gaps
from benchsys.revisions.exporting import Gap
from benchsys.spec.case import Case
from benchsys.spec.result import Cause, Result, Status

from support.in_process import InProcess
from support.repositories import answer_job, answering, cloned, repository, submodule

_CAUSES = {"unloaded": Cause.NOT_LOADED, "no oracle": Cause.NO_REFERENCE, "raises": "ImportError"}
GAP, OTHER = (frozenset([Gap("vendor", sha, "")]) for sha in "ab")
NONE = frozenset()


def result(word):
    case = Case(file="job.py", job="a", impl="mine")
    if word in _CAUSES:
        return Result(case, Status.ERROR, cause=_CAUSES[word])
    return word and Result(case, Status(word))


@pytest.mark.parametrize(
    ("base", "head", "gaps", "word"),
    [
        ("unloaded", "wrong", (NONE, NONE), "broken"),
        ("unloaded", "crash", (NONE, NONE), "broken"),
        ("unloaded", "raises", (NONE, NONE), "broken"),
        ("no oracle", "imprecise", (NONE, NONE), "broken"),
        ("raises", "wrong", (NONE, NONE), "broken"),
        ("unloaded", "pass", (NONE, NONE), "fixed"),
        ("unloaded", "unloaded", (NONE, NONE), "already broken"),
        ("raises", "raises", (NONE, NONE), "already broken"),
        ("wrong", "wrong", (NONE, NONE), "already broken"),
        ("wrong", "wrong", (GAP, NONE), "broken"),
        ("unloaded", "pass", (GAP, NONE), "inconclusive"),
        ("unloaded", "unloaded", (GAP, GAP), "skipped"),
        ("pass", "unloaded", (GAP, OTHER), "skipped"),
        ("pass", "unloaded", (GAP, GAP), "broken"),
        ("pass", "wrong", (GAP, OTHER), "broken"),
        (None, "pass", (GAP, GAP), "new"),
    ],
)
def test_what_a_base_excuses(base, head, gaps, word):
    assert despite_gaps(by_status(result(base), result(head)), *gaps).word == word


def verdicts(done):
    return done.code, {row["job"]: row["verdict"] for row in done.results}


def test_a_base_that_does_not_import_fails_a_wrong_head_and_a_new_job_is_new(project):
    answer_job(project)
    project.write("mylib.py", "import something_untracked")
    project.commit()
    project.write("mylib.py", answering(41))
    project.write("other.py", answering(42))
    answer_job(project, "other", "fresh")
    done = InProcess(project).json("compare", "HEAD")
    assert verdicts(done) == (1, {"answer": "broken", "fresh": "new"})


@pytest.fixture
def vendored(project, tmp_path):
    project.commit()
    submodule(project, "add", repository(tmp_path / "lib", ops=answering(42)).root, "vendor")
    answer_job(project, "vendor.ops")
    project.commit()
    return project


def test_a_commit_that_cannot_be_exported_is_never_judged(vendored):
    project, cli = vendored, InProcess(vendored)
    project.git("update-index", "--cacheinfo", f"160000,{'1' * 40},vendor")
    project.git("commit", "-qm", "a submodule's commit that was never pushed")
    project.commit()
    project.write("vendor/ops.py", answering(41))
    done = cli.json("compare", "HEAD~")
    assert verdicts(done) == (3, {"answer": "broken"})
    assert "submodule vendor" in done.document["problems"][-1]
    assert verdicts(cli.json("compare", "HEAD~2", "HEAD~")) == (3, {})
    here = "--address", "in-process", "--rounds", 1
    done = cli.json("run", "--commits", "HEAD~3..HEAD~", *here)
    assert [r["status"] for r in done.results] == ["pass"]
    assert [*done.document["skipped"]] == [project.git("rev-parse", "HEAD~")]

    project.git("-C", "vendor", "commit", "-qam", "wrong")
    project.commit()
    done = cli.json("bisect", "HEAD~3")
    assert done.code == 1
    assert project.git("rev-parse", "HEAD") in str(done.results), done


def test_a_submodule_that_both_sides_lack_is_no_excuse(vendored):
    clone = cloned(vendored)
    clone.write("mylib.py", answering(42))
    answer_job(clone, name="sound")
    done = InProcess(clone).json("compare", "HEAD")
    assert verdicts(done) == (3, {"jobs/answer.py": "inconclusive", "sound": "new"})
    assert "git submodule update --init" in done.document["problems"][0]
    clone.commit()
    done = InProcess(clone).cli("run", "--commits", "HEAD", "--address", "in-process")
    assert (done.code, "skipped: it lacks the submodule vendor" in done.out) == (3, True), done
