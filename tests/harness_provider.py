"""Makes ONNX Runtime's sessions on the provider, and reads what it logs."""

import functools
import re

import clonx
import onnx
import onnxruntime

NAME = clonx.get_ep_name()
RELEASE = int(onnxruntime.__version__.split(".")[1])


@functools.cache
def devices():
    onnxruntime.register_execution_provider_library("clonx", clonx.get_library_path())
    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == NAME]


def session_options(config=None, **provider_options):
    """They log what the provider takes."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 1
    options.intra_op_num_threads = 1
    for key, value in (config or {}).items():
        options.add_session_config_entry(key, str(value))
    options.add_provider_for_devices(devices(), provider_options)
    return options


def open_session(model, options=None):
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, options or session_options(), enable_fallback=0)


def own_lines(log):
    return re.findall(rf"{NAME}\] (.*?)(?:\x1b\[m)?$", log, re.MULTILINE)


def shares(log):
    """For each graph, the nodes taken, the nodes offered and the pieces."""
    found = re.findall(r"took (\d+) of (\d+) nodes, in (\d+) piece", log)
    return [tuple(map(int, share)) for share in found]
