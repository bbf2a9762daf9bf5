"""The faults. Each returns None if it has nothing to hit now, or else what it did."""

import contextlib
import errno
import itertools
import os
import resource
import signal
from collections.abc import Callable
from dataclasses import dataclass

from support.cluster import Cluster
from support.processes import marked

MARK = "CAMPAIGN_LANE"
_DEAD_SECONDS = 10.0
_RAY = {  # a frozen node is given up after 8 s, and a dead head after 2, instead of a minute
    "RAY_raylet_start_wait_time_s": "60",  # several clusters start at once
    "RAY_health_check_period_ms": "500",
    "RAY_health_check_timeout_ms": "2000",
    "RAY_health_check_failure_threshold": "3",
    "RAY_gcs_rpc_server_reconnect_timeout_s": "2",
}


@dataclass(frozen=True)
class Hit:
    seconds: float = 0.0
    """How long it lasts, at most until the command ends."""
    undo: Callable[[], object] = lambda: None


class Nodes:
    """A Ray cluster of two nodes, which is started anew when its head has been killed."""

    def __init__(self, folder, project):
        self._folder, self._project, self._cluster = folder, project, None
        self._numbers, self.names, self.headless = itertools.count(), [], False

    def processes(self, name=None):
        own = marked("CAMPAIGN_CLUSTER", self._folder)
        return [p for p in own if not name or f"TEST_NODE={name}".encode() in p.environment]

    def of_any_node(self, rng):
        return self.processes(rng.choice(self.names)) if self.names else []

    def dead(self):
        def lives(name):
            return any(b"raylet/raylet" in process.command for process in self.processes(name))

        return [name for name in self.names if not lives(name)]

    def replace_dead(self):
        """With these short time-outs, a busy machine can also lose its head or a new node."""
        try:
            if not self.headless:
                self._fill()
        except (StopIteration, BrokenPipeError):  # the process that holds the cluster has ended
            self.headless = True

    def mend(self):
        for _ in range(3):
            if self.headless:
                self.close()
            self.replace_dead()
            if not self.headless:
                return
        raise RuntimeError("the campaign's Ray cluster does not start")

    def _fill(self):
        if self._cluster is None:
            marks = {MARK: self._project.env[MARK], "CAMPAIGN_CLUSTER": str(self._folder)}
            self._cluster = Cluster(self._folder, _RAY | marks)
            self._project.env |= self._cluster.env | _RAY
        for name in self.dead():
            self.remove(name)
        cache = self._project.env["XDG_CACHE_HOME"]  # or each new node imports torch to probe it
        while len(self.names) < 2:
            self.names.append(f"node{next(self._numbers)}")
            self._cluster.add(self.names[-1], {"XDG_CACHE_HOME": cache})

    def remove(self, name):
        self.names.remove(name)
        for process in self.processes(name):
            process.signal(signal.SIGKILL)

    def close(self):
        if self._cluster:
            for process in self.processes():
                if b"support/cluster.py" not in process.command:  # it has files to remove
                    process.signal(signal.SIGKILL)
            self._cluster.close()
        self._cluster, self.names, self.headless = None, [], False


def _forked(lane):
    """The fork servers, and below them the job servers, children, and commands that they run."""
    own = marked(MARK, lane.folder)
    forks = {p.pid: p for p in own if b"benchsys.worker.server" in p.command}
    launchers = {p.pid for p in forks.values() if p.parent not in forks}  # each waits for a server
    servers = [p for p in forks.values() if p.parent in launchers]
    return servers, [p for p in own if p.parent in forks and p.parent not in launchers]


def _kill_one(lane, processes):
    return Hit() if processes and lane.rng.choice(processes).signal(signal.SIGKILL) else None


def _freeze(processes, seconds):
    def thaw():
        for process in frozen:
            process.signal(signal.SIGCONT)

    frozen = [process for process in processes if process.signal(signal.SIGSTOP)]
    return Hit(seconds, thaw) if frozen else None


def kill_coordinator(lane):
    ending = lane.rng.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGHUP])
    os.killpg(lane.command.pid, ending)
    return Hit()


def kill_child(lane):
    return _kill_one(lane, _forked(lane)[1])


def kill_worker(lane):
    """Without Ray, a worker is a thread, and its fork server stands for it."""
    if lane.nodes:
        return _kill_one(lane, [p for p in lane.nodes.processes() if b"_supervise" in p.command])
    servers, below = _forked(lane)
    return _kill_one(lane, [s for s in servers if any(p.parent == s.pid for p in below)])


def kill_node(lane):
    if lane.nodes.headless or not lane.nodes.names:
        return None
    lane.nodes.remove(lane.rng.choice(lane.nodes.names))
    return Hit(lane.rng.uniform(0, 1), lane.nodes.replace_dead)


def kill_head(lane):
    if hit := _kill_one(
        lane, [p for p in lane.nodes.processes() if b"gcs/gcs_server" in p.command]
    ):
        lane.nodes.headless = True
    return hit


def freeze_node(lane):
    if lane.nodes:
        own = lane.nodes.of_any_node(lane.rng)
    else:
        servers, below = _forked(lane)
        own = below and servers + below
    return _freeze(own, lane.rng.uniform(0.1, 0.8))


def freeze_node_for_long(lane):
    """It thaws when Ray has given its work to the other."""
    return _freeze(lane.nodes.of_any_node(lane.rng), _DEAD_SECONDS)


def restart_database(lane):
    lane.postgres.stop(lane.rng.choice(["fast", "immediate"]))
    return Hit(lane.rng.uniform(0, 0.5), lane.postgres.start)


def fill_disk(lane):
    """The lane's own tmpfs, which holds its project, store, caches and scratch files."""
    assert os.path.ismount(lane.folder)
    ballast = lane.folder / "ballast"
    with ballast.open("wb", buffering=0) as file:
        try:
            while True:
                file.write(bytes(1 << 20))
        except OSError as error:
            assert error.errno == errno.ENOSPC
    return Hit(lane.rng.uniform(0.1, 1), ballast.unlink)


def limit_files(lane):
    """No file of the command can grow, as on a full disk. That takes no file system of our own."""
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)

    def lift():
        for _ in range(2):  # again for those that were born meanwhile
            for process in marked(MARK, lane.folder):
                with contextlib.suppress(ProcessLookupError):
                    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, usual)

    resource.prlimit(lane.command.pid, resource.RLIMIT_FSIZE, (0, usual[1]))
    return Hit(lane.rng.uniform(0.1, 1), lift)


def edit(lane):
    if "disk full" in lane.lasting:
        return None
    if lane.rng.random() < 0.3:
        lane.project.git("checkout", "-qf", lane.rng.choice([*lane.history.commits]))
    else:
        lane.history.write()
    return Hit()


def second_night(lane):
    return Hit() if lane.start_second_night() else None


FAULTS = {
    "coordinator killed": kill_coordinator,
    "worker killed": kill_worker,
    "child killed": kill_child,
    "node killed": kill_node,
    "head killed": kill_head,
    "node frozen": freeze_node,
    "node frozen until given up": freeze_node_for_long,
    "database restarted": restart_database,
    "disk full": fill_disk,
    "file size limited": limit_files,
    "files edited": edit,
    "second night": second_night,
}
