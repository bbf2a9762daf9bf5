"""The sentences about a result, worded once for every report."""

import json
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from benchsys.kinds.registry import declared_spec
from benchsys.report import numbers
from benchsys.spec.case import Case, describe
from benchsys.spec.compilation import NOUNS
from benchsys.spec.metrics import COLD, WARM, Aggregation
from benchsys.spec.result import OF_OFF_ELEMENTS, Result, Run, Status

LIBRARIES = ("torch", "nvidia-driver", "cuda", "triton", "mkl", "onednn")
"""The packages whose version most often explains a change."""
BLIND = "These cases passed, but their check would have missed a large error"


def status_word(result: Result) -> str:
    return "known" if result.excuse else "unchecked" if result.unchecked else result.status.value


def count_statuses(results: Iterable[Result]) -> Counter[str]:
    return Counter(map(status_word, results))


def tally_text(counts: Mapping[str, int]) -> str:
    order = [
        *(status.value for status in Status if status is not Status.SKIPPED),
        "unchecked",
        "known",
        "skipped",
    ]
    return ", ".join(f"{counts[word]:,} {word}" for word in order if counts.get(word))


def results_text(results: Sequence[Result], strict: bool = False) -> str:
    """The count of each status, and of the passes that are blind."""
    blind = sum(bool(result.blind) for result in results)
    return tally_text(count_statuses(results)) + blind_suffix(blind, strict)


def blind_suffix(count: int, strict: bool) -> str:
    """What follows a tally."""
    if not count:
        return ""
    cases = "1 case is" if count == 1 else f"{count:,} cases are"
    return f"; {cases} blind" + (", which fails --strict" if strict else "")


def power_text(result: Result) -> str:
    return ", ".join(f"{name} {numbers.power(value)}" for name, value in result.power.items())


def compilation_text(result: Result) -> str:
    """It holds no text of the user's, and is empty for a case that does not compile."""
    found = result.metrics
    times = ((COLD, "cold"), (WARM, "warm"))
    parts = [f"{numbers.duration(found[name])} {word}" for name, word in times if name in found]
    parts += [
        numbers.plural(int(found[name]), noun) for name, noun in NOUNS.items() if name in found
    ]
    return ", ".join(parts)


def error_scope(result: Result, metric: str) -> str:
    """What a kernel's relative error was taken over; empty for any other metric."""
    spec = declared_spec(result.case, metric)
    if not (spec.watched and spec.aggregation is Aggregation.WORST):
        return ""
    return "of the elements that are off" if OF_OFF_ELEMENTS in result.notes else "on normal input"


def other_notes(result: Result) -> list[str]:
    """For a report that shows the causes of blindness apart."""
    return [note for note in result.notes if note not in result.blind]


def repro_command(result: Result, run: Run, strict: bool = False) -> str:
    """It replays the smallest failing case, and needs no store."""
    files = [file_argument(result.case)] if run.options.get("paths") else []
    if result.while_timed:  # `repro` times nothing
        words = ["run", *files, "-k", result.case.id, "--suite", run.suite]
        words += ["--rounds", str(rounds)] if (rounds := run.options.get("rounds")) else []
    else:
        words = ["repro", result.shrunk.case_id if result.shrunk else result.case.id, *files]
    words += replay_arguments(result, run.options) + ["--strict"] * bool(strict and result.blind)
    return shlex.join(["benchsys", *words])


def file_argument(case: Case) -> str:
    return "benchsys.jobs" if case.file.startswith("benchsys.jobs.") else case.file


def replay_arguments(result: Result, options: Mapping[str, Any]) -> list[str]:
    words = ["--seed", str(result.seed)]
    if options.get("threads"):
        words += ["--threads", str(result.case.threads)]
    for name in options.get("overrides", {}):
        if name in result.case.params:
            value = result.case.params[name]
            words += ["--set", f"{name}={value if isinstance(value, str) else json.dumps(value)}"]
    if not options.get("known", True):
        words.append("--no-known")
    return words + timeout_arguments(result.time_limit or options.get("timeout"))


def timeout_arguments(seconds: float | None) -> list[str]:
    return ["--timeout", f"{seconds:g}"] if seconds else []


def account(result: Result) -> list[str]:
    """What happened, a line for each part."""
    lines = result.message.splitlines()
    if result.shrunk and result.shrunk.params != result.case.params:
        lines += [
            f"smallest: {describe(result.shrunk.params)}",
            *result.shrunk.message.splitlines()[:1],
        ]
    if result.attempts:
        lines.append(attempts_text(result))
    return lines


def attempts_text(result: Result) -> str:
    attempts = ", ".join(f"{attempt.status} on {attempt.node}" for attempt in result.attempts)
    if not result.disagreement:
        return f"repeated: {attempts}"
    if not result.status.failed:
        return f"the nodes disagree ({attempts}): suspect {result.attempts[0].node}"
    return f"the attempts disagree ({attempts}): the failure comes and goes"


def fallback_text(result: Result) -> str:
    ran = ", ".join(name for name in result.ran if not name.startswith("backward:"))
    return f"fell back to {ran or 'no operator at all'}"
