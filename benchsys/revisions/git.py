"""Asking git about the project's repository. Nothing here touches the working tree or the index."""

import os
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from benchsys.errors import UsageError
from benchsys.spec.result import Commit

_FORMAT = ("--no-show-signature", "--format=%H%x00%P%x00%ct%x00%s")


class GitError(UsageError):
    """git refused, or is not installed."""


@dataclass(frozen=True)
class Repository:
    folder: Path
    """The project's root, which may lie below the repository's."""

    def run(self, *arguments: str, given: str = "", env: Mapping[str, str] | None = None) -> str:
        try:
            done = subprocess.run(
                ["git", "--no-optional-locks", *arguments],
                cwd=self.folder,
                env={**os.environ, "GIT_TERMINAL_PROMPT": "0", **(env or {})},
                input=given,
                capture_output=True,
                text=True,
                errors="replace",
            )
        except (OSError, ValueError) as error:
            raise GitError(f"cannot run git: {error}") from None
        if done.returncode:
            cause = done.stderr.strip().partition("\n")[0].removeprefix("fatal: ")
            raise GitError(f"git {arguments[0]}: {cause or f'exit code {done.returncode}'}")
        return done.stdout.strip("\n")

    def ask(self, *arguments: str, given: str = "") -> str:
        """For questions to which a refusal is an answer: it is the empty string."""
        try:
            return self.run(*arguments, given=given)
        except GitError:
            return ""

    @property
    def exists(self) -> bool:
        return bool(self.ask("rev-parse", "--git-dir"))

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
            hint = hint if self.find("HEAD") else "; nothing is committed yet"
            raise UsageError(f"no commit is called {revision!r}{hint}")
        return self.log("-1", sha)[0]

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

    def web_address(self) -> str | None:
        """Where origin's pages are, without any credentials that its URL holds."""
        url = self.ask("remote", "get-url", "origin").removesuffix(".git")
        scheme, separator, rest = url.partition("://")
        place = (rest if separator else url).rpartition("@")[2]
        if scheme in ("http", "https"):
            return f"{scheme}://{place}"
        if scheme == "ssh":
            host, _, path = place.partition("/")
            return f"https://{host.partition(':')[0]}/{path}"
        return f"https://{place.replace(':', '/', 1)}" if ":" in place and not separator else None


def _time(seconds: str) -> datetime:
    return datetime.fromtimestamp(int(seconds), UTC)
