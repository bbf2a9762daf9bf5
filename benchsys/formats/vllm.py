"""The results of `vllm bench serve` and `benchmark_serving.py`: one, or several appended."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from benchsys.formats import dates, decimals, measures, quantities, units
from benchsys.formats.columns import plain
from benchsys.formats.documents import Part, first_of, machine, parsed
from benchsys.formats.measures import Found
from benchsys.formats.source import FormatError, Hints
from benchsys.spec.imported import ImportedRun, Origin, Reading, Subject
from benchsys.spec.metrics import Direction
from benchsys.spec.result import Status

_SETTINGS = {"request_rate", "max_concurrency", "best_of", "burstiness", "use_beam_search"}
_SETTINGS |= {"ramp_up_start_rps", "ramp_up_end_rps"}
_DEFAULTS = {"best_of": 1, "burstiness": 1, "use_beam_search": False}
_COMMIT = ("commit", "commit_id", "commit_sha", "git_commit", "git_sha", "sha")
_HARDWARE = ("gpu", "gpu_name", "gpu_type", "hardware")
_NO_PARAMETER = {*_COMMIT, *_HARDWARE, "branch", "tokenizer_id", "version", "vllm_version"}
_RATES = {
    **dict.fromkeys(("request_throughput", "request_goodput"), "1/s"),
    **dict.fromkeys(("input_throughput", "output_throughput"), "tokens/s"),
    **dict.fromkeys(("total_token_throughput", "max_output_tokens_per_s"), "tokens/s"),
}
_WATCHED = (
    ("output_throughput", "request_throughput"),
    ("median_ttft_ms", "mean_ttft_ms"),
    ("median_tpot_ms", "mean_tpot_ms", "median_e2el_ms"),
)
"""The first of each line that a result has: capacity, prefill and decoding."""
_SETTING_IN_NAME = re.compile(
    r"(?<![a-z\d])((tp|pp|dp|ep|len|in|out|input|output|isl|osl)_?\d+"
    r"|sharegpt|sonnet|random|burstgpt|fp8|awq|gptq|eager)(?![a-z\d])"
)


class _Result(Part):
    model_config = Part.model_config | {"protected_namespaces": ()}

    model_id: str
    date: str | None = None
    backend: str | None = None
    endpoint_type: str | None = None
    num_prompts: int | None = None
    completed: int
    request_throughput: float
    total_input_tokens: int = 0
    total_output_tokens: int | None = None
    input_lens: list[int] | None = None
    output_lens: list[int] | None = None
    errors: list[str | None] | None = None


def recognises(document: Any) -> bool:
    first = document[0] if isinstance(document, list) and document else document
    return isinstance(first, dict) and {"model_id", "request_throughput"} <= first.keys()


def read(document: Any, stem: str, hints: Hints) -> Found:
    suite = hints.job or "_".join(found[1] for found in _SETTING_IN_NAME.finditer(plain(stem)))
    listed = document if isinstance(document, list) else [document]
    runs = [_run(parsed(_Result, each, str(n)), suite, hints) for n, each in enumerate(listed)]
    taken_as = f"are taken from its name, as suite={suite}" if suite else "are not in the file"
    note = f"the server's settings and the data set {taken_as}; --job NAME names the suite"
    return Found(runs, [] if hints.job else [note])


def _run(result: _Result, suite: str, hints: Hints) -> ImportedRun:
    extra = result.model_extra or {}
    # --metadata writes text, and every measurement is a number.
    texts = {name for name, value in extra.items() if isinstance(value, str)} - _NO_PARAMETER
    texts = {name for name in texts if not (_is_measured(name) or measures.REMARK.search(name))}
    described = (texts | _SETTINGS | set(hints.params)) & extra.keys() - set(hints.ignored)
    params = {n: extra[n] for n in described if measures.typed(extra[n]) != _DEFAULTS.get(n)}
    load = {"num_prompts": result.num_prompts, **_lengths(result), measures.SUITE: suite}
    params |= {name: value for name, value in load.items() if name not in hints.ignored}
    gpu = first_of(extra, *_HARDWARE)
    versions = {"vllm": first_of(extra, "vllm_version", "version")}
    subject = Subject(
        result.model_id,
        machine(gpu, None, {"cpu": None, "gpu": gpu}, versions),
        impl=measures.cleaned(result.backend or result.endpoint_type or "").lower(),
        params=measures.params_text(params),
        device=measures.UNKNOWN_DEVICE,
    )
    readings: list[Reading] = []
    if result.completed:
        numbers = result.model_dump(exclude={"num_prompts", *described, *_SETTINGS, *hints.ignored})
        numbers |= {n: _number(n, v) for n, v in numbers.items() if _is_measured(n)}
        readings += values(subject, {n: v for n, v in numbers.items() if type(v) in (int, float)})
    if (lost := (result.num_prompts or 0) - result.completed) > 0 or not result.completed:
        cause = next(filter(None, result.errors or ()), "").strip().rpartition("\n")[2]
        count = f"{lost} of {result.num_prompts}" if lost > 0 else "all"
        message = f"{count} requests failed{': ' if cause else ''}{cause[:200]}"
        readings.append(Reading(subject, status=Status.ERROR, message=message))
    stamp = re.sub(r"^(\d{8})-(\d{6})$", r"\1\2", result.date or "")
    time = hints.time or (dates.instant(stamp, hints.day_first) if stamp else None)
    origin = Origin(time, first_of(extra, *_COMMIT), branch=first_of(extra, "branch"))
    return ImportedRun(origin, readings)


def _is_measured(name: str) -> bool:
    return name in _RATES or name == "duration" or name.endswith("_ms")


def _number(name: str, value: Any) -> Any:
    if not isinstance(value, str) or value.strip().lower() in decimals.MISSING:
        return value
    try:
        return float(value)
    except ValueError:
        raise FormatError(f"{name}, {value[:60]!r}, is no number") from None


def _lengths(result: _Result) -> dict[str, float]:
    """They stand for the data set. Outputs count only if fixed, since sampling changes them."""
    inputs, found = result.input_lens, {}
    if inputs or result.completed:
        mean = sum(inputs) / len(inputs) if inputs else result.total_input_tokens / result.completed
        found["input_tokens"] = float(f"{mean:.2g}")
    if result.output_lens:
        outputs = [length for length in result.output_lens if length]
        if len(outputs) > 1 and len(set(outputs)) == 1:
            found["output_tokens"] = outputs[0]
    elif (total := result.total_output_tokens) and result.completed > 1:
        found |= {} if total % result.completed else {"output_tokens": total / result.completed}
    return found


def values(subject: Subject, numbers: Mapping[str, float]) -> Iterator[Reading]:
    watched = {next((name for name in names if numbers.get(name)), "") for names in _WATCHED}
    for written, value in numbers.items():
        name = written.removesuffix(":")  # some versions write "request_goodput:"
        if name.endswith("_ms") or name == "duration":
            unit = units.unit("s" if name == "duration" else "ms")
            metric, better = f"{plain(name.removesuffix('_ms'))}_seconds", Direction.LOWER
        else:
            unit, metric, better = units.Unit(_RATES.get(name, "")), plain(name), Direction.HIGHER
        what = quantities.secondary(metric, unit.name)
        what = what._replace(direction=better) if name in watched else what
        yield quantities.reading(subject, what, unit.convert(value))


def is_serving(name: str) -> bool:
    return name in _RATES or bool(re.search(r"_(ttft|tpot|itl|e2el)_ms$", name))
