"""Declares libclonx-compiler's structs and functions as clonx_compiler.h does."""

import ctypes
import functools
from ctypes import CFUNCTYPE, POINTER, Structure, c_char_p, c_int32, c_int64, c_uint64, c_void_p
from typing import Any

from ._binaries import locate_library
from ._errors import Fail
from ._native import Tensor

INVALID, IO, DAMAGED = 1, 2, 3
REFUSED, UNSUPPORTED, NEEDS_OPTION, NOTICE = 64, 65, 66, 67
READING, OPTIMISING, GENERATING, WRITING = range(4)


class Diagnostic(Structure):
    _fields_ = [
        ("size", c_uint64),
        ("code", c_int64),
        ("message", c_char_p),
        ("node", c_char_p),
        ("option", c_char_p),
        ("subject", c_char_p),
    ]


class Source(Structure):
    _fields_ = [
        ("size", c_uint64),
        ("path", c_char_p),
        ("data", c_void_p),
        ("bytes", c_uint64),
        ("data_files", c_void_p),
        ("data_file_count", c_uint64),
    ]


class ShapeOption(Structure):
    _fields_ = [("input", c_char_p), ("dims", POINTER(c_int64)), ("rank", c_int64)]


class DimOption(Structure):
    _fields_ = [("name", c_char_p), ("min", c_int64), ("typical", c_int64), ("max", c_int64)]


class BindOption(Structure):
    _fields_ = [("input", c_char_p), ("tensor", POINTER(Tensor)), ("path", c_char_p)]


class LengthOption(Structure):
    _fields_ = [("input", c_char_p), ("length", c_int64)]


class StateOption(Structure):
    _fields_ = [("output", c_char_p), ("input", c_char_p)]


class Progress(Structure):
    _fields_ = [("size", c_uint64), ("stage", c_int64)]


class Request(Structure):
    """With no other field set, it asks for a bundle that serves all devices."""

    _fields_ = [
        ("size", c_uint64),
        ("device", c_char_p),
        ("kind", c_char_p),
        ("family", c_char_p),
        ("matrix_units", c_char_p),
        ("vector_width", c_uint64),
        ("plan", c_char_p),
        ("all_plans", c_uint64),
        ("cache_dir", c_char_p),
        ("cache_limit", c_uint64),
        ("is_early", c_uint64),
        ("reloadable_bytes", c_uint64),
        ("is_sequel", c_uint64),
    ]


class Piece(Structure):
    _fields_ = [("offset", c_uint64), ("bytes", c_uint64), ("data", c_void_p)]


class Supply(Structure):
    _fields_ = [
        ("size", c_uint64),
        ("code", c_int64),
        ("message", c_char_p),
        ("pieces", POINTER(Piece)),
        ("piece_count", c_uint64),
        ("from_cache", c_uint64),
        ("check", CFUNCTYPE(c_char_p, c_void_p)),
        ("release", CFUNCTYPE(None, c_void_p)),
    ]


class Supplier(Structure):
    _fields_ = [
        ("size", c_uint64),
        ("supply", CFUNCTYPE(POINTER(Supply), c_void_p, POINTER(Request))),
    ]


OnNotice = CFUNCTYPE(None, c_void_p, POINTER(Diagnostic))
OnProgress = CFUNCTYPE(c_int32, c_void_p, POINTER(Progress))


def _counted(name: str, element: Any) -> list[tuple[str, Any]]:
    return [(name, POINTER(element)), (f"{name}_count", c_uint64)]


class CompileOptions(Structure):
    _fields_ = [
        ("size", c_uint64),
        *_counted("shape", ShapeOption),
        *_counted("dim", DimOption),
        *_counted("bind", BindOption),
        *_counted("length", LengthOption),
        *_counted("absent", c_char_p),
        *_counted("outputs", c_char_p),
        *_counted("state", StateOption),
        ("pre", POINTER(Source)),
        ("precision", c_char_p),
        *_counted("keep_fp32", c_char_p),
        *_counted("form", c_char_p),
        *_counted("remedy", c_char_p),
        *_counted("target", c_char_p),
        ("tuning", c_char_p),
        ("dump_ir", c_char_p),
        ("on_notice", OnNotice),
        ("on_progress", OnProgress),
        ("context", c_void_p),
        *_counted("feed", c_char_p),
    ]

    def set_array(self, name: str, elements: list[Any]) -> None:
        """ctypes keeps the elements, and all that they point to, for as long as the struct."""
        element_type = getattr(self, name)._type_
        setattr(self, name, (element_type * len(elements))(*elements))
        setattr(self, f"{name}_count", len(elements))


_FALLIBLE: dict[str, list[type]] = {
    "compile": [POINTER(Source), POINTER(CompileOptions), POINTER(c_void_p), POINTER(c_uint64)],
    "compile_to_file": [POINTER(Source), POINTER(CompileOptions), c_char_p],
    "source_describe": [POINTER(Source), POINTER(c_char_p)],
    "supplier_open": [POINTER(Source), POINTER(CompileOptions), POINTER(POINTER(Supplier))],
}


@functools.cache
def library() -> ctypes.CDLL:
    """Its calls release the GIL. Those that can fail return a pointer to a Diagnostic."""
    try:
        loaded = ctypes.CDLL(locate_library("clonx-compiler"))
    except OSError as error:
        raise Fail(f"cannot load libclonx-compiler ({error}); install clonx again") from None
    for name, arguments in _FALLIBLE.items():
        function = getattr(loaded, f"clonx_{name}")
        function.argtypes, function.restype = arguments, POINTER(Diagnostic)
    for function in loaded.clonx_compiler_free, loaded.clonx_supplier_close:
        function.argtypes, function.restype = [c_void_p], None
    loaded.clonx_supplier_file.argtypes = [c_void_p, c_uint64, POINTER(c_uint64)]
    loaded.clonx_supplier_file.restype = c_char_p
    return loaded
