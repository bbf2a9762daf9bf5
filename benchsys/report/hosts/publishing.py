"""Telling a pull request what its comparison found."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from benchsys.errors import UsageError
from benchsys.report import verdicts
from benchsys.report.comment import comment, marker
from benchsys.report.hosts.api import HostError, RefusedError
from benchsys.report.hosts.github import GitHub
from benchsys.report.hosts.gitlab import GitLab
from benchsys.report.hosts.host import Host, keep_comment
from benchsys.settings import Settings
from benchsys.spec.comparison import Comparison

_SUMMARY_BYTES = 1 << 20


def find_host(environment: Mapping[str, str], claimed: int | None = None) -> Host:
    if environment.get("GITHUB_EVENT_PATH"):
        return GitHub(environment, claimed)
    if environment.get("GITLAB_CI") or environment.get("CI_MERGE_REQUEST_IID"):
        return GitLab(environment, posting=claimed is not None)
    raise UsageError(
        "this is no pull-request job of GitHub Actions or GitLab CI; to see the comment here, "
        "run `benchsys pr --dry-run --base main`"
    )


def report_no_verdict(environment: Mapping[str, str], name: str) -> None:
    """For a job that saved no report. A merge would otherwise wait for the status for ever."""
    with contextlib.suppress(UsageError, HostError):
        if (host := find_host(environment, claimed=0)).has_token:
            host.set_status(name, 3, "no verdict: see the log of the job that compares", None)


@dataclass(frozen=True)
class Publication:
    comparison: Comparison
    settings: Settings
    name: str

    @property
    def link(self) -> str | None:
        number = self.comparison.id
        return self.settings.link(f"comparisons/{number}") if number else None

    def text(self, limit: int = GitHub.comment_limit) -> str:
        return comment(self.comparison, self.name, limit, self.link, self.settings.accept_label)

    def write_summary(self, host: Host, warn: Callable[[str], None]) -> None:
        try:
            if host.summary:
                with host.summary.open("ab") as file:
                    file.write(self.text(_SUMMARY_BYTES - file.tell()).encode())
        except OSError as error:
            warn(f"cannot write the step summary: {error}")

    def post(self, host: Host, warn: Callable[[str], None], with_comment: bool = True) -> bool:
        """False if the host failed. A token that may not write is no failure: forks have such."""
        comparison = self.comparison
        noteworthy = bool(
            comparison.exit_code or comparison.counts["accepted"] or comparison.blind_count
        )

        def status() -> None:
            host.set_status(self.name, comparison.exit_code, verdicts.tally(comparison), self.link)

        def note() -> None:
            keep_comment(host, marker(self.name), self.text(host.comment_limit), noteworthy)

        if not host.has_token:
            warn(f"nothing was posted, for want of a token: {host.token_advice}")
            return True
        delivered = True
        for step in (note, status) if with_comment and not host.queued else (status,):
            try:
                step()
            except RefusedError as error:
                warn(f"the token may not post ({error}): {host.token_advice}")
            except HostError as error:
                warn(f"posting failed: {error}")
                delivered = False
        return delivered
