"""A model that libclonx compiles, or takes from the cache, for each device that it opens on."""

from __future__ import annotations

import ctypes
import itertools
import os
import weakref
from collections.abc import Callable
from ctypes import POINTER, byref, c_uint64, sizeof
from pathlib import Path
from typing import Any, TypeVar

from . import _native_compiler as native
from ._bundle import Bundle
from ._compiler import Listener, check, native_options, native_source
from ._errors import Error, Fail
from ._held_file import evict
from ._options import Options
from ._source import Source
from ._warnings import warn

T = TypeVar("T")


class Supplier:
    def __init__(self, source: Source, options: Options, told: set[str]) -> None:
        """`told` holds the notices that have been warned of."""
        self._told, self._data = told, source.data
        self._borrowed = native_source(source), native_options(options)
        self.handle = POINTER(native.Supplier)()
        Listener().follow(self._open)

    def _open(self) -> None:
        api = native.library()
        check(api.clonx_supplier_open(*self._borrowed, byref(self.handle)))
        weakref.finalize(self, api.clonx_supplier_close, self.handle).atexit = False

    def data_checksums(self) -> dict[Path, int]:
        """Of the files that it holds besides the model's own."""
        checksums, words = {}, (c_uint64 * 2)()
        for index in itertools.count(1):
            path = native.library().clonx_supplier_file(self.handle, index, words)
            if path is None:
                break
            checksums[Path(os.fsdecode(path))] = words[0] << 64 | words[1]
        return checksums

    def serve(self, work: Callable[[], T]) -> T:
        """Does work that asks for a bundle. If the compiler fails, its exception is raised."""
        listener = Listener(after_writing="building the kernels")
        try:
            result = listener.follow(work)
        except Error as error:
            raise listener.failure or error from None
        finally:
            evict(self._data)
        for notice in listener.notices:
            if notice not in self._told:
                warn(notice)
                self._told.add(notice)
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle may meet any device, and none of the files."""
        return Bundle, (Source(data=self.serve(self._bundle_for_all)),)

    def _bundle_for_all(self) -> bytes:
        supply = self.handle[0].supply(self.handle, native.Request(sizeof(native.Request)))
        if not supply:
            raise MemoryError
        try:
            if supply[0].code:
                raise Fail(os.fsdecode(supply[0].message))
            pieces = supply[0].pieces[: supply[0].piece_count]
            bundle = b"".join((ctypes.c_char * p.bytes).from_address(p.data) for p in pieces)
            if change := supply[0].check(supply):
                raise Fail(os.fsdecode(change))
            return bundle
        finally:
            supply[0].release(supply)
