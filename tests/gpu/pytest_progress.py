"""A pytest plug-in that logs each outcome at once, so that a test which hangs hides no other."""

import sys


def _log(text):
    print(text, file=sys.__stderr__, flush=True)


def pytest_runtest_logstart(nodeid):
    _log(f"starting {nodeid}")


def pytest_runtest_logreport(report):
    if report.when == "call" or not report.passed:
        _log(f"test {report.outcome}: {report.head_line} ({report.duration:.0f} s)")
    if report.failed:
        _log(report.longreprtext)


def pytest_collectreport(report):
    if report.failed:
        _log(report.longreprtext)
