"""Compiles ONNX models into OpenCL kernels and runs them, behind onnxruntime's interface."""

from importlib import import_module
from typing import TYPE_CHECKING

from . import capi
from ._binaries import VERSION
from ._errors import (
    Error,
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    NoSuchFile,
    NotImplemented,
    RecompileNeeded,
    RuntimeException,
)
from ._provider import get_ep_name, get_library_path

if TYPE_CHECKING:
    from ._compile import compile
    from ._interface import ModelMetadata, NodeArg
    from ._options import CompileOptions
    from ._runtime import devices
    from ._session import InferenceSession
    from ._settings import (
        ExecutionMode,
        ExecutionOrder,
        GraphOptimizationLevel,
        RunOptions,
        SessionOptions,
        disable_telemetry_events,
        get_all_providers,
        get_available_providers,
        get_device,
        preload_dlls,
        set_default_logger_severity,
        set_default_logger_verbosity,
    )

__version__ = VERSION

__all__ = [
    "CompileOptions",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "Fail",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelMetadata",
    "NoSuchFile",
    "NodeArg",
    "NotImplemented",
    "RecompileNeeded",
    "RunOptions",
    "RuntimeException",
    "SessionOptions",
    "capi",
    "compile",
    "devices",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "get_ep_name",
    "get_library_path",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]

# These modules, and NumPy, are imported on first use. An application that only wants the provider
# starts sooner, and can still set NumPy's environment variables.
_LATE_MODULES = "._interface", "._options", "._runtime", "._settings", "._compile", "._session"

if not TYPE_CHECKING:  # or type checkers would accept any name

    def __getattr__(name: str) -> object:
        for path in _LATE_MODULES if name in __all__ else ():
            if hasattr(module := import_module(path, __name__), name):
                return globals().setdefault(name, getattr(module, name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
