"""onnxruntime's settings. Scripts may set them all; few mean anything to an OpenCL device."""

from dataclasses import dataclass, field
from enum import IntEnum

from ._errors import Fail
from ._provider import PROVIDER
from ._runtime import devices


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True)
class SessionOptions:
    """Only add_free_dimension_override_by_name has an effect."""

    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads: int = 0
    intra_op_num_threads: int = 0
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    optimized_model_filepath: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _sizes: dict[str, int] = field(default_factory=dict, init=False, repr=False)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._sizes[name] = size

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)


@dataclass(slots=True)
class RunOptions:
    """Only `terminate` has an effect: it refuses the runs that have not started."""

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False
    terminate: bool = False
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise Fail(f"the options have no entry '{key}'")
    return entries[key]


def get_available_providers() -> list[str]:
    """Both stand for OpenCL. Scripts count on finding the second."""
    return [PROVIDER, "CPUExecutionProvider"]


get_all_providers = get_available_providers


def get_device() -> str:
    """The kind of the default device: "GPU" or "CPU"."""
    has_gpu = any(device["default"] and device["kind"] == "gpu" for device in devices())
    return "GPU" if has_gpu else "CPU"


def set_default_logger_severity(severity: int) -> None:
    """Does nothing: the compiler's notices are Python warnings."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """Does nothing: clonx keeps no log."""


def disable_telemetry_events() -> None:
    """Does nothing: clonx has no telemetry."""


def preload_dlls(*args: object, **options: object) -> None:
    """Does nothing: clonx needs no vendor's libraries."""
