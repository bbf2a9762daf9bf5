"""`-k` expressions: words that a case's label must hold, joined by and, or, not and brackets."""

import re
from collections import deque
from collections.abc import Callable, Iterable

from benchsys.devices.registry import DEVICES
from benchsys.errors import UsageError
from benchsys.spec.case import Case

Matcher = Callable[[Case], bool]


def any_of(expressions: Iterable[str]) -> Matcher:
    """No expression at all selects everything."""
    matchers = [matcher(expression) for expression in expressions]
    return lambda case: not matchers or any(matches(case) for matches in matchers)


def is_id(text: str) -> bool:
    """Whether it could be a case's id, or enough of the start of one."""
    return bool(re.fullmatch(r"[0-9a-f]{6,12}", text))


def matcher(expression: str) -> Matcher:
    tokens = deque(re.findall(r"[()]|[^\s()]+", expression))
    if not tokens:
        return lambda case: True
    try:
        match = _alternatives(tokens)
        if not tokens:
            return match
    except (IndexError, RecursionError):
        pass
    raise UsageError(f'cannot read -k {expression!r}; an example: -k "conv2d and not bfloat16"')


def _alternatives(tokens: deque[str]) -> Matcher:
    parts = [_all_of(tokens)]
    while tokens and tokens[0] == "or":
        tokens.popleft()
        parts.append(_all_of(tokens))
    return lambda case: any(part(case) for part in parts)


def _all_of(tokens: deque[str]) -> Matcher:
    parts = [_term(tokens)]
    while tokens and tokens[0] not in ("or", ")"):
        if tokens[0] == "and":
            tokens.popleft()
        parts.append(_term(tokens))
    return lambda case: all(part(case) for part in parts)


def _term(tokens: deque[str]) -> Matcher:
    token = tokens.popleft()
    if token in ("and", "or", ")"):
        raise IndexError(token)
    if token == "not":
        inner = _term(tokens)
        return lambda case: not inner(case)
    if token == "(":
        inner = _alternatives(tokens)
        tokens.popleft()
        return inner
    word = token.lower()
    if word in ("float16", *DEVICES.all()):  # float16 must not select bfloat16
        return lambda case: word in (case.dtype, case.device) or word in _words(case)
    return lambda case: word in case.label.lower() or word == case.id


def _words(case: Case) -> list[str]:
    return re.split(r"[\W_]+", case.label.lower())
