"""Finds the binaries. A wheel carries its own; a checkout, or an editable install, uses ninja's."""

import os
import sys

_PACKAGE = os.path.dirname(os.path.realpath(__file__))
_CHECKOUT = os.path.dirname(os.path.dirname(_PACKAGE))
_IS_WHEEL = os.path.isdir(os.path.join(_PACKAGE, "native"))


def locate(name: str) -> str:
    folder = os.path.join(_PACKAGE, "native") if _IS_WHEEL else os.path.join(_CHECKOUT, "build")
    return os.path.join(folder, name)


def locate_library(name: str) -> str:
    return locate(f"{name}.dll" if sys.platform == "win32" else f"lib{name}.so")


if not os.path.isfile(locate("version")):
    raise ImportError(f"clonx is not built: run ./configure && ninja in {_CHECKOUT}")

COMMAND = locate("clonx.exe" if sys.platform == "win32" else "clonx")
with open(locate("version")) as _file:
    VERSION = _file.read().strip()
