"""However the project is installed, a revision imports its own code or none."""

import json
import subprocess
import sys

import pytest

from support.project import Project


@pytest.fixture
def places(tmp_path):
    tree, cache = Project(tmp_path / "tree"), tmp_path / "cache"
    own = Project(cache / "one" / "root")
    for project, word in ((tree, "tree"), (own, "own"), (Project(cache / "two/root"), "other")):
        project.write("bindings/python/mylib/__init__.py", "from mylib.part import WHOSE")
        project.write("bindings/python/mylib/part.py", f"WHOSE = {word!r}")
    return tree, own, cache


def imported(places, installation, name="mylib"):
    tree, own, cache = places
    code = f"""
import sys, importlib.util
from pathlib import Path
from benchsys.worker.confinement import Confinement
{installation}
Confinement(Path({str(own.root)!r}), [Path({str(tree.root)!r})], Path({str(cache)!r})).install()
import {name}
print({name}.WHOSE)
"""
    done = subprocess.run([sys.executable, "-P", "-c", code], capture_output=True, text=True)
    return done.stdout.strip() or done.stderr


def finder(file):
    """What setuptools installs for an editable project."""
    return f"""
class Finder:
    def find_spec(name, path=None, target=None):
        if name == {file.parent.name if file.stem == "__init__" else file.stem!r}:
            return importlib.util.spec_from_file_location(name, {str(file)!r})
sys.meta_path.append(Finder)
"""


def test_a_path_entry_into_the_working_tree(places):
    assert imported(places, f"sys.path.append('{places[0].root}/bindings/python')") == "own"


def test_an_import_hook_into_the_working_tree_or_another_revision(places):
    for root in (places[0].root, places[2] / "two/root"):
        assert imported(places, finder(root / "bindings/python/mylib/__init__.py")) == "own"


def test_a_copy_that_pip_made_of_the_project(places):
    tree = places[0]
    site = Project(tree.root / ".venv/lib/site-packages")
    site.write("mylib/__init__.py", "WHOSE = 'copy'")
    site.write("stranger.py", "WHOSE = 'stranger'")
    site.write("mylib-1.dist-info/RECORD", "mylib/__init__.py,,\n")
    site.write("mylib-1.dist-info/direct_url.json", json.dumps({"url": tree.root.as_uri()}))
    assert imported(places, f"sys.path.append('{site.root}')") == "own"
    assert imported(places, f"sys.path.append('{site.root}')", "stranger") == "stranger"


def test_a_module_that_only_the_working_tree_has_is_refused(places):
    built = places[0].write("built.py", "WHOSE = 'tree'")
    assert "this revision has no module 'built'" in imported(places, finder(built), "built")
