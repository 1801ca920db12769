"""All that it takes to compile a model again later, perhaps in another process."""

from __future__ import annotations

import copy
import mmap
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ._bundle import Bundle
from ._compiler import CompileOptions, Source, scratch_folder, write_bundle
from ._errors import Fail
from ._held_file import HeldFile


class Recipe:
    """The model is held, as a script may remove its file once it has a session."""

    def __init__(self, source: Source, options: CompileOptions) -> None:
        self._path = source.absolute() if isinstance(source, Path) else None
        self._model: HeldFile | None = HeldFile(source)
        self.options = _detached(options)

    def with_options(self, options: CompileOptions) -> Recipe:
        changed = copy.copy(self)
        changed.options = _detached(options)
        return changed

    def compile(self, remedies: Sequence[str] = ()) -> Bundle:
        """`remedies` are further options, each as NAME=VALUE."""
        with scratch_folder() as folder:
            path = folder / "model.clonx"
            write_bundle(self._source(), path, self.options, *(f"--{r}" for r in remedies))
            return Bundle(path)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_model": self._intact_model()}

    def _intact_model(self) -> HeldFile | None:
        return None if not self._model or self._model.was_rewritten() else self._model

    def _source(self) -> Source:
        model = self._intact_model()
        if not model:
            raise Fail(
                f"{self._path}: this run needs the model compiled again, but the file has been "
                "written to since the session opened it; open a new session"
            )
        # The path is better, as external data lies beside it.
        if self._path and (model.is_at(self._path) or _has_contents(self._path, model.contents())):
            return self._path
        return bytes(model.contents())


def _has_contents(path: Path, contents: bytes | mmap.mmap) -> bool:
    try:
        return path.stat().st_size == len(contents) and path.read_bytes() == bytes(contents)
    except OSError:
        return False


def _detached(options: CompileOptions) -> CompileOptions:
    """A copy that depends on neither the caller's arrays nor the working directory."""
    kept: Any = {name: _own(name, setting) for name, setting in options.items()}
    return kept


def _own(option: str, setting: Any) -> Any:
    if isinstance(setting, Mapping):
        return {name: _own(option, value) for name, value in setting.items()}
    if option in ("pre", "tuning", "dump_ir", "bind") and isinstance(setting, str | os.PathLike):
        return Path(setting).absolute()
    return copy.deepcopy(setting) if option == "bind" else setting
