"""What a user does: each command is repeated or resumed until it has finished."""

import itertools

from sqlalchemy import text

from support.campaign.history import CASES
from support.campaign.invariants import entries

_QUIET_NIGHTS = 2  # one that dismisses a false suspect, and one that finds what it hid
_LATEST = """
SELECT runs.id, state, dirty, sha FROM runs JOIN commits c ON c.id = commit_id
WHERE kind = 'sweep' ORDER BY runs.id DESC
"""
_NIGHT = ("nightly", "--suite", "quick")
_SWEEP = ("run", "--rounds", "2")


def campaign(lane):
    """One episode of each kind, and more until the lane has no fault left."""
    for _ in range(3):
        lane.history.commit()
    lane.attempt(_SWEEP, quiet=True)
    episodes = itertools.cycle([sweep, comparison, night, night])
    for done in itertools.count(1):
        next(episodes)(lane)
        lane.check()
        if done >= 3 and lane.spent:
            break


def _attempts(lane, what):
    """Faults may end the first ones, and the last meets none."""
    yield from [{"mortal": True}] * 3 + [{}] * 2 + [{"quiet": True}] * 2
    lane.violated("never finished", what)


def sweep(lane):
    arguments = _SWEEP
    for faults in _attempts(lane, "a sweep"):
        if lane.attempt(arguments, **faults) in (0, 1):
            return
        with lane.store() as connection:
            run = connection.execute(text(_LATEST)).first()
        resumable = run.state != "finished" and not run.dirty and run.sha == lane.history.tip
        arguments = ("run", "--resume", run.id) if resumable else _SWEEP


def comparison(lane):
    """Of the working tree, or of two commits."""
    revisions = lane.plans.choice([("HEAD~1",), ("HEAD~2", "HEAD")])
    for faults in _attempts(lane, "a comparison"):
        if lane.attempt(("compare", *revisions), **faults) in (0, 1):
            return


def night(lane):
    """The last defect is repaired, and another is made in the next case."""
    n = len(lane.evidence.regressions) % CASES
    first, defect = len(lane.hosts.messages), {lane.plans.choice(["wrong", "slow"]): n}
    lane.history.commit()
    for _ in range(lane.plans.randint(1, 2)):
        lane.history.commit(**defect)
    for faults in _attempts(lane, "a night"):
        if lane.attempt(_NIGHT, **faults) in (0, 1):
            break
    for _ in range(_QUIET_NIGHTS):
        if not any(entry[1] == n for entry in entries(lane.hosts.messages[first:])):
            lane.attempt(_NIGHT, quiet=True)
    lane.evidence.regressions.append((n, first))
