"""Checking a case after calls on other shapes, which finds a plan kept from an earlier one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from benchsys.spec.case import Case, describe
from benchsys.spec.result import OF_OFF_ELEMENTS, Result, Status
from benchsys.worker.calls import InChild
from benchsys.worker.child import ChildError
from benchsys.worker.phases import Phase
from benchsys.worker.slot import Slot

if TYPE_CHECKING:
    from benchsys.kinds.kernel import services
else:
    services = InChild("benchsys.kinds.kernel.services")

AFTER_OTHERS = "after other shapes"
"""In the `step` of a failure that needs them."""
_OTHER_SECONDS = 120.0  # enough to compile; a shape that hangs costs every case of its job this


@dataclass(frozen=True)
class _Outcome:
    earlier: Sequence[Case]
    """The shapes that were called without trouble."""
    own: Result | None = None
    """Of the call on the case's own shape, if it came to that."""
    notes: tuple[str, ...] = ()

    @property
    def failed(self) -> bool:
        return self.own is not None and self.own.status.failed

    def worse_than(self, main: Result) -> bool:
        """An exception is a clear refusal, and no failure."""
        harmless = Status.PASS, Status.ERROR, main.status
        return self.own is not None and self.own.status not in harmless


def checked(
    slot: Slot,
    case: Case,
    others: Sequence[Case],
    folder: Path,
    main_check: Callable[[], tuple[Result, str]],
) -> Result:
    """`main_check` gives its result, and a note if it failed only in a child with a past."""
    # In a child that is kept, the main check would make this shape the first.
    early = _outcome(slot, case, others, folder) if others and slot.keeps_children else None
    result, note = main_check()
    if note and not (early and early.failed):  # or the other shapes explain it
        result = replace(result, notes=(*result.notes, note), caveats=(*result.caveats, note))
    if not (others and result.status.timed):
        return result
    if early and slot.card and early.worse_than(result):
        slot.card.end_idle("a failure after other shapes is to be confirmed")
        found = _outcome(slot, case, early.earlier, folder)
        notes = early.notes + found.notes
        if found.worse_than(result):
            slot.card.end_idle("it keeps something of an earlier shape")
        else:
            notes += (f"it failed once after {_named(early.earlier)}, and not in a fresh process",)
        return _merged(result, replace(found, notes=notes))
    return _merged(result, early or _outcome(slot, case, others, folder))


def _merged(main: Result, outcome: _Outcome) -> Result:
    main = replace(main, notes=main.notes + outcome.notes)
    if (own := outcome.own) is None:
        return main
    kind = own.step[0] if own.step else "normal"
    step = f"{kind} input, after {_named(outcome.earlier)} in the same process"
    main = replace(main, tried=(*main.tried, step))
    if own.status is Status.ERROR:
        refusal = f"it refuses this shape after {_named(outcome.earlier)}: {_headline(own.message)}"
        return replace(main, notes=(*main.notes, refusal))
    if not outcome.worse_than(main):
        return main
    headline, newline, frames = own.message.partition("\n")
    message = f"{headline}; on {step}{newline}{frames}"
    if own.status is Status.WRONG:
        notes = (OF_OFF_ELEMENTS,) if own.metrics else ()
        main = replace(main, metrics=own.metrics, notes=main.notes + notes)
    return replace(main, status=own.status, message=message, log=own.log, step=(kind, AFTER_OTHERS))


def _outcome(slot: Slot, case: Case, others: Sequence[Case], folder: Path) -> _Outcome:
    """After trouble on another shape it starts again without that one."""
    notes: tuple[str, ...] = ()
    while others:
        found = _attempt(slot, case, others, folder)
        notes += found.notes
        if len(found.earlier) == len(others):
            return replace(found, notes=notes)
        others = found.earlier or others[1:]
    return _Outcome((), notes=notes)


def _attempt(slot: Slot, case: Case, others: Sequence[Case], folder: Path) -> _Outcome:
    called, trouble = list[Case](), ""
    try:
        with (
            slot.case_child(services.AfterOtherShapes, case, folder) as child,
            slot.phases.during(Phase.CHECKING),
        ):
            for other in others:
                child.allow(min(slot.settings.timeout, _OTHER_SECONDS))
                if trouble := child.service.call_other(other):
                    break
                called.append(other)
            else:
                child.allow(slot.settings.timeout)
                own = replace(child.service.call_own(), log=child.log)
            if child.service.wrote_astray():
                child.unsound = "the case wrote outside its tensors"
            if not trouble:
                return _Outcome(called, own)
    except ChildError as error:
        if len(called) == len(others) and error.failure.status in (Status.CRASH, Status.TIMEOUT):
            return _Outcome(called, error.failure.of(case))
        trouble = trouble or str(error)
    failed = others[len(called) :][:1]
    place = f"{_named(failed)}, which failed" if failed else "other shapes"
    return _Outcome(called, notes=(f"not tried after {place}: {_headline(trouble)}",))


def _named(cases: Sequence[Case]) -> str:
    calls = "a call" if len(cases) == 1 else "calls"
    return f"{calls} with {' and with '.join(describe(case.params) for case in cases)}"


def _headline(message: str) -> str:
    return message.partition("\n")[0]
