"""Dividing the time of recorded calls among kernels, operators and Python, each moment once."""

import bisect
import re
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TypeVar

from benchsys.measure import profile_tree
from benchsys.measure.profile import (
    KERNEL,
    OPERATOR,
    OUTSIDE,
    PYTHON,
    Entry,
    Gaps,
    Interval,
    Key,
    Line,
    Span,
    Take,
)
from benchsys.measure.profile_python import Stretch, Watcher, fused_kernel, line_of
from benchsys.measure.profile_tree import Operator

K = TypeVar("K")
_SERIAL = re.compile(r"(?<=\w)_\d+$")


class Recording:
    """On a card, the host's time counts only while the card stands idle."""

    def __init__(self, spans: Sequence[Span], watcher: Watcher) -> None:
        self.host = [span for span in spans if not span.launched]
        self.kernels = sorted((span for span in spans if span.launched), key=lambda s: s.launched)
        self.stretches, self._entered = watcher.stretches, watcher.entered
        self.operators = profile_tree.operators(self.host)
        self.pauses = [(stretch.end, stretch.resumed) for stretch in self.stretches]
        busy = [*self.pauses, *((kernel.start, kernel.end) for kernel in self.kernels)]
        self._idle = Gaps(busy)
        self._python = Gaps([*busy, *((op.span.start, op.span.end) for op in self.operators)])
        self._ends = [stretch.end for stretch in self.stretches]
        self._starts = [op.span.start for op in self.operators]
        self._made = {
            span.sequence: span
            for op in self.operators
            if op.node < 0
            for span in (op.span, *op.inner)
        }

    def take(self, calls: Sequence[Sequence[Interval]], divisor: int, detailed: bool) -> Take:
        """Each call is given as the intervals that count. A time is the median over the calls."""
        take: Take = defaultdict(Entry)
        times, python = defaultdict[Key, list[float]](list), []
        share = 1e-9 / divisor
        for intervals in calls:
            own, outside = defaultdict[Key, float](float), 0.0
            for start, end in intervals:
                outside += self._python.between(start, end)
                for key, spent, op, moment in self._listed(start, end):
                    own[key] += spent * share
                    take[key].calls += 1 / divisor / len(calls)
                    if detailed:
                        self._describe(take, key, spent, op, moment, share)
            python.append(outside * share)
            for key, seconds in own.items():
                times[key].append(seconds)
        for key, each in times.items():
            take[key].seconds = statistics.median(each + [0.0] * (len(calls) - len(each)))
        every = [interval for intervals in calls for interval in intervals]
        self._add_python(take, every, statistics.median(python))
        if detailed:
            self._count_python(take, every, 1 / divisor)
        return dict(take)

    def _listed(self, start: int, end: int) -> Iterator[tuple[Key, float, Operator | None, int]]:
        """Each with its nanoseconds, its operator, and a moment at which its line was running."""
        first, last = (bisect.bisect_left(self._starts, moment) for moment in (start, end))
        for op in self.operators[first:last]:
            spent = self._idle.between(op.span.start, op.span.end)
            spent -= sum(self._idle.between(span.start, span.end) for span in op.apart)
            middle = (op.span.start + op.span.end) // 2
            yield Key(OPERATOR, op.name, op.shapes), spent, op, middle
        for kernel in self.kernels:
            if start <= kernel.launched < end:
                name, by = _SERIAL.sub("", kernel.name), self._operator_at(kernel.launched)
                key = Key(KERNEL, f"{by.name} ({name})" if by else name, by.shapes if by else "")
                yield key, kernel.end - kernel.start, by, kernel.launched

    def _operator_at(self, moment: int) -> Operator | None:
        last = bisect.bisect(self._starts, moment)
        return next((op for op in self.operators[last - 1 : last] if moment <= op.span.end), None)

    def _describe(
        self, take: Take, key: Key, spent: float, op: Operator | None, moment: int, share: float
    ) -> None:
        entry, line = take[key], self.line_at(moment)
        if op and key.kind == OPERATOR:  # an operator is recorded before its own time begins
            entry.recorded += len(op.inner) * share * 1e9
            take[_function(line)].recorded += share * 1e9
        if op and op.node >= 0 and (made := self._made.get(op.node)) and "::" not in op.name:
            line = self.line_at((made.start + made.end) // 2)
        _add(entry.line_seconds, line, spent * share)
        entry.line_calls[line] += 1
        if op:
            entry.dtypes.update(dtype for _, dtype in op.inputs)
            for span in op.inner:
                _add(entry.inner, span.name, (span.end - span.start) * share)
            for conversion, span in op.copies:
                _add(entry.copies, conversion, (span.end - span.start) * share)

    def line_at(self, moment: int) -> Line:
        position = bisect.bisect(self._ends, moment)
        return line_of(self.stretches[position].place) if position < len(self._ends) else Line()

    def _add_python(self, take: Take, intervals: list[Interval], total: float) -> None:
        """The total is known exactly, and the stretches tell each function's share of it."""
        weights = defaultdict[tuple[Key, Line], float](float)
        for start, end in intervals:
            first, last = (bisect.bisect(self._ends, moment) for moment in (start, end))
            for stretch in self.stretches[first : last + 1]:
                if stretch.place or stretch.generated:
                    weights[_key_of(stretch)] += self._weight(stretch, start, end)
        weights = weights if any(weights.values()) else defaultdict(float, {(OUTSIDE, Line()): 1})
        known = sum(weights.values())
        for (key, line), weight in weights.items():
            take[key].sampled = True
            take[key].seconds += (seconds := total * weight / known)
            _add(take[key].line_seconds, line, seconds)

    def _count_python(self, take: Take, intervals: Sequence[Interval], each: float) -> None:
        """The calls of functions and of Inductor's kernels, and the regions that were recorded."""
        for start, end in intervals:
            called = [_function(line_of((c, 0))) for at, c in self._entered if start <= at < end]
            fused = (s for s in self.stretches if s.generated and start <= s.start < end)
            called += [key for key, _ in map(_key_of, fused) if key.kind == OPERATOR]
            for key in filter(take.__contains__, called):
                take[key].calls += each
            for span in self.host:
                if start <= span.start < end and self._python.between(span.start, span.end):
                    take[_function(self.line_at(span.start))].recorded += each

    def _weight(self, stretch: Stretch, start: int, end: int) -> int:
        if stretch.start >= end:
            return 0
        weight = self._python.between(max(stretch.start, start), min(stretch.end, end))
        hit = stretch.start >= start and self._python.between(stretch.start - 1, stretch.start)
        return weight + stretch.sampled * bool(hit)


def _key_of(stretch: Stretch) -> tuple[Key, Line]:
    line = line_of(stretch.place)
    if stretch.generated and (kernel := fused_kernel(stretch.generated)):
        return Key(OPERATOR, kernel, ""), line
    return _function(line), line


def _function(line: Line) -> Key:
    return Key(PYTHON, line.function, line.file) if line.file else OUTSIDE


def _add(sums: dict[K, float], key: K, value: float) -> None:
    sums[key] = sums.get(key, 0.0) + value
