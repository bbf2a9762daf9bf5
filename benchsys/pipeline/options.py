"""What a command was asked to do."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from benchsys.cluster.nodes import Placement
from benchsys.devices.registry import DEVICES
from benchsys.errors import UsageError
from benchsys.settings import Settings
from benchsys.spec.case import fingerprint
from benchsys.spec.job import RANDOM_SUITE
from benchsys.spec.request import Request
from benchsys.worker.messages import TaskSettings, Workspace
from benchsys.worker.schedules import Effort

QUICK_EFFORT, FULL_EFFORT = Effort(rounds=6, seconds=0.02), Effort(rounds=8, seconds=0.25)

_SELECTING = ("paths", "select", "threads", "overrides", "nodes", "excluded_nodes", "labels")


def selection(suite: str | None, options: Mapping[str, Any]) -> str:
    """Equal for runs that asked for the same cases."""
    return fingerprint(suite, [options.get(name) for name in _SELECTING])


@dataclass(frozen=True, kw_only=True)
class Options:
    """Stored with a run, so that it can be resumed. None leaves an option to the settings."""

    seed: int
    recurring: bool = False
    """Whether other commands may have the same seed, so that their work is worth caching."""
    paths: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    """The job files that the paths stood for, once they are known."""
    select: tuple[str, ...] = ()
    suite: str | None = None
    random: int | None = None
    threads: tuple[int, ...] = ()
    overrides: dict[str, list[Any]] = field(default_factory=dict)
    known: bool = True
    timeout: float | None = None
    rounds: int | None = None
    shards: int | None = None
    nodes: tuple[str, ...] = ()
    excluded_nodes: tuple[str, ...] = ()
    labels: dict[str, str] = field(default_factory=dict)

    def suite_in(self, settings: Settings) -> str:
        return self.suite or settings.suite

    def request(self, settings: Settings) -> Request:
        suite = self.suite_in(settings)
        usual = settings.nightly_random if suite in ("nightly", RANDOM_SUITE) else 0
        return Request(
            suite=suite,
            seed=self.seed,
            random=usual if self.random is None else self.random,
            near_grid=self.random is not None or suite == RANDOM_SUITE,
            threads=tuple(self.threads),
            overrides=self.overrides,
            known=self.known,
        )

    def effort(self, settings: Settings) -> Effort:
        usual = QUICK_EFFORT if self.suite_in(settings) == "quick" else FULL_EFFORT
        return Effort(self.rounds or usual.rounds, usual.seconds)

    def task_settings(self, settings: Settings, workspace: Workspace) -> TaskSettings:
        return TaskSettings(
            workspace=workspace,
            seed=self.seed,
            timeout=self.timeout or settings.timeout,
            build_timeout=settings.build_timeout,
            memory_limit=int(settings.memory_limit_gb * 1e9) if settings.memory_limit_gb else None,
            reference_cache=int(settings.reference_cache_gb * 1e9) if self.recurring else 0,
            reuse_contexts=settings.reuse_contexts,
            passed={name: os.environ.get(name) for name in settings.pass_env},
        )

    def placement(self, settings: Settings, labelled: bool) -> Placement:
        """The settings' labels describe a cluster, so a pool that has no labels ignores them."""
        if self.labels and not labelled:
            raise UsageError(
                "--label chooses among the nodes of a Ray cluster, but this command runs on this "
                "machine without Ray: give --address, or leave --label out"
            )
        configured = {name: pool.labels for name, pool in settings.pools.items() if labelled}
        return Placement(
            only=tuple(self.nodes),
            excluded=tuple(self.excluded_nodes),
            labels={name: configured.get(name, {}) | self.labels for name in DEVICES.all()},
        )
