"""What the `check` of a plain benchmark or a command may answer."""

import reprlib
from typing import Any

from benchsys.errors import UsageError
from benchsys.spec.binding import Function

_SEARCHES = frozenset({"match", "fullmatch", "search"})


def accepted(check: Function, answer: Any) -> bool:
    """None is the answer of a check that asserts, but also that of a pattern that is not found."""
    if getattr(answer, "shape", None) == ():  # numpy's and torch's truth values
        answer = answer.item()
    code = getattr(check, "__code__", None)
    searches = code and code.co_name == "<lambda>" and not _SEARCHES.isdisjoint(code.co_names)
    if isinstance(answer, bool) or (answer is None and not searches):
        return answer is not False
    advice = "; put bool() around the search" if searches else ""
    raise UsageError(
        f"a check asserts, or returns True or False: this one gave {reprlib.repr(answer)}{advice}"
    )
