"""The child that checks a command, or takes its turns in a round."""

import contextlib
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from benchsys.kinds.command.job import Command, CommandImpl
from benchsys.kinds.command.metrics import METRICS, PEAK
from benchsys.kinds.command.runs import Runs, shown
from benchsys.measure.timer import Timer
from benchsys.spec.result import UNCHECKED, Result, Status
from benchsys.worker.calls import CaseSetup
from benchsys.worker.services import Timing
from benchsys.worker.serving import announce, before_ending


class CommandService(Timing):
    job: Command
    impl: CommandImpl

    def __init__(self, setup: CaseSetup) -> None:
        super().__init__(setup)
        self._stack = contextlib.ExitStack()
        scratch = tempfile.TemporaryDirectory(dir=self.folder, ignore_cleanup_errors=True)
        self._runs = Runs(
            self.job, self.impl, self.values, Path(self._stack.enter_context(scratch))
        )

    def check(self) -> Result:
        self._set_up()
        self._runs.refuse_installed_copy()
        peak = self._runs.run(sample=True)[PEAK]
        self.verify()
        notes = [_left_behind(self._runs.left)] if self._runs.left else []
        notes += [] if self.job.check else [UNCHECKED]
        specs = {m.name: m.spec for m in self.job.metrics if m.name not in METRICS}
        passed = Result(self.case, Status.PASS, metrics={PEAK: peak}, specs=specs)
        return replace(passed, notes=(*notes,), caveats=(*notes,))

    def _set_up(self) -> None:
        announce("in its setup")
        self._stack.callback(self._runs.clean_up)
        before_ending(self._stack.close)  # after a failure, which one of its own must not hide
        announce(f"while running {shown(self._runs.set_up())}")

    def timer(self) -> Timer:
        self._set_up()
        return _RunTimer(self._runs)

    def verify(self) -> str:
        """Each run has been checked, so only the clean-up is left."""
        announce("in its cleanup")
        self._stack.close()
        return ""


class _RunTimer(Timer):
    """A turn is one run."""

    def __init__(self, runs: Runs) -> None:
        super().__init__({})
        self._runs = runs

    def warm_up(self) -> dict[str, float]:
        """This run is not timed, and so can have its processes' memory sampled."""
        self._runs.run(sample=True)
        return {}

    def pace(self, seconds: Mapping[str, float]) -> None:
        """Both sides of a comparison make one run a turn anyway."""

    def _measure(self) -> dict[str, float]:
        return self._runs.run()


def _left_behind(count: int) -> str:
    what = "a process" if count == 1 else f"{count} processes"
    return f"it left {what} in the background, which benchsys ended and did not measure"
