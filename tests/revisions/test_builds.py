"""A build may ask git about its own revision, and cannot reach the user's repository."""

import pytest

from benchsys.worker import workspaces
from benchsys.worker.services import Builder

from support.in_process import InProcess
from support.repositories import answer_job, answering, checked_out, cloned, repository, submodule


@pytest.fixture
def built(project, monkeypatch):
    """Gives what a revision's build wrote to `out`. The cache lies inside the repository."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(project.root / "cache"))
    project.write(".gitignore", "out\ncache\n")

    def output(name=None, source=project):
        checkout = checked_out(source.root, name)
        workspace = checkout.workspace

        def build(root):
            output.count += 1
            with monkeypatch.context() as patch:
                patch.chdir(root)
                assert Builder().run(workspace.build, workspaces.entry_of(workspace, root)) == 0

        with workspaces.opened(workspace, "", lambda _: checkout.archive, build, list) as root:
            assert not [*root.rglob(".git")]
            return (root / "out").read_text(errors="replace").strip()

    output.count = 0
    return output


def building(project, command, more=""):
    project.write("benchsys.toml", f"build = '({command}) > out'\n{more}")


@pytest.mark.parametrize("more", ["", 'build_ignores = "*.md"'])
def test_each_revision_is_described_as_in_its_own_checkout(project, built, more):
    secret = 'db = "postgresql://me:secret@db/x"\n'
    building(project, "git describe --long --dirty; git rev-list --count HEAD", secret + more)
    project.write("notes.md", "")
    first = project.commit()
    project.git("tag", "-am", "one", "v1")
    second = project.commit()
    assert built("HEAD~") == f"v1-0-g{first[:7]}\n1"
    assert built("HEAD") == built() == f"v1-1-g{second[:7]}\n2"
    assert built.count == 2
    project.write("notes.md", "edited")
    assert built() == f"v1-1-g{second[:7]}-dirty\n2"


def test_a_build_that_asks_nothing_about_its_commit_serves_others(project, built):
    building(project, "git --version; git init -q other; rm -rf other")
    project.commit()
    project.commit()
    assert (built("HEAD~"), built.count) == (built("HEAD"), 1)


def test_submodules_and_shallow_clones_answer_for_themselves(project, built, tmp_path):
    lib = repository(tmp_path / "lib", ops="")
    building(
        project,
        "git submodule -q update --init && git -C vendor rev-parse HEAD && git status --short && "
        "git log --format=%s && git archive HEAD | tar t .gitignore",
    )
    project.commit("first")
    submodule(project, "add", lib.root, "vendor")
    project.commit("second")
    clone = cloned(project, "--depth=1")
    submodule(clone, "update", "--init")
    wanted = f"{lib.git('rev-parse', 'HEAD')}\nsecond\n.gitignore"
    assert built("HEAD", clone) == wanted


def test_a_build_sees_no_secret_and_changes_nothing_of_the_users(project, built):
    commands = (
        "git show HEAD:benchsys.toml HEAD:.env; git cat-file --batch-all-objects --batch; "
        "git remote -v; git tag -d v1; git config user.name build; git clean -fdxq -e out; "
        "rm -rf .git; git tag stray; true"
    )
    building(project, commands, 'db = "postgresql://me:hunter2@db/x"')
    project.write(".env", "KEY=hunter2")
    project.write("public.py", "public")
    project.commit()
    project.git("tag", "v1")
    project.git("remote", "add", "origin", "https://me:hunter2@host.invalid/x")

    def state():
        files = (path for path in (project.root / ".git").rglob("*") if path.is_file())
        return {path: path.read_bytes() for path in files}

    before = state()
    for name in ("HEAD", None):
        project.write("new.py", "")
        printed = built(name)
        assert ("public" in printed, "hunter2" in printed) == (True, False)
    assert state() == before


def test_a_build_that_hangs_is_ended_and_not_tried_for_each_file(project, tmp_path):
    starts = tmp_path / "starts"
    project.write("benchsys.toml", f"build = 'echo >> {starts}; sleep 600'\nbuild_timeout = 1")
    project.write("mylib.py", answering(42))
    for name in "abc":
        answer_job(project, name=name)
    project.commit()
    done = InProcess(project).cli("run", "--commits", "HEAD", "--address", "in-process")
    assert (done.code, starts.read_text()) == (3, "\n"), done
    assert "took over 1 s; raise `build_timeout`" in done.out
