"""Compiles ONNX models into OpenCL kernels and runs them, behind onnxruntime's interface."""

from . import capi
from ._compile import compile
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
from ._interface import ModelMetadata, NodeArg
from ._native import VERSION
from ._options import CompileOptions
from ._provider import get_ep_name, get_library_path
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
