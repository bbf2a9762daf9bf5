"""Telling from a file's text whether it holds pytest's tests, and whether they time anything."""

import ast
import re
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

FIXTURES = frozenset({"benchmark", "benchmark_weave", "benchsys_timer"})
"""A test that takes one of these, itself or through another fixture, is a benchmark."""
_IMPORTS_BENCHSYS = re.compile(r"^\s*(from|import)\s.*\bbenchsys\b", re.MULTILINE)
_Function = ast.FunctionDef | ast.AsyncFunctionDef


def imports_benchsys(path: Path) -> bool:
    return bool(_IMPORTS_BENCHSYS.search(_text(path)))


def defined_names(path: Path) -> list[str]:
    """Of its functions, classes and methods, and of what it imports from other modules."""
    kinds = _Function | ast.ClassDef | ast.alias
    return [node.name for node in ast.walk(_parsed(path)) if isinstance(node, kinds)]


def is_test_file(path: Path) -> bool:
    """A job file may well have a function called `test_data`, so that alone does not count."""
    tree = _parsed(path)
    named = path.stem.startswith("test_") or path.stem.endswith("_test")
    classes = [node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]
    functions = [node for node in ast.walk(tree) if isinstance(node, _Function)]
    tests = [function for function in functions if function.name.startswith("test")]
    has_tests = bool(tests) or any(node.name.startswith("Test") for node in classes)
    if imports_benchsys(path):
        return (named and has_tests) or any(map(_takes_a_fixture, tests))
    return has_tests or any(map(_takes_a_fixture, functions))


def without_other_tests(folder: Path, files: Sequence[Path]) -> Sequence[Path]:
    """Of a folder that has benchmark tests, only the files with those or with jobs.

    Each file costs a start of pytest, and most of a project's tests time nothing.
    """
    above = (place / "conftest.py" for place in (folder, *folder.parents))
    inside = {place for file in files for place in file.parents if place.is_relative_to(folder)}
    helpers = (file for place in inside for file in place.glob("*.py"))
    texts = {file: _text(file) for file in (*above, *helpers)}
    names = _leading_to_a_fixture(texts)
    using = {file for file in files if _mentions(texts[file], names)}
    tests = {file for file in using if is_test_file(file) or _is_broken(file)}
    if not tests:
        return files
    return [file for file in files if file in tests or _may_declare_jobs(file)]


def _may_declare_jobs(path: Path) -> bool:
    return ".impl(" in _text(path) or (imports_benchsys(path) and not is_test_file(path))


def _leading_to_a_fixture(texts: dict[Path, str]) -> frozenset[str]:
    """With the fixtures that wrap one, and the classes from which tests inherit one."""
    names = FIXTURES
    while True:
        trees = (_parsed(file) for file, text in texts.items() if _mentions(text, names))
        found = {
            name
            for tree in trees
            for node in tree.body
            if isinstance(node, _Function | ast.ClassDef) and not node.name.startswith("test")
            if (_parameters(node) | _bases(node)) & names
            for name in (node.name, *_given_names(node))
        }
        if found <= names:
            return names
        names |= found


def _given_names(node: _Function | ast.ClassDef) -> Iterable[str]:
    """As in `@pytest.fixture(name="timed")`."""
    keywords = (k for call in node.decorator_list for k in getattr(call, "keywords", ()))
    return (str(getattr(k.value, "value", node.name)) for k in keywords if k.arg == "name")


def _bases(node: ast.AST) -> set[str]:
    return {ast.unparse(base).rpartition(".")[2] for base in getattr(node, "bases", ())}


def _parameters(node: ast.AST) -> set[str]:
    return {inner.arg for inner in ast.walk(node) if isinstance(inner, ast.arg)}


def _takes_a_fixture(function: _Function) -> bool:
    return bool(_parameters(function.args) & FIXTURES)


def _mentions(text: str, names: Iterable[str]) -> bool:
    return any(name in text and re.search(rf"\b{re.escape(name)}\b", text) for name in names)


def _is_broken(path: Path) -> bool:
    """A file that mentions a fixture and does not parse must be reported, and not left out."""
    return not _parsed(path).body and "def test" in _text(path)


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:  # its import will say
        return ""


def _parsed(path: Path) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(path.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.Module([], [])
