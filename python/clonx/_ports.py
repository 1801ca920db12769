"""Copies arrays to and from the ports of one of libclonx's sessions.

A struct costs more to make than a small array does to copy, so each port keeps its own.
"""

from __future__ import annotations

from collections.abc import Callable
from ctypes import sizeof

from ._native import Tensor, check, library
from ._pages import Pages
from ._types import Array, ElementType, pack, unpack

Call = Callable[..., int | None]  # of libclonx; it returns an error


class Writer:
    """`setter` is clonx_set_input or clonx_set_state."""

    def __init__(self, setter: Call, session: int, index: int, element: ElementType) -> None:
        self._setter, self._session, self._index, self._element = setter, session, index, element
        self._shape: tuple[int, ...] | None = None
        self._tensor = Tensor()

    def write(self, array: Array) -> None:
        data = pack(array, self._element)
        if array.shape != self._shape:
            self._tensor = Tensor.shaped(array.shape, self._element, data.nbytes)
            self._shape = array.shape
        self._tensor.host = data.ctypes.data
        check(self._setter(self._session, self._index, self._tensor))


class Reader:
    """The calls are clonx_output_shape and clonx_read_output, or the same for a state."""

    def __init__(
        self,
        describe: Call,
        read: Call,
        session: int,
        index: int,
        element: ElementType,
        kept: int = 0,
    ) -> None:
        self._describe, self._read, self._session, self._index = describe, read, session, index
        self._element, self._tensor = element, Tensor(sizeof(Tensor))
        self._pages = Pages(kept)

    def allocate(self) -> Array:
        tensor = self._tensor
        check(self._describe(self._session, self._index, tensor))
        return self._pages.empty(tensor.dims[: tensor.rank], self._element.dtype)

    def read(self, array: Array | None = None) -> Array:
        """Into an array from allocate(), or a new one."""
        array = self.allocate() if array is None else array
        check(self._read(self._session, self._index, array.ctypes.data, array.nbytes))
        unpack(array, self._element)
        return array

    def lend(self, array: Array) -> bool:
        """Has runs compute the output in an array from allocate(), if the device can."""
        api, place = library(), (array.ctypes.data, array.nbytes)
        error = api.clonx_set_host_output(self._session, self._index, *place)
        api.clonx_error_free(error)
        return not error

    def end_loan(self) -> None:
        check(library().clonx_set_output(self._session, self._index, None))
