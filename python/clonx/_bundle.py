"""Tells a bundle from a model, and holds it."""

from ._held_file import HeldFile
from ._source import Source


def is_bundle(source: Source) -> bool:
    return source.starts_with(b"\x89CLONX\r\n")


class Bundle(HeldFile):
    """A compiled model."""
