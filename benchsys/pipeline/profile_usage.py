"""From the takes of a profile to the time of each operator, kernel and function in one call."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from benchsys.measure.profile import KERNEL, OUTSIDE, Entry, Key, Take

_RECORDING_SECONDS = 0.5e-6, 5e-6
"""The least and the most that recording one operator is taken to cost."""
_LEAST_SCALE = 0.7  # any more excess is that of other programs, and is not spread evenly
_VARYING = "of varying shapes"


@dataclass
class Profile:
    """One side's, for one metric."""

    seconds: float = 0.0
    """Of one call in the rounds, where nothing was recorded."""
    survey: Take = field(default_factory=dict)
    takes: list[Take] = field(default_factory=list)


@dataclass(frozen=True)
class Usage:
    """Of one key on one side, in a call."""

    seconds: float = 0.0
    spread: float = 0.0
    """About one standard deviation of its undisturbed takes."""
    entry: Entry = field(default_factory=Entry)


def usages(base: Profile, head: Profile) -> list[dict[Key, Usage]]:
    varying = _varying(base) | _varying(head)
    sides = _unrecorded([_usages(s, varying) for s in (base, head)], base.seconds + head.seconds)
    return [_within(own, side) for own, side in zip(sides, (base, head), strict=True)]


def _within(own: dict[Key, Usage], side: Profile) -> dict[Key, Usage]:
    """A part that took far longer than the whole call was traced, or interrupted."""
    return {
        key: replace(usage, seconds=side.seconds) if usage.seconds > 2 * side.seconds else usage
        for key, usage in own.items()
    }


def _varying(side: Profile) -> set[tuple[str, str]]:
    """The operators and kernels whose shapes depend on the data, or on the call."""
    takes = side.survey, *side.takes
    seen = Counter(key for take in takes for key, e in take.items() if e.calls and not e.sampled)
    return {key[:2] for key, count in seen.items() if count < len(takes)}


def _usages(side: Profile, varying: set[tuple[str, str]]) -> dict[Key, Usage]:
    survey, *takes = (_merged(take, varying) for take in (side.survey, *side.takes))
    takes, found = takes or [survey], {}
    for key in {key: None for take in takes for key in take if take[key].calls}:
        times = [take[key].seconds if key in take else 0.0 for take in takes]
        found[key] = Usage(*_undisturbed(times), survey.get(key, Entry()))
    return found | _sampled(survey, takes)


def _undisturbed(times: Sequence[float]) -> tuple[float, float]:
    """A time and its spread. Other programs only ever add to it, and may do so in most takes."""
    ordered = sorted(times)
    low = ordered[len(ordered) // 10]
    return low, ordered[min(len(ordered) // 3 + 1, len(ordered) - 1)] - low


def _sampled(survey: Take, takes: Sequence[Take]) -> dict[Key, Usage]:
    """The total is exact in each take. The shares are not, and err either way."""
    first, *later = ({k: e for k, e in t.items() if e.sampled} for t in (survey, *takes))
    total, spread = _undisturbed([sum(e.seconds for e in take.values()) for take in later])
    seen = [take for take in later if OUTSIDE not in take] or [first]
    totals, found = [sum(e.seconds for e in take.values()) or 1 for take in seen], {}
    for key in {key: None for take in seen for key in take}:
        entries = [take.get(key, Entry()) for take in seen]
        shares = [entry.seconds / whole for entry, whole in zip(entries, totals, strict=True)]
        share = statistics.fmean(shares)
        entry = replace(survey.get(key, Entry()), line_seconds=_summed(entries).line_seconds)
        noise = share * spread + total * statistics.pstdev(shares) / 2
        found[key] = Usage(share * total, noise, replace(entry, sampled=True))
    return found


def _unrecorded(sides: list[dict[Key, Usage]], seconds: float) -> list[dict[Key, Usage]]:
    """Without the profiler's overhead: what both sides took beyond the `seconds` of their rounds.

    It is charged by the operators recorded, and the rest in proportion, at one rate for both.
    """
    every = [(key, usage) for side in sides for key, usage in side.items()]
    excess = sum(usage.seconds for _, usage in every) - seconds
    least, most = _RECORDING_SECONDS
    each = min(max(excess / (sum(usage.entry.recorded for _, usage in every) or 1), least), most)

    def left(usage: Usage) -> float:
        return max(usage.seconds - each * usage.entry.recorded, usage.seconds / 10)

    on_card = any(key.kind == KERNEL for key, _ in every)  # a card's own times are undisturbed
    fitting = seconds / (sum(left(usage) for _, usage in every) or 1)
    scale = 1 if on_card else min(max(fitting, _LEAST_SCALE), 1)
    return [
        {
            key: Usage(scale * left(usage), scale * usage.spread, usage.entry)
            for key, usage in side.items()
        }
        for side in sides
    ]


def _merged(take: Take, varying: set[tuple[str, str]]) -> Take:
    groups = defaultdict[Key, list[Entry]](list)
    for key, entry in take.items():
        groups[key._replace(detail=_VARYING) if key[:2] in varying else key].append(entry)
    return {key: own[0] if len(own) == 1 else _summed(own) for key, own in groups.items()}


def _summed(entries: Sequence[Entry]) -> Entry:
    total = Entry(sum(e.seconds for e in entries), sum(e.calls for e in entries))
    total.sampled = any(entry.sampled for entry in entries)
    total.recorded = sum(entry.recorded for entry in entries)
    for entry in entries:
        total.dtypes |= entry.dtypes
        for name in ("line_seconds", "line_calls", "inner", "copies"):
            sums = getattr(total, name)
            for key, value in getattr(entry, name).items():
                sums[key] = sums.get(key, 0) + value
    return total
