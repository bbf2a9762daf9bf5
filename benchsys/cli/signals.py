"""A cancelled CI job and a closed terminal end a command as Ctrl-C does."""

import math
import signal
import sys
import threading
import time
from typing import Any

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_GRACE_SECONDS = 5.0
"""Repeats are ignored for this long, so that they do not cut the storing of results short. A
closed terminal sends two, and so do `timeout` and `uv run`, which pass on what the group got."""
_AGAIN_SECONDS = 0.05


class Interrupts:
    """From now on, the signals raise `KeyboardInterrupt` in the main thread."""

    def __init__(self) -> None:
        self.received: signal.Signals | None = None
        self._raised = -math.inf
        for number in _SIGNALS:
            if signal.getsignal(number) is not signal.SIG_IGN:  # as `nohup` leaves SIGHUP
                signal.signal(number, self._interrupt)

    def _interrupt(self, number: int, frame: object) -> None:
        self.received = signal.Signals(number)
        if time.monotonic() - self._raised >= _GRACE_SECONDS:
            self._raised = time.monotonic()
            sys.unraisablehook = self._unraisable
            raise KeyboardInterrupt

    def _unraisable(self, report: Any) -> None:
        """Python drops what is raised while a finalizer runs, and the command would go on."""
        if not (self.received and isinstance(report.exc_value, KeyboardInterrupt)):
            sys.__unraisablehook__(report)
            return
        self._raised = -math.inf
        arguments = threading.main_thread().ident, self.received
        threading.Timer(_AGAIN_SECONDS, signal.pthread_kill, arguments).start()
