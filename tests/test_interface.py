"""What programs may rely on is listed in interface.txt. A line may be added, and never removed."""

import inspect
from pathlib import Path
from unittest import mock

import click
from sqlalchemy import inspect as inspect_database

import benchsys
from benchsys.cli.main import main
from benchsys.dashboards.app import create_app
from benchsys.dashboards.site import Site
from benchsys.pytest_plugin import hooks
from benchsys.settings import Settings


def python_names():
    public = {name: getattr(benchsys, name) for name in benchsys.__all__}
    for method in (benchsys.Kernel.impl, benchsys.Model.impl, benchsys.Change.strong):
        public[method.__qualname__] = method
    for job in (benchsys.Benchmark, benchsys.Command, benchsys.Generation, benchsys.Training):
        public[job.impl.__qualname__] = job.impl
    yield from (f"python Trainer.{name}" for name in dir(benchsys.Trainer) if name[0] != "_")
    made_by_benchsys = "BenchsysError", "Generation", "Kernel", "Model", "Trainer", "Training"
    made_by_benchsys += "Benchmark", "Command"
    for name, value in public.items():
        yield f"python {name}"
        if name in made_by_benchsys or name in ("Verification", "WeakCheckWarning"):
            continue
        for place, given in enumerate(inspect.signature(value).parameters.values()):
            where = f" at {place}" if given.kind is given.POSITIONAL_OR_KEYWORD else ""
            yield f"python {name}({given.replace(annotation=given.empty)}){where}"


def commands(command, path):
    yield f"command {path}"
    for given in command.params:
        if isinstance(given, click.Option):
            yield from (f"command {path} {name}" for name in (*given.opts, *given.secondary_opts))
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{path} {name}")


def pytest_names():
    parser = mock.Mock()
    hooks.pytest_addoption(parser)
    yield from (f"pytest {call.args[0]}" for call in parser.getgroup().addoption.call_args_list)
    yield from (f"pytest fixture {name}" for name in vars(hooks) if name.startswith("benchsys_"))


def routes(database):
    for rule in create_app(Site(database, Settings())).url_map.iter_rules():
        if rule.endpoint not in ("static", "plotly"):
            parts = ("ID" if part.startswith("<") else part for part in rule.rule.split("/"))
            yield f"route {'/'.join(parts)}"


def views(database):
    schema = inspect_database(database.engine)
    for view in schema.get_view_names():
        yield from (f"view {view}.{column['name']}" for column in schema.get_columns(view))


def test_the_public_interface_is_the_recorded_one(store_project):
    with store_project.store() as database:
        found = {*python_names(), *commands(main, "benchsys"), *routes(database), *views(database)}
    found |= {*pytest_names()}
    found |= {f"setting {name}" for name in Settings.model_fields}
    lines = Path(__file__).with_name("interface.txt").read_text().splitlines()
    # test_json_fields.py checks the rest.
    recorded = {line for line in lines if not line.startswith(("json ", "metric "))}
    assert sorted(recorded - found) == [], "programs rely on these"
    assert sorted(found - recorded) == [], "add these to interface.txt"
