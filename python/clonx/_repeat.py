"""Makes a small run again with new values, in as few steps of Python as can be.

Checking a feed and finding its program, runner and outputs takes longer than a tiny model does. All
of that follows from the names, types and shapes, so a feed that repeats those needs none of it.
"""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from ctypes import byref, c_int32, c_uint64, c_void_p
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._native import Tensor, library
from ._types import BY_NAME, Array

_MOST_BYTES = 65536  # of all the arrays, as each is copied once more


@dataclass(frozen=True)
class Borrowed:
    """A session of libclonx that has no state, and whose every run sets all of its inputs."""

    handle: int
    lock: threading.Lock
    owner: object  # which keeps it open


def can_repeat(arrays: list[Array]) -> bool:
    """Booleans and narrower types would need converting."""
    return sum(array.nbytes for array in arrays) <= _MOST_BYTES and all(
        array.dtype.kind != "b" and BY_NAME[array.dtype.name].bits >= 8 for array in arrays
    )


class Repeat:
    """The arrays are those of a run, each with its port's index. Only their shapes are kept.

    `are_all` says that the outputs are those which a caller gets by naming none.
    """

    def __init__(
        self,
        session: Borrowed,
        inputs: dict[str, tuple[int, Array]],
        outputs: list[tuple[str, int, Array]],
        are_all: bool,
    ) -> None:
        self._session, self._api, self._handle = session, library(), c_void_p(session.handle)
        self._names, self._are_all = [name for name, _, _ in outputs], are_all
        self._inputs, self._outputs = [], []
        for name, (index, array) in inputs.items():
            buffer = np.empty(array.shape, array.dtype)
            tensor = Tensor.of(buffer, BY_NAME[array.dtype.name])
            self._inputs.append((name, buffer, c_int32(index), byref(tensor)))
        for _, index, array in outputs:
            buffer = np.empty(array.shape, array.dtype)
            place = c_void_p(buffer.ctypes.data), c_uint64(buffer.nbytes)
            self._outputs.append((buffer, c_int32(index), *place))

    def run(self, names: Sequence[str] | None, feed: Mapping[str, Any]) -> list[Array] | None:
        """None if the call differs, the session is in use or the run fails, which a retry tells."""
        api, handle, lock, results = self._api, self._handle, self._session.lock, []
        has_same_outputs = names == self._names if names else self._are_all
        if not has_same_outputs or len(feed) != len(self._inputs) or lock.locked():
            return None
        with lock:
            error = None
            for name, buffer, index, tensor in self._inputs:
                array = feed.get(name)
                if (
                    type(array) is not np.ndarray
                    or array.shape != buffer.shape
                    or array.dtype != buffer.dtype
                ):
                    api.clonx_error_free(error)
                    return None
                buffer[...] = array
                error = error or api.clonx_set_input(handle, index, tensor)
            error = error or api.clonx_run(handle)
            for buffer, index, address, size in self._outputs:
                error = error or api.clonx_read_output(handle, index, address, size)
                results.append(buffer.copy())
        if not error:
            return results
        api.clonx_error_free(error)
        return None
