"""How long a missing node is waited for, on a clock that the test moves."""

from types import SimpleNamespace

import pytest

from benchsys.cluster import node_requests
from benchsys.cluster.local_pool import LocalPool
from benchsys.cluster.node_requests import NodeRequests
from benchsys.cluster.nodes import Placement
from benchsys.cluster.pool import Need, Scaling


class Autoscaled(LocalPool):
    can_grow = True

    def __init__(self, scaling):
        self.scaling, self.requests = scaling, {}
        self.request, self.retract = self.requests.__setitem__, lambda k: self.requests.pop(k, None)


@pytest.mark.parametrize(
    ("state", "launching", "expected", "only", "seconds"),
    [
        (Scaling.ABSENT, (), False, (), 0),
        (Scaling.ABSENT, (), True, (), 60),
        (Scaling.IDLE, (), False, (), 20),
        (Scaling.IDLE, range(10, 101), False, (), 120),
        (Scaling.IDLE, range(10, 9999), True, (), 600),
        (Scaling.IDLE, range(9999), True, ("a",), 60),
    ],
)
def test_the_wait_follows_the_autoscaler(monkeypatch, state, launching, expected, only, seconds):
    now, notes = 0, []
    monkeypatch.setattr(node_requests, "time", SimpleNamespace(monotonic=lambda: now))
    pool = Autoscaled(lambda: Scaling.LAUNCHING if now in launching else state)
    placement = Placement(only=only, labels={"cuda": {"card": "h100"}})
    requests = NodeRequests(pool, placement, 60, 600, notes.append)
    while requests.awaited("key", "cuda", 2, expected):
        assert pool.requests == ({} if only else {"key": Need("cuda", 2, (("card", "h100"),))})
        now += 1
    assert (now, pool.requests, bool(notes)) == (seconds, {}, bool(seconds))
    assert not requests.awaited("key", "cuda", 2, expected)
    requests.settle("key")
    assert requests.awaited("key", "cuda")
