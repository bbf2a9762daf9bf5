"""One project with its store and its workers, whose commands meet one fault after another."""

import contextlib
import json
import math
import os
import queue
import random
import signal
import sys
import threading
import time
from collections import Counter, deque
from pathlib import Path

from benchsys.store.database import Database

from support.campaign import invariants
from support.campaign.faults import FAULTS, MARK, Nodes
from support.campaign.history import History
from support.hosts import Hosts
from support.postgres import Postgres
from support.processes import marked
from support.project import Project

_HUNG_SECONDS = 300
_USUAL_LINES = {"run": 70, "compare": 190, "nightly": 450}
_FATAL = {"coordinator killed", "head killed"}
_AT_THE_WEBHOOK = ("coordinator killed", "database restarted", "disk full", "file size limited")


class Command:
    def __init__(self, project, arguments):
        self.name, self._process = arguments[0], project.start(*arguments, "-v", "--json")
        self.pid, self.out, self.log = self._process.pid, [], []
        self._readers = [
            threading.Thread(target=lines.extend, args=(stream,), daemon=True)
            for lines, stream in (
                (self.out, self._process.stdout),
                (self.log, self._process.stderr),
            )
        ]
        for reader in self._readers:
            reader.start()

    @property
    def running(self):
        return self._process.poll() is None

    def finish(self):
        """Its exit code, and what it printed unless that was cut off."""
        code = self._process.wait(_HUNG_SECONDS)
        for reader in self._readers:
            reader.join(_HUNG_SECONDS)
        try:
            return code, json.loads("".join(self.out))
        except ValueError:
            return code, {}


