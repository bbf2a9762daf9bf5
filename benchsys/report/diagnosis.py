"""What `benchsys doctor` found, with advice."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from rich.text import Text

from benchsys.report.changes import worded
from benchsys.report.numbers import share
from benchsys.report.terminal import text
from benchsys.spec.diagnosis import Diagnosis

_NOTICEABLE = 0.10  # of the cores' time; below it, a shell and a daemon or two account for it


def advice(diagnosis: Diagnosis, threshold: float) -> list[str]:
    found, lines = diagnosis.conditions, []
    for workload in diagnosis.workloads:
        resolution = diagnosis.resolution(workload)
        if resolution is None:
            lines.append(f"{workload}-bound kernels cannot be compared here: use a quieter node")
        elif resolution > threshold:
            lines.append(
                f"the threshold of {100 * threshold:g}% is too fine for {workload}-bound kernels "
                f"here: expect `inconclusive`, or give those jobs threshold={resolution:g}"
            )
    if any(trial.false_alarm for trial in diagnosis.trials):
        lines.append("identical code was called changed: do not trust small findings from here")
    causes = {
        f"other programs keep {share(found['busy'])} of the cores busy: stop them for finer and "
        "quicker verdicts": found["busy"] > _NOTICEABLE,
        f"the hypervisor takes {share(found['stolen'])} of the time: prefer a dedicated "
        "instance": found["stolen"] > _NOTICEABLE / 5,
        f"the frequency governor is {found['governor']}: `cpupower frequency-set -g performance` "
        "steadies it": found["governor"] not in (None, "performance"),
        "turbo boost is on: it cancels in comparisons, but moves nightly times": found["boost"],
        "hyper-threading is on: a busy sibling thread slows a core, so keep other work "
        "off the node": found["hyper_threads"],
    }
    lines += [line for line, applies in causes.items() if applies]
    return lines or [f"nothing to improve: the threshold of {100 * threshold:g}% suits this node"]


def lines(diagnosis: Diagnosis, threshold: float) -> Iterator[Text]:
    yield Text.assemble(text(diagnosis.node, "bold"), text(f"  {diagnosis.hardware}", "dim"))
    for workload in diagnosis.workloads:
        resolution = diagnosis.resolution(workload)
        resolved = f"resolves {share(resolution)}" if resolution else "resolves none of these"
        yield Text(f"  {workload}-bound: {resolved}", "bold")
        for trial in (trial for trial in diagnosis.trials if trial.workload == workload):
            truth = f"{share(trial.injected)} slower" if trial.injected else "identical"
            measured = worded(ratio=trial.ratio, low=trial.low, high=trial.high)
            yield Text(
                f"    {truth:>10}  measured {measured.size:>6}  {measured.interval:>16}  "
                f"{trial.rounds:2} rounds  {trial.verdict}"
            )
    yield from (text(f"- {line}", indent="  ") for line in advice(diagnosis, threshold))


def fields(diagnosis: Diagnosis, threshold: float) -> dict[str, Any]:
    return asdict(diagnosis) | {
        "resolution": diagnosis.resolution(),
        "resolutions": {name: diagnosis.resolution(name) for name in diagnosis.workloads},
        "advice": advice(diagnosis, threshold),
    }
