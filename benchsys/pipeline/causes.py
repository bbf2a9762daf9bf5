"""From the takes of two sides to what grew between them."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from benchsys.measure.profile import KERNEL, PYTHON, Entry, Key, Line
from benchsys.pipeline.profile_usage import Profile, Usage, usages
from benchsys.spec.causes import Cause, CauseKind

ENOUGH = 0.5
"""The share of the measured growth that explains it."""
_CLEAR, _LIKELY = 3.5, 1.2
"""Three standard errors of a difference of low quantiles, and one, in the two sides' spreads."""
FEW_TAKES = 4
"""With fewer, a profile's noise is unknown."""
_PROCESS_BIAS, _LARGE_BIAS = 0.03, 0.25
"""By how much equal calls differ between two processes: usually, and with unlucky addresses."""
_EVEN_SWAP = 1.5
_FAMILIES = re.compile(r"attention|conv|mm$|^cpp_fused|^triton_")


@dataclass(frozen=True)
class Change:
    key: Key
    base: Usage
    head: Usage
    replaces: Key | None = None
    """The base's key, where it is another."""

    @property
    def growth(self) -> float:
        return self.head.seconds - self.base.seconds

    @property
    def altered(self) -> bool:
        """Whether the head does other work here, and not just the same work in another time."""

        def work(entry: Entry) -> object:
            return entry.calls, entry.dtypes, {*entry.inner}

        return bool(self.replaces) or work(self.base.entry) != work(self.head.entry)

    @property
    def line(self) -> Line:
        """That with the most new calls, or else time. Lines move, so their text identifies them."""
        calls, seconds = Counter[str](), defaultdict[str, float](float)
        for sign, entry in ((1, self.head.entry), (-1, self.base.entry)):
            for line, spent in entry.line_seconds.items():
                calls[line.code] += sign * entry.line_calls[line] * (self.key.kind != PYTHON)
                seconds[line.code] += sign * spent
        own = self.head.entry.line_seconds
        return max(own, key=lambda x: (calls[x.code] > 0, seconds[x.code], own[x]), default=Line())


def changes(base: Profile, head: Profile, measured: float) -> list[Change]:
    """Noise is taken out: such a change has no growth. `measured` is the rounds' growth."""
    before, after = usages(base, head)
    raw = [Change(key, before.get(key, Usage()), after.get(key, Usage())) for key in before | after]
    raw = _with_moved_python(_with_replacements(raw))
    takes = min(len(base.takes), len(head.takes))
    usual = _PROCESS_BIAS if takes >= FEW_TAKES else _LARGE_BIAS

    def steadied(altered: tuple[float, float], others: tuple[float, float]) -> list[Change]:
        return [_steadied(c, takes, *(altered if c.altered else others)) for c in raw]

    # The rounds have shown that something grew. The likeliest account that is enough is taken.
    accounts = [
        steadied((_CLEAR, usual), (_CLEAR, _LARGE_BIAS)),
        steadied((_LIKELY, usual), (_CLEAR, usual)),
        steadied((_LIKELY, usual), (_LIKELY, usual)),
    ]
    enough = (own for own in accounts if sum(c.growth for c in own) >= ENOUGH * measured)
    return next(enough, accounts[1])


def causes(found: Iterable[Change]) -> list[Cause]:
    """One for each name, the largest growth first."""
    named = defaultdict[tuple[str, ...], list[Change]](list)
    for change in found:
        named[change.key if change.key.kind == PYTHON else change.key[:2]].append(change)
    return sorted(map(_cause, named.values()), key=lambda cause: -cause.growth)


def _cause(own: Sequence[Change]) -> Cause:
    most = max(own, key=lambda change: change.growth)
    line = most.line
    return Cause(
        name=most.key.name,
        kind=CauseKind(most.key.kind),
        base_seconds=sum(change.base.seconds for change in own),
        head_seconds=sum(change.head.seconds for change in own),
        base_calls=round(sum(change.base.entry.calls for change in own), 2),
        head_calls=round(sum(change.head.entry.calls for change in own), 2),
        shapes="" if most.key.kind == PYTHON else most.key.detail,
        line=f"{line.file}:{line.number}" if line.file else "",
        code=line.code,
    )


def _with_replacements(found: list[Change]) -> list[Change]:
    """What merely has a new name or new shapes is set against what it was."""
    gone = [change for change in found if change.base.seconds and not change.head.seconds]
    new = [change for change in found if change.head.seconds and not change.base.seconds]
    paired = {change.key: change for change in found}
    for old in sorted(gone, key=lambda change: change.growth)[:50]:
        fits = [(fit, change.key) for change in new if (fit := _fit(old, change))]
        if fits:
            key = max(fits)[1]
            paired[key] = Change(key, paired.pop(old.key).base, paired[key].head, old.key)
            new = [change for change in new if change.key != key]
    return [*paired.values()]


def _with_moved_python(found: list[Change]) -> list[Change]:
    """Python's time passes to new functions when code is moved into them, or wrapped in them."""
    python = [change for change in found if change.key.kind == PYTHON]
    gone = {c.key: c.base.seconds for c in python if not c.head.seconds}
    new = {c.key: c.head.seconds for c in python if not c.base.seconds}
    if not (moved := min(sum(gone.values()), sum(new.values()))):
        return found
    bases = {key: own * (1 - moved / sum(gone.values())) for key, own in gone.items()}
    bases |= {key: own * moved / sum(new.values()) for key, own in new.items()}
    return [
        replace(c, base=replace(c.base, seconds=bases[c.key])) if c.key in bases else c
        for c in found
    ]


def _fit(old: Change, new: Change) -> tuple[bool, bool, float] | None:
    if old.key.kind != new.key.kind or new.key.kind == PYTHON:
        return None
    distance = abs(math.log(new.head.seconds / old.base.seconds))
    named = old.key.name == new.key.name
    alike = _family(old.key, old.base.entry) == _family(new.key, new.head.entry)
    return (named, alike, -distance) if named or alike or distance < math.log(_EVEN_SWAP) else None


def _family(key: Key, entry: Entry) -> str:
    """Equal for `aten::linear` and `aten::matmul`, say, which both come down to a product."""
    names = [key.name] if key.kind == KERNEL else [key.name, *entry.inner]
    return next((found[0] for name in names if (found := _FAMILIES.search(name))), key.name)


def _steadied(change: Change, takes: int, errors: float, bias: float) -> Change:
    """A difference that noise could have made gives way to the one that the calls suggest."""
    base, head = change.base, change.head
    noise = errors * (base.spread + head.spread) / math.sqrt(takes or 1)
    if not (base.seconds and head.seconds) or abs(change.growth) > max(noise, bias * base.seconds):
        return change
    counted = not (base.entry.sampled or change.replaces) and base.entry.calls
    factor = head.entry.calls / base.entry.calls if counted else 1
    return replace(change, head=replace(head, seconds=base.seconds * factor))
