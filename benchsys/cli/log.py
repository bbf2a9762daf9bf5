"""`--verbose`: the log of the coordinator and of its workers, on standard error."""

import logging

import click


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        """Looks the stream up each time, since the progress bar replaces it."""
        from benchsys.report.numbers import printable

        click.echo(printable(self.format(record)), err=True)


_HANDLER = _StandardError()
_HANDLER.setFormatter(logging.Formatter("%(asctime)s.%(msecs)03d %(message)s", "%H:%M:%S"))


def show_log(ctx: click.Context, param: click.Parameter, wanted: bool) -> bool:
    if wanted:
        log = logging.getLogger("benchsys")
        level = log.level
        ctx.call_on_close(lambda: log.removeHandler(_HANDLER))
        ctx.call_on_close(lambda: log.setLevel(level))
        log.addHandler(_HANDLER)
        log.setLevel(logging.DEBUG)
    return wanted
