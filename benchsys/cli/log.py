"""`--verbose`: the log of the coordinator and of its workers, on standard error."""

import logging

import click


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        """Looks the stream up each time, since the progress bar replaces it."""
        from benchsys.report.numbers import printable

        click.echo(printable(self.format(record)), err=True)


def show_log(ctx: click.Context, param: click.Parameter, wanted: bool) -> bool:
    if wanted:
        log, handler = logging.getLogger("benchsys"), _StandardError()
        handler.setFormatter(logging.Formatter("%(asctime)s.%(msecs)03d %(message)s", "%H:%M:%S"))
        level = log.level
        ctx.call_on_close(lambda: log.removeHandler(handler))
        ctx.call_on_close(lambda: log.setLevel(level))
        log.addHandler(handler)
        log.setLevel(logging.DEBUG)
    return wanted
