"""The causes of a slowdown, whether they account for it, and what else a reader should know."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from benchsys.measure.profile import KERNEL, OPERATOR, PYTHON, Entry, Line
from benchsys.pipeline.causes import ENOUGH, Change, causes, changes
from benchsys.pipeline.profile_usage import Profile
from benchsys.spec.causes import MOST_CAUSES, Explanation
from benchsys.spec.compilation import NOUNS, Compilation

_WORTH_A_NOTE, _WORTH_A_LINE = 0.1, 0.02
"""Shares of the measured growth."""
_NOTES_OF_A_KIND = 3
_MANY_CALLS = 16
_CALL_SECONDS = 2e-6  # what calling an operator from Python costs at least
_BACK_ENDS = {  # the first that an operator's name, or that of one inside it, matches
    "flash attention": "flash_attention",
    "memory-efficient attention": "efficient_attention",
    "math attention": "attention_math",
    "oneDNN": "mkldnn|onednn",
    "cuDNN": "cudnn",
    "NNPACK": "nnpack_spatial",
    "native": "slow_conv|thnn_|conv_depthwise|native_batch_norm",
}
_LIBRARIES = {"onednn": "oneDNN", "mkl": "MKL", "cublas": "cuBLAS", "cudnn": "cuDNN"}


@dataclass(frozen=True)
class Side:
    profile: Profile
    ran: Sequence[str] = ()
    """The primitives that its check saw."""
    compilation: Compilation = field(default_factory=Compilation)


def explain(base: Side, head: Side, measured: float) -> Explanation:
    """`measured` is the growth of one call in the rounds, in seconds."""
    found = changes(base.profile, head.profile, measured)
    kernels = [change for change in found if change.key.kind == KERNEL]
    if kernels and sum(change.growth for change in kernels) >= (1 - _WORTH_A_NOTE) * measured:
        found = kernels  # the profiler slows the launches, so the card waits more than it did
    scale = max(abs(measured), _WORTH_A_LINE * base.profile.seconds)
    least, worth = _WORTH_A_LINE * scale, _WORTH_A_NOTE * scale
    grown = [cause for cause in causes(found) if cause.growth > least][:MOST_CAUSES]
    net = sum(change.growth for change in found)
    explained = measured <= 0 or (bool(grown) and net >= ENOUGH * measured)
    doubts = [] if explained else [_doubt(net / measured if grown else None)]
    large = sorted((c for c in found if c.growth > worth), key=lambda change: -change.growth)
    groups = (
        _compilation(base.compilation, head.compilation),
        [*_back_ends(large)] or _libraries(base.ran, head.ran),
        _loops(found, worth),
        _copies(large),
        _dtypes(large),
        _replaced(found, worth),
    )
    notes = [note for own in groups for note in [*dict.fromkeys(own)][:_NOTES_OF_A_KIND]]
    return Explanation(causes=(*grown,), notes=(*doubts, *notes), explained=explained)


def alone(profile: Profile) -> Explanation:
    """Where the time of one case goes."""
    found = [cause for cause in causes(changes(Profile(), profile, 0)) if cause.growth]
    return Explanation(causes=(*found[:MOST_CAUSES],), explained=True)


def _doubt(share: float | None) -> str:
    if share is None:
        seen = "no time grew beyond its noise"
    else:
        seen = f"it shows only {share:.0%} of it" if share >= 0.005 else "as much shrank as grew"
    return f"the profile does not explain the change: {seen}"


def _at(line: Line) -> str:
    return f" at {line.file}:{line.number}" if line.file else ""


def _compilation(base: Compilation, head: Compilation) -> Iterator[str]:
    if base.graphs and not head.graphs and not head.problem:
        yield "no longer compiled: torch.compile made no graph"
    for metric, events in head.events.items():
        for event in Counter(events) - Counter(base.events.get(metric, ())):
            yield f"new {NOUNS[metric]} at {event}"


def _back_end(name: str, entry: Entry) -> str:
    names = " ".join([name, *entry.inner])
    return next((word for word, pattern in _BACK_ENDS.items() if re.search(pattern, names)), "")


def _back_ends(large: Sequence[Change]) -> Iterator[str]:
    for change in (change for change in large if change.base.seconds):
        before = _back_end((change.replaces or change.key).name, change.base.entry)
        after = _back_end(change.key.name, change.head.entry)
        if before != after:
            route = f"from {before or 'native'} to {after or 'native'}"
            yield f"the back end of {change.key.name} changed {route}{_at(change.line)}"


def _libraries(base: Sequence[str], head: Sequence[str]) -> Iterator[str]:
    """For a choice that is made within an operator, such as that of a product's library."""
    before, after = ([p for p in ran if p.partition(":")[0] in _LIBRARIES] for ran in (base, head))
    if lost := [primitive for primitive in before if primitive not in after]:
        gained = [primitive for primitive in after if primitive not in before]
        old, new = (_LIBRARIES[own[0].partition(":")[0]] if own else "" for own in (lost, gained))
        route = f"from {old} to {new or 'native'}" if old != new else f"within {old}"
        instead = f", and {gained[0]} does" if gained else ""
        yield f"a back end changed {route}: {lost[0]} no longer runs{instead}"


