"""The card's name and the versions, which every figure is to be read with."""

import os
import platform
from importlib import metadata

from benchsys.devices.registry import DEVICES
from gpu.device import DEVICE

_PACKAGES = ("torch", "triton", "ray", "numpy", "scipy", "pandas", "scikit-learn")


def _version(package):
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "missing"


def run(stage):
    cores = len(os.sched_getaffinity(0))
    stage.say(f"Python {platform.python_version()}, Linux {platform.release()}, {cores} CPUs")
    stage.say(", ".join(f"{name} {_version(name)}" for name in _PACKAGES))
    device = DEVICES[DEVICE]
    for card in (cards := device.cards()):
        stage.say(f"{card.name} ({card.id}): {device.state(card.id)}")
    if not cards:
        stage.fail(f"this host has no {device.noun}; ARGS=--stand-in rehearses without one")
    stage.say(", ".join(f"{name} {version}" for name, version in device.versions().items()))
