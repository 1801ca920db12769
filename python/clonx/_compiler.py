"""Calls libclonx-compiler, and turns its diagnostics into exceptions."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int64, pointer, sizeof
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from . import _native_compiler as native
from ._errors import Error, Fail, InvalidArgument, InvalidGraph, InvalidProtobuf
from ._native import Tensor
from ._options import Options, as_constant
from ._process import interruptibly, release_free_memory
from ._progress import progress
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
        diagnostic = native.library().clonx_source_describe(native_source(source), byref(text))
        check(diagnostic, otherwise=InvalidProtobuf)
        try:
            return json.loads(_decode(text.value))
        finally:
            native.library().clonx_compiler_free(text)

    return interruptibly(work)


class Listener:
    """Follows one call that may compile.

    Python runs signal handlers on the main thread, and ctypes would swallow a KeyboardInterrupt
    that one raised inside a callback. So the compiler does not run on the main thread, which waits
    for it, and on Ctrl-C sets the flag that the progress callback returns.
    """

    def __init__(self, after_writing: str = "writing the bundle") -> None:
        self.notices: list[str] = []
        self.failure: Error | None = None  # as a supplier tells it
        self.stage = native.READING
        self.cancelled = threading.Event()
        self._steps = "reading the model", "optimising", "generating the kernels", after_writing

    def follow(self, work: Callable[[], T]) -> T:
        def work_here() -> T:
            _thread.listener = self
            try:
                return work()
            finally:
                _thread.listener = None

        try:
            with progress(lambda: self._steps[self.stage]):
                return interruptibly(work_here, self.cancelled.set, _CANCEL_SECONDS)
        finally:
            release_free_memory()


# A supplier calls back on the thread that has asked it for a bundle. In a run, nothing listens.
_thread = threading.local()


@native.OnNotice
def _on_notice(_: int, pointer: Any) -> None:
    if listener := getattr(_thread, "listener", None):
        if pointer[0].code == native.NOTICE:
            listener.notices.append(_decode(pointer[0].message))
        else:
            listener.failure = _exception(pointer[0], Fail)


@native.OnProgress
def _on_progress(_: int, pointer: Any) -> bool:
    if listener := getattr(_thread, "listener", None):
        listener.stage = pointer[0].stage
        return bool(listener.cancelled.is_set())
    return False


def compile_to_file(source: Source, options: Options, path: Path) -> list[str]:
    """Returns the notices."""
    arguments = native_source(source), native_options(options), _encode(path)
    listener = Listener()
    listener.follow(lambda: check(native.library().clonx_compile_to_file(*arguments)))
    return listener.notices


def check(result: Any, otherwise: type[Error] = Fail) -> None:
    if result:
        error = _exception(result.contents, otherwise)
        native.library().clonx_compiler_free(result)
        raise error


def _exception(diagnostic: native.Diagnostic, otherwise: type[Error]) -> Error:
    error = _EXCEPTIONS.get(diagnostic.code, otherwise)(_decode(diagnostic.message))
    if isinstance(error, InvalidGraph):
        error.node = _decode(diagnostic.node)
        if diagnostic.code == native.NEEDS_OPTION:
            error.option, error.input_name = _decode(diagnostic.option), _decode(diagnostic.subject)
    return error


def _decode(text: bytes | None) -> str:
    return (text or b"").decode(errors="replace")


def _encode(text: str | Path) -> bytes:
    return os.fsencode(text) if isinstance(text, Path) else text.encode(errors="surrogateescape")


def native_source(source: Source) -> native.Source:
    result = native.Source(sizeof(native.Source), source.path and _encode(source.path))
    if source.data is not None:
        result.buffer = buffer = np.frombuffer(source.data, np.uint8)  # it lasts as the struct does
        result.data, result.bytes = buffer.ctypes.data, buffer.size
    return result


def native_options(options: Options) -> native.CompileOptions:
    result = native.CompileOptions(sizeof(native.CompileOptions))
    result.on_notice, result.on_progress = _on_notice, _on_progress
    for name, setting in options.items():
        if isinstance(setting, dict):
            result.set_array(name, [_ENTRIES[name](_encode(k), v) for k, v in setting.items()])
        elif isinstance(setting, list):
            result.set_array(name, list(map(_encode, setting)))
        elif name == "pre":
            result.pre = pointer(native_source(as_source(setting)))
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
    import zipfile  # as few need it, and it is slow to import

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
