"""A repository that git refuses is not taken for a folder without one."""

import pytest

from benchsys.revisions.git import GitError, Repository
from benchsys.revisions.provenance import provenance

from support.in_process import in_this_process


def object_file(project):
    sha = project.git("rev-parse", "HEAD")
    return project.root / ".git/objects" / sha[:2] / sha[2:]


def emptied(file):
    file.unlink()
    file.touch()


DAMAGE = {
    "HEAD": lambda project: project.write(".git/HEAD", "nonsense"),
    "index": lambda project: project.write(".git/index", "nonsense" * 10),
    "branch": lambda project: project.write(".git/refs/heads/main", ""),
    "empty commit": lambda project: emptied(object_file(project)),
    "lost commit": lambda project: object_file(project).unlink(),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_repository_is_named(project, damage):
    project.write("a.py", "")
    project.commit()
    DAMAGE[damage](project)
    with pytest.raises(GitError, match="git fsck"):
        provenance(project.root)


@pytest.mark.parametrize("command", [("compare", "HEAD"), ("run",)])
@pytest.mark.parametrize(
    ("variables", "remedy"),
    [
        ({"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1"}, "git config --global --add safe.directory"),
        ({"PATH": "/nowhere"}, "install it"),
    ],
)
def test_a_refusal_comes_with_its_remedy(project, command, variables, remedy):
    project.job("")
    project.commit()
    own = {"GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1"}
    done = in_this_process(project.root, [*command, "--address", "in-process"], variables | own)
    assert done.refused(remedy)


def test_no_repository_and_no_commit_are_no_errors(project, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "/nowhere")
        assert "commit" not in provenance(project.root)
    project.git("init", "-q")
    assert "commit" not in provenance(project.root)


def test_a_hooks_variables_do_not_lead_to_another_repository(project, tmp_path, monkeypatch):
    sha = project.commit()
    project.git("init", "-q", str(tmp_path / "other"))
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "other/.git"))
    assert Repository(project.root).head == sha
