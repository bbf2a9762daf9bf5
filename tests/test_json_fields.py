"""The `json` and `metric` lines of interface.txt, held against what the real commands give.

`json COMMAND PATH` is a field. In a path, `[]` stands for a list's items, `*` for any key of a map,
and `.` alone for the whole. `json COMMAND PATH = <name>` says that the object there also has the
fields of the lines `json <name> ...`. `metric KIND NAME UNIT DIRECTION` has `-` for no unit.
"""

import contextlib
import functools
import sqlite3
from collections import defaultdict
from pathlib import Path
from unittest import mock

import pytest

from benchsys.kinds.registry import KINDS
from benchsys.pipeline import doctor
from benchsys.spec.metrics import COMPILATION
from benchsys.spec.request import Request
from benchsys.store import comparisons

from support.cluster import Cluster
from support.comparisons import broken as broken_row
from support.comparisons import comparison
from support.exchange import StoreProject
from support.in_process import InProcess
from support.library import jobs, library
from support.nvml import Driver, Gpu
from support.profiled import slower
from support.project import Project

pytestmark = pytest.mark.usefixtures("short_rounds")
INTERFACE = Path(__file__).with_name("interface.txt").read_text().splitlines()
SETTINGS = """
    build = "test ! -e unbuildable"
    screen_minutes = 0
    threshold = 0.9  # paired rounds end at the first look, however busy the machine is
"""
JOBS = """
    double = kernel(name="double", inputs=[Input(4, grad=True)], flops=4)(lambda x: 2 * x)
    double.impl("product")(lambda x: x * 2)
    double.impl("sum")(lambda x: x + x)
    double.impl("absent", requires="no_such_package")(lambda x: x + x)

    drawn = kernel(
        name="drawn", inputs=lambda n: [Input(n)], grid={"n": [1]}, suites=["other"],
        sampler=lambda rng: {"n": rng.randint(1, 2)},
    )(torch.neg)
    drawn.impl("mine")(lambda x: x + 1)

    def data():
        x = torch.randn(8, 2, 4)
        return torch.utils.data.TensorDataset(x, x[..., :3].argmax(2))

    def loss(logits, labels):
        return F.cross_entropy(logits.mT, labels)

    @model(data=data, loss=loss, metrics=["accuracy", "top2"], checkpoints="epoch*.pt")
    def classifier():
        return torch.nn.Linear(4, 3)

    classifier.impl("same")(lambda network: network)
"""


def recorded(kind):
    return [line for line in INTERFACE if line.startswith(f"{kind} ")]


class Fields:
    """What the lines say of one place in a document."""

    def __init__(self):
        self.inner, self.records, self.lines = defaultdict(Fields), [], []

    @classmethod
    def by_owner(cls, lines):
        owners = defaultdict(cls)
        for line in lines:
            field, _, record = line.removeprefix("json ").partition(" = ")
            owner, _, path = field.rpartition(" ")
            place = owners[owner]
            for step in filter(None, path.replace("[]", ".[]").split(".")):
                place = place.inner[step]
            place.lines.append(line)
            place.records += [owners[record]] if record else []
        return owners

    def with_records(self):
        return [self, *(place for record in self.records for place in record.with_records())]


def differences(value, places, path, met):
    """Between a value and the `Fields` of its place. The lines that it bears out go into `met`."""
    places = [each for place in places for each in place.with_records()]
    names = {name for place in places for name in place.inner}
    if value is None and names:
        return
    met.update(line for place in places for line in place.lines)
    if isinstance(value, dict):
        yield from (f"{path}.{name} is missing" for name in names - {"*"} - value.keys())
        items = [("*" if "*" in names else key, item) for key, item in value.items()]
    elif isinstance(value, list):
        yield from (f"{path}.{name} is missing" for name in names - {"[]"})
        items = [("[]", item) for item in value if names or isinstance(item, dict)]
    else:
        yield from (f"{path}.{name} is missing" for name in names)
        items = []
    for name, item in items:
        if name in names:
            inner = [place.inner[name] for place in places if name in place.inner]
            yield from differences(item, inner, f"{path}.{name}", met)
        else:
            yield f"{path}.{name} is not recorded"


def store_of(project):
    return contextlib.closing(sqlite3.connect(project.root / ".benchsys/results.db"))


