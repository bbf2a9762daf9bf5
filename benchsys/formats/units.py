"""Other tools' units in ours, and the unit that a name or a heading holds."""

import functools
import re
import unicodedata
from typing import NamedTuple


class Unit(NamedTuple):
    name: str
    times: float = 1.0
    over: float = 1.0
    """Dividing by 1e3 rounds once; multiplying by 1e-3 would round twice."""

    def convert(self, value: float) -> float:
        return value * self.times / self.over


_SPELLINGS = {
    Unit("s"): "s sec secs second seconds",
    Unit("s", over=1e3): "ms msec millis millisecond milliseconds",
    Unit("s", over=1e6): "us µs μs usec micros microsecond microseconds",
    Unit("s", over=1e9): "ns nsec nanos nanosecond nanoseconds",
    Unit("s", over=1e12): "ps picoseconds",
    Unit("s", 60): "min mins minute minutes",
    Unit("s", 3600): "h hour hours",
    Unit("B"): "b byte bytes",
    **{Unit("B", 1e3**n): f"{p}b {p}bytes" for n, p in enumerate("kmgt", 1)},
    **{Unit("B", 1024**n): f"{p}ib" for n, p in enumerate("kmgt", 1)},
    Unit("1/s"): "hz ops qps rps tps fps",
    Unit("%"): "% percent pct",
}
_UNITS = {word: unit for unit, words in _SPELLINGS.items() for word in words.split()}
_ONE_CALL = {"op", "ops", "iter", "iteration", "it", "call", "loop", "1"}
_NO_ENDING = {"min", "h", "b", "s", "ps", "ops", "qps", "rps", "tps", "fps"}
"""`latency_min` is not in minutes, and `read_qps` needs its ending."""
PLAIN_TIMES = {"", "value", "result", "time", "duration", "elapsed", "runtime", "real_time"}
PLAIN_TIMES |= {"wall_time", "elapsed_time", "median"}
_COUNTED = frozenset(
    "img imgs image images token tokens tok toks samples it its iter iters req reqs requests "
    "frames items rows ops queries examples steps kb mb gb tb kib mib gib".split()
)
FLOPS = re.compile(r"[kmgtp]?flops|[gt]ops", re.I)
_KEPT = {"j", "mj", "kj", "w", "mw", "x", "×", "cycles", "count"}
"""Units that are stored as they are written."""
_BITS = re.compile(r"([kKMGT]i?|(?i:[kmgt]i?|)(?=bit))(?:b|bits?)(?:ps| ?/ ?s(?:ec)?)")
"""In `gb/s` and `gbps`, the case tells nothing, and Triton's plots mean bytes."""
_SPELT_OUT = re.compile(r"^(?=(kilo|mega|giga|tera)bytes?\b)(.)\w+", re.I)
_STATISTIC = r"avg|mean|median|min|max|std|stddev|stdev|p\d+"
_WITHIN = re.compile(rf"(.+?)[_ ]([mun]s|[kmg]i?b)[_ (]+({_STATISTIC})\)?", re.I)
_PER = re.compile(r"(?:.*[_ ])?([mun]s|sec|seconds|[kmgt]i?b)[_ ]per[_ ]([a-z]+)", re.I)


@functools.lru_cache(1024)
def unit(text: str) -> Unit:
    """A unit that is not known stays as it is."""
    usual = unicodedata.normalize("NFKC", text).strip()
    if bits := _BITS.fullmatch(usual):
        return Unit("bit/s", _UNITS[f"{bits[1].lower()}b"].times)
    usual = _SPELT_OUT.sub(r"\2B", re.sub(r"^([kKMGT]i?B)ps$", r"\1/s", usual))
    return earlier_unit(usual.lower() if usual.isupper() and usual.endswith("/S") else usual)


