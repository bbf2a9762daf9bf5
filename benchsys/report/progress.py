"""Progress on standard error: a bar on a terminal, and now and then a line in a log."""

import time
from collections import Counter

from rich import progress as bars
from rich.console import Console
from rich.table import Column
from rich.text import Text

from benchsys.report import numbers, terminal, wording
from benchsys.report.outcome import heading
from benchsys.report.table import styled
from benchsys.spec.result import Result, Run
from benchsys.worker.messages import Progress

_LOG_SECONDS = 10.0


class ProgressView:
    def __init__(self) -> None:
        self._console = Console(stderr=True, highlight=False, soft_wrap=True)
        self._live = self._console.is_interactive
        detail = Column(no_wrap=True, overflow="ellipsis", ratio=1)
        self._bar = bars.Progress(
            bars.BarColumn(20),
            bars.MofNCompleteColumn(),
            bars.TimeElapsedColumn(),
            bars.TextColumn("{task.description}", markup=False, table_column=detail),
            console=self._console,
            expand=True,
            transient=True,
            refresh_per_second=2,  # it shares the machine with the measurements
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("starting", total=None)
        self._counts: Counter[str] = Counter()
        self._done = self._total = 0
        self._sweeping = True
        self._logged = time.monotonic()

    def __enter__(self) -> "ProgressView":
        if self._live:
            self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._live:
            self._bar.stop()

    def begin(self, run: Run, done: int) -> None:
        self._done, self._total, self._sweeping = done, run.planned, run.kind == "sweep"
        self._counts.clear()
        if self._sweeping:
            self.note(f"{numbers.plural(run.planned, 'case')}; {heading(run)}")
        self._bar.update(self._task, total=run.planned, completed=done, description="")

    def result(self, result: Result) -> None:
        self._done += 1
        self._counts[word := wording.status_word(result)] += 1
        if result.finding and self._counts[word] <= 20 and self._sweeping:
            self._console.print(Text.assemble(styled(word), "  ", terminal.text(result.case.label)))
        self._update(wording.tally_text(self._counts))

    def progress(self, progress: Progress) -> None:
        of = f" of {progress.total:,}" if progress.total else ""
        self._update(numbers.printable(progress.activity) + of)

    def note(self, message: str) -> None:
        self._console.print(terminal.text(message))

    def warn(self, message: str) -> None:
        self._console.print(terminal.text(f"warning: {message}", "yellow"))

    def _update(self, detail: str) -> None:
        if self._live:
            self._bar.update(self._task, completed=self._done, description=detail)
        elif time.monotonic() - self._logged >= _LOG_SECONDS:
            self._logged = time.monotonic()
            self._console.print(Text(f"[{self._done:,}/{self._total:,}] {detail}"))