class Lane(contextlib.ExitStack):
    """The seed fixes the order of the faults and the code. Where they land depends on timing."""

    def __init__(self, folder, seed, faults, gap, postgres=False, ray=False):
        """`faults` are how many of each kind, and `gap` the mean lines of log between two."""
        super().__init__()
        self.folder, self.rng, self.plans = Path(folder), random.Random(seed), random.Random(seed)
        self._deck = list(Counter(faults).elements())
        self.rng.shuffle(self._deck)
        self.hits, self.commands, self.violations = Counter(), Counter(), {}
        self._undoing, self._second, self.command = {}, None, None
        self._answers, self._printed = queue.SimpleQueue(), []
        self._gap, self.at_the_webhook = gap, 0
        self._recent = deque(maxlen=8)
        self.project = Project(self.folder / "project")
        self.callback(self._end_leftovers)
        self.hosts = self.enter_context(contextlib.closing(Hosts()))
        self.hosts.on_message = self._before_the_answer
        self.postgres = self.enter_context(contextlib.closing(Postgres())) if postgres else None
        self.address = self.postgres.new_database() if postgres else ".benchsys/results.db"
        self._set_up()
        self.nodes = ray and self.enter_context(
            contextlib.closing(Nodes(self.folder / "nodes", self.project))
        )
        self.history = History(self.project)
        self.evidence = invariants.Evidence(self.history.commits, messages=self.hosts.messages)

    def _set_up(self):
        (self.folder / "tmp").mkdir()
        self.project.env |= {
            MARK: str(self.folder),
            "BENCHSYS_CLAIMS": str(self.folder / "claims"),
            "BENCHSYS_DB": self.address,
            "BENCHSYS_WEBHOOK": f"{self.hosts.url}/hook",
            "PYTHONDONTWRITEBYTECODE": "1",  # a limit on file sizes would leave half a file
            "TMPDIR": str(self.folder / "tmp"),
            "XDG_CACHE_HOME": str(self.folder / "cache"),
        }
        self.project.write("benchsys.toml", 'address = "in-process"\nnode_wait = 20\n')
        self.project.write(".gitignore", ".benchsys\n")
        self.project.git("init", "-qb", "main")

    @property
    def spent(self):
        return not self._deck

    @property
    def lasting(self):
        """The kinds of fault that are not over yet."""
        return self._undoing.keys()

    def attempt(self, arguments, mortal=False, quiet=False):
        """Run one command to its end. Returns its exit code.

        Faults may end it only if it is `mortal`, or at the webhook. A `quiet` one meets no others.
        """
        if self.nodes:
            self.nodes.mend()
        self._met = []
        self.command = Command(self.project, arguments)
        try:
            self._harass(mortal, quiet)
        finally:
            self._undo(until=math.inf)
        if self.nodes and self.nodes.dead():  # on a busy machine, also without a fault of ours
            self._met.append("a node given up")
        if self._second:
            self._judge(self._second)
        self._second, code = None, self._judge(self.command)
        self.history.restore()
        return code

    def _harass(self, mortal, quiet):
        """The log paces the faults, so that a slow machine meets them at the same steps."""
        command, hung = self.command, time.monotonic() + _HUNG_SECONDS
        gap = self._gap / 3 if command.name == "run" else self._gap  # or sweeps would meet few
        due = 1 + self.rng.expovariate(1 / gap)
        end = self.rng.uniform(0, _USUAL_LINES[command.name]) if mortal else math.inf
        while command.running:
            if time.monotonic() > hung:
                self.violated("hung", f"{command.name} after {self._met}")
                os.killpg(command.pid, signal.SIGKILL)
            with contextlib.suppress(queue.Empty):
                answer = self._answers.get(timeout=0.02)
                self.rng.shuffle(kinds := [k for k in _AT_THE_WEBHOOK if k in self._deck])
                self.at_the_webhook += self._inject(kinds)
                answer.set()
            self._undo(until=time.monotonic())
            if len(command.log) >= due and not quiet:
                self._inject(k for k in self._deck if k not in _FATAL or len(command.log) > end)
                due = len(command.log) + self.rng.expovariate(1 / gap)

    def _before_the_answer(self):
        """The webhook has the message, and its sender does not know: the worst time for a fault."""
        self._answers.put(answer := threading.Event())
        answer.wait(5)

    def _inject(self, kinds):
        """The first of them that has something to hit. It counts if the command is running."""
        for kind in () if "coordinator killed" in self._met else dict.fromkeys(kinds):
            if kind not in self.lasting and self.command.running and (hit := FAULTS[kind](self)):
                self._undoing[kind] = time.monotonic() + hit.seconds, hit.undo
                self._met.append(kind)
                if counts := kind in _FATAL or self.command.running:
                    self._deck.remove(kind)
                    self.hits[kind, self.command.name] += 1
                return counts
        return False

    def _undo(self, until):
        for kind, (due, undo) in list(self._undoing.items()):
            if due <= until:
                del self._undoing[kind]
                undo()

    def start_second_night(self):
        if self.command.name == "nightly" and not self._second:
            self._second = Command(self.project, ("nightly", "--no-sweep"))
            return True
        return False

    def _judge(self, command):
        code, document = command.finish()
        log, about = "".join(command.log), f"{command.name} after {self._met}"
        self.commands[command.name] += 1
        self._recent.append(f"{about} exited with {code}")
        killed = code < 0 and "coordinator killed" in self._met
        if not (killed or code in (0, 1) or (code == 3 and self._met)):
            self.violated("wrong exit code", f"{code} from {about}: {log[-500:]}")
        if "benchsys itself failed" in log or (code == 1 and not document):
            self.violated("traceback", f"{about}: {log[-3000:]}")
        if command.name == "compare" and code in (0, 1):
            self.evidence.compared.append(document.get("comparison"))
        elif document.get("run") and "cannot wait in" not in str(document["problems"]):
            self._printed += invariants.printed(document)
            if code in (0, 1):  # a sweep that finishes has stored what waited in the spool
                self.evidence.printed += self._printed
                self._printed.clear()
        return code

    def _end_leftovers(self):
        for process in marked(MARK, self.folder):
            process.signal(signal.SIGKILL)

    def check(self):
        with self.store() as connection:
            for name, found in invariants.broken(connection, self.evidence):
                self.violated(name, found)
        return self

    @contextlib.contextmanager
    def store(self):
        database = Database(self.address, self.project.root)
        with contextlib.closing(database), database.transaction() as connection:
            yield connection

    def violated(self, name, found):
        if (name, found) not in self.violations:
            self.violations[name, found] = None
            print(f"{name}: {found}", *self._recent, sep="\n  ", file=sys.stderr, flush=True)
            self._recent.clear()
