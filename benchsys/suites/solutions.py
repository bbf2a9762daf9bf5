"""A solution of FlashInfer-Bench or SOL-ExecBench: its sources, and its entry point."""

import importlib
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import Any

from benchsys.devices.cpu import CPU
from benchsys.errors import UsageError
from benchsys.suites.definitions import MALFORMED, why_malformed
from benchsys.suites.sources import cache_folder, defined, imported_packages, runs_on, write_whole

_COMPILED = (".cu", ".cpp", ".cc", ".cxx", ".c")


@dataclass(frozen=True)
class Solution:
    name: str
    definition: str
    sources: dict[str, str]
    entry_file: str
    entry_function: str
    passes_destinations: bool
    binding: str
    compile_options: dict[str, Any]

    @property
    def in_python(self) -> bool:
        return self.entry_file.endswith(".py")

    @property
    def packages(self) -> list[str]:
        if not self.in_python:
            return []
        own = {part.removesuffix(".py") for path in self.sources for part in path.split("/")}
        return imported_packages(self.sources[self.entry_file], own)

    def runs_on(self, device: str) -> bool | str:
        if not self.in_python and self.binding != "torch":
            return f"its binding is {self.binding}, and benchsys builds only that of torch"
        if device == CPU.name and any(path.endswith(".cu") for path in self.sources):
            return 'it has CUDA sources: pass device="cuda"'
        return runs_on(device, "\n".join(self.sources.values()))

    def entry_point(self) -> Callable[..., Any]:
        """Its sources become files first, as compilers and Triton need."""
        folder = cache_folder(self.sources, self.compile_options)
        for path, content in self.sources.items():
            if not (folder / path).exists():
                write_whole(folder / path, content)
        module = self._imported(folder) if self.in_python else self._compiled(folder)
        function: Callable[..., Any] = defined(vars(module), self.entry_function, self.entry_file)
        return function

    def _imported(self, folder: Path) -> ModuleType:
        """As a package of its own. Its files may also import each other by their plain names."""
        package = ModuleType(f"_benchsys_solution_{folder.name}")
        package.__path__ = [str(folder)]
        sys.modules.setdefault(package.__name__, package)
        entry, before = PurePosixPath(self.entry_file).with_suffix(""), set(sys.modules)
        sys.path[:0] = [str(folder), str(folder / entry.parent)]
        try:
            return importlib.import_module(".".join([package.__name__, *entry.parts]))
        finally:  # on a card, the next solution may have a `utils.py` too
            for name in set(sys.modules) - before:
                file = str(getattr(sys.modules[name], "__dict__", {}).get("__file__"))
                if file.startswith(str(folder)) and not name.startswith(package.__name__):
                    del sys.modules[name]

    def _compiled(self, folder: Path) -> ModuleType:
        from torch.utils import cpp_extension

        module: ModuleType = cpp_extension.load(
            f"solution_{folder.name}",
            [str(folder / path) for path in self.sources if path.endswith(_COMPILED)],
            extra_cflags=self.compile_options.get("cflags", ["-O3"]),
            extra_cuda_cflags=self.compile_options.get("cuda_cflags", ["-O3"]),
            extra_ldflags=self.compile_options.get("ld_flags"),
            extra_include_paths=[str(folder)],
        )
        return module


def read_solution(path: Path, binding: str) -> Solution:
    """`binding` is the suite's default for compiled languages."""
    try:
        data = json.loads(path.read_bytes())
        spec, sources = data["spec"], dict(_source(item, path.parent) for item in data["sources"])
        file, _, function = spec["entry_point"].partition("::")
        if file not in sources or not function:
            raise ValueError(f"its entry point {spec['entry_point']!r} is no source's function")
        if not (0 < len(data["name"]) <= 200 and data["name"].isprintable()):
            raise ValueError("its name must have 1 to 200 printable characters")
        return Solution(
            data["name"],
            str(data["definition"]),
            sources,
            file,
            function,
            bool(spec.get("destination_passing_style", True)),
            spec.get("binding") or binding,
            dict(spec.get("compile_options") or {}),
        )
    except MALFORMED as error:
        raise UsageError(why_malformed(path, error)) from None


def _source(item: Any, beside: Path) -> tuple[str, str]:
    """One without content is a file beside the solution."""
    path = PurePosixPath(item["path"])
    if path.is_absolute() or ".." in path.parts:
        raise ValueError(f"its source {str(path)!r} lies outside the solution's folder")
    content = item.get("content")
    text = (beside / path).read_text("utf-8-sig") if content is None else content
    return item["path"], text.removeprefix("\ufeff")
