"""A session's place in its sequence of random draws."""

import operator
from typing import NamedTuple

from ._errors import InvalidArgument


class Draw(NamedTuple):
    """What clonx_set_seed takes."""

    seed: int
    run: int


def checked_seed(seed: int | None) -> int | None:
    if seed is not None and not 0 <= operator.index(seed) < 2**64:
        raise InvalidArgument(f"the seed is {seed}, and must be from 0 to 2**64 - 1")
    return None if seed is None else operator.index(seed)
