"""A file's bytes, held so that they outlast the file and a pickle is whole."""

from __future__ import annotations

import mmap
import os
import weakref
from pathlib import Path

from ._compiler import Source


class HeldFile:
    """Holds a file open, so that it costs no memory."""

    def __init__(self, source: Source) -> None:
        self._contents = source if isinstance(source, bytes) else os.open(source, os.O_RDONLY)
        if isinstance(self._contents, int):
            weakref.finalize(self, os.close, self._contents)
        self._stamp = self._current_stamp()

    def contents(self) -> bytes | mmap.mmap:
        if isinstance(self._contents, bytes):
            return self._contents
        return mmap.mmap(self._contents, 0, access=mmap.ACCESS_READ)

    def was_rewritten(self) -> bool:
        """In place, that is. Removing the file, or renaming another over it, changes nothing."""
        return self._stamp != self._current_stamp()

    def is_at(self, path: Path) -> bool:
        if isinstance(self._contents, bytes) or not path.exists():
            return False
        return os.path.samestat(os.fstat(self._contents), path.stat())

    def _current_stamp(self) -> tuple[int, int] | None:
        if isinstance(self._contents, bytes):
            return None
        status = os.fstat(self._contents)
        return status.st_size, status.st_mtime_ns

    def __reduce__(self) -> tuple[type[HeldFile], tuple[bytes]]:
        return type(self), (bytes(self.contents()),)
