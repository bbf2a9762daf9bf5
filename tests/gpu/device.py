"""The device under test, as every process that a stage starts sees it."""

import os

VARIABLE = "GPU_CHECK_DEVICE"
DEVICE = os.environ.get(VARIABLE, "cuda")
REHEARSAL = DEVICE == "stand_in"
