"""One recorded call in Chrome's Trace Event format, which Perfetto opens."""

import gzip
import itertools
import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from benchsys.measure.profile import Gaps, Interval, Line, Span
from benchsys.measure.profile_python import fused_kernel, line_of
from benchsys.measure.profile_times import Recording
from benchsys.measure.profile_tree import inputs_of

_TRACKS = _PYTHON, _OPERATORS, _KERNELS = "Python", "operators", "kernels"
_BYTES_AN_EVENT = 24  # a generous guess, after compression


class _Slice(NamedTuple):
    track: str
    span: Span
    line: Line = Line()


def chrome_trace(recording: Recording, intervals: Sequence[Interval], limit: int) -> bytes:
    """Gzipped, and within `limit` bytes: the shortest slices give way."""
    slices = sorted(_slices(recording, intervals), key=lambda s: s.span.start - s.span.end)
    unwatched, origin = Gaps(recording.pauses), intervals[0][0]

    def event(track: str, span: Span, line: Line) -> dict[str, Any]:
        start, end = (unwatched.between(origin, moment) for moment in (span.start, span.end))
        if not line.file:
            line = recording.line_at(span.launched or (span.start + span.end) // 2)
        args = {"line": f"{line.file}:{line.number}", "code": line.code} if line.file else {}
        if inputs := inputs_of(span):
            args["inputs"] = ", ".join(f"{dtype}{shape}" for shape, dtype in inputs)
        length = span.end - span.start if span.launched else end - start
        where = {"ph": "X", "pid": 1, "tid": _TRACKS.index(track) + 1, "name": span.name}
        return where | {"ts": start / 1e3, "dur": length / 1e3, "args": args}

    names = [
        {"ph": "M", "pid": 1, "tid": tid, "name": "thread_name", "args": {"name": track}}
        for tid, track in enumerate(_TRACKS, 1)
    ]
    events = [event(*own) for own in slices[: limit // _BYTES_AN_EVENT]]
    while True:
        document = {
            "traceEvents": names + sorted(events, key=lambda own: own["ts"]),
            "otherData": {"slices_left_out": len(slices) - len(events)},
        }
        packed = gzip.compress(json.dumps(document).encode(), compresslevel=5, mtime=0)
        if len(packed) <= limit or not events:
            return packed
        del events[len(events) // 2 :]


def _slices(recording: Recording, intervals: Sequence[Interval]) -> Iterator[_Slice]:
    for start, end in intervals:
        yield from (_Slice(_OPERATORS, s) for s in recording.host if start <= s.start < end)
        yield from (_Slice(_KERNELS, s) for s in recording.kernels if start <= s.launched < end)
        within = (s for s in recording.stretches if s.end > start and s.start < end)
        for (place, generated), group in itertools.groupby(within, lambda s: s[3:5]):
            stretches, line = [*group], line_of(place)
            if name := fused_kernel(generated) or line.function:
                since = max(stretches[0].start - stretches[0].sampled, start)
                yield _Slice(_PYTHON, Span(name, since, min(stretches[-1].end, end)), line)
