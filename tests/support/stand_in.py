"""The stand-in accelerator, plugged in for the tests of one file."""

import contextlib
import uuid

from support.in_process import plugged_in
from support.project import REPOSITORY

FOLDER = REPOSITORY / "tests/stand_in"
HERE = ("--address", "in-process")


@contextlib.contextmanager
def driver(home):
    """Gives the driver's record of the processes that have started on the card, named by its id.

    Under one id, tests that run side by side would wait for each other's claims, and would take
    each other's contexts off their own driver's count.
    """
    name = f"stand-in-{uuid.uuid4().hex[:8]}"
    variables = {"STAND_IN_HOME": str(home), "STAND_IN_NAME": name, "STAND_IN_WARM": "1"}
    with plugged_in("stand_in_device", FOLDER, **variables):
        (record := home / "users" / f"{name}-0").mkdir(parents=True)
        yield record
