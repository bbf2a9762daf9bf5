"""1,000 seeded faults across sweeps, comparisons and nights, in lanes that run side by side.

CAMPAIGN_SEED chooses the faults, and CAMPAIGN_SHARE takes a share of them, such as 0.1.
"""

import json
import math
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from support.campaign.episodes import campaign as run_episodes
from support.campaign.faults import FAULTS
from support.campaign.invariants import entries
from support.campaign.lane import Lane

SEED = int(os.environ.get("CAMPAIGN_SEED", 0))
SHARE = float(os.environ.get("CAMPAIGN_SHARE", 1))
_GAP = 16
_LOCAL = {
    "coordinator killed": 22,
    "worker killed": 30,
    "child killed": 60,
    "node frozen": 40,
    "files edited": 55,
    "second night": 3,
}
_ON_RAY = {
    "coordinator killed": 8,
    "worker killed": 30,
    "child killed": 25,
    "node killed": 8,
    "head killed": 4,
    "node frozen": 30,
    "node frozen until given up": 4,
    "files edited": 25,
    "second night": 1,
}
LANES = {
    "SQLite on a tmpfs": {"faults": _LOCAL | {"disk full": 110}},
    "PostgreSQL": {
        "faults": _LOCAL | {"database restarted": 80, "file size limited": 30},
        "postgres": True,
    },
    "SQLite and Ray": {"faults": _ON_RAY | {"file size limited": 45}, "ray": True},
    "PostgreSQL and Ray": {
        "faults": _ON_RAY | {"database restarted": 35, "file size limited": 10},
        "postgres": True,
        "ray": True,
    },
}
_ON_A_TMPFS = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
_ON_A_TMPFS += ['mount -t tmpfs -o size=64m none "$0" && exec "$@"']
"""Only that lane's processes see it, and it ends with them."""


def campaign(project):
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as root:
        lanes = [_start(name, Path(root, str(number))) for number, name in enumerate(LANES)]
        printed = [lane.communicate()[0] for lane in lanes]
    assert all(printed), "a lane has failed: its traceback is above"
    reports = [json.loads(text) for text in printed]
    hits = Counter()
    for kind, command, count in (row for report in reports for row in report["hits"]):
        hits[kind, command] += count
    yield f"{hits.total():,} faults in {(time.monotonic() - began) / 60:.1f} minutes, seed {SEED}"
    for kind in FAULTS:
        own = [hits[kind, command] for command in ("run", "compare", "nightly")]
        yield "{}: {}; {} in sweeps, {} in comparisons, {} in nights".format(kind, sum(own), *own)
    totals = sum((Counter(report["totals"]) for report in reports), Counter())
    yield from (f"{what}: {count:,}" for what, count in totals.items())
    violations = [f"{n}: {v}" for n, r in zip(LANES, reports, strict=True) for v in r["violations"]]
    yield f"{len(violations)} violations (target 0)"
    yield from violations


def _start(name, folder):
    folder.mkdir()
    mounting = [*_ON_A_TMPFS, folder] if "disk full" in LANES[name]["faults"] else []
    path = os.pathsep.join(filter(None, [str(Path(__file__).parents[1]), os.getenv("PYTHONPATH")]))
    return subprocess.Popen(
        [*mounting, sys.executable, "-P", __file__, name, folder],
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": path},
    )


def _run_lane(name, folder):
    faults = {kind: math.ceil(count * SHARE) for kind, count in LANES[name]["faults"].items()}
    with Lane(folder, f"{SEED} {name}", gap=_GAP, **LANES[name] | {"faults": faults}) as lane:
        run_episodes(lane)
    evidence = lane.evidence
    return {
        "hits": [[*key, count] for key, count in lane.hits.items()],
        "totals": {
            "faults while the webhook was answering": lane.at_the_webhook,
            "commands": lane.commands.total(),
            "results stored": len(evidence.seen),
            "results that record a kill, as a crash or an error": sum(
                status not in ("pass", "wrong") for _, _, status, _ in evidence.seen
            ),
            "regressions made": len(evidence.regressions),
            "alerts sent": len(list(entries(evidence.messages))),
        },
        "violations": [": ".join(violation) for violation in lane.violations],
    }


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it ends what it started
    print(json.dumps(_run_lane(*sys.argv[1:])))
