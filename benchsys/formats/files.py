"""Which files an import names, and what their names say."""

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from benchsys.formats import asv, documents, source
from benchsys.formats.source import FormatError

_ENDINGS = (".json", ".jsonl", ".csv", ".parquet", "data.js")
_DATE = re.compile(
    r"[-_. ]?(?<![^\W_])(20\d\d)[-_.]?(0[1-9]|1[0-2])[-_.]?([0-3]\d)"
    r"(?:[-_T ]?([0-2]\d)[-_:.]?([0-5]\d)[-_:.]?([0-5]\d)Z?)?(?![^\W_])"
)
_HASH = re.compile(
    r"(^|[-_.])(?=[a-f]*\d)(?=\d*[a-f])(?![a-f]{2,}\d+(?![0-9a-z]))[0-9a-f]{7,}(?![0-9a-z])"
)
"""A word and a number, as in `add1024`, is none."""
Definitions = Callable[[Path], Mapping[str, asv.Definition]]


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    try:
        yield
    except FormatError as error:
        raise FormatError(f"{path}: {error}") from None
    except OverflowError as error:
        raise FormatError(f"{path}: a number is too large: {error}") from None


def listed(paths: Sequence[Path]) -> list[Path]:
    files = []
    for path in paths:
        found = [path]
        if path.is_dir():
            wanted = (f for f in path.rglob("*") if f.name.removesuffix(".gz").endswith(_ENDINGS))
            found = sorted(file for file in wanted if file.is_file())
        elif not path.is_file():
            cause = "it is no regular file" if path.exists() else "there is no such file"
            raise FormatError(f"{path}: {cause}")
        if not found:
            raise FormatError(f"{path}: it holds no {', '.join(_ENDINGS)} file")
        files += found
    return files


def asv_definitions(files: Sequence[Path]) -> Definitions:
    """For a result file: those in its results folder, or else those among the files."""
    loaded: dict[Path, dict[str, asv.Definition]] = {}

    def find(result: Path) -> Mapping[str, asv.Definition]:
        near = [folder / "benchmarks.json" for folder in result.resolve().parents[:2]]
        for file in (*near, *named):
            if file not in loaded and file.is_file():
                with naming(file):
                    source.scan(file, source.DOCUMENT_BYTES)
                    loaded[file] = asv.definitions(documents.load(file))
            if loaded.get(file):
                return loaded[file]
        return {}

    named = [file for file in files if file.name.endswith("benchmarks.json")]
    return find


def stem(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem


def job(path: Path) -> str:
    """Each night's file may have a name of its own."""
    return without_stamps(stem(path)) or "results"


def without_stamps(name: str) -> str:
    """Without dates and hashes."""
    bare = _HASH.sub("", _DATE.sub("", name))
    return name if bare == name else bare.strip("-_. ")


def time(path: Path) -> datetime:
    """The date in its name, which copying does not change, or else when it was written."""
    if found := _DATE.search(path.name):
        year, month, day, hour, minute, second = map(int, found.groups("0"))
        with contextlib.suppress(ValueError):
            return datetime(year, month, day, hour, minute, second, tzinfo=UTC)
    return datetime.fromtimestamp(path.stat().st_mtime, UTC)
