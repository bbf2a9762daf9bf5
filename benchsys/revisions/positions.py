"""Fitting what one clone sees of a branch into the order that the store already has."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from benchsys.spec.result import Commit
from benchsys.store.ordering import StoredCommit


@dataclass(frozen=True)
class View:
    """A clone's view of the tracked branch."""

    chain: Sequence[Commit]
    """Along the first parents, oldest first."""
    shallow: bool
    full: Mapping[str, str]
    """The full hashes of the stored commits that the clone has, on the chain or not."""


def positioned(
    commits: Mapping[int | None, StoredCommit], view: View
) -> dict[int | None, StoredCommit]:
    """A commit that was force-pushed away loses its position.

    Those that a clone merely cannot see keep their order: the earlier ones if it is shallow, the
    later ones if it has not fetched them yet, and all if it is some other repository.
    """
    visible = {commit.sha: place for place, commit in enumerate(view.chain)}
    places = {c.sha: visible[s] for c in commits.values() if (s := view.full.get(c.sha)) in visible}
    before = {c.sha: c.position for c in commits.values() if c.position is not None}
    known = sorted((c for c in commits.values() if c.sha in before), key=lambda c: before[c.sha])
    earlier, later = _around(known, places, view)
    positions = {commit.sha: before[commit.sha] for commit in earlier}
    first = max(positions.values(), default=-1) + 1
    if view.shallow:  # so that a clone of another depth renumbers nothing
        first = max([first, *(before[sha] - places[sha] for sha in places.keys() & before.keys())])
    positions |= {sha: first + place for sha, place in places.items()}
    overlap = first + len(view.chain) - before[later[0].sha] if later and places else 0
    positions |= {commit.sha: before[commit.sha] + max(overlap, 0) for commit in later}

    def moved(stored: StoredCommit) -> StoredCommit:
        if stored.sha in places:
            seen = view.chain[places[stored.sha]]
            stored = stored._replace(subject=seen.subject, committed_at=seen.committed_at)
        return stored._replace(position=positions.get(stored.sha))

    return {key: moved(stored) for key, stored in commits.items()}


def _around(
    known: Sequence[StoredCommit], on_chain: Collection[str], view: View
) -> tuple[Sequence[StoredCommit], Sequence[StoredCommit]]:
    """Of the known commits that the chain lacks, those that come before it and those after it."""
    if not view.full:
        return known, []
    shared = [index for index, commit in enumerate(known) if commit.sha in on_chain]
    if shared:
        earlier, later = known[: shared[0]], known[shared[-1] + 1 :]
    else:
        start = _start(known, view.chain) if view.shallow else 0
        earlier, later = known[:start], known[start:]
    forked = _forked(known, on_chain, view.chain)
    earlier = [commit for commit in earlier if view.shallow and commit.sha not in forked]
    later = [commit for commit in later if commit.sha not in forked]
    if not view.shallow and any(commit.sha in view.full for commit in later):
        return earlier, []
    at_tip = bool(shared) and view.full[known[shared[-1]].sha] == view.chain[-1].sha
    return earlier, later if later and (at_tip or _follows(later[0], view)) else []


def _start(known: Sequence[StoredCommit], chain: Sequence[Commit]) -> int:
    """How many commits precede a chain that holds none of them. Dates are the last resort."""
    for index, commit in enumerate(known):
        if commit.first_parent == chain[-1].sha:
            return index
    older = [index for index, c in enumerate(known) if c.sha == chain[0].first_parent] or [
        index for index, c in enumerate(known) if not _newer(c, chain[-1])
    ]
    return older[-1] + 1 if older else 0


def _forked(
    known: Sequence[StoredCommit], on_chain: Collection[str], chain: Sequence[Commit]
) -> set[str]:
    """Those whose parents lead to a commit from which the chain goes on in another way."""
    found = {commit.first_parent for commit in chain if commit.first_parent}
    parents = set(found)
    for commit in known:
        if commit.sha not in on_chain and commit.first_parent in found:
            found.add(commit.sha)
    return found - parents


def _follows(commit: StoredCommit, view: View) -> bool:
    """A branch that was rewritten has a tip that is newer than what it replaced."""
    tip = view.chain[-1]
    deeper = not view.shallow and (commit.position or 0) >= len(view.chain)
    return commit.first_parent == tip.sha or _newer(commit, tip) or deeper


def _newer(commit: StoredCommit, other: Commit) -> bool:
    dates = commit.committed_at, other.committed_at
    return dates[0] is not None and dates[1] is not None and dates[0] > dates[1]
