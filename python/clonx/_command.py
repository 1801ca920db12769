"""Compiles by running the command, for what needs a device.

A trial of tuning may crash or hang a driver, and a process that has used OpenCL cannot fork.
"""

from __future__ import annotations

import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ._binaries import COMMAND
from ._errors import Fail, InvalidArgument
from ._options import CompileOptions, Options
from ._source import Source

_USAGE_ERROR = 2
_FLAGS = {
    name: f"--{name.replace('_', '-')}"
    for name in (*CompileOptions.__annotations__, "tune", "binaries", "device", "plan")
} | {"output": "-o"}


def compile_on_device(
    source: Source,
    output: Path,
    options: Options,
    tune: bool | int,
    binaries: bool,
    device: int | str | None,
) -> list[str]:
    """Returns the notices."""
    with tempfile.TemporaryDirectory(prefix="clonx-") as name:
        folder = Path(name)
        model = source.path or folder / "model.onnx"
        if not source.path:
            model.write_bytes(source.data or b"")
        words = [f"-o={output}"]
        words += ["--tune" if tune is True else f"--tune={tune}"] if tune else []
        words += ["--binaries"] if binaries else []
        words += [] if device is None else [f"--device={device}"]
        status, log = _run(["compile", *words, *_flags(options, folder), "--", str(model)])
    messages = _messages(log)
    if status == _USAGE_ERROR:
        raise InvalidArgument("\n".join(messages))
    if status != 0:
        raise Fail("\n".join(messages) or f"the command ended with status {status}")
    return messages


def _flags(options: Options, folder: Path) -> Iterator[str]:
    for name, setting in options.items():
        if isinstance(setting, dict):
            values = [f"{key}={_entry(name, value, folder)}" for key, value in setting.items()]
        elif name == "outputs":
            values = [item.replace(",", "\\,") for item in setting]
        else:
            values = setting if isinstance(setting, list) else [setting]
        yield from (f"{_FLAGS[name]}={value}" for value in values)


def _entry(option: str, value: Any, folder: Path) -> object:
    if isinstance(value, np.ndarray):
        with tempfile.NamedTemporaryFile(suffix=".npy", dir=folder, delete=False) as file:
            # .npy lacks ml_dtypes' types, all of which float32 holds exactly.
            np.save(file, value.astype(np.float32) if value.dtype.isbuiltin == 2 else value)
        return file.name
    if option == "shape":
        return list(value)
    return ":".join(map(str, value)) if option == "dim" else value


def _run(words: list[str]) -> tuple[int, str]:
    with subprocess.Popen(
        [COMMAND, *words],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
    ) as process:
        try:
            log = process.communicate()[1]
        except BaseException:
            process.terminate()  # unlike a kill, this lets it remove its unfinished file
            raise
    return process.returncode, log


def _messages(log: str) -> list[str]:
    """What the command printed, with Python's keywords in place of its flags."""
    log = log.partition("\nSee '")[0]
    for keyword, flag in _FLAGS.items():
        log = re.sub(rf"(?<!\S){flag}(?![\w-])", f"`{keyword}`", log)
    return [message.strip() for message in f"\n{log}".split("\nclonx: ") if message.strip()]
