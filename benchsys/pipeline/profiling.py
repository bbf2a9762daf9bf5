"""On a worker, after the rounds: profiling one case, or two sides in alternation."""

import contextlib
import logging
import statistics
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from benchsys.kinds.registry import KINDS
from benchsys.pipeline import explaining
from benchsys.pipeline.causes import FEW_TAKES
from benchsys.pipeline.compiling import Subject
from benchsys.pipeline.profile_usage import Profile
from benchsys.spec.causes import Explanation
from benchsys.spec.comparison import BASE, HEAD
from benchsys.spec.result import Result
from benchsys.worker.child import Child, ChildError
from benchsys.worker.phases import Phase
from benchsys.worker.schedules import Timed

if TYPE_CHECKING:
    from benchsys.worker.services import Timing

SHARE = 0.15
"""Of the time of a case's rounds, what its profile may take."""
_MOST_TAKES = 40
_GRACE_SECONDS = 0.25
"""For the first few takes. A large slowdown needs few rounds, so its share may hold no take."""
_PATIENCE_SECONDS = 20.0  # a child that needs this, and as long as all the rounds, hangs
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Side:
    subject: Subject
    result: Result
    timed: Timed

    def seconds(self, metric: str) -> float:
        return statistics.median(self.timed.samples[metric])


def explain(
    sides: Sequence[Side], metrics: Sequence[str], budget: float, rounds_took: float
) -> dict[str, Explanation]:
    """By metric, for a base and a head, or for a head alone. It fails only with its task."""
    head = sides[-1].subject
    if not metrics or (reason := KINDS[head.case.kind].not_profiled):
        return {
            metric: Explanation(notes=(f"there is no profile: {reason}",)) for metric in metrics
        }
    _log.info("profiling %s", head.case.label)
    try:
        with head.slot.phases.during(Phase.PROFILING):
            profiles, traces = _record(sides, metrics, budget, _PATIENCE_SECONDS + rounds_took)
            return {m: _explanation(sides, m, profiles, traces) for m in metrics}
    except CancelledError:
        raise
    except Exception as error:  # whatever it is, the verdict stands
        _log.info("the profile failed", exc_info=not isinstance(error, ChildError))
        note = f"there is no profile, since taking it failed: {str(error) or repr(error)}"
        return dict.fromkeys(metrics, Explanation(notes=(note.partition("\n")[0],)))


def _record(
    sides: Sequence[Side], metrics: Sequence[str], budget: float, patience: float
) -> tuple[list[dict[str, Profile]], list[dict[str, bytes]]]:
    """For each side, by metric. However small the budget, each side's survey is made."""
    slot = sides[-1].subject.slot
    deadline = time.monotonic() + budget
    with contextlib.ExitStack() as stack:
        children = [_started(side.subject, stack, patience) for side in sides]
        start = time.monotonic()
        surveys = [
            child.timed.begin_profile({metric: side.seconds(metric) for metric in metrics})
            for side, child in zip(sides, children, strict=True)
        ]
        profiles = [
            {m: Profile(side.seconds(m), take) for m, take in survey.takes.items()}
            for side, survey in zip(sides, surveys, strict=True)
        ]
        traced = all(survey.traceable for survey in surveys)
        order, lasts = [*zip(children, profiles, strict=True)], (time.monotonic() - start) / 2
        extended = max(deadline, time.monotonic() + _GRACE_SECONDS)
        for done in range(_MOST_TAKES):
            slot.share()
            start = time.monotonic()
            if start + lasts > (extended if done < FEW_TAKES else deadline):
                break
            for child, own in order:
                for metric, take in child.timed.take_profile(traced).items():
                    own[metric].takes.append(take)
            order.reverse()
            lasts = time.monotonic() - start
    return profiles, [survey.traces for survey in surveys]


def _started(subject: Subject, stack: contextlib.ExitStack, patience: float) -> Child["Timing"]:
    """A fresh process even on a card, where a profile must not slow a later case's launches."""
    opened = subject.slot.case_child(subject.timing, subject.case, subject.folder, True, True)
    child = stack.enter_context(opened)
    child.allow(min(patience, subject.slot.settings.timeout))
    child.service.start(0)
    child.service.warm_up()
    return child


def _explanation(
    sides: Sequence[Side],
    metric: str,
    profiles: Sequence[Mapping[str, Profile]],
    traces: Sequence[Mapping[str, bytes]],
) -> Explanation:
    if any(metric not in own for own in profiles):
        return Explanation(notes=(f"there is no profile: {metric} times no call of its own",))
    if len(sides) == 1:
        return replace(explaining.alone(profiles[0][metric]), traces={HEAD: traces[0][metric]})
    base, head = (
        explaining.Side(own[metric], side.result.ran, side.subject.found)
        for side, own in zip(sides, profiles, strict=True)
    )
    before, after = (side.seconds(metric) for side in sides)
    if ratios := sides[1].timed.ratios.get(metric):
        after = before * statistics.median(ratios)
    found = explaining.explain(base, head, after - before)
    return replace(found, traces={BASE: traces[0][metric], HEAD: traces[1][metric]})
