"""Probed nodes, and which of them take which cases."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from benchsys.cluster.pool import Member
from benchsys.devices.cpu import CPU
from benchsys.devices.registry import accelerators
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
    refusals: Mapping[str, list[str]] = field(default_factory=dict)
    """By device, why the probe left cards out."""

    @property
    def id(self) -> str:
        return self.member.id

    @property
    def cores(self) -> int:
        return min(self.member.cpus, int(self.facts["cores"]))

    @property
    def packages(self) -> dict[str, str]:
        return dict(self.facts["packages"])

    @cached_property
    def cards(self) -> dict[str, int]:
        """How many it has of each accelerator that it has."""
        probed = Counter(card["device"] for card in self.facts["gpus"])
        counts = {**probed, **self.member.cards}
        return {name: n for name, n in counts.items() if n and not self._overcounted(name)}

    def obstacles(self, device: str) -> list[str]:
        """Why some or all of its cards get no cases."""
        noun, variable = accelerators()[device].noun, accelerators()[device].visibility
        found = [f"on {self.name}, {cause}" for cause in self.refusals.get(device, ())]
        if self._overcounted(device) and (usable := len(self.card_ids(device))):
            found.append(
                f"{self.name} gets no {device} cases, since Ray would hand out "
                f"{self.member.cards[device]} {noun}s and only {usable} can be used: start Ray "
                f"there with {variable}={','.join(self.card_ids(device))}"
            )
        if len(self.models(device)) > 1:
            found.append(f"{self.name} has {noun}s of several models, so it gets no {device} cases")
        return found

    def _overcounted(self, device: str) -> bool:
        """Ray chooses a task's card, and would choose those that cannot be used too."""
        usable = len(self.card_ids(device))
        seen = usable or self.refusals.get(device)
        return bool(seen) and self.member.cards.get(device, 0) > usable

    def card_ids(self, device: str) -> list[str]:
        return [card["id"] for card in self.facts["gpus"] if card["device"] == device]

    def models(self, device: str) -> list[str]:
        return sorted({card["name"] for card in self.facts["gpus"] if card["device"] == device})

    def slots(self, device: str, cores: int) -> int:
        """How many tasks of this width it can run at once."""
        return self.cards.get(device, self.cores // cores)

    @cached_property
    def environment(self) -> str:
        """Equal for nodes on which a build gives the same result."""
        models = sorted({card["name"] for card in self.facts["gpus"]})
        return fingerprint(self.facts["cpu"], models, self.packages)

    def class_for(self, device: str) -> HardwareClass:
        if device == CPU.name:
            model = self.facts["cpu"]
        else:
            model = " + ".join(self.models(device)) or f"unknown {accelerators()[device].noun}"
        label = self.member.labels.get(CLASS_LABEL)
        return HardwareClass(device, model + (f" [{label}]" if label else ""))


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
        # A node's cores drive its cards, so they take CPU cases only if no others can.
        hosts = self._labelled(nodes, CPU.name)
        with_mkl = [node for node in hosts if node.facts["mkl"]] or hosts
        by_device = {CPU.name: [node for node in with_mkl if not node.cards] or with_mkl}
        for device in accelerators():
            having = (node for node in self._labelled(nodes, device) if device in node.cards)
            by_device[device] = [node for node in having if len(node.models(device)) < 2]
        classes: dict[HardwareClass, list[Node]] = {}
        for device, chosen in by_device.items():
            for node in chosen:
                classes.setdefault(node.class_for(device), []).append(node)
        return classes

    def why_none(self, device: str, nodes: Iterable[Node] = ()) -> str:
        """With the obstacles on those of `nodes` that would otherwise take the device's cases."""
        wanted = " ".join(f"{key}={value}" for key, value in self.labels.get(device, {}).items())
        chosen = "selected " if self.only or self.excluded else ""
        needs = [
            *([f"a {accelerators()[device].noun}"] if device != CPU.name else []),
            *([f"the labels {wanted}"] if wanted else []),
        ]
        suited = self._labelled(list(nodes), device) if device != CPU.name else []
        causes = "; ".join(cause for node in suited for cause in node.obstacles(device))
        lack = f"no {chosen}node has {' and '.join(needs) or 'a CPU to spare'}"
        return f"{lack} that can be used: {causes}" if causes else lack

    def _labelled(self, nodes: list[Node], device: str) -> list[Node]:
        wanted = self.labels.get(device, {})
        return [node for node in nodes if wanted.items() <= node.member.labels.items()]


def answers_to(member: Member, name: str, given: str) -> bool:
    by_id = len(given) >= 6 and member.id.startswith(given)
    return by_id or given in (name, member.name, member.address)


def oddities(nodes: Iterable[Node]) -> list[str]:
    """What keeps cases from a node's cards, or makes its results hard to compare."""
    nodes = list(nodes)
    found = [cause for node in nodes for name in accelerators() for cause in node.obstacles(name)]
    for package in ("benchsys", "torch"):
        versions = {node.name: node.packages.get(package, "none") for node in nodes}
        if package == "torch":  # the builds of one release for different devices belong together
            versions = {name: version.partition("+")[0] for name, version in versions.items()}
        for usual, _ in Counter(versions.values()).most_common(1):
            found += [
                f"{name} has {package} {version}, while other nodes have {usual}"
                for name, version in versions.items()
                if version != usual
            ]
    return found
