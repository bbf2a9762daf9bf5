import shlex
import sys
import sysconfig
import venv

import pytest

from support.in_process import InProcess
from support.library import jobs, library
from support.project import Project

pytestmark = pytest.mark.usefixtures("short_rounds")


@pytest.fixture(scope="module")
def changed(tmp_path_factory):
    """One comparison with every kind of change, of a package in src/ installed as editable."""
    folder = tmp_path_factory.mktemp("changed")
    project = Project(folder / "project")
    project.env |= {"XDG_CACHE_HOME": str(folder), "PYTHONPATH": str(project.root / "src")}
    names = dict.fromkeys(["kept", "slowed", "breaks", "healed", "hopeless", "gone", "fresh"], 1)
    lib = "src/mylib/__init__.py"

    def declare(*names, old_name, size, oracle):
        jobs(project, *names)
        project.job(
            f"""
            import mylib
            def neg(**options): return kernel(**options)(torch.neg)
            neg(inputs=[Input(4)], {old_name}).impl("mine")(mylib.sped)
            neg(name="reshaped", inputs=[Input({size})]).impl("mine")(mylib.kept)
            neg(name="tolerant", inputs=[Input(4)], threshold=0.9).impl("mine")(mylib.slowed)
            neg(name="hungry", inputs=[Input(4)]).impl("mine")(mylib.hungry)
            kernel(name="redefined", inputs=[Input(4)], threshold=0.9)({oracle}).impl("a")({oracle})
            neg(name="absent", inputs=[Input(4)]).impl("mine", requires="nothing_so")(torch.neg)
            """,
            "jobs/more.py",
        )

    hungry = "def hungry(x):\n    spin(2)\n    x.new_empty({})\n    return -x\n"
    library(project, lib, ["healed", "hopeless"], hungry.format(1), **names, sped=2)
    common = ["kept", "slowed", "breaks", "healed", "hopeless"]
    declare(*common, "gone", old_name='name="old"', size=4, oracle="lambda x: mylib.kept(x)")
    project.write(".gitattributes", "src export-ignore\n")
    project.commit()
    library(
        project,
        lib,
        ["breaks", "hopeless"],
        hungry.format(10**6),
        **names | {"slowed": 1.5},
        sped=1,
    )
    declare(
        *common,
        "fresh",
        old_name='name="sped", former_names=["old"]',
        size=8,
        oracle="lambda x: mylib.kept(x).clamp(max=9)",
    )
    before = project.git("status", "--porcelain", "--ignored"), project.git("diff")
    done = project.json("compare", "HEAD")
    after = project.git("status", "--porcelain", "--ignored"), project.git("diff")
    return project, done, (before, after)


def test_each_kind_of_change_gets_its_verdict(changed):
    _, done, _ = changed
    verdicts = {(row["job"], row["metric"], row["verdict"]) for row in done.results}
    assert verdicts == {
        ("kept", "seconds", "same"),
        ("slowed", "seconds", "slower"),
        ("redefined", "seconds", "same"),
        ("tolerant", "seconds", "same"),
        ("sped", "seconds", "faster"),
        ("hungry", "seconds", "same"),
        ("hungry", "peak_memory_bytes", "slower"),
        ("breaks", None, "broken"),
        ("healed", None, "fixed"),
        ("hopeless", None, "inconclusive"),
        ("absent", None, "inconclusive"),
        ("gone", None, "removed"),
        ("fresh", None, "new"),
        ("reshaped", None, "new"),
        ("reshaped", None, "removed"),
    }, done
    assert done.code == 1
    slowed = done.one(job="slowed")
    assert 1.4 < slowed["low"] <= slowed["ratio"] <= slowed["high"] < 1.6
    assert done.one(job="hopeless")["known_reason"] == "already wrong on the base"
    assert done.document["counts"]["skipped"] == 1


def test_the_working_tree_is_left_alone(changed):
    before, after = changed[2]
    assert (after[0].replace("\n!! .benchsys/", ""), after[1]) == before


def test_a_comparison_is_stored_outside_the_history(changed):
    project, done, _ = changed
    assert InProcess(project).json("show", "--comparison").results == done.results
    assert InProcess(project).json("detect").document["series"] == 0


