"""A session's place in its sequence of random draws."""

import operator
import os

from ._errors import InvalidArgument

Draw = tuple[int | None, int]  # the session's seed, and the number of the run


def checked_seed(seed: int | None) -> int | None:
    if seed is not None and not 0 <= operator.index(seed) < 2**64:
        raise InvalidArgument(f"the seed is {seed}, and must be from 0 to 2**64 - 1")
    return None if seed is None else operator.index(seed)


def seeded(draw: Draw) -> tuple[int, int]:
    """With no seed each run takes a new one, so that copies and forks never draw alike."""
    seed, run = draw
    return int.from_bytes(os.urandom(8), "little") if seed is None else seed, run
