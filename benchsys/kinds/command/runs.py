"""The runs of one case, between its set-up and its clean-up. Every one of them is checked."""

import os
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Any

from benchsys.errors import UsageError
from benchsys.kinds.answers import accepted
from benchsys.kinds.command import lines, metrics
from benchsys.kinds.command.job import TMP, Command, CommandImpl, variables
from benchsys.kinds.command.launch import Ending, Program, launch
from benchsys.kinds.command.revision import OwnFiles
from benchsys.spec.binding import bind, evaluate
from benchsys.spec.job import several
from benchsys.spec.metrics import SECONDS
from benchsys.spec.result import Failure, FailureError, Status
from benchsys.spec.tracebacks import explain
from benchsys.worker.forking import adopt_orphans

REPORT = "BENCHSYS_METRICS"
"""The environment variable that names the file in which a command may report metrics."""
OUTPUT_LIMIT = 64 << 20
_TAIL = 2000


@dataclass(frozen=True)
class Output:
    """What `check` and `parse` are given of one run."""

    status: int
    stdout_bytes: bytes
    stderr_bytes: bytes

    @property
    def stdout(self) -> str:
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="replace")


class Runs:
    def __init__(
        self, job: Command, impl: CommandImpl, values: Mapping[str, Any], scratch: Path
    ) -> None:
        """No other process may use the `scratch` folder."""
        self._job, self._impl, self._scratch = job, impl, scratch
        self._files, self._values = OwnFiles(scratch), {**values, TMP: scratch / TMP}
        (scratch / TMP).mkdir()
        self.left = 0
        """The most processes that a run has left behind."""
        self._together_bytes = 0

    def set_up(self) -> Program:
        adopt_orphans()  # a server that the set-up starts, too
        if isinstance(more := self._hook("setup", self._job.setup), Mapping):
            self._values |= more
        program = self._program(self._impl.function, self._impl.env)
        report = {REPORT: str(self._scratch / "metrics")}
        self._subject = replace(program, env={**program.env, **report}, stdin=self._stdin())
        return self._subject

    def refuse_installed_copy(self) -> None:
        self._files.refuse_installed_copy(self._subject)

    def clean_up(self) -> None:
        self._hook("cleanup", self._job.cleanup)

    def run(self, sample: bool = False) -> dict[str, float]:
        """Its metrics. To `sample` the memory of all its processes spoils the times."""
        job, report = self._job, Path(self._subject.env[REPORT])
        self._hook("prepare", job.prepare)
        report.unlink(missing_ok=True)
        self._files.require(self._subject)
        read = job.check or job.metrics
        ending = launch(self._subject, OUTPUT_LIMIT if read else _TAIL, job.timeout, sample)
        self.left = max(self.left, ending.left)
        self._together_bytes = max(self._together_bytes, ending.together_bytes)
        output = self._output(ending)
        if (job.check or job.parse) and (ending.stdout.cut or ending.stderr.cut):
            raise UsageError(
                f"it printed over {OUTPUT_LIMIT >> 20} MiB, which is too much to check or parse: "
                "have it write to a file in {tmp}"
            )
        if problem := self._wrong(output):
            raise _failure(Status.WRONG, problem, output, output.stdout_bytes)
        measured = {
            SECONDS: ending.seconds,
            metrics.CPU_SECONDS: ending.cpu_seconds,
            metrics.PEAK: float(max(ending.peak_bytes, self._together_bytes)),
        }
        try:
            return measured | self._reported(output, report)
        except UsageError as error:
            raise _failure(Status.ERROR, str(error), output, b"", "no metric") from None

    def _output(self, ending: Ending) -> Output:
        code, expected = ending.status, several(self._job.status)
        output = Output(code or 0, bytes(ending.stdout.data), bytes(ending.stderr.data))
        if code in expected:
            return output
        name, said = shown(self._subject), output.stderr_bytes or output.stdout_bytes
        if code is None:
            message = f"{name} had not ended after {self._job.timeout:g} s"
            raise _failure(Status.TIMEOUT, message, output, said)
        message = f"{name} {_ended(code)}"
        if code < 0:
            raise _failure(Status.CRASH, message, output, said)
        message += f", not {' or '.join(map(str, expected))}"
        raise _failure(Status.ERROR, message, output, said, f"exit status {code}")

    def _wrong(self, output: Output) -> str:
        if self._job.check is None:
            return ""
        try:
            answer = bind(self._job.check, self._values, 1)(output)
        except AssertionError as error:
            return f"its check failed: {explain(error)}"
        return "" if accepted(self._job.check, answer) else "its check returned False"

    def _reported(self, output: Output, report: Path) -> dict[str, float]:
        job = self._job
        if not job.metrics:
            return {}
        if job.parse:
            found, where = bind(job.parse, self._values, 1)(output), "what `parse` returned"
            if not isinstance(found, Mapping):
                raise UsageError(f"`parse` must return a dict of metrics: got {found!r:.60}")
        elif report.exists():
            if report.stat().st_size > OUTPUT_LIMIT:
                raise UsageError(f"${REPORT} has over {OUTPUT_LIMIT >> 20} MiB")
            found, where = metrics.parsed(report.read_text(errors="replace")), f"${REPORT}"
        else:
            found, where = metrics.parsed(output.stdout), "its output"
        return metrics.numbers(found, job.metrics, where)

    def _hook(self, name: str, hook: lines.Line | None) -> object:
        """A function may do the work itself, or return a list of words to run."""
        if callable(hook):
            answer = evaluate(hook, self._values)
            if isinstance(answer, str):
                raise UsageError(f"{name} returned a string: to have it run, return a list")
            if not (isinstance(answer, list) and answer and isinstance(answer[0], str | PurePath)):
                return answer
            hook = lambda: answer  # noqa: E731
        if hook is None:
            return None
        program = self._program(hook, None)
        self._files.require(program)
        with tempfile.TemporaryFile(dir=self._scratch) as log:  # a server that it starts may go on
            code = subprocess.call(
                program.words,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=program.cwd,
                env=program.env,
            )
            said = os.pread(log.fileno(), _TAIL, max(log.tell() - _TAIL, 0))
        if code:
            message = f"its {name}, {shown(program)}, {_ended(code)}"
            raise _failure(Status.ERROR, message, Output(code, said, b""), said, name)
        return None

    def _program(self, line: lines.Line, more_env: object) -> Program:
        job, env = self._job, self._files.environment(self._job.origin.parent)
        for declared in (job.env, more_env):
            for name, value in variables(evaluate(declared, self._values)).items():
                env.pop(name, None)
                env |= {} if value is None else {name: self._text(value, declared)}
        words = [self._files.moved(word) for word in lines.words(line, self._values, job.shell)]
        cwd = self._files.root / self._text(evaluate(job.cwd, self._values), job.cwd)
        return Program(words, cwd, env)

    def _text(self, value: object, option: object) -> str:
        """What a function gave has nothing to fill in."""
        return self._files.moved(lines.filled(str(value), {} if callable(option) else self._values))

    def _stdin(self) -> Path:
        given, root = evaluate(self._job.stdin, self._values), self._files.root
        if given is None or isinstance(given, PurePath):
            return root / self._text(given or os.devnull, self._job.stdin)
        if not isinstance(given, str | bytes):
            raise UsageError(f"stdin is text, bytes or a Path: got {given!r:.60}")
        if isinstance(given, str) and os.path.isfile(root / given):  # noqa: PTH113
            raise UsageError(f"stdin={given!r} is that very text: for the file, give a Path")
        file = self._scratch / "stdin"
        file.write_bytes(given.encode() if isinstance(given, str) else given)
        return file


def shown(program: Program) -> str:
    line = program.script or shlex.join(program.words)
    return f"`{line if len(line) <= 120 else line[:117] + '...'}`"


def _ended(code: int) -> str:
    if code >= 0:
        return f"exited with status {code}"
    name = signal.Signals(-code).name if -code in list(signal.Signals) else f"signal {-code}"
    return f"was killed by {name} ({signal.strsignal(-code)})"


def _failure(
    status: Status, message: str, output: Output, said: bytes, cause: str = ""
) -> FailureError:
    """The message ends with the last lines of what was `said`, and the log has more."""
    last = [f"| {line[:200]}" for line in _readable(said).strip().splitlines()[-3:]]
    log = "\n".join(filter(None, map(_readable, (output.stdout_bytes, output.stderr_bytes))))
    return FailureError(Failure(status, "\n".join([message, *last]), log, cause))


def _readable(data: bytes) -> str:
    return "(binary output)" if b"\0" in data[-_TAIL:] else data[-_TAIL:].decode(errors="replace")
