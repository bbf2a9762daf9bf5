"""Show in stages whether benchsys works on this host's GPU. Exits 0 if all of them finished."""

import argparse
import os
import signal
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from gpu import device
from gpu.install import install
from gpu.runner import run_stages, say
from gpu.wheels import REPOSITORY

STAGES = ("0-host", "1-sweep", "2-compare", "3-timer", "4-zoo", "5-search")
LIMIT_SECONDS = 450  # which, with the time to stop a stage, stays under 8 minutes


def stage_name(text):
    for name in STAGES:
        if text in (name, *name.split("-")):
            return name
    raise argparse.ArgumentTypeError(f"{text} is no number or name of {', '.join(STAGES)}")


def make_parser():
    parser = argparse.ArgumentParser(prog="make gpu ARGS=", description=__doc__)
    add = parser.add_argument
    add(
        "stages",
        nargs="*",
        type=stage_name,
        metavar="STAGE",
        help=f"numbers or names; by default, all of: {', '.join(STAGES[1:])}",
    )
    add("--stand-in", action="store_true", help="rehearse on the tests' stand-in accelerator")
    add(
        "--results",
        type=Path,
        default=REPOSITORY / "build/gpu-results",
        metavar="DIR",
        help="for the figures and the logs; by default build/gpu-results",
    )
    add(
        "--limit",
        type=float,
        default=LIMIT_SECONDS,
        metavar="SECONDS",
        help=f"for each stage; by default {LIMIT_SECONDS}",
    )
    return parser


def environment(scratch, stand_in):
    path = [scratch / "packages", REPOSITORY / "tests"]
    own = {"TMPDIR": scratch, device.VARIABLE: "stand_in" if stand_in else "cuda"}
    if stand_in:
        path.append(REPOSITORY / "tests/stand_in")
        own |= {"BENCHSYS_PLUGINS": "stand_in_device", "STAND_IN_HOME": scratch / "driver"}
    path += filter(None, [os.environ.get("PYTHONPATH")])
    return os.environ | own | {"PYTHONPATH": os.pathsep.join(map(str, path))}


def main():
    options = make_parser().parse_intermixed_args()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    (results := options.results.resolve()).mkdir(parents=True, exist_ok=True)
    stage = [sys.executable, "-P", "-m", "gpu.stage", results, str(options.limit)]
    commands = {name: [*stage, name] for name in sorted({STAGES[0], *(options.stages or STAGES)})}
    with tempfile.TemporaryDirectory(prefix="gpu-", ignore_cleanup_errors=True) as scratch:
        lacking = install(Path(scratch, "packages"))
        say(results, f"{time.strftime('%F %T')}, under {sys.executable}")
        say(results, f"taken from the wheels: {', '.join(lacking) or 'nothing'}")
        env = environment(Path(scratch), options.stand_in)
        host = {STAGES[0]: commands.pop(STAGES[0])}  # without a card, no stage could finish
        finished = all(run_stages(part, results, options.limit, env) for part in (host, commands))
    print(f"the figures and the logs are in {results}")
    sys.exit(0 if finished else 1)


if __name__ == "__main__":
    main()
