"""What the readers of JSON documents share."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from benchsys.formats import source
from benchsys.formats.source import FormatError
from benchsys.spec.imported import UNKNOWN_HARDWARE, Machine, Qualifier, Splits, Subject

# C++ streams write -NaN, -nan and inf, which Python's JSON does not know.
_NOT_FINITE = re.compile(r'"(?:[^"\\]|\\.)*"|(-?nan(?:\(ind\))?|\binf\b)', re.IGNORECASE)
_UNION_MEMBER = re.compile(r"(list|dict)\[.*\]")


class Part(BaseModel):
    """A part of a document. What it does not declare is in `model_extra`."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)


P = TypeVar("P", bound=Part)


def load(path: Path) -> Any:
    with source.text(path) as file:
        return decoded(file.read())


def decoded(text: str) -> Any:
    if not text.strip():
        raise FormatError("it is empty")
    if re.search(r": *-?(?:nan|inf\b)|: *-NaN", text):
        text = _NOT_FINITE.sub(_respelt, text)
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        cut = error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated")
        cause = "the JSON is cut short" if cut else f"the JSON is damaged ({error.msg})"
        raise FormatError(f"line {error.lineno}, column {error.colno}: {cause}") from None
    except (RecursionError, ValueError) as error:
        raise FormatError(f"the JSON cannot be read: {error}") from None


def decoded_lines(text: str) -> list[Any]:
    records = []
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        try:
            records += [decoded(line)] if line.strip() else []
        except FormatError as error:
            raise FormatError(f"line {number}, {str(error).removeprefix('line 1, ')}") from None
    return records


def _respelt(found: re.Match[str]) -> str:
    return found[0] if not found[1] else "Infinity" if found[1].lower() == "inf" else "NaN"


def parsed(model: type[P], data: Any, *within: str) -> P:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        keys = (key for key in map(str, first["loc"]) if not _UNION_MEMBER.fullmatch(key))
        place = ".".join((*within, *keys))
        raise FormatError(f"at {place or 'the top'}: {first['msg'].lower()}") from None


def machine(
    model: object, node: object, facts: Mapping[str, object], packages: Mapping[str, object]
) -> Machine:
    """The class is the processor's model, never the host's name, which changes in CI."""
    hardware = " ".join(re.sub(r"\((R|TM)\)| CPU\b| Processor", "", str(model or "")).split())
    hardware = hardware or UNKNOWN_HARDWARE
    return Machine(hardware, str(node or ""), _pairs({"cpu": model, **facts}), _pairs(packages))


def _pairs(values: Mapping[str, object]) -> tuple[tuple[str, str], ...]:
    return tuple(sorted((k.lower(), str(v)) for k, v in values.items() if v not in (None, "")))


def qualifiers(where: Machine, **stated: object) -> tuple[Qualifier, ...]:
    """Those that are stated, and what the hardware class does not say of the machine."""
    found = [Qualifier(k, v if type(v) is int else str(v)) for k, v in stated.items() if v]
    found += [Qualifier(name, value) for name, value in where.facts if name in ("arch", "cores")]
    return (*found, *([Qualifier("node", where.node, Splits.REPEATEDLY)] if where.node else []))


def numbered(subjects: Sequence[Subject]) -> Iterator[Subject]:
    """Namesakes in one file have nothing but their order to tell them apart."""
    counts, seen = Counter(subjects), Counter[Subject]()
    for subject in subjects:
        if counts[subject] > 1:
            seen[subject] += 1
            place = Qualifier("occurrence", seen[subject])
            subject = subject._replace(qualifiers=(*subject.qualifiers, place))
        yield subject


def first_of(values: Mapping[str, Any] | None, *names: str) -> str | None:
    return next((str(values[name]) for name in names if values and values.get(name)), None)
