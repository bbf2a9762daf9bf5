"""A project with something for every page: a real run and a real comparison, and a history that
repeats their results over forty commits."""

import fcntl
import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from benchsys.dashboards.app import create_app
from benchsys.dashboards.site import Site
from benchsys.settings import Settings
from benchsys.spec.result import Commit, Result, Run, Status
from benchsys.store import comparisons, reading, writing

from support.exchange import StoreProject
from support.histories import history
from support.project import Project

MARKUP = '<img src=x onerror=alert(1)></script><a href="https://example.invalid">&amp;%{y}</a>'
REPOSITORY = "https://git.example.invalid/acme/kernels"
NIGHTS, UPGRADE, STEP, BREAK = 40, 10, 25, 38
JOB = """
@kernel(inputs=[Input(16, 64, grad=True)])
def double(x):
    return x * 2

@double.impl("stock")
def stock(x):
    return x * 2

@double.impl("mine")
def mine(x):
    return x + x

@double.impl("fragile")
def fragile(x):
    return x * 2.0

@double.impl("raises")
def raises(x):
    print("the last words")
    raise ValueError("no such tile")

def data():
    values = torch.linspace(-1, 1, 64).reshape(32, 2)
    return torch.utils.data.TensorDataset(values, values.argmax(1))

@model(data=data, batch_size=16, loss=F.cross_entropy, metrics=["accuracy"], workers=0)
def tiny():
    return torch.nn.Softmax(1)
"""


def client_for(database, guard=None, **settings):
    app = create_app(Site(database, Settings(**settings)), guard)
    app.testing = True
    return app.test_client()


def record(database, results, nodes, state="finished", **fields):
    fields = {"project": "default", "suite": "quick", "seed": 1, "options": {}} | fields
    number = writing.begin_run(database, run := Run(**{"planned": len(results)} | fields))
    writing.store(database, writing.Batch(run.uid, results, nodes, state))
    return replace(run, id=number)


class World:
    """The first process that asks for the one in `root` builds it, and the others share it."""

    def __init__(self, root):
        self.project, self.store_project = Project(root), StoreProject(root)
        self.project.env["XDG_CACHE_HOME"] = str(root.parent / "cache")
        self.file = root / ".benchsys" / "results.db"
        built = root.with_name("built.json")
        with root.with_name("lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not built.exists():
                self._build()
                built.write_text(json.dumps([self.shas, self.last]))
        self.shas, self.last = json.loads(built.read_text())

    def _build(self):
        self.project.write(".gitignore", "__pycache__\n")
        self.project.job(JOB)
        self.shas = [self.project.commit()]
        self.project.git("remote", "add", "origin", f"{REPOSITORY}.git")
        assert (done := self.project.cli("run", "--rounds", 2)).code == 1, done
        for night in range(1, NIGHTS):
            if night == BREAK:
                self.project.job(JOB.replace("x * 2.0", "x * 2.5"))
            subject = MARKUP if night == STEP else f"Change {night}"
            self.project.git("commit", "-qam", subject, "--allow-empty")
            self.shas.append(self.project.git("rev-parse", "HEAD"))
        done = self.project.cli(
            "compare", "HEAD~2", "HEAD", "-k", "mine or fragile", "--threshold", 0.5
        )
        assert done.code == 1, done
        with self.store_project.store() as database:
            self._repeat(database)
        assert (done := self.store_project.cli("detect")).code == 1, done

    def _repeat(self, database):
        real, nodes = reading.results(database, 1), reading.nodes(database, 1)
        rows = comparisons.load(database, "default", 1).rows
        (wrong,) = (row.head for row in rows if row.head.status is Status.WRONG)
        mine = next(result for result in real if result.case.impl == "mine")
        tiny = next(result for result in real if result.case.kind == "model")
        real += [
            replace(mine, hardware=MARKUP),
            replace(mine, case=replace(mine.case, impl=MARKUP)),
            replace(tiny, case=replace(tiny.case, impl=MARKUP)),
            Result(replace(mine.case, job=MARKUP), Status.CRASH, MARKUP, log=MARKUP),
        ]
        factors = history(1, NIGHTS, noise=0.003, steps={STEP: 2.0})
        for night in range(1, NIGHTS):
            results = [_scaled(r, factors[night]) if r.case == mine.case else r for r in real]
            if night >= BREAK:
                results = [wrong if r.case.id == wrong.case.id else r for r in results]
            if night == UPGRADE:
                nodes = {
                    name: facts | {"packages": facts["packages"] | {"torch": "9.0<b>"}}
                    for name, facts in nodes.items()
                }
            commit = Commit(self.shas[night], self.shas[night - 1], None, None)
            at = datetime.now(UTC) + timedelta(night)
            self.last = record(database, results, nodes, commit=commit, started=at).id

    def series(self, metric="seconds", **wanted):
        """The id of the first series with these fields."""
        with self.store_project.store() as database:
            listed = client_for(database).get(f"/api/series?metric={metric}").json["series"]
        return next(one["id"] for one in listed if wanted.items() <= one.items())

    def paths(self):
        mine = self.series(impl="mine")
        return [
            *("/", "/?state=all", "/alerts/1", "/alerts/2", "/series", f"/series/{mine}"),
            *(f"/series/{mine}?overlay={name}&scale=log" for name in ("impl", "hardware")),
            *(f"/series/{mine}?comparison=1", f"/series/{self.series(impl='fragile')}"),
            *("/runs", "/runs/1", "/runs/1?pass=backward", f"/runs/{self.last}", "/results/1"),
            *("/comparisons", "/comparisons/1", "/nodes"),
        ]


def _scaled(result, factor):
    intervals = {name: [end * factor for end in ends] for name, ends in result.intervals.items()}
    seconds = {"seconds": result.metrics["seconds"] * factor}
    return replace(result, metrics=result.metrics | seconds, intervals=intervals)
