"""Commands that run in this process and share its fork server, as a Ray worker's tasks do.

That saves each the seconds of importing benchsys and torch. Users' code still runs in children
of its own, but in this process's environment, and not the project's. `run` needs `--address
in-process` here: Ray, signals and leaving no process behind take `Project`'s real command.
"""

import contextlib
import os
import signal
import sys
from unittest import mock

from click.testing import CliRunner

from benchsys.cli.main import main
from benchsys.devices.registry import DEVICES
from benchsys.kinds.registry import KINDS

from support import servers
from support.project import REPOSITORY, Finished


def in_this_process(root, arguments, env=None):
    handlers = {n: signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    with contextlib.chdir(root):
        done = CliRunner(env=env, catch_exceptions=False).invoke(main, list(map(str, arguments)))
    for number, handler in handlers.items():
        signal.signal(number, handler)
    return Finished(done.exit_code, done.stdout_bytes.decode(), done.stderr)


@contextlib.contextmanager
def plugged_in(module, folder, **variables):
    """This process and those that it starts load the plug-in from the folder, for a while."""
    path = f"{folder}:{REPOSITORY / 'tests'}:{REPOSITORY}"  # another checkout may be installed
    variables |= {"BENCHSYS_PLUGINS": module, "PYTHONPATH": path}
    with (
        mock.patch.dict(KINDS.all()),
        mock.patch.dict(DEVICES.all()),
        mock.patch.dict(os.environ, variables),
        mock.patch.object(sys, "path", [str(folder), *sys.path]),
    ):
        yield
    sys.modules.pop(module, None)


class InProcess:
    def __init__(self, project):
        self._project = project

    def cli(self, *arguments):
        servers.start()
        with (
            mock.patch.dict(os.environ, self._project.env, clear=True),
            mock.patch("benchsys.cluster.local_pool.close_shared_server"),
        ):
            return in_this_process(self._project.root, arguments)

    def json(self, *arguments):
        return self.cli(*arguments, "--json")
