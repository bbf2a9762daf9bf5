"""Finding the user's code in a traceback."""

import traceback
from pathlib import Path

from benchsys.errors import BenchsysError
from benchsys.spec.loading import builtin_folder

_BUILT_IN = f"{builtin_folder()}/"
_FOREIGN = f"{Path(__file__).parents[1]}/", f"{Path(traceback.__file__).parent}/"


def explain(error: BaseException) -> str:
    """One short account of an exception, with the last line of the user's code that it crossed."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"SyntaxError: {error.msg} ({Path(error.filename).name}, line {error.lineno})"
    text = str(error).strip()[:600]
    if not isinstance(error, BenchsysError):
        text = f"{type(error).__name__}: {text}" if text else type(error).__name__
        if cause := str(error.__cause__ or "").strip()[:300]:  # such as a library's missing symbol
            text += "" if cause in text else f"; caused by {cause}"
    frames = [f for f in traceback.extract_tb(error.__traceback__) if is_users(f.filename)]
    if not frames:
        return text
    file = Path(frames[-1].filename)
    name = f"{file.parent.name}/{file.name}" if file.stem == "__init__" else file.name
    return f"{text} ({name}, line {frames[-1].lineno})"


def is_users(filename: str) -> bool:
    """Whether code belongs to a job, as opposed to Python, benchsys or an installed package."""
    path = f"{Path(filename)}/"  # as text, since it is asked about each of torch's modules
    if path.startswith(_BUILT_IN):
        return True
    return path.startswith("/") and "-packages/" not in path and not path.startswith(_FOREIGN)
