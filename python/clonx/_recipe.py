"""All that it takes to compile a model again later, perhaps in another process."""

from __future__ import annotations

import copy
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ._errors import Fail
from ._held_file import HeldFile
from ._options import Options, bound_files
from ._source import Source
from ._supplier import Supplier

_BLOCK_BYTES = 1 << 20


class Recipe:
    """The model is held, as a script may remove its file once it has a session.

    External data may lie in thousands of files, too many to hold open. Those files, and the ones
    that options name, are only checked to be as they were.
    """

    def __init__(self, source: Source, options: Options) -> None:
        self.options = options
        self._path = source.path and source.path.absolute()
        self._model: HeldFile | None = HeldFile(source)
        self._bound_files = bound_files(options)
        self._checksums: dict[Path, int | None] | None = None  # as the first supplier found them
        self._told: set[str] = set()  # the notices that have been warned of

    def with_options(self, options: Options) -> Recipe:
        changed = copy.copy(self)
        changed.options = options
        return changed

    def supplier(self, remedies: Sequence[str] = ()) -> Supplier:
        """`remedies` are the options that failed runs have asked for, each as NAME=VALUE."""
        model = self._intact_model()
        if not model:
            raise _changed(self._path)
        source = Source(self._path, model.contents())
        supplier = Supplier(source, self.options | {"remedy": list(remedies)}, self._told)
        # The files are checked last, so that a change while they were read counts too.
        if not self._intact_model():
            raise _changed(self._path)
        checksums = {path: _checksum(path) for path in self._bound_files}
        checksums |= supplier.data_checksums()
        if self._checksums is None:
            self._checksums = checksums
        for path in self._checksums | checksums:
            if checksums.get(path) != self._checksums.get(path):
                raise _changed(path)
        return supplier

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_model": self._intact_model()}

    def _intact_model(self) -> HeldFile | None:
        return None if not self._model or self._model.was_rewritten() else self._model


def _changed(path: Path | None) -> Fail:
    return Fail(
        f"{path}: this run needs the model compiled again, but the file has been written to since "
        "the session opened; open a new session"
    )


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