def earlier_unit(text: str) -> Unit:
    """The only forms that earlier releases read. They took Gb/s for bytes."""
    text = text.strip().removesuffix(".")
    above, *below = re.split(r"\s*/\s*|\s+per\s+", text.lower(), maxsplit=1)
    if not below or (above in _UNITS and below[0] in _ONE_CALL):
        return _UNITS.get(above, Unit(text))
    period = _UNITS.get(below[0])
    if period is None or period.name != "s":
        return Unit(text)
    amount = _UNITS.get(above)
    if amount and amount.name == "B":
        return Unit("B/s", amount.times * period.over, period.times)
    counted = "1" if above in _ONE_CALL else re.split(r"\s*/|\s+per\s", text)[0]
    return Unit(f"{counted}/s", period.over, period.times)


def is_unit(text: str) -> bool:
    return _is_known(text, unit(text))


def _is_known(text: str, found: Unit) -> bool:
    return text.lower() in _UNITS or found.name.endswith("/s") or found.name == "s"


def may_follow_a_number(text: str) -> bool:
    """Also those that are stored as they are written, as in `3.2 TFLOPS` and `1.4x`."""
    kept = FLOPS.fullmatch(text) or text.lower() in _KEPT
    return bool(kept) or is_unit(text) or is_cost_of_each(text)


def is_cost_of_each(text: str) -> bool:
    """Like ms/token."""
    above, *below = re.split(r"\s*/\s*|\s+per\s+", text.lower(), maxsplit=1)
    return bool(below) and not text.endswith("/s") and unit(above).name in ("s", "B")


def split_unit(name: str) -> tuple[str, str]:
    """`latency (ms)`, `latency [p50, ms]` and `latency_ms` are in ms, and `img/s` is a rate."""
    text = unicodedata.normalize("NFKC", name).translate(str.maketrans("【】", "[]"))
    if found := _PER.fullmatch(text):
        return text, f"{found[1]}/{found[2]}"
    if found := _WITHIN.fullmatch(text):
        return f"{found[1]} {found[3]}", found[2]
    stem, written = split_trailing_unit(name)
    if written and not (written == "s" and re.split("[_ ]", stem.lower())[-1] in _COUNTED):
        return stem, written
    for inside in re.finditer(r"[(\[]([^()\[\]]+)[)\]]", text):
        *rest, last = (part.strip() for part in inside[1].split(","))
        last = last.removeprefix("in ")
        if may_follow_a_number(last):
            return " ".join([text[: inside.start()], *rest, text[inside.end() :]]).strip(), last
    if found := re.search(r"[^\W_]+/s(ec)?/\w+", text):
        return text, found[0]
    if found := re.fullmatch(r"(.*?)([^\W_]+) ?/ ?(\w+)", text):
        ratio = f"{found[2]}/{found[3]}"
        if found[2].lower() in PLAIN_TIMES | {"latency", "memory"} and is_unit(found[3]):
            return found[1] + found[2], found[3]  # as physicists write it
        if is_unit(ratio) or is_cost_of_each(ratio):
            return text, ratio
    if (last := re.split("[_ ]", text)[-1]).endswith("ps") and unit(last).name in ("bit/s", "B/s"):
        return text, last
    if written:
        return name, f"{re.split('[_ ]', stem)[-1]}/s"
    return name, ""


def split_trailing_unit(name: str) -> tuple[str, str]:
    """The only forms that earlier releases read, by which their series are named."""
    found = re.fullmatch(r"(.*?)\s*[(\[]\s*(.+?)\s*[)\]]", name)
    if found and _is_known(found[2], earlier_unit(found[2])):
        return found[1], found[2]
    if rate := re.search(r"(?:^|[_ ])([a-z]+)[_ ]per[_ ](s|sec|second)$", name.lower()):
        return name, f"{rate[1]}/s" if rate[1] == "bytes" else "1/s"
    stem, ending = re.fullmatch(r"(?s)(?:(.*)[_ ])?(.*)", name).groups("")  # type: ignore[union-attr]
    if ending.lower() in _UNITS.keys() - _NO_ENDING or (stem and ending == "s"):
        return stem, ending
    return name, ""
