"""The child that checks a command, or takes its turns in a round."""

import contextlib
import tempfile
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path

from benchsys.kinds.command.job import Command, CommandImpl
from benchsys.kinds.command.metrics import METRICS, PEAK
from benchsys.kinds.command.runs import Runs, shown
from benchsys.measure.timer import Timer
from benchsys.spec.result import Result, Status
from benchsys.worker.calls import CaseSetup
from benchsys.worker.services import Timing
from benchsys.worker.serving import announce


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
        with self.mode():
            self._set_up()
            self._runs.refuse_installed_copy()
            peak = self._runs.run(sample=True)[PEAK]
        self.verify()
        notes = (_left_behind(self._runs.left),) if self._runs.left else ()
        specs = {m.name: m.spec for m in self.job.metrics if m.name not in METRICS}
        return Result(self.case, Status.PASS, "", {PEAK: peak}, specs, notes=notes, caveats=notes)

    def _set_up(self) -> None:
        announce("in its setup")
        self._stack.callback(self._runs.clean_up)
        announce(f"while running {shown(self._runs.set_up())}")

    def timer(self) -> Timer:
        with self.mode():
            self._set_up()
        return _RunTimer(self._runs)

    @contextlib.contextmanager
    def mode(self) -> Iterator[None]:
        """A failure is followed by the clean-up, whose own failure must not hide it."""
        try:
            yield
        except Exception:
            try:
                self.verify()
            except Exception:
                traceback.print_exc()
            raise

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
