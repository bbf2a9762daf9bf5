"""The random source that samplers draw from.

It records each draw as a whole number. Replaying smaller numbers gives a simpler case that the
sampler itself built, so shrinking never leaves the parameters that a job allows.
"""

import hashlib
import random
from collections.abc import Sequence

_STEPS = 1024  # random() is a multiple of 1/1024, which keeps case ids short


def derive_seed(*parts: object) -> int:
    """A 63-bit seed that depends on the parts alone, in any process."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:8]) >> 1


class Draws(random.Random):
    """Fresh draws from a seed, or a replay of recorded choices followed by zeros."""

    def __init__(self, source: int | Sequence[int]) -> None:
        super().__init__()
        self._fresh = random.Random(source) if isinstance(source, int) else None
        self._replay = iter(() if isinstance(source, int) else source)
        self.made: list[int] = []

    def _randbelow(self, n: int) -> int:  # randint, choice, sample and shuffle end here
        if len(self.made) >= 10_000:  # a rejection loop that zeros never satisfy
            raise OverflowError("the sampler made more than 10,000 draws for one case")
        choice = self._fresh.randrange(n) if self._fresh else min(next(self._replay, 0), n - 1)
        self.made.append(choice)
        return choice

    def random(self) -> float:
        return self._randbelow(_STEPS) / _STEPS

    def getrandbits(self, k: int) -> int:
        return self._randbelow(1 << k)
