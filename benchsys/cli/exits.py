"""However a command ends, its exit code is 1 only for a finding."""

import atexit
import contextlib
import gc
import sys
import traceback
from collections.abc import Iterator
from typing import Any

import click

from benchsys.cli import streams
from benchsys.cli.signals import Interrupts
from benchsys.errors import BenchsysError, UnfinishedError, machine_fault


class Commands(click.Group):
    def __call__(self, *arguments: Any, **options: Any) -> Any:
        atexit.register(gc.freeze)  # or Python spends 0.2 s on collecting the imported modules
        return super().__call__(*arguments, **options)

    def main(self, *arguments: Any, **options: Any) -> Any:
        self._interrupts = Interrupts()
        streams.guard()
        with self._reporting():
            try:
                return super().main(*arguments, **options)
            finally:
                sys.stdout.flush()

    def make_context(self, *arguments: Any, **options: Any) -> click.Context:
        with self._reporting():
            return super().make_context(*arguments, **options)

    def invoke(self, ctx: click.Context) -> Any:
        """click would take Ctrl-C, a closed pipe and the end of a file for the exit code 1."""
        with self._reporting():
            return super().invoke(ctx)

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (SystemExit, click.exceptions.Exit):
            raise
        except BaseException as raised:
            if isinstance(raised, click.UsageError) and not machine_fault(raised):
                raise
            error = self._worded(raised)
            if not isinstance(error.__cause__, BrokenPipeError):  # `head` has read enough
                from benchsys.report.numbers import printable

                click.echo(f"error: {printable(str(error))}", err=True)
            raise SystemExit(error.exit_code) from None

    def _worded(self, error: BaseException) -> BenchsysError:
        if isinstance(error, UnfinishedError):
            return error
        # A library that is interrupted may raise anything: an import raises ImportError.
        if (received := self._interrupts.received) or isinstance(error, KeyboardInterrupt):
            return UnfinishedError(f"interrupted by {received.name}" if received else "interrupted")
        if fault := machine_fault(error):
            worded = isinstance(error, BenchsysError | click.ClickException)
            return UnfinishedError(str(error) if worded else fault)
        if isinstance(error, BenchsysError):
            return error
        traceback.print_exception(error)
        return UnfinishedError("benchsys itself failed; the traceback above shows where")
