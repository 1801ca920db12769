"""Where scripts written for onnxruntime look for its exceptions."""

from .._errors import *  # noqa: F403
