"""`--changed`. The reasons that `-v` logs show that each case was caught for its own sake."""

import contextlib
import re
import sys
from unittest import mock

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from benchsys.pipeline.on_worker import PointTask
from benchsys.store.database import Database

from support.dashboard import client_for
from support.in_process import InProcess
from support.project import Project

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("short_rounds")]

SETTINGS = "threshold = 0.9  # paired rounds end at the first look\n"
HELPER = """
    import torch
    from benchsys import Input, kernel

    def case(name, action=lambda: None):
        def negated(x):
            action()
            return -x
        job = kernel(name=name, inputs=[Input(4)])(torch.neg)
        job.impl("mine")(negated)
        return job
"""
NATIVE = """
    #include <cstdio>
    extern "C" int first(const char *path) {
        FILE *file = fopen(path, "r");
        int byte = fgetc(file);
        fclose(file);
        return byte + VALUE;
    }
"""
BUILD = "for n in kept edited; do g++ -shared -fPIC -o $n.so $n.cpp; done"
IN_CALLS = """
    import glob, importlib, importlib.metadata
    from safetensors.torch import load_file
    from _cases import case

    libc = ctypes.CDLL(None)
    uses = {
        "module": lambda v: importlib.import_module(f"lib.{v}"),
        "text": lambda v: pathlib.Path(f"data/{v}.txt").read_text(),
        "link": lambda v: pathlib.Path(f"data/{v}.link").read_text(),
        "safetensors": lambda v: load_file(f"data/{v}.safetensors"),
        "from_file": lambda v: torch.from_file(f"data/{v}.txt", size=1, dtype=torch.uint8),
        "fopen": lambda v: ctypes.CDLL("./kept.so").first(f"data/{v}.txt".encode()),
        "built": lambda v: torch.ops.load_library(f"{v}.so"),
        "added": lambda v: os.path.exists(f"data/{v}.added"),
        "removed": lambda v: libc.access(f"data/{v}.removed".encode(), os.F_OK),
        "renamed": lambda v: glob.glob(f"folder_{v}/*.txt"),
        "mode": lambda v: os.access(f"data/{v}.sh", os.X_OK),
        "submodule": lambda v: pathlib.Path(f"vendor/{v}.txt").read_text(),
    }
    for name, use in uses.items():
        for v in ("kept", "edited"):
            globals()[name + v] = case(f"{name}_{v}", lambda use=use, v=v: use(v))

    metadata = case("metadata", lambda: list(importlib.metadata.distributions(name="absent")))
    writes = case("writes", lambda: pathlib.Path("log.txt").write_text("called"))
    program = case("program", lambda: os.system("true"))
    detour = case("detour", lambda: os.stat("/proc/self/cwd/jobs/../data/edited.txt"))

    def edited(*values):
        import lib.edited
        return values[0]

    def neg(name, oracle=torch.neg, grad=False):
        return kernel(name=name, inputs=[Input(4, grad=grad)])(oracle)

    class Backward(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: -x)
        backward = staticmethod(lambda ctx, gradient: -edited(gradient))

    neg("oracle", lambda x: -edited(x)).impl("mine")(torch.neg)
    neg("backward", grad=True).impl("mine")(lambda x: Backward.apply(x))
    neg("setup").impl("mine", setup=lambda x: (edited(x),))(torch.neg)
    neg("wrong").impl("mine")(lambda x: x + 1)
    pair = neg("pair")
    pair.impl("kept")(torch.neg)
    pair.impl("edited")(lambda x: -edited(x))
"""
MODELS = """
    class Data(torch.utils.data.Dataset):
        def __init__(self, name): self.name = name
        def __len__(self): return 8
        def __getitem__(self, n):
            if n == 7:  # in a loader, and only in the second shard
                pathlib.Path(f"data/{self.name}.txt").read_text()
            return torch.ones(4), 0

    def declare(name, data, **options):
        declared = model(name=name, data=lambda: Data(data), batch_size=2, **options)
        return declared(lambda: torch.nn.Linear(4, 3))

    declare("loader_kept", "kept", shards=2, loss=F.cross_entropy)
    declare("loader_edited", "edited", shards=2, loss=F.cross_entropy)
"""
CHECKPOINT = """
    data = lambda: torch.utils.data.TensorDataset(torch.ones(2, 4), torch.zeros(2).long())
    weights = model(name="{0}", data=data, batch_size=2, checkpoints="{0}.pt", loss=F.cross_entropy)
    weights = weights(lambda: torch.nn.Linear(4, 3))
"""


def new_project(folder, settings=SETTINGS):
    project = Project(folder / "project")
    project.env["XDG_CACHE_HOME"] = str(folder / "cache")
    project.write("benchsys.toml", settings)
    project.write(".gitignore", ".benchsys\n")
    project.write("README.md", "Before.\n")
    project.write("jobs/_cases.py", HELPER)
    return project


def declare(project, name, first=""):
    project.job(f"{first}\nfrom _cases import case\njob = case({name!r})\n", f"jobs/{name}_job.py")


