"""All that it takes to compile a model again later, perhaps in another process."""

from __future__ import annotations

import copy
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ._bundle import Bundle
from ._compiler import Compilation, describe
from ._errors import Fail
from ._held_file import HeldFile
from ._options import Options, bound_files
from ._source import Source, as_source
from ._warnings import warn

# A session keeps its bundle, in case it must change plans or is pickled. With more weights than
# this, one that came from a file goes to a nameless file, which costs no memory.
_LARGE_BYTES = 256 << 20
_BLOCK_BYTES = 1 << 20


class Recipe:
    """The model is held, as a script may remove its file once it has a session.

    External data may lie in thousands of files, too many to hold open. Those files, and the ones
    that options name, are only checked to be as they were.
    """

    def __init__(self, source: Source, report: dict[str, Any], options: Options) -> None:
        """`report` is what describe() says of the source."""
        self.options = options
        self._path = source.path and source.path.absolute()
        self._model: HeldFile | None = HeldFile(source)
        self._is_large = bool(self._path) and report["weight_bytes"] > _LARGE_BYTES
        files = *_data_files(self._path, report), *_files_of(options)
        self._checksums = {path: _checksum(path) for path in files}
        self._told: set[str] = set()  # the notices that have been warned of

    def with_options(self, options: Options) -> Recipe:
        changed = copy.copy(self)
        changed.options = options
        return changed

    def compile(self, remedies: Sequence[str] = ()) -> Bundle:
        """`remedies` are the options that failed runs have asked for, each as NAME=VALUE."""
        model = self._intact_model()
        if not model:
            raise _changed(self._path)
        source = Source(self._path, model.contents())
        compilation = Compilation(source, self.options | {"remedy": list(remedies)})
        if self._is_large:
            with tempfile.TemporaryDirectory(prefix="clonx-") as folder:
                compilation.to_file(path := Path(folder, "model.clonx"))
                bundle = Bundle(Source(path))
        else:
            bundle = Bundle(Source(data=compilation.to_memory()))
        for notice in compilation.notices:
            if notice not in self._told:
                warn(notice)
                self._told.add(notice)
        return bundle

    def compile_again(self, remedies: Sequence[str] = ()) -> Bundle:
        """The files are checked last, so that a change during the compilation counts too."""
        bundle = self.compile(remedies)
        if not self._intact_model():
            raise _changed(self._path)
        for path, checksum in self._checksums.items():
            if _checksum(path) != checksum:
                raise _changed(path)
        return bundle

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_model": self._intact_model()}

    def _intact_model(self) -> HeldFile | None:
        return None if not self._model or self._model.was_rewritten() else self._model


def _changed(path: Path | None) -> Fail:
    return Fail(
        f"{path}: this run needs the model compiled again, but the file has been written to since "
        "the session opened; open a new session"
    )


def _data_files(model: Path | None, report: dict[str, Any]) -> Iterator[Path]:
    """Less those outside the model's folder, which the compiler refuses to read."""
    for location in map(Path, report["data_files"]):
        if model and not location.is_absolute() and ".." not in location.parts:
            yield model.parent / location


def _files_of(options: Options) -> Iterator[Path]:
    """Those that bear on the results, as a tuning file does not."""
    yield from bound_files(options)
    if pre := options.get("pre"):
        yield pre
        yield from _data_files(pre, describe(as_source(pre)))


def _checksum(path: Path) -> int | None:
    """Of the contents, since a pickle may meet a copy of the file on another machine."""
    checksum = 0
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            while block := file.read(_BLOCK_BYTES):
                checksum = zlib.crc32(block, checksum)
    except OSError:
        return None  # the compiler explains, if it needs the file
    return checksum
