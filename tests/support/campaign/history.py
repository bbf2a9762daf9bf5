"""The campaign's repository. Each result says which version of the code produced it."""

import itertools
from dataclasses import dataclass

CASES = 4
_JOB = """
import benchsys

benchsys.command(
    "sh probe.sh {{n}} {version}",
    name="probe",
    grid={{"n": range({cases})}},
    check=lambda output: "right" in output.stdout,
    metrics=[
        benchsys.Reported("seconds"),
        benchsys.Reported("peak_memory_bytes"),
        *(benchsys.Reported(name, "", "none") for name in ("script", "job_file", "stamp")),
    ],
)
"""
_SCRIPT = """
sleep 0.04
[ $1 = {wrong} ] || echo right
[ $1 = {slow} ] && echo seconds=2 || echo seconds=1
printf 'script={version}\\njob_file=%s\\nstamp=%s\\npeak_memory_bytes=1\\n' $2 $$
"""
"""It reports its time and memory, so that every verdict is known beforehand."""


@dataclass(frozen=True)
class Code:
    version: int
    wrong: int | None = None
    slow: int | None = None
    """Each is a case's `n`."""


class History:
    def __init__(self, project):
        self.project, self.commits = project, {}
        self._versions = itertools.count(1)

    def write(self, **defects):
        """Both files are replaced at once, as an editor saves them."""
        code = Code(next(self._versions), **defects)
        for name, text in (("jobs/job.py", _JOB), ("probe.sh", _SCRIPT)):
            draft = self.project.write(".git/draft", text.format(**vars(code), cases=CASES))
            (self.project.root / name).parent.mkdir(exist_ok=True)
            draft.replace(self.project.root / name)
        return code

    def commit(self, **defects):
        code = self.write(**defects)
        self.commits[sha := self.project.commit(f"version {code.version}")] = code
        return sha

    @property
    def tip(self):
        return [*self.commits][-1]

    def restore(self):
        self.project.git("checkout", "-qf", "main")
