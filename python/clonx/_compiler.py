"""Calls libclonx-compiler, and turns its diagnostics into exceptions."""

from __future__ import annotations

import json
import os
import threading
import weakref
import zipfile
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int64, c_uint8, c_uint64, c_void_p, pointer, sizeof
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from . import _native_compiler as native
from ._errors import Error, Fail, InvalidArgument, InvalidGraph, InvalidProtobuf
from ._native import Tensor
from ._options import Options, as_constant
from ._process import interruptibly, release_free_memory
from ._source import Source, as_source
from ._types import BY_NAME, Array

T = TypeVar("T")

# After Ctrl-C, how long the compiler is given to notice, and to remove its unfinished file.
_CANCEL_SECONDS = 1.0
_NUMPY_MAGICS = b"\x93NUMPY", b"PK\x03\x04"
_EXCEPTIONS: dict[int, type[Error]] = {
    native.INVALID: InvalidArgument,
    native.DAMAGED: InvalidProtobuf,
    native.REFUSED: InvalidGraph,
    native.UNSUPPORTED: InvalidGraph,
    native.NEEDS_OPTION: InvalidGraph,
}


def describe(source: Source) -> dict[str, Any]:
    """What the model declares, as `clonx inspect --json` shows it."""

    def work() -> dict[str, Any]:
        text = c_char_p()
        diagnostic = native.library().clonx_source_describe(_native_source(source), byref(text))
        _check(diagnostic, otherwise=InvalidProtobuf)
        try:
            return json.loads(_decode(text.value))
        finally:
            native.library().clonx_compiler_free(text)

    return interruptibly(work)


class Compilation:
    """One call of the compiler.

    Python runs signal handlers on the main thread, and ctypes would swallow a KeyboardInterrupt
    that one raised inside a callback. So the compiler never runs on the main thread, which waits
    for it, and on Ctrl-C sets the flag that the progress callback returns.
    """

    def __init__(self, source: Source, options: Options) -> None:
        self.notices: list[str] = []
        self._cancelled = cancelled = threading.Event()
        self._source = _native_source(source)
        self._options = _native_options(options)
        # The callbacks must not refer to `self`: a cycle would keep the model mapped.
        add_notice = self.notices.append
        self._options.on_notice = native.OnNotice(lambda _, n: add_notice(_decode(n[0].message)))
        self._options.on_progress = native.OnProgress(lambda _, progress: cancelled.is_set())

    def to_memory(self) -> memoryview:
        def work() -> memoryview:
            api, address, size = native.library(), c_void_p(), c_uint64()
            _check(api.clonx_compile(self._source, self._options, byref(address), byref(size)))
            bundle = (c_uint8 * size.value).from_address(address.value or 0)
            weakref.finalize(bundle, api.clonx_compiler_free, address).atexit = False
            return memoryview(bundle)

        return self._perform(work)

    def to_file(self, path: Path) -> None:
        def work() -> None:
            api = native.library()
            _check(api.clonx_compile_to_file(self._source, self._options, _encode(path)))

        self._perform(work)

    def _perform(self, work: Callable[[], T]) -> T:
        try:
            return interruptibly(work, self._cancelled.set, _CANCEL_SECONDS)
        finally:
            release_free_memory()


def _check(result: Any, otherwise: type[Error] = Fail) -> None:
    if not result:
        return
    diagnostic = result.contents
    error = _EXCEPTIONS.get(diagnostic.code, otherwise)(_decode(diagnostic.message))
    if isinstance(error, InvalidGraph):
        error.node = _decode(diagnostic.node)
        if diagnostic.code == native.NEEDS_OPTION:
            error.option, error.input_name = _decode(diagnostic.option), _decode(diagnostic.subject)
    native.library().clonx_compiler_free(result)
    raise error


def _decode(text: bytes | None) -> str:
    return (text or b"").decode(errors="replace")


def _encode(text: str | Path) -> bytes:
    return os.fsencode(text) if isinstance(text, Path) else text.encode(errors="surrogateescape")


def _native_source(source: Source) -> native.Source:
    result = native.Source(sizeof(native.Source), source.path and _encode(source.path))
    if source.data is not None:
        result.buffer = buffer = np.frombuffer(source.data, np.uint8)  # it lasts as the struct does
        result.data, result.bytes = buffer.ctypes.data, buffer.size
    return result


def _native_options(options: Options) -> native.CompileOptions:
    result = native.CompileOptions(sizeof(native.CompileOptions))
    for name, setting in options.items():
        if isinstance(setting, dict):
            result.set_array(name, [_ENTRIES[name](_encode(k), v) for k, v in setting.items()])
        elif isinstance(setting, list):
            result.set_array(name, list(map(_encode, setting)))
        elif name == "pre":
            result.pre = pointer(_native_source(as_source(setting)))
        else:
            setattr(result, name, _encode(setting))
    return result


def _bind_option(name: bytes, value: Array | Path) -> native.BindOption:
    """The library reads ONNX's tensors, and NumPy its own files."""
    if isinstance(value, Path):
        if not any(map(as_source(value).starts_with, _NUMPY_MAGICS)):
            return native.BindOption(name, None, _encode(value))
        value = _load_array(value)
    return native.BindOption(name, pointer(Tensor.of(value, BY_NAME[value.dtype.name])))


def _load_array(path: Path) -> Array:
    try:
        with path.open("rb") as file:
            loaded = np.load(file)
            arrays = [loaded] if isinstance(loaded, np.ndarray) else list(loaded.values())
        if len(arrays) != 1:
            raise ValueError(f"it holds {len(arrays)} arrays; save one with numpy.save")
        return as_constant(arrays[0])
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InvalidArgument(f"`bind`: {path}: {error}") from None


_ENTRIES: dict[str, Callable[[bytes, Any], object]] = {
    "shape": lambda name, dims: native.ShapeOption(name, (c_int64 * len(dims))(*dims), len(dims)),
    "dim": lambda name, sizes: native.DimOption(name, *sizes),
    "bind": _bind_option,
    "length": native.LengthOption,
    "state": lambda output, fed: native.StateOption(output, _encode(fed)),
}
