import shlex
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from support.in_process import InProcess
from support.project import Project, wait_for

DOUBLE = """
@kernel(inputs=[Input(4, 8, grad=True)])
def double(x):
    return x * 2

double.impl("sum")(lambda x: x + x)
"""

FAILING = """
@kernel(inputs=[Input(4, 8)])
def double(x):
    return x * 2

double.impl("right")(lambda x: print("noise") or x + x)
double.impl("[red]wrong")(lambda x: x * 2.01)
double.impl("marked", known="off by 1 %")(lambda x: x * 2.02)
double.impl("mended", known="was off")(lambda x: x * 2)
double.impl("rough", known=Known("only rough", imprecise=True))(lambda x: x * 3)
double.impl("exits")(lambda x: os._exit(7))
double.impl("on_gpu", device="cuda")(lambda x: x * 2)

@double.impl("raises")
def raises(x):
    raise ValueError("no \\x00\\x1b[2J <luck>")

@double.impl("segfaults")
def segfaults(x):
    return ctypes.string_at(0)

@double.impl("hangs")
def hangs(x):
    subprocess.Popen(["sleep", "999"], start_new_session=True)
    time.sleep(999)

@kernel(inputs=[Input(4)])
def bad_oracle(x):
    return x.no_such_method()

bad_oracle.impl("innocent", known="not this")(lambda x: x)
"""


@pytest.fixture(scope="module")
def failing(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("failing"))
    project.env["CUDA_VISIBLE_DEVICES"] = ""
    project.job(FAILING)
    project.job("import no_such_module", "jobs/broken.py")
    project.job("ctypes.string_at(0)", "jobs/lethal.py")
    return project, project.json("check", "--timeout", 3, "--junit", "out/junit.xml")


def test_each_kind_of_failure_gets_its_status_and_spoils_no_other_case(failing):
    _, done = failing
    assert done.code == 1
    assert {r["impl"] or r["job"]: (r["status"], r["known"]) for r in done.results} == {
        "right": ("pass", False),
        "[red]wrong": ("wrong", False),
        "marked": ("wrong", True),
        "mended": ("pass", False),
        "rough": ("wrong", False),
        "exits": ("crash", False),
        "on_gpu": ("skipped", False),
        "raises": ("error", False),
        "segfaults": ("crash", False),
        "hangs": ("timeout", False),
        "innocent": ("error", False),
        "jobs/broken.py": ("error", False),
        "jobs/lethal.py": ("error", False),
    }
    assert done.one(impl="mended")["now_passes"]


def test_a_failure_says_where_it_happened(failing):
    _, done = failing
    assert "SIGSEGV" in done.one(impl="segfaults")["message"]
    assert "at segfaults (job.py, line" in done.one(impl="segfaults")["message"]
    assert "at hangs (job.py, line" in done.one(impl="hangs")["message"]
    assert "exited with code 7" in done.one(impl="exits")["message"]
    assert "no reference to judge by: AttributeError" in done.one(impl="innocent")["message"]
    assert (
        "No module named 'no_such_module' (broken.py, line 5)"
        in done.one(job="jobs/broken.py")["message"]
    )


def test_check_leaves_no_process_no_store_and_no_bytecode(failing):
    project, _ = failing
    assert project.processes() == []
    assert sorted(path.name for path in project.root.rglob("*")) == [
        "broken.py",
        "job.py",
        "jobs",
        "junit.xml",
        "lethal.py",
        "out",
    ]


def test_junit_holds_every_case(failing):
    root = ElementTree.parse(failing[0].root / "out/junit.xml").getroot()
    assert [root.get(name) for name in ("tests", "failures", "errors", "skipped")] == [
        "13",
        "2",
        "7",
        "2",
    ]
    assert "<luck>" in root.find(".//testcase[@name='double raises float32']/error").get("message")


def test_the_table_fits_80_columns_and_its_command_replays_the_failure(failing):
    project, _ = failing
    done = project.cli("check", "jobs/job.py", "-k", "wrong or raises or mended or marked")
    assert max(map(len, done.out.splitlines())) <= 80
    assert "\x1b" not in done.out
    assert "wrong  double [red]wrong float32" in done.out
    assert "narrow or remove the mark" in done.out
    command = shlex.split(next(line for line in done.out.splitlines() if "benchsys repro" in line))
    again = InProcess(project).json(*command[1:])
    assert again.code == 1
    assert again.one(impl="[red]wrong")["message"] in " ".join(done.out.split())


def test_known_defects_fail_a_run_only_with_the_marks_off(failing):
    project, _ = failing
    assert InProcess(project).cli("check", "jobs/job.py", "-k", "marked").code == 0
    assert InProcess(project).cli("check", "jobs/job.py", "-k", "marked", "--no-known").code == 1


def test_a_run_in_which_everything_is_skipped_is_not_green(failing):
    assert InProcess(failing[0]).cli("check", "jobs/job.py", "-k", "on_gpu").code == 3


