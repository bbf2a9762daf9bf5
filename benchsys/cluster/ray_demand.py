"""Showing Ray's autoscaler what is needed, and reading what it does about that.

The need is a task that waits. `request_resources` would replace every other user's request, and
would keep the nodes for ever after a coordinator that was killed.
"""

import json
import re
from typing import Any

import ray
from ray.autoscaler.v2.sdk import get_cluster_status
from ray.autoscaler.v2.utils import is_autoscaler_v2
from ray.experimental.internal_kv import _internal_kv_get

from benchsys.cluster.pool import Need, Scaling
from benchsys.devices.registry import accelerators

_STATUS = b"__autoscaling_status"  # where the first autoscaler reports to `ray status`
_UNMANAGED = re.compile(r"node_[0-9a-f]+")  # the type of a node that no autoscaler started


def _arrive() -> None:
    """Its being scheduled is all that matters."""


def demand(need: Need) -> Any:
    """The waiting task; None if Ray has no way to ask for such a node."""
    device = accelerators().get(need.device)
    if device and not device.ray_resource:
        return None
    resources = {device.ray_resource: 1} if device else {}
    try:
        task = ray.remote(_arrive).options(
            num_cpus=need.cores,
            num_gpus=resources.pop("GPU", 0),  # Ray refuses it among the others
            resources=resources,
            label_selector=dict(need.labels),
            max_retries=0,
        )
    except ValueError:  # a label that no node can have
        return None
    return task.remote()


def scaling() -> Scaling:
    """From the sources of `ray status`."""
    if is_autoscaler_v2():
        status = get_cluster_status(ray.get_runtime_context().gcs_address)
        types = [node.ray_node_type_name for node in (*status.active_nodes, *status.idle_nodes)]
        launching = bool(status.pending_launches or status.pending_nodes)
    else:
        report = json.loads(_internal_kv_get(_STATUS) or "{}").get("autoscaler_report", {})
        types = list(report.get("active_nodes", ()))
        launching = bool(report.get("pending_launches") or report.get("pending_nodes"))
    if launching:
        return Scaling.LAUNCHING
    return Scaling.ABSENT if all(map(_UNMANAGED.fullmatch, types)) else Scaling.IDLE
