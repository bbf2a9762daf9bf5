"""The stand-in accelerator, plugged in for the tests of one file."""

import contextlib

from support.in_process import plugged_in
from support.project import REPOSITORY

FOLDER = REPOSITORY / "tests/stand_in"
HERE = ("--address", "in-process")


@contextlib.contextmanager
def driver(home):
    """Gives the driver's record of the processes that have started on the card."""
    with plugged_in("stand_in_device", FOLDER, STAND_IN_HOME=str(home)):
        (home / "users/stand-in-0").mkdir(parents=True)
        yield home / "users/stand-in-0"
