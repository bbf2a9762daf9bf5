"""Which of NVIDIA's cards this node can use, and what they are doing."""

import functools
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

from benchsys.devices import nvml
from benchsys.devices.device import Card, CardError, CardState
from benchsys.devices.nvml import Gpu

T = TypeVar("T")
_DEV, _PCI = Path("/dev"), Path("/sys/bus/pci/devices")
_THROTTLES = {
    0x04: "the power limit",
    0x08: "a hardware slowdown",
    0x10: "another GPU of its sync boost group",
    0x20 | 0x40: "heat",
    0x80: "the power supply's brake",
}
"""By NVML's bits. The others, such as an idle card or clocks that were set, slow no kernel."""


class Survey(NamedTuple):
    cards: list[Card]
    refusals: list[str]


class _Found(NamedTuple):
    """A GPU, or one of its slices."""

    gpu_index: int
    gpu_uuid: str
    card: Card
    refusal: str


def survey(visible: str) -> Survey:
    """`visible` is the value of CUDA_VISIBLE_DEVICES.

    Ray may empty that for a task that asked for no GPU, so an empty one hides no card.
    """
    try:
        found = _inventory()
    except CardError as error:
        return Survey([], [f"no GPU is used, since {error}"] if _has_hardware() else [])
    found, faults = _selected(found, visible) if visible else (found, [])
    refusals = [one.refusal for one in found if one.refusal]
    return Survey([one.card for one in found if not one.refusal], refusals + faults)


def named(entry: str) -> Card:
    """The card that this entry of CUDA_VISIBLE_DEVICES gives."""
    found = _lookup(_inventory(), entry)
    if found.refusal:
        raise CardError(found.refusal)
    return found.card


def no_gpu() -> bool:
    """Whether the node has none at all, as opposed to one that is refused."""
    return not (_has_hardware() or _or(0, nvml.gpu_count))


def state(card: str) -> CardState:
    try:
        gpu = Gpu.of(card)
        own = gpu.processes()
    except CardError as error:
        raise CardError(f"the driver cannot tell who uses {card}: {error}") from None
    clients = _or(list[int](), gpu.mps_clients)  # if unknown, their server still counts
    processes = len(own) + len(set(clients) - set(own))
    whole = _or(gpu, gpu.parent) if card.startswith("MIG-") else gpu  # slices share their clocks
    reasons = _or(0, whole.clock_reasons)
    throttled = " and ".join(words for bits, words in _THROTTLES.items() if reasons & bits)
    return CardState(processes, throttled, _or(0, whole.megahertz))


def exclusive(card: str) -> bool:
    """A GPU in MIG mode has no compute modes."""
    return not card.startswith("MIG-") and Gpu.of(card).compute_mode() == nvml.EXCLUSIVE_PROCESS


def _has_hardware() -> bool:
    """A GPU's device file, or a GPU that no driver has taken.

    The bus alone says nothing: a container also sees those that it was not given.
    """
    return any(_DEV.glob("nvidia[0-9]*")) or any(
        (device / "vendor").read_text().strip() == "0x10de"
        and (device / "class").read_text().startswith("0x03")
        and not (device / "driver").exists()
        for device in _PCI.glob("*")
    )


def _inventory() -> list[_Found]:
    if not (count := nvml.gpu_count()):
        raise CardError("NVIDIA's driver lists no GPU")
    return [found for index in range(count) for found in _parts(index)]


def _parts(index: int) -> Iterator[_Found]:
    uuid = ""
    try:
        gpu = Gpu.at(index)
        uuid, sliced = gpu.uuid(), gpu.in_mig_mode()
        if not (parts := gpu.slices() if sliced else [gpu]):
            raise CardError("it is in MIG mode, and has no slice")
        for part in parts:
            card = Card(part.uuid(), part.name())
            cause = _obstacle(part, card, sliced)
            label = f"the slice {card.id} of GPU {index}" if sliced else f"GPU {index}"
            yield _Found(index, uuid, card, cause and f"{label} is not used: {cause}")
    except CardError as error:
        yield _Found(index, uuid, Card(uuid, ""), f"GPU {index} is not used: {error}")


def _obstacle(gpu: Gpu, card: Card, sliced: bool) -> str:
    if sliced and " MIG " not in card.name:
        return "the driver does not name its profile, on which its times depend"
    if sliced and re.search(r" MIG \d+c\.", card.name):
        return "it shares its memory and cache with other compute instances"
    if not sliced and gpu.compute_mode() == nvml.PROHIBITED:
        return "its compute mode is Prohibited (`nvidia-smi -c DEFAULT` changes that)"
    try:
        processes = gpu.processes()
    except CardError as error:
        return f"the driver cannot tell who else uses it: {error}"
    programs = (_or("", functools.partial(nvml.process_name, pid)) for pid in processes)
    if _or(list[int](), gpu.mps_clients) or any("nvidia-cuda-mps" in name for name in programs):
        return "an MPS server shares it out (`echo quit | nvidia-cuda-mps-control` stops that)"
    return ""


def _or(unknown: T, query: Callable[[], T]) -> T:
    """For what some cards, drivers and containers do not tell."""
    try:
        return query()
    except CardError:
        return unknown


def _selected(found: list[_Found], visible: str) -> tuple[list[_Found], list[str]]:
    """By CUDA's rules: a bad entry ends the list, and a repeated one empties it."""
    chosen: list[_Found] = []
    entries, setting = visible.removesuffix(",").split(","), f"CUDA_VISIBLE_DEVICES={visible}"
    for entry in entries:
        try:
            if _form(entry) != _form(entries[0]):
                raise CardError(f"{entry!r} is not of the same form as the first entry")
            one = _lookup(found, entry)
        except CardError as error:
            return chosen, [f"{setting} is read only up to a bad entry: {error}"]
        if one in chosen:
            return [], [f"{setting} names a GPU twice, so CUDA sees none"]
        chosen.append(one)
    return chosen, []


def _form(entry: str) -> str:
    return entry[:4] if entry.startswith(("GPU-", "MIG-")) else "index"


def _lookup(found: list[_Found], entry: str) -> _Found:
    """A GPU in MIG mode stands for its first slice, as it does for CUDA."""
    firsts = {one.gpu_index: one for one in reversed(found)}.values()
    if entry.startswith("MIG-"):
        matches = [one for one in found if one.card.id.startswith(entry)]
    elif entry.startswith("GPU-"):
        matches = [one for one in firsts if one.gpu_uuid.startswith(entry)]
    else:
        index = re.match(r"\s*\+?(\d+)", entry)  # CUDA ignores what follows the digits
        matches = [one for one in firsts if index and one.gpu_index == int(index[1])]
    if len(matches) != 1:
        raise CardError(f"{entry!r} names {'several GPUs' if matches else 'no GPU of this node'}")
    return matches[0]
