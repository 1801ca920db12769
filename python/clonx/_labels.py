"""Outputs that stand for strings or maps, as a classifier's do."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ._types import Array


@dataclass(frozen=True)
class Strings:
    """The tensor's elements are positions among these."""

    texts: Array

    def apply(self, positions: Array) -> Array:
        return self.texts[positions.reshape(-1)].reshape(positions.shape)


@dataclass(frozen=True)
class Keys:
    """Each of the tensor's rows is a map with these keys."""

    keys: list[int] | list[str]

    def apply(self, scores: Array) -> list[dict[Any, float]]:
        """In the order of the keys, as onnxruntime's are: scripts take their values() in turn."""
        columns = sorted(range(len(self.keys)), key=self.keys.__getitem__)
        keys, rows = sorted(self.keys), np.atleast_2d(scores)[:, columns].tolist()
        return [dict(zip(keys, row, strict=True)) for row in rows]


def labels_of(port: dict[str, Any]) -> Strings | Keys | None:
    """Of an output in clonx_model_describe's report."""
    if "strings" in port:
        return Strings(np.array(port["strings"], object))
    return Keys(port["keys"]) if "keys" in port else None
