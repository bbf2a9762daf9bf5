"""The metrics of a plain benchmark."""

from dataclasses import replace

from benchsys.spec.metrics import ALLOCATED, TIMES, Aggregation, Direction, MetricSpec

PEAK, RESIDENT = "peak_memory_bytes", "peak_resident_bytes"
RATES = {"items": "items_per_second", "bytes": "bytes_per_second"}
"""By the job's option."""
METRICS = {
    **TIMES,
    RATES["items"]: MetricSpec("1/s", Direction.HIGHER, Aggregation.RATE),
    RATES["bytes"]: MetricSpec("B/s", Direction.HIGHER, Aggregation.RATE),
    PEAK: replace(ALLOCATED, noise=0.1),  # a list grows in steps of an eighth
    # It depends on what the allocator had free, and counts the pages of libraries.
    RESIDENT: replace(ALLOCATED, noise=0.25, floor=32 << 20),
}
