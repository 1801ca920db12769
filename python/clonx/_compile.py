"""clonx.compile: from a model to a bundle's file."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from ._bundle import is_bundle
from ._compiler import compile_to_file
from ._errors import InvalidArgument
from ._options import CompileOptions, Options, absolute_path, bound_files, checked
from ._source import PathLike, Source, as_source
from ._warnings import warn

if TYPE_CHECKING:
    from typing_extensions import Unpack


def compile(
    model: PathLike | bytes,
    output: PathLike | None = None,
    *,
    tune: bool | int = False,
    binaries: bool = False,
    device: int | str | None = None,
    **options: Unpack[CompileOptions],
) -> Path:
    """Writes a bundle, by default beside the model, and returns its path.

    `tune` is True or a number of seconds to search for faster kernels on `device`. `binaries` adds
    what its driver builds; the model may then be a bundle, which by default is updated in place.
    """
    source, given = as_source(model), checked(options)
    path = _beside(source) if output is None else Path(output)
    _check_output(path, given)
    if device is not None and not tune and not binaries:
        raise InvalidArgument(
            "compile uses a device only to tune or for binaries; add `tune` or `binaries`, or drop "
            "`device`"
        )
    if tune or binaries:
        from ._command import compile_on_device  # whose own imports would slow every start

        if not (binaries and is_bundle(source)):
            _refuse_early(source, given)
        notices = compile_on_device(source, absolute_path(path), given, tune, binaries, device)
    else:
        notices = compile_to_file(source, given, absolute_path(path))
    for notice in notices:
        warn(notice)
    return path


def _beside(source: Source) -> Path:
    if not source.path:
        raise InvalidArgument("the model is bytes, so give `output`, the bundle's path")
    if is_bundle(source):
        return source.path
    stem = source.path.stem if source.path.suffix.lower() == ".onnx" else source.path.name
    return source.path.with_name(f"{stem}.clonx")


def _check_output(path: Path, options: Options) -> None:
    """The library protects the files that it reads, but those of `bind` may be read here."""
    if path.suffix.lower() == ".onnx":
        raise InvalidArgument(f"{path}: a bundle is not an ONNX file; end `output` in .clonx")
    for file in bound_files(options):
        if os.path.exists(path) and os.path.exists(file) and path.samefile(file):
            raise InvalidArgument(
                f"writing {path} would overwrite a file of `bind`; choose another path"
            )


def _refuse_early(source: Source, options: Options) -> None:
    """Raises what the model and the options would here, as the command fails only with text."""
    untuned = {name: value for name, value in options.items() if name not in ("tuning", "dump_ir")}
    compile_to_file(source, untuned, Path(os.devnull))
