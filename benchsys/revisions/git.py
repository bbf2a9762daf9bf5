"""Asking git about the project's repository. Nothing here touches the working tree or the index."""

import os
import re
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from benchsys.errors import MachineError, UsageError
from benchsys.spec.result import Commit
from benchsys.worker.environment import without_repository

DEEPEN = (
    "fetch the whole history: `fetch-depth: 0` on GitHub, `GIT_DEPTH: 0` on GitLab, or "
    "`git fetch --unshallow`"
)
_FORMAT = ("--no-show-signature", "--format=%H%x00%P%x00%ct%x00%s")
_VARIABLES = {
    "GIT_TERMINAL_PROMPT": "0",
    "LANGUAGE": "en",
    # Replacements and grafts belong to one clone, and give a commit other files or parents.
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_GRAFT_FILE": "",
}
_FATAL = 128  # git's exit code when it gives up; a plain "no" is 1 or 2
_LINES = 8
_DAMAGE = re.compile(
    r"corrupt|bad (object|signature|tree|index)|is empty|index file|broken|not a git repository"
    r"|No such ref|unable to read|inflate|packed-refs"
)
_NO_ROOM = re.compile(
    rb"No space left on device|Out of diskspace|quota exceeded|File too large|Out of memory"
)
_REPAIR = "The repository seems damaged: `git fsck` tells how, and a fresh clone replaces it."
_LOGIN = re.compile(r"(?<=://)[^/@\s]+@")


class GitError(UsageError):
    """git refused, or is not installed."""

    def __init__(self, message: str, fatal: bool = True) -> None:
        super().__init__(message)
        self.fatal = fatal


