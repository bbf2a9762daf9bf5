"""Parts of sentences that several layers say."""

from collections.abc import Iterable


def listed(names: Iterable[str], most: int | None = 4, between: str = ", ") -> str:
    """Like `a, b and 3 more`."""
    every = list(names)
    left = len(every) - len(every[:most])
    return between.join(every[:most]) + (f" and {left:,} more" if left else "")
