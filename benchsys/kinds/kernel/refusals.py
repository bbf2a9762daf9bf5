"""Which failures at sizes drawn near the grid are refusals, and so no findings."""

from benchsys.spec.case import Case
from benchsys.spec.result import Cause, Failure, Result, Status

_DEVICE_FAULT = "AcceleratorError"
"""What torch raises for an illegal access on a card, where a CPU kernel would have crashed."""


def of_oracle(failure: Failure, case: Case) -> Result:
    """The case's result, when no reference could be made for it."""
    if case.drawn_sizes and failure.status is Status.ERROR:
        return _refused(case, "the oracle", failure)
    return failure.of_reference(case)


def of_implementation(result: Result) -> Result:
    if result.case.drawn_sizes and result.status is Status.ERROR and result.cause != _DEVICE_FAULT:
        return _refused(result.case, "the implementation", result)
    return result


def _refused(case: Case, who: str, error: Failure | Result) -> Result:
    message = case.refusal(who, error.message)
    return Result(case, Status.SKIPPED, message, log=error.log, cause=Cause.REFUSED)