def test_the_printed_command_repeats_the_case(changed):
    project = changed[0]
    lines = InProcess(project).cli("show", "--comparison", "1").out.splitlines()
    at = next(n for n, line in enumerate(lines) if line.startswith("broken  breaks"))
    command = next(line for line in lines[at:] if line.strip().startswith("benchsys compare"))
    again = InProcess(project).json(*shlex.split(command)[1:])
    assert (again.code, again.one()["job"], again.one()["verdict"]) == (1, "breaks", "broken")


def test_each_side_is_built_and_what_the_base_broke_does_not_fail(project):
    project.write("benchsys.toml", 'build = "cp template.txt mylib.py"')
    jobs(project, "a", "b")
    library(project, "template.txt", ["b"], a=2, b=1)
    project.commit()
    library(project, "template.txt", ["b"], a=1, b=1)
    project.commit()
    done = InProcess(project).json("compare", "HEAD~..HEAD", "--strict")
    assert (done.code, done.one(job="a")["verdict"]) == (0, "faster")
    assert not (project.root / "mylib.py").exists()

    (project.root / "template.txt").unlink()
    done = InProcess(project).json("compare", "HEAD")
    assert (done.code, done.one()["verdict"]) == (1, "broken")
    assert "the build failed" in done.one()["message"]

    project.commit()
    done = InProcess(project).json("compare", "HEAD", "HEAD~", "-k", "a and not b")
    assert (done.code, done.one()["verdict"]) == (3, "inconclusive")


def test_a_job_file_that_stops_importing_breaks_its_cases(project):
    library(project, a=1)
    jobs(project, "a")
    project.commit()
    project.write("mylib.py", "def (")
    done = InProcess(project).json("compare", "HEAD")
    assert (done.code, done.one(job="a")["verdict"]) == (1, "broken")
    assert "SyntaxError" in done.one()["message"]


def test_two_interpreters_without_git(project, tmp_path):
    """Neither has benchsys installed, and each has its own version of the library."""
    for name, milliseconds in (("old", 1), ("new", 2)):
        venv.create(tmp_path / name, symlinks=True)
        (site,) = (tmp_path / name).glob("lib/*/site-packages")
        (site / "torch.pth").write_text(sysconfig.get_path("purelib"))
        library(Project(site), a=milliseconds)
    jobs(project, "a")
    done = project.json(
        "compare", "--base-python", tmp_path / "old", "--head-python", tmp_path / "new"
    )
    assert (done.code, done.one()["verdict"]) == (1, "slower"), done
    assert done.document["head"]["python"] == str(tmp_path / "new/bin/python")

    venv.create(tmp_path / "bare", symlinks=True)
    assert project.cli("compare", "--base-python", tmp_path / "bare").refused("No module named")


def test_a_model_that_loses_accuracy_is_broken(project):
    def declare(sign):
        project.job(f"""
            def data():
                x = torch.linspace(-1, 1, 200).unsqueeze(1)
                return torch.utils.data.TensorDataset(x, (x[:, 0] > 0).long())

            class Net(torch.nn.Module):
                def forward(self, x):
                    return torch.cat([-x, x + {sign}], 1)

            model(name="net", data=data, batch_size=50, metrics=["accuracy"], workers=0)(Net)
        """)

    declare(0.0)
    project.commit()
    declare(0.5)
    done = InProcess(project).json("compare", "HEAD", "--threshold", "90%")
    accuracy = done.one(metric="accuracy")
    assert (done.code, accuracy["verdict"], accuracy["ratio"]) == (1, "broken", 0.875)
    assert "25 predictions turned wrong and 0 right" in accuracy["message"]
    assert done.one(metric="seconds")["verdict"] == "same"


def test_bad_usage_is_refused(project):
    assert InProcess(project).cli("compare").refused("name a BASE")
    assert InProcess(project).cli("compare", "main").refused("no repository")
    project.commit()
    assert InProcess(project).cli("compare", "--", "--output=x").refused("no commit is called")
    assert InProcess(project).cli("compare", "HEAD", "--threshold", "5").refused("5% or 0.05")
    assert InProcess(project).cli("compare", "HEAD", "--head-python", sys.prefix + "/no").code == 2
