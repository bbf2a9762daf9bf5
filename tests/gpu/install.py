"""Puts benchsys, and the wheels that this Python lacks, into a folder for PYTHONPATH."""

import json
import platform
import shutil
import subprocess
import sys

from gpu.wheels import PROJECT, REPOSITORY, WHEELS, requirements


def install(folder):
    """Returns the names and versions of the packages that were lacking."""
    found = _pip("--dry-run", "--report=-", *requirements())
    lacking = [
        "{name}=={version}".format(**package["metadata"])
        for package in json.loads(found)["install"]
    ]
    if lacking:
        _pip("--no-deps", "--no-compile", "--target", folder, *lacking)
    for package, source in PROJECT["tool"]["setuptools"]["package-dir"].items():
        target = folder.joinpath(*package.split("."))
        shutil.copytree(REPOSITORY / source, target, ignore=shutil.ignore_patterns("__pycache__"))
    # On all cores, unlike pip. Under PYTHONDONTWRITEBYTECODE every process would do it anew.
    subprocess.run([sys.executable, "-m", "compileall", "-qq", "-j0", folder])
    return lacking


def _pip(*arguments):
    command = [sys.executable, "-m", "pip", "--isolated", "install", "--quiet", "--no-index"]
    command += ["--disable-pip-version-check", "--no-cache-dir", "--find-links", WHEELS]
    done = subprocess.run([*command, *arguments], capture_output=True, text=True)
    if done.returncode:
        version = ".".join(platform.python_version_tuple()[:2])
        sys.exit(
            f"{done.stderr}{sys.executable} lacks packages that pip cannot take from {WHEELS}. "
            f'Where there is a network, run: make gpu-wheels ARGS="--python {version}"'
        )
    return done.stdout
