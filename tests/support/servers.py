"""The fork servers of `InProcess` commands, handed on from one file of tests to the next.

That saves each file the seconds of importing torch. A server keeps the environment that it started
in, so it is handed on only to an equal one.
"""

import os
from unittest import mock

from benchsys.worker import forks, job_servers

_started_in = {}
"""By server, the environment, if `start` has started it."""
_spare = {}


def _environment():
    return {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}


def start():
    """Now, or they would keep a project's folder and environment."""
    if not forks._shared and all(_started_in[s] == _environment() for s in _spare.values()):
        forks._shared.update(_spare)
        _spare.clear()
    earlier = [*forks._shared.values()]
    servers = forks.shared_server(), forks.plain_server()
    _started_in.update({server: _environment() for server in servers if server not in earlier})


def put_aside():
    """After a file. The next one finds no server running, until it calls `start`."""
    with mock.patch.object(job_servers, "MOST_KEPT", 0):
        job_servers._make_room()
    for kind, server in list(forks._shared.items()):
        if _started_in.get(server) == _environment():
            if kind in _spare:
                _spare[kind].close()
            _spare[kind] = forks._shared.pop(kind)
    forks.close_shared_server()
