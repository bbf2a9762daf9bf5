"""The commands for getting started: on a project, and on a machine."""

import os
from typing import Any

import click

from benchsys.cli import options as shared
from benchsys.cli.opening import database_for, options_from, project_here


@click.command()
@click.option(
    "--ci",
    type=click.Choice(["github", "gitlab", "none"]),
    help="Whose workflows to write.  [default: gitlab if the project is there, else github]",
)
@click.option("--nightly", is_flag=True, help="Write the nightly workflow too.")
@click.option("--gpu", is_flag=True, help="Write a workflow for your own GPU runner too.")
@click.option("--requirement", metavar="SPEC", help="What CI's pip installs benchsys from.")
def init(ci: str | None, requirement: str | None, **extras: bool) -> None:
    """Write settings, an example job and pull-request workflows. No file is replaced."""
    from benchsys.revisions.git import Repository
    from benchsys.scaffold.files import GITLAB_CI, own_requirement, planned, write_new
    from benchsys.scaffold.remarks import remarks

    project = project_here()
    repository = Repository(project.root)
    top = repository.top
    on_gitlab = (top / GITLAB_CI).exists() or "gitlab" in repository.origin()
    ci = ci or ("gitlab" if on_gitlab else "github")
    requirement = requirement or own_requirement()
    chosen = sorted(name for name, wanted in extras.items() if wanted)
    files = planned(project, top, ci, chosen, requirement)
    for path, text in files.items():
        click.echo(f"{'wrote' if write_new(path, text) else 'kept '} {os.path.relpath(path)}")
    for remark in remarks(project.root, files, ci != "none" and not requirement):
        click.echo(f"\n{remark}")
    click.echo(
        "\nNext: `benchsys check`, `benchsys run`, and after an edit `benchsys compare HEAD`."
    )


@click.command()
@click.option(
    "--limits", is_flag=True, help="Measure the hardware's bandwidth and arithmetic peaks instead."
)
@shared.db
@shared.placing
@shared.as_json
@shared.logged
def doctor(limits: bool, db: str | None, address: str | None, as_json: bool, **given: Any) -> None:
    """Measure the smallest change that each node can resolve. It takes about a minute."""
    from benchsys.cluster.connect import pool_at
    from benchsys.pipeline.doctor import diagnose, limits_anew
    from benchsys.pipeline.runner import Runner
    from benchsys.report import diagnosis as views
    from benchsys.report import documents, roofline, terminal
    from benchsys.report.progress import ProgressView
    from benchsys.store import calibrations

    project = project_here()
    database, threshold = database_for(project, db, True), project.settings.threshold
    with pool_at(address, embedded=False) as pool, ProgressView() as view:
        runner = Runner(project, options_from(given), pool, view)
        measured = dict(limits_anew(runner, calibrations.limits(database))) if limits else {}
        found = [] if limits else sorted(diagnose(runner, threshold), key=lambda one: one.node)
    calibrations.save_limits(database, measured, {})
    if limits and as_json:
        documents.print_document("limits", roofline.limit_fields(measured))
    elif limits:
        terminal.show(roofline.limit_lines(measured))
    elif as_json:
        documents.print_document("nodes", (views.fields(d, threshold) for d in found))
    else:
        terminal.show(line for diagnosis in found for line in views.lines(diagnosis, threshold))
    for diagnosis in found:
        calibrations.save(database, diagnosis)