def test_jobs_import_their_neighbours_their_project_and_each_other(project):
    project.write("benchsys.toml", 'jobs = ["bench", "pack"]')
    project.write("src/mylib/__init__.py", "def twice(x): return x + x")
    project.write("bench/_helper.py", "FACTOR = 2")
    project.job(DOUBLE, "bench/base.py")
    project.job(
        "import mylib, _helper\nfrom base import double\ndouble.impl('lib')(mylib.twice)",
        "bench/mylib.py",
    )
    project.write("pack/__init__.py", "")
    project.write("pack/_sizes.py", "N = 3")
    project.job(
        "from ._sizes import N\n"
        "kernel(name='neg', inputs=[Input(N)])(torch.neg).impl('a')(torch.neg)",
        "pack/random.py",
    )
    done = Project(project.root / "src").json("check")
    assert [(r["job"], r["impl"], r["status"]) for r in done.results] == [
        ("double", "sum", "pass"),
        ("double", "lib", "pass"),
        ("neg", "a", "pass"),
    ]


@pytest.mark.parametrize(
    ("files", "arguments", "words"),
    [
        ({"jobs/a.py": "def f(:"}, [], ["jobs/a.py", "SyntaxError"]),
        (
            {"jobs/a.py": DOUBLE, "jobs/b.py": DOUBLE},
            [],
            ["duplicate name", "jobs/a.py and jobs/b.py"],
        ),
        ({"jobs/a.py": DOUBLE}, ["-k", "triple"], ["no case matches -k 'triple'", "double"]),
        ({"jobs/a.py": DOUBLE}, ["--suite", "nihgtly"], ["no case in the suite", "nightly"]),
        ({"jobs/a.py": DOUBLE}, ["--set", "n=3"], ["parameter 'n'"]),
        ({"jobs/a.py": "x = 1"}, [], ["no job is declared in jobs/a.py"]),
    ],
)
def test_bad_jobs_or_an_empty_selection_are_refused(project, files, arguments, words):
    for name, text in files.items():
        project.job(text, name)
    assert InProcess(project).cli("check", *arguments).refused(*words)


@pytest.mark.parametrize(
    ("settings", "arguments", "words"),
    [
        ("timout = 3", ["run"], ["benchsys.toml", "unknown setting 'timout'", "'timeout'"]),
        ("timeout = 'long'", ["check"], ["benchsys.toml", "timeout"]),
        ("timeout = \n", ["list"], ["benchsys.toml", "line 1"]),
        ("jobs = 'gone'", ["run"], ["benchsys.toml", "gone does not exist"]),
        ("db = 'oracle://x'", ["run"], ["benchsys.toml", "neither SQLite nor PostgreSQL"]),
        ("", ["run", "absent.py"], ["absent.py does not exist"]),
        ("", ["run", "-k", "(a"], ["cannot read -k"]),
        ("", ["run", "--timeout", "nan"], ["positive number"]),
        ("", ["run", "--address", "nonsense"], ["HOST:PORT"]),
        ("", ["show"], ["nothing is stored"]),
        ("", ["repro", "0123456789ab"], ["needs --seed"]),
    ],
)
def test_bad_settings_or_options_are_refused(project, settings, arguments, words):
    project.write("benchsys.toml", settings)
    assert project.cli(*arguments).refused(*words)
    assert wait_for(lambda: not project.processes())


def test_help_imports_nothing_heavy():
    code = (
        "import sys, benchsys.cli.main; "
        "print({'torch', 'ray', 'sqlalchemy', 'numpy', 'rich', 'pydantic'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_list_shows_cases_without_running_them(failing):
    done = InProcess(failing[0]).json("list", "jobs/job.py")
    assert done.code == 0
    assert done.one(impl="hangs")["case_id"] == failing[1].one(impl="hangs")["case_id"]


def test_an_import_error_names_its_cause_and_the_package(project):
    project.write("ops/__init__.py", 'raise OSError("cannot load") from OSError("no symbol f")')
    project.job("import ops")
    assert (
        InProcess(project).cli("check").refused("caused by no symbol f (ops/__init__.py, line 1)")
    )


def test_a_failed_build_shows_the_projects_own_paths(project):
    command = 'seq -s " " 999; echo "$PWD/csrc/a.cpp:14: error"; exit 1'
    project.write("benchsys.toml", f"build = {command!r}")
    project.job("")
    done = InProcess(project).cli("check")
    assert (done.code, done.err.splitlines()[-1]) == (3, "csrc/a.cpp:14: error")
    assert "building on" in done.err and " 998 " not in done.err


def test_a_fault_of_benchsys_is_no_finding(store_project, monkeypatch):
    monkeypatch.setattr("benchsys.settings.find_project", lambda start: 1 / 0)
    done = store_project.cli("show")
    assert (done.code, "ZeroDivisionError" in done.err) == (3, True)


def test_a_kernel_that_compiles_on_its_first_call_is_checked_as_compiled(project):
    project.job("""
        def add(x):
            return x + 1

        def adds_two(graph, inputs):
            return lambda x: (x + 2,)

        job = kernel(name="add", inputs=[Input(4, 8)])(add)
        job.impl("lazy")(lambda x: torch.compile(add, backend=adds_two)(x))
    """)
    assert InProcess(project).json("check").one()["status"] == "wrong"
