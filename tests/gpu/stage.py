"""The process of one stage. It never uses the card itself, since that would spoil the timing."""

import contextlib
import json
import re
import signal
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from gpu import runner

from support.project import Project

_CASE_SECONDS = 120  # so that a case which hangs leaves time for the others
_PROGRESS = re.compile(r"^(?:\[[\d,]+/[\d,]+\] |warning: |error: |test \w+: ).*", re.MULTILINE)


class StageError(Exception):
    """A figure could not be had."""


class Done(NamedTuple):
    code: int
    out: str
    log: str
    seconds: float

    @property
    def results(self):
        return json.loads(self.out)["results"]


class Stage:
    def __init__(self, name, results, limit, folder):
        self.name, self._results, self.deadline = name, results, time.monotonic() + limit
        self.project = Project(folder / "project")
        self.project.write("benchsys.toml", f"reference_cache_gb = 0\ntimeout = {_CASE_SECONDS}\n")
        self._targets, self._failed, self._stopped = [], False, False

    @property
    def exit_code(self):
        if self._failed or self._stopped:
            return 1
        if not self._targets:
            return runner.NO_TARGET
        return runner.MET if all(self._targets) else runner.MISSED

    def say(self, text):
        runner.say(self._results, text)

    def target(self, figure, target, met):
        self._targets.append(met)
        self.say(f"{figure} [target: {target}; {'met' if met else 'MISSED'}]")

    def fail(self, reason):
        """The stage goes on, but will not count as finished."""
        self._failed = True
        self.say(f"FAILED: {reason}")

    @contextlib.contextmanager
    def step(self):
        """A part whose failure spares those that follow."""
        try:
            yield
        except StageError as error:
            self.fail(error)

    def add_jobs(self, name):
        self.project.write(f"jobs/{name}", (Path(__file__).parent / "jobs" / name).read_text())

    def python(self, module, *arguments, codes=(0,)):
        """Its standard error goes straight to the log, so that a stall or a kill loses none."""
        if self._stopped:
            sys.exit(self.exit_code)
        command = [sys.executable, "-P", "-m", module, *map(str, arguments)]
        print(time.strftime("%T"), "running", *command[3:], file=sys.stderr, flush=True)
        with (
            tempfile.TemporaryFile("w+") as out,
            (self._results / f"{self.name}.log").open(errors="replace") as log,
        ):
            log.seek(0, 2)
            start = time.monotonic()
            process = subprocess.Popen(
                command, cwd=self.project.root, env=self.project.env, stdout=out
            )
            logged = self._follow(process, log)
            out.seek(0)
            done = Done(process.returncode, out.read(), logged, time.monotonic() - start)
        if done.code not in codes:
            raise StageError(f"{' '.join(command[3:])} exited with {done.code}")
        return done

    def benchsys(self, *arguments):
        """A command that ends early fails the stage, but its results so far are returned."""
        done = self.python("benchsys", *arguments, "--json", "--verbose", codes=(0, 1, 3))
        if not done.out:
            raise StageError(f"benchsys {arguments[0]} exited with {done.code}, and no results")
        document = json.loads(done.out)
        with (self._results / "results.jsonl").open("a") as kept:
            print(json.dumps({"stage": self.name, "command": arguments, **document}), file=kept)
        for problem in document["problems"]:
            self.say(f"problem: {problem}")
        for result in document["results"]:
            if result["kind"] == "file":
                self.fail(f"{result['file']}: {result['message']}")
        if done.code == 3:
            self.fail(f"benchsys {arguments[0]} did not finish")
        elif not any(result["status"] == "pass" for result in document["results"]):
            self.fail("no case passed")
        return done

    def _follow(self, process, log):
        """Shows the command's progress until it ends, and returns what it logged."""
        logged, running = "", True
        while running:
            try:
                time.sleep(0.2)
                running = process.poll() is None
                logged += (news := log.read())
                for line in _PROGRESS.findall(news):
                    self.say(f"  {line}")
            except KeyboardInterrupt:  # the limit; benchsys then prints the results that it has
                self._stopped = True
                process.terminate()
        return logged


def main(results, limit, name):
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    stage = Stage(name, Path(results), float(limit), Path(tempfile.mkdtemp()))
    with stage.step():
        import_module(f"gpu.stages.{name.partition('-')[2]}").run(stage)
    sys.exit(stage.exit_code)


if __name__ == "__main__":
    main(*sys.argv[1:])