def _loops(found: Sequence[Change], worth: float) -> Iterator[str]:
    """Where operators are called many times as often as before."""
    repeated = [
        change
        for change in found
        if change.key.kind != PYTHON
        and change.head.entry.calls >= max(_MANY_CALLS, 4 * change.base.entry.calls)
    ]
    more = sum(c.head.entry.calls - c.base.entry.calls for c in repeated)
    if max(sum(change.growth for change in repeated), more * _CALL_SECONDS) > worth:
        kind = (most := max(repeated, key=lambda change: change.growth)).key.kind
        own = [change for change in found if change.key.kind == kind]
        before, after = sum(c.base.entry.calls for c in own), sum(c.head.entry.calls for c in own)
        calls = f"{after:,.0f} {kind} calls in place of {before:,.0f}"
        yield f"{calls}, as from a Python loop{_at(most.line)}"


def _copies(large: Sequence[Change]) -> Iterator[str]:
    """An operator that is new, or called more often, may well copy on the way to its real work."""
    for change in large:
        base, head = change.base.entry, change.head.entry
        whole = sum(head.line_seconds.values())
        copying = sum(head.copies.values()) > whole / 2 and head.calls > base.calls
        for what, seconds in head.copies.items():
            if seconds > whole / 10 and (copying or (base.calls and what not in base.copies)):
                made = f"cast from {what}" if what else "copy"
                yield f"new {made} in {change.key.name} of {change.key.detail}{_at(change.line)}"


def _dtypes(large: Sequence[Change]) -> Iterator[str]:
    for change in large:
        before, after = change.base.entry.dtypes, change.head.entry.dtypes
        if before - after and after - before:
            new, old = (" and ".join(sorted(own)) for own in (after - before, before - after))
            yield f"{change.key.name} now works on {new}, not {old}{_at(change.line)}"


def _replaced(found: Sequence[Change], worth: float) -> Iterator[str]:
    still = {change.key.name for change in found if change.head.seconds}
    for change in sorted(found, key=lambda change: -change.base.seconds):
        old = change.replaces or change.key
        if change.replaces and change.growth > worth and old.name == change.key.name:
            if old.kind == OPERATOR:
                yield f"{old.name} now gets {change.key.detail}, not {old.detail}"
        elif change.replaces and change.head.seconds > worth and old.name != change.key.name:
            yield f"{change.key.name} takes the place of {old.name}, whose time is its base"
        elif change.base.seconds > worth and old.name not in still and old.kind != PYTHON:
            yield f"{old.name} no longer runs"
