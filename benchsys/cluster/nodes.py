"""Probed nodes, and which of them take which cases."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from benchsys.cluster.pool import Member
from benchsys.spec.case import fingerprint

CLASS_LABEL = "benchsys/class"
"""A Ray label that sets nodes apart whose processors look the same."""


class HardwareClass(NamedTuple):
    """Nodes whose times are comparable. A case runs once on each class of its device."""

    device: str
    name: str


@dataclass(frozen=True)
class Node:
    member: Member
    name: str
    facts: dict[str, Any]

    @property
    def id(self) -> str:
        return self.member.id

    @property
    def cores(self) -> int:
        return min(self.member.cpus, int(self.facts["cores"]))

    @property
    def gpus(self) -> int:
        return len(self.facts["gpus"]) if self.member.gpus is None else self.member.gpus

    @property
    def packages(self) -> dict[str, str]:
        return dict(self.facts["packages"])

    @cached_property
    def environment(self) -> str:
        """Equal for nodes on which a build gives the same result."""
        return fingerprint(self.facts["cpu"], self._gpu_models, self.packages)

    @property
    def _gpu_models(self) -> list[str]:
        return sorted({card["name"] for card in self.facts["gpus"]})

    def class_for(self, device: str) -> HardwareClass:
        model = self.facts["cpu"] if device == "cpu" else " + ".join(self._gpu_models)
        label = self.member.labels.get(CLASS_LABEL)
        return HardwareClass(device, (model or "unknown GPU") + (f" [{label}]" if label else ""))

    @property
    def mixed_gpus(self) -> bool:
        return len(self._gpu_models) > 1


@dataclass(frozen=True, kw_only=True)
class Placement:
    only: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()
    labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By device, the Ray labels that a node must have."""

    def admits(self, member: Member, name: str) -> bool:
        chosen = not self.only or any(answers_to(member, name, given) for given in self.only)
        return chosen and not any(answers_to(member, name, given) for given in self.excluded)

    def classes(self, nodes: Iterable[Node]) -> dict[HardwareClass, list[Node]]:
        nodes = list(nodes)
        cpu = self._labelled(nodes, "cpu")
        cuda = [n for n in self._labelled(nodes, "cuda") if n.gpus and not n.mixed_gpus]
        # A GPU node's cores drive its cards, so they take CPU cases only if no others can.
        with_mkl = [node for node in cpu if node.facts["mkl"]] or cpu
        cpu = [node for node in with_mkl if not node.gpus] or with_mkl
        classes: dict[HardwareClass, list[Node]] = {}
        for device, chosen in (("cpu", cpu), ("cuda", cuda)):
            for node in chosen:
                classes.setdefault(node.class_for(device), []).append(node)
        return classes

    def why_none(self, device: str) -> str:
        wanted = " ".join(f"{key}={value}" for key, value in self.labels.get(device, {}).items())
        chosen = "selected " if self.only or self.excluded else ""
        needs = [
            *(["a GPU"] if device == "cuda" else []),
            *([f"the labels {wanted}"] if wanted else []),
        ]
        return f"no {chosen}node has {' and '.join(needs) or 'a CPU to spare'}"

    def _labelled(self, nodes: list[Node], device: str) -> list[Node]:
        wanted = self.labels.get(device, {})
        return [node for node in nodes if wanted.items() <= node.member.labels.items()]


def answers_to(member: Member, name: str, given: str) -> bool:
    by_id = len(given) >= 6 and member.id.startswith(given)
    return by_id or given in (name, member.name, member.address)


def oddities(nodes: Iterable[Node]) -> list[str]:
    """What makes a node's results hard to compare with the others'."""
    nodes = list(nodes)
    found = [
        f"{n.name} has GPUs of several models, so it gets no CUDA cases"
        for n in nodes
        if n.mixed_gpus
    ]
    for package in ("benchsys", "torch"):
        versions = {node.name: node.packages.get(package, "none") for node in nodes}
        if package == "torch":  # the CPU and the CUDA build of one release belong together
            versions = {name: version.partition("+")[0] for name, version in versions.items()}
        for usual, _ in Counter(versions.values()).most_common(1):
            found += [
                f"{name} has {package} {version}, while other nodes have {usual}"
                for name, version in versions.items()
                if version != usual
            ]
    return found
