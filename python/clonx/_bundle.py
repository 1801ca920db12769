"""A bundle's bytes, held so that a pickle is whole even once the file is gone."""

from __future__ import annotations

import mmap
import os
import weakref

from ._compiler import CompileOptions, Source, scratch_folder, write_bundle
from ._errors import Fail

_MAGIC = b"\x89CLONX\r\n"


def is_bundle(source: Source) -> bool:
    if isinstance(source, bytes):
        return source.startswith(_MAGIC)
    if not source.is_file():
        return False
    try:
        with source.open("rb") as file:
            return file.read(len(_MAGIC)) == _MAGIC
    except OSError as error:
        raise Fail(f"{source}: cannot read it: {error.strerror}") from None


class Bundle:
    """Holds a file open, so that it costs no memory."""

    def __init__(self, source: Source) -> None:
        self._contents = source if isinstance(source, bytes) else os.open(source, os.O_RDONLY)
        if isinstance(self._contents, int):
            weakref.finalize(self, os.close, self._contents)

    @classmethod
    def compile(cls, model: Source, options: CompileOptions) -> Bundle:
        with scratch_folder() as folder:
            write_bundle(model, folder / "model.clonx", options)
            return cls(folder / "model.clonx")

    def contents(self) -> bytes | mmap.mmap:
        if isinstance(self._contents, bytes):
            return self._contents
        return mmap.mmap(self._contents, 0, access=mmap.ACCESS_READ)

    def __reduce__(self) -> tuple[type[Bundle], tuple[bytes]]:
        return Bundle, (bytes(self.contents()),)
