"""The storages of a tape while it is replayed, with one lane for each run."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from benchsys.check.origins import CONSTANT, Origin
from benchsys.check.tape import Tape, View


class Place(NamedTuple):
    """Where a storage's values are. Lane i starts at `offset + i * stride` of `base`."""

    base: Tensor
    stride: int
    offset: int
    origin: Origin
    writable: bool = False
    """Whether nothing else lies in `base`, and no other replay will read it."""


class Memory:
    """A batch holds its members side by side, lane after lane."""

    def __init__(self, tape: Tape, lanes: int) -> None:
        self._slots, self.lanes = tape.slots, lanes
        self.places = {slot: Place(x, 0, 0, CONSTANT) for slot, x in tape.constants.items()}
        for slot, origin in tape.inputs.items():
            self.places[slot] = self.places[slot]._replace(origin=origin)

    def read(self, view: View) -> Tensor:
        slot, shape, strides, start = view
        base, stride, offset, _, _ = self.places[slot]
        return base.as_strided((self.lanes, *shape), (stride, *strides), offset + start)

    def gather(self, views: Sequence[View]) -> Tensor:
        """The batch of these views, which have one shape."""
        if len(views) == 1:
            return self.read(views[0])
        places = [self.places[view.slot] for view in views]
        starts = [place.offset + view.offset for place, view in zip(places, views, strict=True)]
        base, stride, gap = places[0].base, places[0].stride, starts[1] - starts[0]
        _, shape, strides, _ = views[0]
        if (
            gap >= 0
            and starts == [starts[0] + gap * i for i in range(len(views))]
            and all(place.base is base for place in places)
            and all(view.strides == strides for view in views)
        ):
            size = (self.lanes, len(views), *shape)
            return base.as_strided(size, (stride, gap, *strides), starts[0]).flatten(0, 1)
        tensors = {view: self.read(view) for view in set(views)}
        return torch.stack([tensors[view] for view in views], 1).flatten(0, 1)

    def scatter(self, views: Sequence[View], batch: Tensor, origins: Sequence[Origin]) -> None:
        """Make a batch the contents of these views' storages, in the layouts that they had."""
        size = batch.numel() // batch.shape[0]
        batch = batch.to(self._slots[views[0].slot][1]).contiguous()
        stride, start, dense = size * len(views), int(batch.storage_offset()), batch.stride()[1:]
        for member, (view, origin) in enumerate(zip(views, origins, strict=True)):
            length = self._slots[view.slot][0]
            if length == size and _same_layout(view, dense):
                self.places[view.slot] = Place(batch, stride, start + member * size, origin)
            else:
                base = batch.new_empty(self.lanes, length)
                self.places[view.slot] = Place(base, length, 0, origin, writable=True)
                self.read(view).copy_(batch[member :: len(views)])

    def unshare(self, slot: int) -> None:
        """Prepare a storage to be written to."""
        place, length = self.places[slot], self._slots[slot][0]
        if not place.writable:
            base = self.read(View(slot, (length,), (1,), 0))
            base = base.clone(memory_format=torch.contiguous_format)
            self.places[slot] = Place(base, length, 0, place.origin, writable=True)


def _same_layout(view: View, strides: tuple[int, ...]) -> bool:
    return view.strides == strides or all(
        size == 1 or ours == theirs
        for size, ours, theirs in zip(view.shape, view.strides, strides, strict=True)
    )
