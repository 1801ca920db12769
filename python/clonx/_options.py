"""The compiler's options: their types are checked here, and their values by the library."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from ._errors import InvalidArgument
from ._source import PathLike
from ._types import BY_NAME, Array

OPEN = -1  # a size in `shape` that may vary


class CompileOptions(TypedDict, total=False):
    """The options of `clonx compile`. NAME=VALUE options are mappings."""

    shape: Mapping[str, Sequence[int]]
    dim: Mapping[str, int | tuple[int, int, int]]
    bind: Mapping[str, ArrayLike | PathLike]
    feed: str | Sequence[str]
    length: Mapping[str, int]
    absent: str | Sequence[str]
    outputs: str | Sequence[str]
    state: Mapping[str, str]
    pre: PathLike
    precision: str
    keep_fp32: str | Sequence[str]
    form: str | Sequence[str]
    target: str | Sequence[str]
    tuning: PathLike
    dump_ir: PathLike


# What checked() returns. Each option has one form: a string, a Path, a list of strings, or a dict.
Options = dict[str, Any]


def checked(options: Mapping[str, Any]) -> Options:
    """A copy that depends on neither the caller's objects nor the working directory."""
    result = {}
    for name, setting in options.items():
        if name not in _FORMS:
            raise TypeError(f"unknown option '{name}'; the compiler's are {', '.join(_FORMS)}")
        try:
            if setting is not None:
                result[name] = _FORMS[name](setting)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else InvalidArgument
            raise kind(f"`{name}`: {error}") from None
    return result


def bound_files(options: Options) -> list[Path]:
    return [value for value in options.get("bind", {}).values() if isinstance(value, Path)]


def absolute_path(path: PathLike) -> Path:
    if not os.fspath(path):
        raise InvalidArgument("the path is empty")
    return Path(_text(os.fsdecode(path))).absolute()


def _text(text: object) -> str:
    if not isinstance(text, str):
        raise TypeError(f"expected a string, not {type(text).__name__}")
    if "\0" in text:
        raise InvalidArgument(f"{text!r} holds a null character")
    return text


def _texts(texts: str | Iterable[str]) -> list[str]:
    return [_text(text) for text in ([texts] if isinstance(texts, str) else texts)]


def _targets(targets: str | Iterable[str]) -> list[str]:
    return [name.strip() for text in _texts(targets) for name in text.split(",")]


def _size(size: Any) -> int:
    if not hasattr(size, "__index__") or not 0 <= operator.index(size) < 2**63:
        raise InvalidArgument(f"expected a whole number from 0 to 2**63 - 1, not {size!r}")
    return operator.index(size)


def _shape(sizes: Iterable[int]) -> tuple[int, ...]:
    return tuple(OPEN if size == OPEN else _size(size) for size in sizes)


def _range(sizes: Any) -> tuple[int, ...]:
    if np.shape(sizes) not in ((), (3,)):
        raise InvalidArgument(f"expected a size or (min, typical, max), not {sizes!r}")
    return tuple(map(_size, np.broadcast_to(sizes, 3).tolist()))


def _constant(value: Any) -> Array | Path:
    return absolute_path(value) if isinstance(value, str | os.PathLike) else as_constant(value)


def as_constant(value: ArrayLike) -> Array:
    """A copy, in the host's byte order."""
    array = np.asarray(value)
    if array.dtype.name not in BY_NAME:
        raise InvalidArgument(f"expected an array of numbers, not of {array.dtype.name}")
    return array.astype(BY_NAME[array.dtype.name].dtype)


def _by_name(form: Callable[[Any], object]) -> Callable[[Any], object]:
    def convert(setting: object) -> dict[str, object]:
        if not isinstance(setting, Mapping):
            raise TypeError(f"expected a dict by name, not {type(setting).__name__}")
        return {_text(name): form(value) for name, value in setting.items()}

    return convert


_FORMS: dict[str, Callable[[Any], object]] = {
    "shape": _by_name(_shape),
    "dim": _by_name(_range),
    "bind": _by_name(_constant),
    "feed": _texts,
    "length": _by_name(_size),
    "absent": _texts,
    "outputs": _texts,
    "state": _by_name(_text),
    "pre": absolute_path,
    "precision": _text,
    "keep_fp32": _texts,
    "form": _texts,
    "target": _targets,
    "tuning": absolute_path,
    "dump_ir": absolute_path,
}
