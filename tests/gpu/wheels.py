"""`make gpu-wheels`: pack the wheels that a GPU host without a network may lack."""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
WHEELS = REPOSITORY / "build/gpu-wheels"
PROJECT = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
MOST_MIB = 64
_TOO_LARGE = ("numpy", "pandas", "pyarrow", "scikit-learn", "scipy", "torch")
_FOR_THE_DASHBOARD = ("flask", "plotly", "waitress")
_UNUSED_IN_RAY = ("ray/jars/", "ray/rllib/", "ray/dashboard/client/")
_PLATFORMS = ("manylinux_2_28_x86_64", "manylinux2014_x86_64")


def requirements():
    """What the stages need, less the large packages that the host must have."""
    needed = [*PROJECT["project"]["dependencies"], "hypothesis", "pytest"]
    left_out = (*_TOO_LARGE, *_FOR_THE_DASHBOARD)
    return [line for line in needed if re.match(r"[\w-]+", line)[0] not in left_out]


def download(python, folder):
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:"]
    command += [f"--python-version={python}", *(f"--platform={name}" for name in _PLATFORMS)]
    command += ["--constraint", REPOSITORY / "constraints.txt", "--dest", folder]
    if subprocess.run([*command, *requirements()]).returncode:
        sys.exit(f"pip could not download the wheels for Python {python}")


def copy_without(prefixes, wheel, target):
    with zipfile.ZipFile(wheel) as whole, zipfile.ZipFile(target, "w") as slim:
        for member in whole.infolist():
            if not member.filename.startswith(prefixes):
                slim.writestr(member, whole.read(member))


def tree_bytes():
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(command, cwd=REPOSITORY, text=True).split("\0")
    return sum(path.stat().st_size for name in names if (path := REPOSITORY / name).is_file())


def main():
    parser = argparse.ArgumentParser(prog="make gpu-wheels ARGS=", description=__doc__)
    parser.add_argument("--python", default="3.12", help="the host's version; by default 3.12")
    python = parser.parse_args().python
    with tempfile.TemporaryDirectory() as downloads:
        download(python, downloads)
        shutil.rmtree(WHEELS, ignore_errors=True)
        WHEELS.mkdir(parents=True)
        for wheel in Path(downloads).iterdir():
            if wheel.name.startswith("ray-"):
                copy_without(_UNUSED_IN_RAY, wheel, WHEELS / wheel.name)
            else:
                shutil.copy(wheel, WHEELS)
    sizes = [wheel.stat().st_size for wheel in WHEELS.iterdir()]
    total = (sum(sizes) + tree_bytes()) / 2**20
    print(
        f"{WHEELS.relative_to(REPOSITORY)} holds {len(sizes)} wheels for Python {python}: "
        f"{sum(sizes) / 2**20:.1f} MiB, and {total:.1f} MiB with the working tree"
    )
    if total >= MOST_MIB:
        sys.exit(f"that does not fit into {MOST_MIB} MiB")


if __name__ == "__main__":
    main()
