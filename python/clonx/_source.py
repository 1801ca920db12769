"""A model or a bundle as the caller gives it: a file, or bytes."""

from __future__ import annotations

import mmap
import os
from dataclasses import dataclass
from pathlib import Path

from ._errors import Fail, NoSuchFile

PathLike = str | os.PathLike[str]
Buffer = bytes | memoryview | mmap.mmap


@dataclass(frozen=True)
class Source:
    """With `data`, the file is not read: `path` only tells where external data lies."""

    path: Path | None = None
    data: Buffer | None = None

    def starts_with(self, magic: bytes) -> bool:
        if self.data is not None:
            return self.data[: len(magic)] == magic
        if not self.path or not self.path.is_file():
            return False
        try:
            with self.path.open("rb") as file:
                return file.read(len(magic)) == magic
        except OSError as error:
            raise Fail(f"{self.path}: cannot read it: {error.strerror}") from None


def as_source(model: object) -> Source:
    if isinstance(model, bytes | bytearray | memoryview):
        return Source(data=bytes(model))
    if not isinstance(model, str | os.PathLike):
        raise TypeError(f"a model is a path or bytes, not {type(model).__name__}")
    path = Path(os.fsdecode(model))
    if not path.exists():
        raise NoSuchFile(f"{path}: there is no such file; check the path")
    return Source(path)