def add_a_profile(project):
    """A stored one, since no slowdown here passes the threshold."""
    with StoreProject(project.root).store() as database:
        row, _ = comparisons.save(database, comparison(slower("a"), broken_row("b", ""))).rows
    with store_of(project) as store, store:
        store.execute("UPDATE changes SET verdict_id = ?", [row.id])


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    import torch

    project = Project(tmp_path_factory.mktemp("project"))
    project.env["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    project.write("benchsys.toml", SETTINGS)
    library(project, first=0, second=0)
    jobs(project, "first", "second", options='grid={"n": [4]}')
    project.job(JOBS, "jobs/more.py")
    torch.save(torch.nn.Linear(4, 3).state_dict(), project.root / "jobs/epoch1.pt")
    project.commit()
    marker = project.write("unbuildable", "")
    project.commit()
    marker.unlink()
    project.commit()
    return project


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Two nodes, so that a failure is attempted twice. Each lists a card that Ray does not lend."""
    folder = tmp_path_factory.mktemp("cluster")
    Driver(folder).has(Gpu("GPU-0"))
    env = {"LD_LIBRARY_PATH": str(folder), "CUDA_VISIBLE_DEVICES": "0"}
    with contextlib.closing(Cluster(folder, env)) as cluster:
        for name in "ab":
            cluster.add(name, num_gpus=0, labels={"team": "tests"})
        yield cluster


@pytest.fixture(scope="module")
def documents(project, cluster, tmp_path_factory):
    """By the command's name in interface.txt."""
    found, outside = {}, tmp_path_factory.mktemp("files")

    def here(name, *arguments):
        found[name] = InProcess(project).json(*arguments or name.split()).document

    def on_ray(name, *arguments):
        with mock.patch.dict(project.env, cluster.env):
            found[name] = project.json(*arguments).document

    local = ("--address", "in-process")
    chosen = ("-k", "first or second or product")
    here("run --commits", "run", "--commits", "HEAD~2..HEAD", *chosen, *local, "--rounds", 1)
    with store_of(project) as store, store:  # so that the alerts name an upgrade
        store.execute(
            "UPDATE environments SET fingerprint = 'earlier', "
            "packages = json_set(packages, '$.torch', '1.0')"
        )
    library(project, wrong=["first"], first=0, second=0)
    project.commit()
    on_ray("run", "run", "-k", "not second", "--random", 1, "--rounds", 2, "--seed", 1)
    on_ray("nodes", "nodes", "--node", "a")
    broken = next(result for result in found["run"]["results"] if result["job"] == "first")

    for name in ("list", "show", "show --runs", "epochs", "detect", "confirm", "bisect", "notify"):
        here(name)
    here("score")
    here("diff", "diff", 1)
    here("check", "check", "-k", "first")
    here("show CASE_ID", "show", broken["case_id"])
    here("show --result", "show", "--result", broken["id"])
    here("repro", "repro", broken["id"])
    here("profile", "profile", "double product")
    here("profile --against", "profile", "double product", "--against", "sum")
    here("alerts ack", "alerts", "ack", 1, "--note", "seen")
    add_a_profile(project)
    here("traces")
    here("show --comparison")
    here("alerts show", "alerts", "show", 1)
    here("alerts")
    here("compare", "compare", "HEAD~", "HEAD", "-k", "first or reference")
    here("pr", "pr", "--dry-run", "--base", "HEAD~", "-k", "first")
    here("pr --post", "pr", "--dry-run", "--post", ".benchsys/report.json")
    here("bisect GOOD", "bisect", "HEAD~", "-k", "first")

    library(project, wrong=["first", "second"], first=0, second=0)
    project.commit()
    here("nightly", "nightly", "--suite", "quick", "-k", "second", *local)

    identical = functools.partial(Request, overrides={"extra": [0]})
    with mock.patch("benchsys.pipeline.doctor.Request", identical):
        here("doctor")
    with mock.patch.multiple(doctor, LARGEST_WORKING_SET=1 << 18, _DTYPES=["float32"]):
        here("doctor --limits")
    here("export", "export", "-o", outside / "store.jsonl")
    (outside / "times.csv").write_text("date,job,param_n,latency (ms)\n2024-01-02,parse,4,12.5\n")
    here("import --dry-run", "import", "--dry-run", outside / "times.csv")
    here("import", "import", outside / "times.csv")
    here("import --undo", "import", "--undo", "--dry-run")
    for name in ("db", "db migrate", "db prune"):
        here(name)
    return found


def test_every_document_has_the_recorded_fields_and_no_other(documents):
    owners, met = Fields.by_owner(recorded("json")), set()
    found = {
        difference
        for name, document in documents.items()
        for difference in differences(document, [owners[name]], f"{name} ", met)
    }
    assert sorted(found) == []
    assert sorted(set(recorded("json")) - met) == [], "no command gave these"


def test_a_field_that_is_renamed_in_a_shared_record_is_found():
    owners = Fields.by_owner(["json show rows[] = <row>", "json <row> id", "json <row> params.*"])
    document = {"rows": [{"id": 1, "params": {"n": 4}}, {"key": 2, "params": "n=4"}]}
    assert sorted(differences(document, [owners["show"]], "", set())) == [
        ".rows.[].id is missing",
        ".rows.[].key is not recorded",
        ".rows.[].params.* is missing",
    ]


def test_every_command_that_takes_json_is_run(documents):
    taking = {
        line.removeprefix("command benchsys ").removesuffix(" --json")
        for line in recorded("command")
        if line.endswith(" --json")
    }
    assert sorted(taking - documents.keys()) == []


@pytest.mark.usefixtures("documents")
def test_the_stored_metrics_are_the_recorded_ones(project):
    with store_of(project) as store:
        rows = store.execute(
            "SELECT kind, metric, unit, direction FROM series JOIN benchmarks b "
            "ON b.id = benchmark_id WHERE kind IN ('kernel', 'model')"
        )
        found = {f"metric {kind} {name} {unit or '-'} {way}" for kind, name, unit, way in rows}
    # No case here compiles, which takes seconds: tests/pipeline/test_compilation.py stores these.
    for kind in {line.split()[1] for line in found}:
        specs = ((name, KINDS[kind].metrics[name]) for name in COMPILATION)
        found |= {f"metric {kind} {name} {spec.unit} {spec.direction}" for name, spec in specs}
    for kind in ("benchmark", "command", "generation", "training"):  # their own tests store them
        specs = KINDS[kind].metrics.items()
        found |= {f"metric {kind} {name} {s.unit or '-'} {s.direction}" for name, s in specs}
    assert sorted(set(recorded("metric")) - found) == [], "programs rely on these"
    assert sorted(found - set(recorded("metric"))) == [], "add these to interface.txt"
