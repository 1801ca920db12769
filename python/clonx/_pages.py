"""Reuses the memory of large results, once nothing refers to them any more.

The system takes several times as long to supply fresh pages as it takes to copy a result to them.
"""

from __future__ import annotations

import math
import mmap
import weakref
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._types import Array

FRESH_PAGES_BYTES = 131072  # from this size on, malloc may take new pages from the system
_ALIGNMENT = 128  # that clonx_set_host_output needs


class _Loan:
    """NumPy keeps this as the base of an array that is made from it, and so of all its views."""

    def __init__(self, block: Array) -> None:
        self._block, self.__array_interface__ = block, block.__array_interface__


class Pages:
    """The memory of a port's latest results, of which it keeps at most `kept`."""

    def __init__(self, kept: int) -> None:
        self._blocks: deque[tuple[Array, weakref.ref[_Loan]]] = deque(maxlen=kept)

    def empty(self, shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
        """An array whose pages are all there."""
        size = math.prod(shape) * dtype.itemsize
        if size < FRESH_PAGES_BYTES:
            return np.empty(shape, dtype)
        block = self._take(size)
        loan = _Loan(block)
        self._blocks.append((block, weakref.ref(loan)))
        return np.asarray(loan)[:size].view(dtype).reshape(shape)

    def _take(self, size: int) -> Array:
        for i, (block, loan) in enumerate(self._blocks):
            if loan() is None and size <= block.size <= 2 * size:
                del self._blocks[i]
                return block
        block = np.empty(size + _ALIGNMENT, np.uint8)
        block = block[-block.ctypes.data % _ALIGNMENT :][:size]
        block[:: mmap.PAGESIZE] = 0
        return block
