"""Declares libclonx's functions as clonx.h does."""

from __future__ import annotations

import ctypes
import functools
import os
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint64, c_void_p

from . import _errors
from ._binaries import locate_library
from ._types import CODES, Array, ElementType, pack


class Tensor(ctypes.Structure):
    _fields_ = [
        ("size", c_uint64),
        ("dtype", c_int32),
        ("rank", c_int32),
        ("bytes", c_uint64),
        ("dims", POINTER(c_int64)),
        ("name", c_char_p),
        ("host", c_void_p),
    ]

    @classmethod
    def shaped(cls, shape: tuple[int, ...], element: ElementType, size_in_bytes: int) -> Tensor:
        dims = (c_int64 * len(shape))(*shape)
        return cls(ctypes.sizeof(cls), CODES[element.name], len(shape), size_in_bytes, dims)

    @classmethod
    def of(cls, array: Array, element: ElementType) -> Tensor:
        data = pack(array, element)
        tensor = cls.shaped(array.shape, element, data.nbytes)
        tensor.host = data.ctypes.data
        tensor.elements = data  # they last as the struct does
        return tensor


class ModelOptions(ctypes.Structure):
    _fields_ = [
        ("size", c_uint64),
        ("flags", c_uint64),
        ("plan", c_char_p),
        ("cache_dir", c_char_p),
        ("command", c_char_p),
    ]


_OUT = POINTER(c_void_p)
_FALLIBLE: dict[str, list[type]] = {
    "devices": [_OUT],
    "device_open": [c_char_p, _OUT],
    "model_open_memory": [c_void_p, c_void_p, c_uint64, POINTER(ModelOptions), _OUT],
    "model_open_supplied": [c_void_p, c_void_p, POINTER(ModelOptions), _OUT],
    "model_describe": [c_void_p, _OUT],
    "session_create": [c_void_p, c_void_p, _OUT],
    "session_stats": [c_void_p, _OUT],
    "set_input": [c_void_p, c_int32, POINTER(Tensor)],
    "run": [c_void_p],
    "enqueue": [c_void_p, c_void_p, c_void_p],
    "wait": [c_void_p, c_int64],
    "output_shape": [c_void_p, c_int32, POINTER(Tensor)],
    "read_output": [c_void_p, c_int32, c_void_p, c_uint64],
    "set_host_output": [c_void_p, c_int32, c_void_p, c_uint64],
    "set_output": [c_void_p, c_int32, c_void_p],
    "predict_shapes": [c_void_p, c_void_p],
    "reset": [c_void_p],
    "rewind": [c_void_p, c_int64],
    "set_state": [c_void_p, c_int32, POINTER(Tensor)],
    "state_shape": [c_void_p, c_int32, POINTER(Tensor)],
    "read_state": [c_void_p, c_int32, c_void_p, c_uint64],
}
# Each takes one pointer.
_RESULTS: dict[str, type | None] = {
    "error_code": c_int32,
    "error_message": c_char_p,
    "error_option": c_char_p,
    "error_free": None,
    "free": None,
    "cancel": None,
    "model_close": None,
    "session_close": None,
}
_EXCEPTIONS: dict[int, type[_errors.Error]] = {
    1: _errors.InvalidArgument,  # CLONX_INVALID
    3: _errors.InvalidProtobuf,  # CLONX_DAMAGED
    4: _errors.NotImplemented,  # CLONX_TOO_NEW
    6: _errors.NotImplemented,  # CLONX_NO_PLAN
    7: _errors.InvalidArgument,  # CLONX_SHAPE
    10: _errors.InvalidArgument,  # CLONX_BAD_DATA
    13: _errors.RecompileNeeded,  # CLONX_RECOMPILE
}


def check(error: int | None) -> None:
    if error:
        raise _take_exception(error)


def _take_exception(error: int) -> _errors.Error:
    kind = _EXCEPTIONS.get(library().clonx_error_code(error), _errors.Fail)
    exception = kind(library().clonx_error_message(error).decode(errors="replace"))
    if isinstance(exception, _errors.RecompileNeeded):
        exception.option = os.fsdecode(library().clonx_error_option(error))
    library().clonx_error_free(error)
    return exception


@functools.cache
def library() -> ctypes.CDLL:
    """Its calls release the GIL. Those that can fail return an error for check()."""
    try:
        loaded = ctypes.CDLL(locate_library("clonx"))
    except OSError as error:
        raise _errors.Fail(f"cannot load libclonx ({error}); install clonx again") from None
    for name, arguments in _FALLIBLE.items():
        function = getattr(loaded, f"clonx_{name}")
        function.argtypes, function.restype = arguments, c_void_p
    for name, result in _RESULTS.items():
        function = getattr(loaded, f"clonx_{name}")
        function.argtypes, function.restype = [c_void_p], result
    loaded.clonx_set_seed.argtypes = [c_void_p, c_uint64, c_uint64]
    loaded.clonx_set_seed.restype = None
    loaded.clonx_prepare_environment.restype = None
    loaded.clonx_prepare_environment()
    return loaded
