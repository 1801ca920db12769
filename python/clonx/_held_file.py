"""A file's bytes, held so that they outlast the file and a pickle is whole."""

from __future__ import annotations

import mmap
import os
import sys
import weakref

from ._source import Buffer, Source

_LARGEST_COPY = 1 << 30


def evict(contents: Buffer | None) -> None:
    """Drops a mapped file from resident memory. It is read again only if a plan fails."""
    if sys.platform != "win32" and isinstance(contents, mmap.mmap):
        contents.madvise(mmap.MADV_DONTNEED)


class HeldFile:
    """Holds a file open, so that it costs no memory.

    Windows would then let no one remove or replace it, so there all but the largest are copied.
    """

    def __init__(self, source: Source) -> None:
        self._data = source.data
        if source.path and source.data is None:
            if sys.platform == "win32" and source.path.stat().st_size <= _LARGEST_COPY:
                self._data = source.path.read_bytes()
            else:
                self._descriptor = os.open(source.path, os.O_RDONLY)
                weakref.finalize(self, os.close, self._descriptor)
        self._stamp = self._current_stamp()

    def contents(self) -> Buffer:
        if self._data is not None:
            return self._data
        return mmap.mmap(self._descriptor, 0, access=mmap.ACCESS_READ)

    def was_rewritten(self) -> bool:
        """In place, that is. Removing the file, or renaming another over it, changes nothing."""
        return self._stamp != self._current_stamp()

    def _current_stamp(self) -> tuple[int, int] | None:
        if self._data is not None:
            return None
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_mtime_ns

    def __reduce__(self) -> tuple[type[HeldFile], tuple[Source]]:
        return type(self), (Source(data=bytes(self.contents())),)
