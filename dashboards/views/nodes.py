"""The nodes, with their noise."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from flask import Response

from benchsys.report import diagnosis, roofline, wording
from benchsys.store import calibrations
from benchsys.store.browse import nodes

from .. import site

_RUNS = 30
_FEWEST = 3  # runs from which a spread is worth giving
_MAD_TO_SIGMA = 1.4826  # for normal noise
_VERSIONS = (*wording.LIBRARIES, "python")


def _noise(times: Sequence[float]) -> float | None:
    """A robust standard deviation, relative to the median."""
    if len(times) < _FEWEST:
        return None
    middle = statistics.median(times)
    return _MAD_TO_SIGMA * statistics.median(abs(time - middle) for time in times) / middle


def node_list() -> Response:
    database, project = site.database(), site.enter()
    seen = {last.node: last for last in nodes.latest(database, project)}
    controls, measured = nodes.controls(database, project, _RUNS), defaultdict(list)
    for at, found in calibrations.latest(database):
        own = diagnosis.fields(found, site.site().settings.threshold)
        measured[found.node].append(own | {"at": at.isoformat()})

    def described(name: str) -> dict[str, Any]:
        last = seen.get(name)
        return {
            "name": name,
            "facts": last.facts if last else {},
            "packages": {p: last.packages[p] for p in _VERSIONS if last and p in last.packages},
            "last_run": last and last.run_id,
            "last_seen": last and last.at.isoformat(),
            "controls": [
                {"hardware": hardware, "noise": _noise(times), "seconds": times}
                for hardware, times in controls[name].items()
            ],
            "calibrations": measured[name],
        }

    listed = [described(name) for name in sorted(seen.keys() | measured.keys())]
    limits = roofline.limit_fields(calibrations.limits(database))
    fields = {"nodes": listed, "limits": limits}
    return site.respond("nodes.html", lambda: fields, nodes=listed, limits=limits)
