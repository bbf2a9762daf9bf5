"""One implementation in one process: its set-up, its calls, and the verdict on a result."""

import contextlib
import functools
import gc
import reprlib
from collections.abc import Mapping
from typing import Any

from benchsys.errors import UsageError
from benchsys.kinds.answers import accepted
from benchsys.kinds.plain.arguments import answer, binder, with_input
from benchsys.kinds.plain.finishing import entered, resolved
from benchsys.kinds.plain.job import Benchmark, PlainImpl
from benchsys.kinds.seeding import seed_generators
from benchsys.measure.clocks import Call
from benchsys.spec.tracebacks import explain


class Subject:
    def __init__(self, job: Benchmark, impl: PlainImpl, values: Mapping[str, Any]) -> None:
        self.job, self._impl, self._values = job, impl, values
        self.fresh = job.fresh_for(impl)
        self._process, self._call = contextlib.ExitStack(), contextlib.ExitStack()
        self._binder = functools.cache(lambda given: binder(impl.function, given, values))
        self.made: Any = None
        """What the set-up gave."""
        self.input: Any = None
        """What the latest call was given."""

    def set_up(self) -> None:
        seed_generators()
        if setup := self._impl.setup or self.job.setup:
            self.made = entered(setup, with_input(setup, None, self._values), self._process)
        self.input = self.made
        if self.fresh:
            self._renew = with_input(self.fresh, self.made, self._values)
        else:
            self._same = with_input(self._impl.function, self.made, self._values)
        gc.freeze()  # a collection's cost is then the call's own, whatever else was imported

    def prepare(self) -> Call:
        """The next call. If `fresh` returns None, it has reset the set-up's value in place."""
        if not self.fresh:
            return self._same
        self._call.close()
        self.input = None
        renewed = entered(self.fresh, self._renew, self._call)
        self.input = self.made if renewed is None else renewed
        return self._binder(self.input is not None)(self.input)

    def tear_down(self) -> None:
        with self._process:
            self._call.close()

    def fault(self, result: Any) -> str:
        """What the job's check finds wrong with the latest call's result, if anything."""
        if self.job.check is None:
            return ""
        try:
            verdict = resolved(answer(self.job.check, (result,), self.input, self._values))
        except AssertionError as error:
            return f"{explain(error)}; it returned {reprlib.repr(result)}"
        except Exception as error:
            raise UsageError(
                f"the check could not judge {reprlib.repr(result)}: {explain(error)}"
            ) from None
        return "" if accepted(self.job.check, verdict) else f"it returned {reprlib.repr(result)}"

    def amount(self, name: str) -> float | None:
        """The job's `items` or `bytes` for one call."""
        if (amount := getattr(self.job, name)) is None:
            return None
        amount = answer(amount, (), self.input, self._values) if callable(amount) else amount
        if not (hasattr(amount, "__float__") and 0 <= float(amount) < float("inf")):
            raise UsageError(f"{name} is a count for one call, not {reprlib.repr(amount)}")
        return float(amount)