def write_version(project, vendor, name, value):
    """The files that exist as `kept` and as `edited`."""
    root = project.root
    project.write(f"lib/{name}.py", f"VALUE = {value}\n")
    project.write(f"lib/via_{name}.py", f"import lib.{name}\n")
    project.write(f"data/{name}.txt", str(value))
    project.write(f"{name}.cpp", NATIVE.replace("VALUE", str(value)))
    vendor.write(f"{name}.txt", str(value))
    save_file({"w": torch.tensor([value])}, root / f"data/{name}.safetensors")
    weights = {"weight": torch.full((3, 4), float(value)), "bias": torch.zeros(3)}
    torch.save(weights, root / f"jobs/{name}.pt")
    (folder := root / f"jobs/golden/{int(name == 'edited')}").mkdir(parents=True, exist_ok=True)
    np.full(4, value, "<f4").tofile(folder / "a.arr")
    np.full(4, -value, "<f4").tofile(folder / "out.arr")


def reasons(done):
    """By label without the dtype, why a case was measured; None if it was skipped."""
    lines = re.findall(r"^[\d:.]+ (.*) is (measured|skipped): (.*)$", done.err, re.MULTILINE)
    assert lines, done
    return {
        label.replace(" mine", "").replace(" float32", ""): why if word == "measured" else None
        for label, word, why in lines
    }


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    """One comparison with the working tree, whose edits are uncommitted or untracked."""
    project = new_project(tmp_path_factory.mktemp("changed"), f"{SETTINGS}build = {BUILD!r}\n")
    root, vendor = project.root, Project(project.root / "vendor")
    project.write("lib/__init__.py", "")
    project.write("helper.py", "")
    for name in ("kept", "edited"):
        write_version(project, vendor, name, 1)
        for file in (f"data/{name}.removed", f"data/{name}.sh", f"folder_{name}/old.txt"):
            project.write(file, "")
        (root / f"data/{name}.link").symlink_to("kept.txt")
        project.job(CHECKPOINT.format(name), f"jobs/weights_{name}.py")
        declare(project, f"imports_{name}", f"import lib.via_{name}")
        declare(project, f"reads_{name}", f"open('data/{name}.txt').read()")
    for name in ("itself", "gone"):
        declare(project, name)
    declare(project, "shadowed", "import helper")
    project.job(IN_CALLS, "jobs/in_calls.py")
    project.job(MODELS, "jobs/models.py")
    project.job('golden("golden", "golden", inputs=[Input(4)]).impl("mine")(torch.neg)')
    vendor.commit()
    project.commit()

    write_version(project, vendor, "edited", 2)
    for file in ("README.md", "NEWS.md", "docs/new.md", "lib/new.py", "data/edited.added"):
        project.write(file, "")
    project.write("jobs/helper.py", "")
    declare(project, "itself", "# edited")
    declare(project, "fresh")
    for file in ("jobs/gone_job.py", "data/edited.removed", "data/edited.link"):
        (root / file).unlink()
    (root / "data/edited.link").symlink_to("edited.txt")
    (root / "data/edited.sh").chmod(0o755)
    (root / "folder_edited/old.txt").rename(root / "folder_edited/new.txt")
    with mock.patch.object(PointTask, "groups", return_value=()):  # rounds would take a minute
        return InProcess(project).json("compare", "HEAD", "--changed", "-v")


def differs(name):
    return f"it uses {name}, which differs"


MEASURED = {
    "itself": differs("jobs/itself_job.py"),
    "imports_edited": differs("lib/edited.py"),
    "reads_edited": differs("data/edited.txt"),
    "shadowed": "it uses jobs/helper.py, which only the head has",
    "fresh": "the base does not have it",
    "gone": "the head does not have it",
    "module_edited": differs("lib/edited.py"),
    "text_edited": differs("data/edited.txt"),
    "link_edited": differs("data/edited.link"),
    "safetensors_edited": differs("data/edited.safetensors"),
    "from_file_edited": differs("data/edited.txt"),
    "fopen_edited": differs("data/edited.txt"),
    "built_edited": differs("edited.so"),
    "added_edited": "it uses data/edited.added, which only the head has",
    "removed_edited": "it uses data/edited.removed, which only the base has",
    "renamed_edited": "it uses folder_edited, which holds other files",
    "mode_edited": differs("data/edited.sh") + " in its type, its mode or its target",
    "submodule_edited": differs("vendor/edited.txt"),
    "program": "it runs the program sh",
    "detour": differs("data/edited.txt"),
    "oracle": differs("lib/edited.py"),
    "backward": differs("lib/edited.py"),
    "setup": differs("lib/edited.py"),
    "pair edited": differs("lib/edited.py"),
    "wrong": "its status on the head is wrong",
    "golden case=1": differs("jobs/golden/1/a.arr"),
    "loader_edited reference batch_size=2": differs("data/edited.txt"),
    "edited reference batch_size=2 checkpoint=edited.pt": differs("jobs/edited.pt"),
}
SKIPPED = {
    *(name.replace("edited", "kept") for name in MEASURED if "edited" in name),
    *("metadata", "writes", "golden case=0"),
}


