"""The store and its password stay away from the nodes, and nothing else does."""

import tomllib

import pytest

from benchsys.revisions import snapshots
from benchsys.settings import find_project

from support.repositories import checked_out, files_of


def shipped(project, *withheld):
    found = find_project(project.root)
    return files_of(snapshots.take(found, [], True, [*withheld, *found.secrets]))


def test_a_file_whose_name_only_starts_like_the_stores_is_shipped(project):
    project.write("benchsys.toml", 'db = "configured.db"')
    for name in ("results", "results-wal", "results_io.py", "results.d/a.py", "configured.db"):
        project.write(name, "")
    files = shipped(project, str(project.root / "results"))
    assert sorted(files) == ["benchsys.toml", "results.d/a.py", "results_io.py"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("benchsys.toml", 'db = "postgresql://me:hunter2@db/x"'),
        ("benchsys.toml", 'db = "postgresq\\u006c://me:hunter2\\"@db/x"'),
        ("benchsys.toml", "# it's old: db = 'postgres://me:hunter2@db/x'\nsuite = 'quick'"),
        ("benchsys.toml", "webhook = '''https://hooks.invalid/hunter2'''"),
        ("pyproject.toml", 'tool.benchsys = {db = "postgresql://db/x?password=hunter2"}'),
    ],
)
def test_a_password_that_is_overridden_or_outdated_is_blanked(project, name, text):
    project.write(name, text)
    project.commit()
    today = shipped(project, "postgresql://other/x")[name]
    project.write(name, "[tool.benchsys]")
    for content in (today, files_of(checked_out(project.root, "HEAD"))[name]):
        assert "hunter2" not in content
        assert tomllib.loads(content).keys() == tomllib.loads(text).keys()
