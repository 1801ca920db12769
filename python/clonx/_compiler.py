"""Compiles by running the command, whose memory and faults then stay out of this process."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from ._errors import Error, Fail, InvalidArgument, InvalidGraph, InvalidProtobuf, NoSuchFile
from ._native import COMMAND, library

if TYPE_CHECKING:
    from typing_extensions import Unpack

PathLike = str | os.PathLike[str]
Source = Path | bytes


class CompileOptions(TypedDict, total=False):
    """The options of `clonx compile`. NAME=VALUE options are mappings."""

    shape: Mapping[str, Sequence[int]]
    dim: Mapping[str, int | tuple[int, int, int]]
    bind: Mapping[str, ArrayLike | PathLike]
    length: Mapping[str, int]
    absent: str | Sequence[str]
    outputs: str | Sequence[str]
    state: Mapping[str, str]
    pre: PathLike
    precision: str
    keep_fp32: str | Sequence[str]
    form: str | Sequence[str]
    target: str | Sequence[str]
    tuning: PathLike
    dump_ir: PathLike


def compile(
    model: PathLike | bytes,
    output: PathLike | None = None,
    *,
    tune: bool | int = False,
    device: int | str | None = None,
    **options: Unpack[CompileOptions],
) -> Path:
    """Writes a bundle, by default beside the model, and returns its path.

    `tune` is True or a number of seconds to search for faster kernels on `device`.
    """
    source = as_source(model)
    if output is None:
        if isinstance(source, bytes):
            raise InvalidArgument("the model is bytes, so give `output`, the bundle's path")
        stem = source.stem if source.suffix.lower() == ".onnx" else source.name
        output = source.with_name(f"{stem}.clonx")
    words = [] if device is None else [f"--device={device}"]
    if tune:
        words.append("--tune" if tune is True else f"--tune={tune}")
    write_bundle(source, Path(output), options, *words)
    return Path(output)


def as_source(model: object) -> Source:
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if not isinstance(model, str | os.PathLike):
        raise TypeError(f"a model is a path or bytes, not {type(model).__name__}")
    path = Path(os.fsdecode(model))
    if not path.exists():
        raise NoSuchFile(f"{path}: there is no such file; check the path")
    return path


def as_list(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def check_option_names(options: CompileOptions) -> None:
    known = CompileOptions.__annotations__
    for name in options:
        if name not in known:
            raise TypeError(f"unknown option '{name}'; the compiler's are {', '.join(known)}")


def write_bundle(source: Source, output: Path, options: CompileOptions, *words: str) -> None:
    check_option_names(options)
    with scratch_folder() as folder:
        flags = [
            f"--{name.replace('_', '-')}={value}"
            for name, setting in options.items()
            if setting is not None
            for value in _option_values(name, setting, folder)
        ]
        _run(["compile", f"-o={output}", *words, *flags], source, InvalidGraph)


def inspect(source: Source) -> dict[str, Any]:
    return json.loads(_run(["inspect", "--json"], source, InvalidProtobuf))


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="clonx-") as name:
        yield Path(name)


def _option_values(name: str, setting: Any, folder: Path) -> list[str]:
    """The option is given once with each."""
    if name in ("shape", "dim", "bind", "length", "state"):
        if not isinstance(setting, Mapping):
            raise TypeError(f"`{name}` is a dict by name, not {type(setting).__name__}")
        return [f"{key}={_entry_text(name, value, folder)}" for key, value in setting.items()]
    if isinstance(setting, str | os.PathLike):
        setting = [setting]
    items = [os.fspath(item) for item in setting]
    return [item.replace(",", "\\,") for item in items] if name == "outputs" else items


def _entry_text(option: str, value: Any, folder: Path) -> str:
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if option == "bind":
        array = np.asarray(value)
        path = folder / f"{len(os.listdir(folder))}.npy"
        # .npy lacks ml_dtypes' types, all of which float32 holds exactly.
        np.save(path, array.astype(np.float32) if array.dtype.isbuiltin == 2 else array)
        return str(path)
    if option == "shape":
        return f"[{','.join(map(str, value))}]"
    return ":".join(map(str, value)) if np.ndim(value) else str(value)


def _run(words: list[str], source: Source, refusal: type[Error]) -> str:
    if isinstance(source, bytes):
        with scratch_folder() as folder:
            (folder / "model.onnx").write_bytes(source)
            return _run(words, folder / "model.onnx", refusal)
    library()  # explains a missing OpenCL loader, which the command needs too
    with subprocess.Popen(
        [COMMAND, *words, "--", source],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
    ) as process:
        try:
            results, log = process.communicate()
        except BaseException:
            process.terminate()  # unlike a kill, this lets it remove its unfinished file
            raise
    messages = [message.strip() for message in f"\n{log}".split("\nclonx: ") if message.strip()]
    if process.returncode == 0:
        for message in messages:
            warnings.warn(message, stacklevel=2)
        return results
    if process.returncode == 1:
        raise refusal("\n".join(messages))
    if process.returncode == 2:
        raise InvalidArgument("\n".join(messages).partition("\nSee '")[0])
    raise Fail(f"{source}: the compiler ended with status {process.returncode}\n{log}".strip())
