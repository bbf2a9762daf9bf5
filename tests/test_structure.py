"""What import-linter's contracts cannot see."""

import ast
import graphlib
import re

import grimp
import pytest

from support.project import REPOSITORY

SOURCES = [path for top in ("benchsys", "dashboards") for path in (REPOSITORY / top).rglob("*.py")]


def test_no_import_cycle_remains_even_for_types():
    graph = grimp.build_graph("benchsys", "dashboards", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports)


def asked_about(path):
    """The constants that a file compares something with, and the attributes that it uses."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Compare | ast.MatchValue):
            yield from (part.value for part in ast.walk(node) if isinstance(part, ast.Constant))
        elif isinstance(node, ast.Attribute):
            yield ast.unparse(node)


@pytest.mark.parametrize(
    ("names", "package"), [({"kernel", "model"}, "kinds"), ({"cuda", "torch.cuda"}, "devices")]
)
def test_only_its_own_package_asks_for_a_kind_or_for_cuda(names, package):
    outside = [path for path in SOURCES if path.relative_to(REPOSITORY).parts[1] != package]
    assert [path for path in outside if names & set(asked_about(path))] == []


SHOWN = ("report", "cli", "library", "pytest_plugin", "tracking")
ROUNDING = re.compile(r"\.(\d+|\{\w+\})[efg%]\b|\.\d+%[}\"']|\.to(Fixed|Precision|Exponential)\(")


def test_only_the_two_formatters_round_what_people_read():
    files = [path for name in SHOWN for path in (REPOSITORY / "benchsys" / name).rglob("*.py")]
    files += [p for end in ("py", "html", "js") for p in REPOSITORY.glob(f"dashboards/**/*.{end}")]
    rounding = {path.name for path in files if ROUNDING.search(path.read_text())}
    # JUnit's `time` is for programs, and a plot's variables are parameters, written in full. So
    # are the round ticks of the history's axis, which a zoom changes without asking the server.
    assert rounding == {"changes.py", "junit.py", "variables.py", "history_drawing.js"}
