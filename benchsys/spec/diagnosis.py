"""How well a node can tell two timings apart."""

from dataclasses import dataclass
from typing import Any

from benchsys.spec.comparison import Verdict


@dataclass(frozen=True)
class Trial:
    workload: str
    injected: float
    """The true slowdown; 0 compares the code with itself."""
    verdict: Verdict
    ratio: float
    low: float | None
    high: float | None
    rounds: int

    @property
    def false_alarm(self) -> bool:
        return not self.injected and self.verdict in (Verdict.SLOWER, Verdict.FASTER)


@dataclass(frozen=True)
class Diagnosis:
    node: str
    hardware: str
    trials: list[Trial]
    conditions: dict[str, Any]

    @property
    def workloads(self) -> list[str]:
        return sorted({trial.workload for trial in self.trials})

    def resolution(self, workload: str = "compute") -> float | None:
        """The smallest slowdown that was caught with every larger one, above any false alarm."""
        own = sorted((t for t in self.trials if t.workload == workload), key=lambda t: -t.injected)
        floor = max((2 * abs(t.ratio - 1) for t in own if t.false_alarm), default=0.0)
        smallest = None
        for trial in own:
            if trial.injected <= floor or trial.verdict is not Verdict.SLOWER:
                break
            smallest = trial.injected
        return smallest
