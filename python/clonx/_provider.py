"""What onnxruntime.register_execution_provider_library needs."""

from ._errors import NoSuchFile
from ._native import FOLDER
from ._settings import PROVIDER


def get_ep_name() -> str:
    """The name of clonx's execution provider for ONNX Runtime."""
    return PROVIDER


def get_library_path() -> str:
    """The plug-in that holds that provider."""
    path = FOLDER / "libclonx-onnxruntime.so"
    if not path.is_file():
        raise NoSuchFile(
            f"{path}: this clonx was built without ONNX Runtime's headers, and so without the "
            "provider; build it again after ./configure --install-deps"
        )
    return str(path)
