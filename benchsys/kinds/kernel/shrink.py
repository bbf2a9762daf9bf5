"""Making a failing case small, by lowering the draws that its sampler made."""

from collections.abc import Callable, Iterator

Choices = tuple[int, ...]
MAX_ATTEMPTS = 150


def shrink(choices: Choices, fails: Callable[[Choices], Choices | None]) -> Choices:
    """The smallest draws found that still fail.

    `fails` returns the draws that the sampler really used if the case fails, and otherwise None.
    """
    seen = {choices}

    def attempt(candidate: Choices) -> bool:
        nonlocal choices
        if candidate in seen or len(seen) > MAX_ATTEMPTS:
            return False
        seen.add(candidate)
        used = fails(candidate)
        if used is None or (len(used), used) >= (len(choices), choices):
            return False
        choices = used
        return True

    before = None
    while before != choices:
        before = choices
        for position in range(len(choices)):
            while position < len(choices) and any(map(attempt, _lowered(choices, position))):
                pass
    return choices


def _lowered(choices: Choices, position: int) -> Iterator[Choices]:
    """Zero first, then ever smaller steps down. A step of 2 keeps a parity that may matter."""
    value = choices[position]
    steps = [value >> shift for shift in range(min(value.bit_length(), 4))]
    for step in dict.fromkeys([*steps, 2, 1]):
        if 0 < step <= value:
            yield (*choices[:position], value - step, *choices[position + 1 :])
    if value:  # it may be a length, and the next draw one of the items
        yield (*choices[:position], value - 1, *choices[position + 2 :])
