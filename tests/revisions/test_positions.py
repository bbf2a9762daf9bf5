"""Whatever a clone can see of the branch, the history keeps its order."""

import itertools
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchsys.errors import UsageError
from benchsys.pipeline.backfill import commits_in
from benchsys.revisions.positions import View, positioned
from benchsys.settings import find_project
from benchsys.spec.result import Commit
from benchsys.store import histories
from benchsys.store.ordering import StoredCommit

from support.nights import Nights
from support.project import Project


def line(names, times=None, parent=None):
    times = times or itertools.count()
    pairs = itertools.pairwise([parent, *names])
    return [
        Commit(name, before, name, datetime.fromtimestamp(time, UTC))
        for (before, name), time in zip(pairs, times, strict=False)
    ]


class Store:
    def __init__(self):
        self.commits = {}

    def measure(self, chain, shallow):
        """The chain's tip."""
        tip = chain[-1]
        new = StoredCommit(tip.sha, None, tip.subject, tip.committed_at, tip.first_parent)
        self.commits.setdefault(tip.sha, new)
        full = {commit.sha: commit.sha for commit in chain if commit.sha in self.commits}
        self.commits = positioned(self.commits, View(chain, shallow, full))

    @property
    def order(self):
        placed = {c.sha: c.position for c in self.commits.values() if c.position is not None}
        assert len(set(placed.values())) == len(placed)
        return "".join(sorted(placed, key=placed.get))


@settings(max_examples=100)
@given(st.lists(st.tuples(st.integers(1, 12), st.sampled_from([1, 2, 4, 99])), max_size=12))
def test_clones_of_any_age_and_depth_keep_every_commit_in_order(clones):
    branch, store = line("abcdefghijkl"), Store()
    for length, depth in clones:
        store.measure(branch[:length][-depth:], shallow=depth < length)
        assert store.order == "".join(sorted(store.commits))


def test_parents_count_before_dates():
    branch, store = line("abcde", [5, 4, 3, 2, 1]), Store()
    for index in (1, 2, 0, 3, 1, 4):
        store.measure([branch[index]], shallow=True)
    assert store.order == "abcde"


@pytest.mark.parametrize("depth", [1, 2, 99])
def test_a_force_push_is_seen_from_any_depth(depth):
    branch, store = line("abcde"), Store()
    for length in range(1, 6):
        store.measure(branch[:length], shallow=False)
    store.measure([*branch[:3], *line("x", [9], "c")][-depth:], shallow=depth < 4)
    assert store.order == "abcx"


@pytest.fixture
def measured(project):
    """Six commits, of which the last three are slow. Gives the history's commits."""
    project.shas = [project.commit(str(number)) for number in range(6)]
    nights = Nights(project)
    for number, sha in enumerate(project.shas):
        nights.add({"a": 1.0 + number // 3}, sha)
    nights.detect()

    def order(clone):
        nights.project = clone
        nights.add({"a": 1.0}, "HEAD")
        nights.detect()
        with nights.database.transaction() as connection:
            runs = histories.runs(connection, "default")
        return [project.shas.index(run.commit.sha) for run in runs]

    yield order
    nights.database.close()


def test_an_old_commit_that_a_shallow_clone_runs_again_keeps_its_place(project, measured):
    project.git("branch", "old", project.shas[2])
    project.git("clone", "-q", "--depth=1", "-b", "old", project.root.as_uri(), "../clone")
    clone = Project(project.root.parent / "clone")
    clone.write("benchsys.toml", 'branch = "old"')
    assert measured(clone) == [0, 1, 2, 2, 3, 4, 5]


def test_grafts_and_replacements_change_nothing(project, measured):
    shas = project.shas
    project.git("replace", "--graft", shas[4], shas[1])
    project.write(".git/info/grafts", f"{shas[1]}\n")
    assert measured(project) == [0, 1, 2, 3, 4, 5, 5]


def test_a_backfill_across_the_edge_of_a_shallow_clone_is_refused(project):
    shas = [project.commit() for _ in range(4)]
    project.write(".git/shallow", f"{shas[2]}\n")
    assert len(commits_in(find_project(project.root), f"{shas[2]}..", 1)) == 1
    with pytest.raises(UsageError, match="git fetch --unshallow"):
        commits_in(find_project(project.root), f"{shas[0]}..", 1)
