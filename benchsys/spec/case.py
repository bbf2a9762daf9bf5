"""A case: one implementation of a job at one point. Plain data, safe for the coordinator."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

ID_LENGTH = 12  # 48 bits: a million cases collide once in 560 runs; 32 bits would a hundred times
IDENTITY = ("kind", "version", "impl", "params", "shapes", "dtype", "device", "threads", "timer")
"""With the job and the hardware class, what must be equal for two times to be comparable."""
FILE = "file"
"""The kind of a case that stands for a job file, or a build, that failed before it gave any."""
IN_SESSION = "pytest"
"""The timer of a test that was timed in a pytest session, and not in rounds of fresh processes."""


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def describe(params: Mapping[str, Any]) -> str:
    """Parameters as `name=value` words."""
    return " ".join(f"{name}={_word(value)}" for name, value in params.items())


def _word(value: Any) -> str:
    if isinstance(value, list) and value and all(type(item) is int for item in value):
        return "x".join(map(str, value)) if len(value) > 1 else f"[{value[0]}]"
    return str(value).replace(", ", ",")


@dataclass(frozen=True, slots=True, kw_only=True)
class Case:
    file: str
    job: str
    impl: str = ""
    kind: str = "kernel"
    version: str = "1"
    former_names: tuple[str, ...] = ()
    params: dict[str, Any] = field(default_factory=dict)
    shapes: list[list[int]] = field(default_factory=list)
    dtype: str = ""
    device: str = "cpu"
    threads: int = 1
    loaders: int = 0
    """Processes that load data meanwhile, on cores of their own if the node has them."""
    timer: str = "wall"
    baseline: str = ""
    choices: tuple[int, ...] | None = None
    """For a drawn case, the draws that rebuild it. Such a case is not timed."""
    drawn_sizes: tuple[str, ...] = ()
    """For a case drawn near the grid, the parameters that hold its sizes. They may be refused."""
    known: str = ""
    """The reason of the known-defect mark that covers this case."""
    accepted: str = ""
    """The reason of a mark that accepts imprecision only."""
    directions: tuple[tuple[str, str], ...] = ()
    """Which way is better, for the job's own metrics."""
    threshold: float | None = None
    """The job's own smallest change that counts."""
    skip: str = ""
    error: str = ""

    @property
    def id(self) -> str:
        """The same on every machine and for every seed. A drawn case's id holds its draws."""
        family = (self.job, self.version, self.impl, self.dtype, self.device, self.threads)
        if self.choices is None:
            return fingerprint(*family, self.params)[:ID_LENGTH]
        return f"{fingerprint(*family)[:ID_LENGTH]}-{'.'.join(map(str, self.choices))}"

    @property
    def point(self) -> str:
        """Equal for the cases that share inputs and an oracle, and are timed side by side."""
        shared = (self.job, self.params, self.dtype, self.device, self.threads)
        return fingerprint(*shared, self.choices is None)[:32]

    @property
    def label(self) -> str:
        """The words that name the case for people, and that `-k` searches."""
        threads = f"threads={self.threads}" if self.threads > 1 else ""
        words = (self.job, self.impl, self.dtype, describe(self.params), threads)
        return " ".join(filter(None, words))

    @property
    def is_file(self) -> bool:
        return self.kind == FILE

    def refusal(self, who: str, why: str) -> str:
        """The message for drawn sizes that were refused."""
        return f"{who} refuses {describe({n: self.params[n] for n in self.drawn_sizes})}: {why}"

    def unmarked(self) -> "Case":
        """For a failure that is not the implementation's, and that its marks must not excuse."""
        return replace(self, known="", accepted="")


def choices_in(case_id: str) -> tuple[int, ...] | None:
    """The draws in a drawn case's id; None for any other id."""
    _, dash, tail = case_id.partition("-")
    numbers = tail.split(".") if tail else []
    return tuple(map(int, numbers)) if dash and all(map(str.isdecimal, numbers)) else None
