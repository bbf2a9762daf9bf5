"""Which edits need a new build."""

import pytest

from benchsys.revisions.shipping import archive, project_entries
from benchsys.worker import workspaces
from benchsys.worker.messages import Workspace


@pytest.fixture
def opened(project, monkeypatch):
    """Gives what the build made of source.txt, and how many builds there have been."""
    monkeypatch.setenv("XDG_CACHE_HOME", project.env["XDG_CACHE_HOME"])
    builds = []

    def open_now(also=lambda root: None, ignores=("jobs/*",)):
        def build(root):
            builds.append(root)
            (root / "out").mkdir()
            (root / "out/made").write_text((root / "source.txt").read_text())
            (root / "link").symlink_to("out")
            also(root)

        shipment = archive(project_entries(project.root, project.root), [])
        workspace = Workspace(root="", digest=shipment.digest, build="b", build_ignores=ignores)
        with workspaces.opened(workspace, "", lambda _: shipment.archive, build, list) as root:
            assert (root / "jobs/deep/a.py").read_text().startswith(project.edit)
            return (root / "link/made").read_text(), len(builds)

    project.write("source.txt", "one")
    edit(project, "first")
    return open_now


def edit(project, text):
    project.edit = text
    project.write("jobs/deep/a.py", text)


def test_only_an_edit_to_a_source_builds_again(project, opened):
    assert opened() == ("one", 1)
    edit(project, "second")
    assert opened() == ("one", 1)
    project.write("source.txt", "two")
    assert opened() == ("two", 2)
    project.write("new.h", "")
    assert opened() == ("two", 3)


def test_without_the_setting_every_edit_builds_again(project, opened):
    assert opened(ignores=()) == ("one", 1)
    edit(project, "second")
    assert opened(ignores=()) == ("one", 2)


def test_a_build_that_edits_a_source_is_always_run(project, opened):
    def patch(root):
        with (root / "jobs/deep/a.py").open("a") as file:
            file.write(" patched")

    assert opened(patch) == ("one", 1)
    edit(project, "second")
    assert opened(patch) == ("one", 2)
