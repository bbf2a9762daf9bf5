"""`make lowest`: write the constraints that hold each dependency at its lowest allowed version."""

import re
import sys
import tomllib
from pathlib import Path

_FOR_DEVELOPERS = ("dev", "peers")


def pins():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    lines = list(project["dependencies"])
    for extra, requirements in project["optional-dependencies"].items():
        lines += [] if extra in _FOR_DEVELOPERS else requirements
    return [pin(line) for line in lines]


def pin(requirement):
    if not (found := re.fullmatch(r"([\w.-]+)(?:\[.*])?>=([\d.]+)(?:,.*)?", requirement)):
        raise ValueError(f"{requirement} does not start with a lower bound")
    return f"{found[1]}=={found[2]}"


if __name__ == "__main__":
    (target := Path(sys.argv[1])).parent.mkdir(parents=True, exist_ok=True)
    target.write_text("".join(f"{line}\n" for line in pins()))