def test_a_case_is_measured_for_what_it_uses_and_for_nothing_else(everything):
    assert reasons(everything) == MEASURED | dict.fromkeys(SKIPPED)


def test_skipped_cases_are_counted_and_have_no_verdict(everything):
    assert everything.code == 0, everything
    assert everything.document["unaffected"] == len(SKIPPED)
    assert len({row["case_id"] for row in everything.results}) == len(MEASURED)
    assert everything.one(job="fresh")["verdict"] == "new"
    assert everything.one(job="gone")["verdict"] == "removed"


@pytest.fixture
def small(tmp_path):
    project = new_project(tmp_path)
    declare(project, "first")
    declare(project, "second")
    project.commit()
    project.write("README.md", "After.\n")
    return project


def test_every_report_says_that_all_cases_were_skipped(small):
    cli, said = InProcess(small).cli, "2 cases skipped as unaffected, and none is left to measure"
    for arguments in (
        ("compare", "HEAD", "--changed", "--strict"),
        ("show", "--comparison"),
        ("pr", "--dry-run", "--base", "main", "--changed"),
        ("pr", "--dry-run", "--post", ".benchsys/report.json"),
    ):
        done = cli(*arguments)
        assert done.code == 0 and said in done.out and "same" not in done.out, done
    with contextlib.closing(Database(".benchsys/results.db", small.root, False)) as database:
        assert said in client_for(database).get("/comparisons/1").text
        assert "2 cases skipped as unaffected" in client_for(database).get("/comparisons").text


def test_a_case_that_breaks_still_fails_the_comparison(small):
    declare(small, "second", "raise ValueError")
    done = InProcess(small).cli("compare", "HEAD", "--changed")
    assert done.code == 1 and "1 broken, 1 case skipped as unaffected" in done.out, done


def test_other_settings_or_another_interpreter_leave_nothing_skipped(small):
    command = "compare", "HEAD", "--changed", "-v", "-k", "first"
    done = InProcess(small).cli(*command, "--base-python", sys.executable)
    assert reasons(done) == {"first": "the two sides have different interpreters"}
    small.write("benchsys.toml", f"{SETTINGS}timeout = 500\n")
    done = InProcess(small).cli(*command)
    assert reasons(done) == {"first": "the two sides have different settings"}


def test_a_file_that_only_the_timed_calls_read_counts(small):
    timed = "'benchsys.measure.timer' in {f.f_globals['__name__'] for f, _ in walk_stack(None)}"
    small.job(f"""
        from traceback import walk_stack
        from _cases import case
        job = case("late", lambda: {timed} and os.stat("README.md"))
    """)
    small.commit()
    small.write("README.md", "Later.\n")
    done = InProcess(small).cli("compare", "HEAD", "--changed", "-v", "-k", "late")
    assert reasons(done) == {"late": differs("README.md")}


@pytest.mark.parametrize("leaves", ["", "threading.Thread(target=time.sleep, args=[99]).start()"])
def test_what_an_import_read_counts_with_or_without_a_job_server(small, leaves):
    for name, file in (("first", "README.md"), ("second", "benchsys.toml")):
        declare(small, name, f"import threading\nopen({file!r}).read()\n{leaves}")
    small.commit()
    small.write("README.md", "Later.\n")
    done = InProcess(small).cli("compare", "HEAD", "--changed", "-v")
    assert reasons(done) == {"first": differs("README.md"), "second": None}


def test_watching_costs_one_more_import_and_no_timed_process_is_watched(small, tmp_path):
    log = tmp_path / "imports"
    small.job(f"""
        from _cases import case
        status = pathlib.Path("/proc/self/status").read_text()
        with open({str(log)!r}, "a") as log:
            print(status.partition("Seccomp_filters:")[2].split()[0], file=log)
        jobs = [case(f"many{{n}}", lambda n=n: n or os.stat("README.md")) for n in range(4)]
    """)
    small.commit()
    small.write("README.md", "Later.\n")
    done = InProcess(small).json("compare", "HEAD", "--changed", "-k", "many")
    assert done.document["unaffected"] == 3
    watched, base, head = map(int, log.read_text().split())
    assert watched - 1 == base == head


def test_a_node_that_cannot_watch_measures_everything_and_says_so(small):
    fake = "import platform\nplatform.release = lambda: '4.19.0'\n"
    small.env["PYTHONPATH"] = str(small.write("../site/sitecustomize.py", fake).parent)
    done = small.json("compare", "HEAD", "--changed", "-k", "first")
    assert (done.code, done.document["unaffected"], len(done.results)) == (0, 0, 1), done
    assert done.document["problems"] == [
        "--changed cannot watch cases: it needs Linux 5.9 or later, on x86-64 or ARM64"
    ]
