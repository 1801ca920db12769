"""What onnxruntime.register_execution_provider_library needs."""

import os

from ._binaries import locate_library
from ._errors import NoSuchFile

PROVIDER = "OpenCLExecutionProvider"


def get_ep_name() -> str:
    """The name of clonx's execution provider for ONNX Runtime."""
    return PROVIDER


def get_library_path() -> str:
    """The plug-in that holds that provider."""
    path = locate_library("clonx-onnxruntime")
    if not os.path.isfile(path):
        raise NoSuchFile(
            f"{path}: this clonx was built without ONNX Runtime's headers, and so without the "
            "provider; build it again after ./configure --install-deps"
        )
    return path
