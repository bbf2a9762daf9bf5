"""`benchsys pr`."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from benchsys.cli import options as shared
from benchsys.cli.comparing import comparing, measured
from benchsys.cli.opening import project_here
from benchsys.errors import UsageError

if TYPE_CHECKING:
    from benchsys.report.hosts.host import Host
    from benchsys.settings import Project
    from benchsys.spec.comparison import Comparison


def _status_name(ctx: click.Context, param: click.Parameter, value: str | None) -> str:
    if value and not (value.replace("-", "").isalnum() and "--" not in value and len(value) <= 50):
        raise click.BadParameter("it takes up to 50 letters, digits and single hyphens")
    return f"benchsys/{value}" if value else "benchsys"


@click.command()
@click.option("--dry-run", is_flag=True, help="Print the comment, and post nothing.")
@click.option("--no-post", is_flag=True, help="Leave posting to a trusted job: only save.")
@shared.output_file("--save", help="Where the report goes.  [default: .benchsys/report.json]")
@click.option(
    "--post", "report", type=click.Path(path_type=Path), help="Post this saved report; run nothing."
)
@click.option("--base", metavar="BRANCH", help="Outside CI, with --dry-run: the target branch.")
@click.option("--name", callback=_status_name, help="Tells the jobs of a matrix apart.")
@comparing
@shared.logged
def pr(
    dry_run: bool,
    no_post: bool,
    save: Path | None,
    report: Path | None,
    base: str | None,
    name: str,
    as_json: bool,
    **given: Any,
) -> NoReturn:
    """Compare the current pull request, then comment on it and set its status."""
    from benchsys.report import comparison as views
    from benchsys.report import saved
    from benchsys.report.hosts.publishing import Publication, find_host
    from benchsys.report.progress import ProgressView

    project, warn, latest = project_here(), ProgressView().warn, True
    if base and not dry_run:
        raise UsageError("--base is for --dry-run: in CI, the pull request names its base")
    host: Host | None = None
    if report:
        host, comparison, latest = _vouched_for(report, project, name, dry_run)
    elif base:
        comparison = _of_working_tree(base, project, given)
    else:
        host = find_host(os.environ)
        host.has_token &= not dry_run
        comparison, latest = _of_pull_request(host, project, given)
    publication = Publication(comparison, project.settings, name)
    if as_json:
        views.print_json(comparison, comment=publication.text())
    else:
        click.echo(publication.text(), nl=False)
    if not report:
        about = (host.number, host.head) if host else (0, "")
        saved.write(
            save or project.root / ".benchsys/report.json", saved.Saved(1, *about, comparison)
        )
    delivered = True
    if host and not dry_run:
        if not latest:
            warn(f"no comment: {host.head[:10]} is not that pull request's head")
        publication.write_summary(host, warn)
        delivered = no_post or publication.post(host, warn, with_comment=latest)
    sys.exit(comparison.exit_code if delivered else 3)


def _of_working_tree(base: str, project: "Project", given: dict[str, Any]) -> "Comparison":
    # Not at the top of `pr`: the job that posts has neither torch nor SQLAlchemy.
    from benchsys.pipeline.stored import stored
    from benchsys.revisions.naming import revisions

    return stored(*measured(project, revisions(project, f"{base}...", None, ("", "")), given))


def _of_pull_request(
    host: "Host", project: "Project", given: dict[str, Any]
) -> tuple["Comparison", bool]:
    """Its comparison, and whether the commit that was measured is still the latest."""
    from benchsys.pipeline.stored import stored
    from benchsys.report.hosts.host import as_it_is_now
    from benchsys.revisions.naming import pull_request_revisions

    sides = pull_request_revisions(project, host.head, host.tested, host.targets, host.fork_point)
    database, found = measured(project, sides, given)
    now, head = as_it_is_now(host), replace(found.head, pull_request=str(host.number))
    found = _accepted(replace(found, head=head, purpose="pull request"), project, now.labels)
    return stored(database, found), now.head == host.head


def _accepted(comparison: "Comparison", project: "Project", labels: list[str]) -> "Comparison":
    label = project.settings.accept_label
    return comparison.accepting(f"accepted with the label {label}" if label in labels else "")


def _vouched_for(
    report: Path, project: "Project", name: str, dry_run: bool
) -> tuple["Host | None", "Comparison", bool]:
    """The report's comparison, and whether the commit that it measured is still the latest."""
    from benchsys.report import saved
    from benchsys.report.hosts.host import as_it_is_now
    from benchsys.report.hosts.publishing import find_host, report_no_verdict

    if not (dry_run or report.exists()):
        report_no_verdict(os.environ, name)
    found = saved.read(report)
    if dry_run:
        return None, found.comparison, True
    host = find_host(os.environ, found.pull_request)
    if (found.pull_request, found.head) != (host.number, host.head):
        raise UsageError(f"{report} is about another commit or pull request than this job")
    # The number came from the file. It counts only if that pull request's head is our commit.
    now = host.current() if host.has_token else as_it_is_now(host)
    latest = now.head == host.head
    return host, _accepted(found.comparison, project, now.labels if latest else []), latest