@dataclass(frozen=True)
class Repository:
    folder: Path
    """The project's root, which may lie below the repository's."""
    git_dir: Path | None = None
    """For a repository that is not the folder's own. The folder then stands for its files."""

    def output(
        self, *arguments: str, given: bytes = b"", env: Mapping[str, str] | None = None
    ) -> bytes:
        inherited = without_repository(os.environ) if self._marked else dict(os.environ)
        if self.git_dir:
            inherited |= {"GIT_DIR": str(self.git_dir), "GIT_WORK_TREE": str(self.folder)}
        try:
            done = subprocess.run(
                ["git", "--no-optional-locks", *arguments],
                cwd=self.folder,
                env=inherited | _VARIABLES | dict(env or {}),
                input=given,
                capture_output=True,
            )
        except (OSError, ValueError) as error:
            missing = isinstance(error, FileNotFoundError) and error.filename == "git"
            cause = "it is not on the PATH; install it" if missing else error
            raise GitError(f"cannot run git for {self.folder}: {cause}") from None
        killed = done.returncode < 0  # as by a limit on file sizes
        if killed or (done.returncode and _NO_ROOM.search(done.stderr)):
            raise MachineError(_refusal(arguments, done))
        if done.returncode:
            raise GitError(_refusal(arguments, done), done.returncode >= _FATAL)
        return done.stdout

    def run(self, *arguments: str, given: str = "", env: Mapping[str, str] | None = None) -> str:
        printed = self.output(*arguments, given=os.fsencode(given), env=env)
        return printed.decode(errors="replace").strip("\n")

    def listed(self, *arguments: str, env: Mapping[str, str] | None = None) -> list[str]:
        """The records of a command that was given `-z`. They may hold any file's name."""
        return [*filter(None, os.fsdecode(self.output(*arguments, env=env)).split("\0"))]

    def ask(self, *arguments: str, given: str = "") -> str:
        """For questions that git may answer with a no, or that need a repository: then it is empty.

        A repository that git refuses or cannot read is an error.
        """
        try:
            return self.run(*arguments, given=given)
        except GitError as error:
            if error.fatal and self._marked:
                raise
            return ""

    @property
    def _marked(self) -> bool:
        """Whether there is a repository here, whatever git makes of it."""
        if self.git_dir:
            return True
        ceilings = os.environ.get("GIT_CEILING_DIRECTORIES", "").split(os.pathsep)
        for folder in (self.folder, *self.folder.parents):
            if folder != self.folder and str(folder) in ceilings:
                break
            if os.access(folder / ".git", os.F_OK) and not _empty(folder / ".git"):
                return True
            if os.path.ismount(folder):  # git looks no further
                break
        return False

    @property
    def exists(self) -> bool:
        return bool(self.ask("rev-parse", "--git-dir"))

    @property
    def head(self) -> str:
        """Empty if nothing is committed. git says the same of a lost commit, unless it is read."""
        if not (sha := self.find("HEAD")) and self.exists:
            self.run("symbolic-ref", "HEAD")
            if named := self.ask("rev-parse", "--quiet", "--verify", "HEAD"):
                self.run("log", "-1", named, "--")
        return sha

    @property
    def common_dir(self) -> Path:
        """The git folder that all of its working trees share."""
        return self.folder / os.fsdecode(self.output("rev-parse", "--git-common-dir")[:-1])

    def own_path(self, name: str) -> Path:
        """Where this file of the git folder is."""
        return self.folder / os.fsdecode(self.output("rev-parse", "--git-path", name)[:-1])

    @property
    def top(self) -> Path:
        """The repository's root; without one, the project's."""
        return Path(self.ask("rev-parse", "--show-toplevel") or self.folder)

    @property
    def shallow(self) -> bool:
        return self.ask("rev-parse", "--is-shallow-repository") == "true"

    def working_trees(self) -> list[str]:
        lines = self.ask("worktree", "list", "--porcelain").split("\n")
        return [line.partition(" ")[2] for line in lines if line.startswith("worktree ")]

    def find(self, revision: str) -> str:
        """The commit's full hash; empty if there is none."""
        name = f"{revision}^{{commit}}"
        return self.ask("rev-parse", "--quiet", "--verify", "--end-of-options", name)

    def find_all(self, hashes: Iterable[str]) -> dict[str, str]:
        """The full hashes of those that name a commit here."""
        plain = [text for text in hashes if len(text) >= 7 and text.isalnum()]
        lines = self.ask("cat-file", "--batch-check", given="\n".join([*plain, ""])).splitlines()
        answers = zip(plain, map(str.split, lines), strict=False)
        return {text: words[0] for text, words in answers if words[1] == "commit"}

    def commit(self, revision: str) -> Commit:
        if not self.exists:
            raise UsageError(f"{revision!r} needs git, and {self.folder} is in no repository")
        if not (sha := self.find(revision)):
            hint = "; this clone is shallow: `git fetch --unshallow`" if self.shallow else ""
            hint = hint if self.head else "; nothing is committed yet"
            raise UsageError(f"no commit is called {revision!r}{hint}")
        return self.with_parent(self.log("-1", sha)[0])

    def with_parent(self, commit: Commit) -> Commit:
        """For one that may be at the edge of a shallow clone."""
        parent = commit.first_parent or next(iter(self.parents(commit.sha)), None)
        return replace(commit, first_parent=parent)

    def log(self, *arguments: str) -> list[Commit]:
        """Oldest first."""
        lines = self.run("log", "--reverse", *_FORMAT, *arguments, "--").split("\n")
        return [
            Commit(sha, parents.partition(" ")[0] or None, subject, _time(seconds))
            for sha, parents, seconds, subject in (line.split("\0") for line in lines if line)
        ]

    def parents(self, sha: str) -> list[str]:
        """From the commit itself: at the edge of a shallow clone, `git log` hides them."""
        header = self.run("cat-file", "commit", sha).partition("\n\n")[0].split("\n")
        return [line.split()[1] for line in header if line.startswith("parent ")]

    def contains(self, descendant: str, ancestor: str) -> bool:
        return self.ask("merge-base", descendant, ancestor) == ancestor

    def origin(self) -> str:
        """Its URL, which may hold credentials."""
        return self.ask("remote", "get-url", "origin")


def _refusal(arguments: tuple[str, ...], done: "subprocess.CompletedProcess[bytes]") -> str:
    """In git's own words, which often end with the remedy."""
    command = next(word for word in arguments if word[0] != "-" and "=" not in word)
    printed = _LOGIN.sub("", done.stderr.decode(errors="replace"))
    lines = [line.removeprefix("fatal: ") for line in printed.split("\n") if line.strip()]
    lines = [*dict.fromkeys(lines)][-_LINES:] or [f"exit code {done.returncode}"]
    if command in ("fetch", "lfs"):  # the rest is general advice, or about the other repository
        return f"git {command}: {lines[0]}"
    return f"git {command}: " + "\n".join([*lines, *([_REPAIR] if _DAMAGE.search(printed) else [])])


def _empty(path: Path) -> bool:
    return path.is_dir() and os.access(path, os.R_OK) and not any(path.iterdir())


def _time(seconds: str) -> datetime:
    return datetime.fromtimestamp(int(seconds), UTC)
