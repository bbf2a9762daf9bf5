"""A stored sweep measures the code that it names, whatever is edited meanwhile."""

import os

import pytest

from benchsys.errors import UnfinishedError, UsageError
from benchsys.revisions import shipping, snapshots
from benchsys.revisions.provenance import provenance
from benchsys.settings import find_project

from support.in_process import InProcess
from support.project import Project
from support.repositories import answer_job, answering, files_of, repository, submodule

HERE = "--address", "in-process", "--rounds", 1


def run(project, *arguments):
    return InProcess(project).json("run", *arguments, *HERE)


def test_a_path_made_from_the_job_files_own_names_one_case_in_every_copy(project):
    job = """
        import pathlib, benchsys
        file = pathlib.Path(__file__).with_name("answer.txt")
        @benchsys.benchmark(grid={"path": [file]}, check=lambda result: result == "42")
        def read(path):
            return path.read_text()
    """
    project.write("jobs/job.py", job)
    for answer in ("42", "0"):
        (project.root / "jobs/answer.txt").write_text(answer)
        project.commit()
    compared = InProcess(project).json("compare", "HEAD~", "HEAD").one(verdict="broken")
    stored = run(project).one(status="wrong")
    assert compared["params"] == stored["params"] == {"path": str(project.root / "jobs/answer.txt")}


def test_an_edit_in_mid_run_is_not_measured_and_what_is_not_copied_is_still_there(project):
    """Importing the job edits each module of the working tree before the job imports it."""
    for name in ("bench/mylib.py", "python/installed.py", "bench/generated.py"):
        project.write(name, answering(42))
    project.write(".gitignore", "generated.py\ndata\n")
    project.write("bench/data/ignored.txt", "ignored")
    project.write("../sibling/beside.txt", "beside")
    project.write("bench/benchsys.toml", "")
    project.write(
        "bench/jobs/job.py",
        f"""
        import pathlib, sys, benchsys
        tree = pathlib.Path({str(project.root)!r})
        for name in ("bench/mylib.py", "python/installed.py", "bench/generated.py"):
            (tree / name).write_text("def answer(): return 0")
        sys.path.append(str(tree / "python"))  # as an editable installation would
        import generated, installed, mylib

        assert open("data/ignored.txt").read() + open("../../sibling/beside.txt").read()

        pathlib.Path("made").mkdir(exist_ok=True)
        for name in ("made/new.log", "old.log"):
            pathlib.Path(name).write_text("output")

        @benchsys.benchmark(check=lambda result: result == [42] * 3)
        def answers():
            return [module.answer() for module in (generated, installed, mylib)]
        """,
    )
    sha = project.commit()
    project.write("bench/old.log", "")
    bench = Project(project.root / "bench")
    bench.env = project.env
    done = run(bench)
    assert (done.code, done.one()["status"]) == (0, "pass"), done
    assert (done.document["run"]["commit"], done.document["run"]["dirty"]) == (sha, False)
    assert "return 0" in (project.root / "bench/mylib.py").read_text()
    assert [(bench.root / name).read_text() for name in ("made/new.log", "old.log")] == [
        "output"
    ] * 2


@pytest.mark.parametrize("state", ["clean", "dirty", "no git"])
def test_a_run_is_resumed_only_with_its_own_code(project, state):
    answer_job(project)
    project.write("mylib.py", answering(42))
    if state != "no git":
        project.commit()
    own = answering("40 + 2" if state == "dirty" else 42)
    project.write("mylib.py", own)
    assert run(project).code == 0
    project.write("mylib.py", answering(0))
    assert run(project, "--resume").refused("git stash" if state == "clean" else "has changed")
    project.write("mylib.py", own)
    project.write("report.xml", "a run's own output")
    assert run(project, "--resume").code == 0


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
def test_an_edit_that_git_was_told_to_overlook_is_dirty(project, flag):
    repository(project.root, ops="old")
    project.git("update-index", flag, "ops.py")
    assert not provenance(project.root)["dirty"]
    project.write("ops.py", "new")
    assert provenance(project.root)["dirty"]


def test_so_is_one_in_a_submodule_that_git_ignores(project, tmp_path):
    project.commit()
    submodule(project, "add", repository(tmp_path / "lib", ops="old").root, "vendor")
    project.git("config", "-f", ".gitmodules", "submodule.vendor.ignore", "all")
    project.commit()
    assert not provenance(project.root)["dirty"]
    project.write("vendor/ops.py", "new")
    assert provenance(project.root)["dirty"]


def taken(project, remote=False):
    return snapshots.take(find_project(project.root), ["job.py"], remote, [])


@pytest.mark.parametrize("remote", [False, True])
def test_an_edit_that_is_undone_while_the_copy_is_made_is_not_in_it(project, monkeypatch, remote):
    repository(project.root, job="committed")
    archive = shipping.archive

    def disturbed(*arguments):
        monkeypatch.setattr(shipping, "archive", archive)
        project.write("job.py", "edited")
        shipment = archive(*arguments)
        project.write("job.py", "committed")
        return shipment

    monkeypatch.setattr(shipping, "archive", disturbed)
    snapshot = taken(project, remote)
    assert (files_of(snapshot)["job.py"], snapshot.origin["dirty"]) == ("committed", False)


def test_data_that_is_too_large_to_copy_is_linked_and_must_not_change(project, monkeypatch):
    monkeypatch.setattr(snapshots, "_DATA_BYTES", 100)
    project.write("weights.bin", "0" * 1000)
    repository(project.root, job="")
    snapshot = taken(project)
    assert ([*files_of(snapshot)], "weights.bin" in snapshot.workspace.links) == (["job.py"], True)
    snapshot.require_unchanged()
    project.write("weights.bin", "1" * 999)
    with pytest.raises(UnfinishedError, match=r"weights\.bin changed during the run"):
        snapshot.require_unchanged()


def test_a_name_that_no_archive_can_hold_is_linked_here_and_refused_for_a_cluster(project):
    project.write(odd := os.fsdecode(b"caf\xe9.txt"), "")
    repository(project.root, job="")
    assert odd in taken(project).workspace.links
    with pytest.raises(UsageError, match="its name is not UTF-8"):
        taken(project, remote=True)


def test_a_project_in_a_folder_that_an_outer_repository_ignores_stands_alone(project):
    project.write(".gitignore", "scratch\n")
    project.commit()
    inner = Project(project.root / "scratch")
    for name in ("job.py", "lib/ops.py"):
        inner.write(name, "")
    assert sorted(files_of(taken(inner, remote=True))) == ["job.py", "lib/ops.py"]
