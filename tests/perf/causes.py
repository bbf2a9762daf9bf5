"""Whether a comparison's profile names the true cause of a slowdown, and what it costs.

`CAUSES_ONLY` names some of the slowdowns, separated by spaces.
"""

import os
import re
import time
from unittest import mock

from perf.slowdowns import SLOWDOWNS
from support.in_process import in_this_process

PRELUDE = """\
import copy, time
import torch
import torch.nn.functional as F
from torch import nn
from benchsys import Input, generation, kernel, model, module, training
"""


def _commit(project, names, slowed):
    """The head's lines are also moved. Returns the place of each true cause."""
    places = {}
    for name in names:
        slowdown = SLOWDOWNS[name]
        text = PRELUDE + slowdown.job.replace("NAME", name)
        if slowed:
            text = "\n\n\n" + text.replace(slowdown.before, slowdown.after)
        project.write(f"jobs/{name}.py", text)
        places[name] = f"jobs/{name}.py:{text[: text.index('# here')].count(chr(10)) + 1}"
    project.commit()
    return places


def injected_slowdowns(project):
    names = os.environ.get("CAUSES_ONLY", "").split() or [*SLOWDOWNS]
    project.write("benchsys.toml", "compile_minutes = 0")
    _commit(project, names, slowed=False)
    places = _commit(project, names, slowed=True)
    rows = project.json("compare", "HEAD~", "HEAD", "--threshold", "5%").results
    right = noted = explained = 0
    for name in names:
        slowdown = SLOWDOWNS[name]
        own = [row for row in rows if row["job"] == name]
        slower = [r for r in own if (r["metric"], r["verdict"]) == (slowdown.metric, "slower")]
        if not slower:
            yield f"{name}: MISS, not slower: {[(r['verdict'], r['message']) for r in own]}"
            continue
        row, notes = slower[0], "; ".join(slower[0]["profile_notes"])
        first = next(iter(row["causes"]), {"name": "nothing", "line": ""})
        found = bool(re.fullmatch(f"({slowdown.cause})2?", first["name"]))
        found &= first["line"] == places[name]
        right, explained = right + found, explained + row["explained"]
        noted += bool(slowdown.note) and slowdown.note in notes
        said = f"{first['name']} at {first['line']}" + (f" ({notes})" if notes else "")
        yield f"{name}: {'' if found else 'MISS, '}{row['ratio']:.2f} times, {said}"
    yield f"the true cause is first, with its line, in {right} of {len(names)} (target 18 of 20)"
    yield f"{explained} of {len(names)} are said to be explained"
    yield f"{noted} of {sum(bool(SLOWDOWNS[name].note) for name in names)} expected notes are there"


def cost(project):
    """Profiling's share of the rest of a comparison, in which every case is slower or none is."""
    from benchsys.pipeline import profiling

    spent = []

    def watched(sides, metrics, *rest, explain=profiling.explain):
        start = time.monotonic()
        found = explain(sides, metrics, *rest)
        spent.append(time.monotonic() - start if metrics else 0)
        return found

    for name in ("needless_sort", "loop_over_rows", "unique_in_a_model"):
        _commit(project, [name], slowed=False)
        _commit(project, [name], slowed=True)
        for base, words in (("HEAD~", "with a finding"), ("HEAD", "against itself")):
            spent.clear()
            start = time.monotonic()
            with mock.patch.object(profiling, "explain", watched):
                arguments = ["compare", base, "HEAD", "-k", name, "--address", "in-process"]
                done = in_this_process(project.root, arguments)
            seconds = time.monotonic() - start
            added = sum(spent) / (seconds - sum(spent))
            target = "at most 20%" if done.code else "0%"
            yield f"{name} {words}: {seconds:.1f} s; profiling adds {added:.1%} (target {target})"
        (project.root / f"jobs/{name}.py").unlink()
