"""pytest shows the progress, so only warnings are passed on."""

import sys

from benchsys.spec.result import Result, Run
from benchsys.worker.messages import Progress


class Quiet:
    def begin(self, run: Run, done: int) -> None: ...

    def result(self, result: Result) -> None: ...

    def progress(self, progress: Progress) -> None: ...

    def note(self, message: str) -> None: ...

    def warn(self, message: str) -> None:
        print(f"benchsys: {message}", file=sys.stderr)
