"""The `benchsys` command. Commands import what they need when they run, to keep --help quick."""

import click

from benchsys.cli.alerts import alerts
from benchsys.cli.bisecting import bisect
from benchsys.cli.browsing import epochs, list_cases, nodes, show
from benchsys.cli.comparing import compare
from benchsys.cli.diffing import diff
from benchsys.cli.exits import Commands
from benchsys.cli.exporting import export
from benchsys.cli.importing import import_files
from benchsys.cli.plotting import plot
from benchsys.cli.profiling import profile
from benchsys.cli.pull_request import pr
from benchsys.cli.replaying import repro
from benchsys.cli.running import check, run
from benchsys.cli.scoring import score
from benchsys.cli.serving import report, serve
from benchsys.cli.setting_up import doctor, init
from benchsys.cli.traces import traces
from benchsys.cli.tracking import confirm, detect, nightly, notify
from benchsys.cli.upkeep import database_commands
from benchsys.version import __version__


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="benchsys")
def main() -> None:
    """Check, time and track PyTorch kernels and models.

    Exit codes: 0 all is well; 1 a finding; 2 bad usage or input; 3 could not finish, or every
    case was skipped.
    """


for command in (
    run,
    check,
    list_cases,
    show,
    repro,
    profile,
    epochs,
    score,
    nodes,
    import_files,
    export,
    database_commands,
    compare,
    diff,
    pr,
    init,
    doctor,
    nightly,
    detect,
    confirm,
    bisect,
    notify,
    alerts,
    traces,
    serve,
    report,
    plot,
):
    main.add_command(command)
