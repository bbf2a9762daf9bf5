"""A project's runs in the history's order."""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from benchsys.spec.alert import Change
from benchsys.store.histories import HistoryRun

Span = tuple[int, int]


def overlap(one: Span, other: Span, reach: int = 0) -> bool:
    """Whether they share more than an end, once either is widened by `reach` on both sides."""
    return one[0] - reach < other[1] and other[0] < one[1] + reach


class Timeline:
    def __init__(self, runs: Sequence[HistoryRun]) -> None:
        self.runs = runs
        self.place = {run.id: place for place, run in enumerate(runs)}
        self.rank: dict[int, int] = {}
        """By run, its commit's number among those measured. A run with no commit is one itself."""
        commits = itertools.groupby(runs, lambda run: run.commit.sha if run.commit else run.id)
        for rank, (_, own) in enumerate(commits):
            self.rank |= {run.id: rank for run in own}
        self._ranks = np.array([self.rank[run.id] for run in runs], np.int32)

    def __getitem__(self, run_id: int) -> HistoryRun:
        return self.runs[self.place[run_id]]

    def aligned(self, places: NDArray[np.int32]) -> NDArray[np.int32]:
        """As if a series were in each commit's first runs: a suite may come as a file per case."""
        ranks = self._ranks[places]
        repeats = np.arange(len(ranks)) - ranks.searchsorted(ranks)
        return np.asarray(self._ranks.searchsorted(ranks) + repeats, np.int32)

    def holds(self, change: Change) -> bool:
        """Not so once its commits have been force-pushed away."""
        return change.before_run in self.place and change.after_run in self.place

    def ranks(self, span: Span) -> Span:
        return int(self._ranks[span[0]]), int(self._ranks[span[1]])

    def span(self, change: Change) -> Span:
        return self.place[change.before_run], self.place[change.after_run]

    def commits_of(self, change: Change) -> Span:
        return self.rank[change.before_run], self.rank[change.after_run]
