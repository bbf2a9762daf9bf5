"""From a declared command line to the words of a program. A parameter never becomes syntax."""

import difflib
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

from benchsys.errors import UsageError
from benchsys.spec.binding import Function, evaluate

Line = str | PurePath | Sequence[Any] | Function
SHELL = "/bin/sh"
_PLACE = re.compile(r"(?<!\$)\{(\w+)\}")
_PIECES = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^'"\\]+|.""", re.DOTALL)
"""Quoted, escaped, and bare."""
_SYNTAX = re.compile(r"[|&;<>`*\n]|\$[\w({]|(?<!\S)~")


def filled(text: str, values: Mapping[str, Any]) -> str:
    """`{name}` is a parameter's value. Other braces, such as awk's or JSON's, stay as they are."""
    return _PLACE.sub(lambda place: _value(place, values), text)


def _value(place: re.Match[str], values: Mapping[str, Any]) -> str:
    if place[1] in values:
        return str(values[place[1]])
    if close := difflib.get_close_matches(place[1], values, 1, 0.8):
        raise UsageError(f"there is no parameter {place[0]}: did you mean {{{close[0]}}}?")
    return place[0]


def words(line: Line, values: Mapping[str, Any], shell: bool) -> list[str]:
    """What a function returns is taken as it is, without filling anything in."""
    if callable(line):
        line, values = evaluate(line, values), {}
    if isinstance(line, str) and shell:
        return _through_shell(line, values)
    return [filled(word, values) for word in split(line)]


def split(line: object) -> list[str]:
    if isinstance(line, str):
        _refuse_syntax(line)
        try:
            line = shlex.split(line)
        except ValueError as error:
            raise UsageError(f"cannot split {line!r} into words: {str(error).lower()}") from None
    line = [line] if isinstance(line, PurePath) else line
    if not (isinstance(line, list | tuple) and line):
        raise UsageError(f"a command line is a string or a list of words: got {line!r:.80}")
    for word in line:
        if not isinstance(word, str | int | float | os.PathLike) or "\0" in str(word):
            raise UsageError(f"a command's word is a string, a number or a path: got {word!r:.80}")
    return list(map(str, line))


def _refuse_syntax(line: str) -> None:
    """Or the program would get `|` as an argument, and something else would be timed."""
    bare = "".join("_" if piece[0] in "'\"\\" else piece for piece in _PIECES.findall(line.strip()))
    if found := _SYNTAX.search(bare):
        raise UsageError(
            f"{line!r} has {found[0][0]!r}, which only a shell understands: "
            "pass shell=True, or put it in quotes"
        )


def _through_shell(script: str, values: Mapping[str, Any]) -> list[str]:
    """A value that needs quoting is an argument of the script, so the shell never parses it."""
    arguments: list[str] = []

    def piece(found: re.Match[str]) -> str:
        form = {"'": "'\"${%d}\"'", '"': "${%d}"}.get(found[0][0], '"${%d}"')

        def reference(place: re.Match[str]) -> str:
            value = _value(place, values)
            if place[1] not in values or shlex.quote(value) == value:
                return value
            arguments.append(value)
            return form % len(arguments)

        return _PLACE.sub(reference, found[0])

    return [SHELL, "-c", _PIECES.sub(piece, script), "sh", *arguments]
