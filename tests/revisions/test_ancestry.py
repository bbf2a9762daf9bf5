"""Which two commits a pull request compares, on real repositories."""

import io
import zipfile

import pytest

from benchsys.errors import UsageError
from benchsys.report.hosts.publishing import find_host
from benchsys.revisions.checkouts import Revision, check_out
from benchsys.revisions.naming import pull_request_revisions, revisions
from benchsys.settings import find_project

from support.project import Project


@pytest.fixture
def origin(tmp_path):
    """main: start, fork, stale, tip. The branch leaves at fork; its test merge is onto tip."""
    origin = Project(tmp_path / "origin")
    origin.at = {name: origin.commit(name) for name in ("start", "fork", "stale", "tip")}
    origin.git("checkout", "-qb", "feature", origin.at["fork"])
    origin.at |= {name: origin.commit(name) for name in ("first push", "head")}
    origin.git("checkout", "-qb", "merge", "main")
    origin.git("merge", "-q", "--no-ff", "feature")
    origin.at["merge"] = origin.git("rev-parse", "HEAD")
    origin.git("checkout", "-q", "main")
    return origin


def cloned(origin, branch, *options):
    origin.git("clone", "-q", "-b", branch, *options, origin.root.as_uri(), "../clone")
    return Project(origin.root.parent / "clone")


def compared(clone, environment):
    host = find_host(environment)
    commits = host.head, host.tested, host.targets, host.fork_point
    return [
        side.commit.subject for side in pull_request_revisions(find_project(clone.root), *commits)
    ]


def github(origin, hosts, tmp_path):
    return hosts.github(tmp_path, origin.at["head"], origin.at["stale"], origin.at["merge"])


@pytest.mark.parametrize("depth", [(), ("--depth=1",)])
def test_a_test_merge_goes_with_its_first_parent(origin, hosts, tmp_path, depth):
    base, head = compared(cloned(origin, "merge", *depth), github(origin, hosts, tmp_path))
    assert (base, head[:5]) == ("tip", "Merge")


@pytest.mark.parametrize("depth", [(), ("--depth=1",)])
def test_a_head_commit_goes_with_its_merge_base(origin, hosts, tmp_path, depth):
    clone = cloned(origin, "feature", *depth)
    assert compared(clone, github(origin, hosts, tmp_path)) == ["fork", "head"]


def test_a_head_that_merged_the_base_in_is_no_test_merge(origin, hosts, tmp_path):
    origin.git("checkout", "-q", "feature")
    origin.git("merge", "-q", "-m", "updated", "main")
    origin.at["head"] = origin.git("rev-parse", "HEAD")
    clone = cloned(origin, "feature")
    assert compared(clone, github(origin, hosts, tmp_path)) == ["tip", "updated"]


def test_an_old_run_repeated_after_the_merge_keeps_its_base(origin, hosts, tmp_path):
    origin.git("merge", "-q", "merge")
    origin.commit("today")
    clone = cloned(origin, "feature")
    assert compared(clone, github(origin, hosts, tmp_path)) == ["fork", "head"]


@pytest.mark.parametrize("branch", ["feature", "merge"])
def test_a_shallow_clone_that_cannot_deepen_says_what_to_do(origin, hosts, tmp_path, branch):
    clone = cloned(origin, branch, "--depth=1")
    clone.git("remote", "set-url", "origin", str(tmp_path / "gone"))
    with pytest.raises(UsageError, match=r"shallow.*fetch-depth: 0"):
        compared(clone, github(origin, hosts, tmp_path))


def test_gitlab_detached_and_merged_results_pipelines(origin, hosts):
    clone, at = cloned(origin, "feature", "--depth=1"), origin.at
    detached = hosts.gitlab(
        at["head"], CI_MERGE_REQUEST_DIFF_BASE_SHA=at["fork"], CI_MERGE_REQUEST_TARGET_BRANCH_SHA=""
    )
    assert compared(clone, detached) == ["fork", "head"]
    clone.git("fetch", "-q", "--depth=1", "origin", "merge")
    clone.git("checkout", "-q", "FETCH_HEAD")
    merged = detached | {
        "CI_COMMIT_SHA": at["merge"],
        "CI_MERGE_REQUEST_SOURCE_BRANCH_SHA": at["head"],
        "CI_MERGE_REQUEST_TARGET_BRANCH_SHA": at["tip"],
    }
    assert compared(clone, merged)[0] == "tip"


def test_three_dots_take_the_merge_base(origin):
    base, head = revisions(find_project(origin.root), "main...feature", None, ("", ""))
    assert (base.commit.subject, head.commit.subject) == ("fork", "head")


def test_a_checkout_holds_linked_folders_and_knows_every_working_tree(project, tmp_path):
    project.write("python/mylib/kernel.py", "code")
    project.write("jobs/job.py", "")
    (project.root / "mylib").symlink_to("python/mylib")
    (project.root / "python/loop").symlink_to("..")
    project.commit()
    project.git("worktree", "add", "-q", str(tmp_path / "linked"))
    linked = find_project(tmp_path / "linked")
    for revision in revisions(linked, "HEAD", None, ("", "")):
        checkout = check_out(linked, revision, (), True, ())
        assert zipfile.ZipFile(io.BytesIO(checkout.archive)).read("mylib/kernel.py") == b"code"
        assert set(checkout.workspace.origins) == {str(project.root), str(linked.root)}


def test_a_checkout_holds_its_submodules_and_what_lies_beside_the_project(tmp_path):
    inner, outer = Project(tmp_path / "inner"), Project(tmp_path / "outer")
    inner.write("kernel.py", "old")
    inner.commit()
    outer.write("bench/benchsys.toml", "")
    outer.write("bench/jobs/job.py", "")
    outer.commit()
    outer.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(inner.root), "lib")
    outer.commit()
    Project(outer.root / "lib").write("kernel.py", "new")
    Project(outer.root / "lib").commit()
    outer.commit()
    project = find_project(outer.root / "bench")
    old, _ = revisions(project, "HEAD~", None, ("", ""))
    for revision, text in ((old, b"old"), (Revision(), b"new")):
        checkout = check_out(project, revision, (), True, ())
        assert zipfile.ZipFile(io.BytesIO(checkout.archive)).read("lib/kernel.py") == text
        assert (checkout.files, checkout.workspace.folder) == (["jobs/job.py"], "bench")
