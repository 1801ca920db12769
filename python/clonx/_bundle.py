"""Tells a bundle from a model, and holds it."""

from ._compiler import Source
from ._errors import Fail
from ._held_file import HeldFile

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


class Bundle(HeldFile):
    """A compiled model."""
