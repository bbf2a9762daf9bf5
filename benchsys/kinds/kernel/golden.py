"""Kernel jobs whose inputs and expected output are files."""

import json
import math
import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchsys.errors import SkipError, UsageError
from benchsys.kinds.kernel.job import Inputs, Kernel
from benchsys.spec.binding import evaluate
from benchsys.spec.check_options import Tolerance
from benchsys.spec.inputs import Input
from benchsys.spec.job import importing_file

if TYPE_CHECKING:
    from numpy.typing import NDArray

_SUFFIXES = (".arr", ".f32", ".npy")


@dataclass(kw_only=True, eq=False)
class Golden(Kernel):
    """A kernel job with one case per numbered folder."""

    resizable = False

    folder: Path

    def read_inputs(self, case: int, inputs: Sequence[Input]) -> list["NDArray[Any]"]:
        arrays = []
        for letter, item in zip(string.ascii_lowercase, inputs, strict=False):
            path = self.file(case, letter)
            arrays.append(fit(path, read(path), item.shape))
        return arrays

    def file(self, case: int, stem: str) -> Path:
        folder = _numbered(self.folder).get(case, self.folder / str(case))
        for suffix in _SUFFIXES:
            if (path := folder / f"{stem}{suffix}").is_file():
                return path
        raise SkipError(f"the golden file {folder / stem}.arr (or .f32, .npy) is missing")


def read(path: Path) -> "NDArray[Any]":
    import numpy as np

    if path.suffix == ".npy":
        try:
            array: NDArray[Any] = np.load(path, allow_pickle=False)
        except (ValueError, EOFError) as error:
            raise UsageError(f"{path} is no readable .npy file: {error}") from None
        return array.astype(array.dtype.newbyteorder("="), order="C")
    if (size := path.stat().st_size) % 4:
        raise UsageError(f"{path} has {size} bytes, which is no whole number of float32 values")
    return np.fromfile(path, "<f4")


def fit(path: Path, array: "NDArray[Any]", shape: Sequence[int]) -> "NDArray[Any]":
    """The file's values in the given shape; only a flat file is reshaped."""
    if array.size != math.prod(shape):
        raise UsageError(
            f"{path} holds {array.size} values, but the shape {list(shape)} has {math.prod(shape)}"
        )
    if array.ndim > 1 and array.shape != tuple(shape):
        raise UsageError(f"{path} has the shape {list(array.shape)}, not {list(shape)}")
    return array.reshape(shape)


def golden(
    name: str,
    folder: str | Path,
    *,
    inputs: Inputs | None = None,
    manifest: str | Path | None = None,
    first: int | None = None,
    tolerance: Tolerance = (1e-5, 1e-12),
    **options: Any,
) -> Kernel:
    """Declare a job on golden files. Paths are relative to the job's file; see docs/kernels.md."""
    here = importing_file().parent
    numbers = sorted(_numbered(here / folder))
    shapes: dict[int, list[Input]] = {}
    if manifest is None:
        if inputs is None:
            raise UsageError(f"{name}: golden() needs inputs= or manifest= for the shapes")
        grid = [{"case": number} for number in numbers or [first or 0]]
    else:
        entries = _entries(here / manifest)
        start = _first(name, numbers, len(entries)) if first is None else first
        grid = [{**args, "case": number} for number, (_, args) in enumerate(entries, start)]
        shapes = {number: items for number, (items, _) in enumerate(entries, start)}

    def inputs_of(**params: Any) -> Any:
        return shapes[params["case"]] if inputs is None else evaluate(inputs, params)

    def no_oracle() -> None:
        raise TypeError(f"{name} has golden files in place of an oracle")

    return Golden(
        name=name,
        folder=here / folder,
        oracle=no_oracle,
        inputs=inputs_of,
        grid=grid,
        tolerance=tolerance,
        **options,
    )


def _numbered(folder: Path) -> dict[int, Path]:
    return {int(path.name): path for path in folder.glob("*") if path.name.isdecimal()}


def _first(name: str, numbers: Sequence[int], count: int) -> int:
    """The number of the folder that the manifest's first entry describes."""
    if not numbers or 0 in numbers:
        return 0
    if count in numbers:
        return 1
    raise UsageError(
        f"{name}: neither folder 0 nor folder {count} exists, so it is unclear which folder the "
        "manifest starts at: pass first=0 or first=1"
    )


def _entries(path: Path) -> list[tuple[list[Input], Mapping[str, Any]]]:
    try:
        entries = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read the manifest {path}: {error}") from None
    try:
        return [
            ([Input(*item["shape"]) for item in entry["in"]], dict(entry.get("arg") or {}))
            for entry in entries
        ]
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    except (KeyError, TypeError, ValueError):
        raise UsageError(
            f'{path} must be a list of entries such as {{"in": [{{"shape": [2, 3]}}], "arg": {{}}}}'
        ) from None
