"""The nodes that a run can use right now."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from benchsys.cluster.nodes import HardwareClass, Node, Placement, answers_to, oddities
from benchsys.cluster.pool import Member, Pool
from benchsys.errors import UsageError
from benchsys.worker.discovery import NO_TORCH

_REFRESH_SECONDS = 1.0
_log = logging.getLogger(__name__)


class ActiveNodes:
    def __init__(self, pool: Pool, placement: Placement, warn: Callable[[str], None]) -> None:
        self.pool, self.placement, self._warn = pool, placement, warn
        self.nodes: dict[str, Node] = {}
        self.classes: dict[HardwareClass, list[Node]] = {}
        self.probing: dict[str, Member] = {}
        self.facts: dict[str, dict[str, Any]] = {}
        """Of every node that was ever admitted, by name."""
        self.problems: list[str] = []
        self.has_workers = False
        """Whether any node has a CPU, selected or not."""
        self._names: dict[str, str] = {}
        self._refreshed = -_REFRESH_SECONDS

    def refresh(self) -> list[Member]:
        """Drop the nodes that died. Returns the new ones, which are yet to be probed."""
        if time.monotonic() - self._refreshed < _REFRESH_SECONDS:
            return []
        self._refreshed, first = time.monotonic(), not self._names
        members = {member.id: member for member in self.pool.members()}
        self.has_workers = any(member.cpus for member in members.values())
        for node_id in (self.nodes.keys() | self.probing.keys()) - members.keys():
            self.retire(node_id, "it left the cluster")
        new = [member for member in members.values() if member.id not in self._names]
        hosts = Counter(member.name for member in members.values())
        for member in new:
            suffix = f"/{member.id[:6]}" if hosts[member.name] > 1 else ""
            self._names[member.id] = member.name + suffix
        if first:
            self._refuse_unknown_names(new)
        new = [m for m in new if m.cpus and self.placement.admits(m, self._names[m.id])]
        self.probing |= {member.id: member for member in new}
        return new

    def _refuse_unknown_names(self, members: list[Member]) -> None:
        for given in self.placement.only:
            if not any(answers_to(member, self._names[member.id], given) for member in members):
                raise UsageError(
                    f"no node is called {given!r}: there are {', '.join(self._names.values())}"
                )

    def admit(self, node_id: str, facts: dict[str, Any]) -> None:
        if (lack := facts.pop(NO_TORCH, "")) and self.pool.can_grow:  # any case might go there
            self.retire(node_id, lack)
        if member := self.probing.pop(node_id, None):
            if lack:
                self._report(f"only jobs that need no torch can run here: {lack}")
            refusals = facts.pop("refusals", {})  # they are reported, and not stored as facts
            self.nodes[node_id] = Node(member, self._names[node_id], facts, refusals)
            self.facts[self._names[node_id]] = facts
            _log.info("node %s is ready: %s", self._names[node_id], facts["cpu"])
            self._changed()

    def retire(self, node_id: str, reason: str) -> None:
        if self.nodes.pop(node_id, None) or self.probing.pop(node_id, None):
            self._report(f"not using the node {self._names[node_id]}: {reason}")
            self._changed()

    def serves(self, device: str) -> bool:
        return any(hardware.device == device for hardware in self.classes)

    def described(self) -> list[dict[str, Any]]:
        return [
            node.facts
            | {
                "name": node.name,
                "id": node.id,
                "address": node.member.address,
                "hardware": node.class_for("cpu").name,
                "cores": node.cores,
                "gpus": sum(node.cards.values()),
                "gpu": ", ".join(node.class_for(device).name for device in node.cards) or None,
                "labels": {k: v for k, v in node.member.labels.items() if k != "ray.io/node-id"},
                "takes": [
                    hardware.device for hardware, nodes in self.classes.items() if node in nodes
                ],
            }
            for node in sorted(self.nodes.values(), key=lambda node: node.name)
        ]

    def _changed(self) -> None:
        self.classes = self.placement.classes(self.nodes.values())
        for oddity in () if self.probing else oddities(self.nodes.values()):
            self._report(oddity)

    def _report(self, problem: str) -> None:
        if problem not in self.problems:
            self.problems.append(problem)
            self._warn(problem)
