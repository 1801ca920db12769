"""Compiles a model again for each structure that its inputs give it.

A bundle fixes ranks, sequences' lengths, which optionals are empty, and inputs such as a
reduction's axes. onnxruntime learns all of those from the feed.
"""

from __future__ import annotations

import hashlib
import re
import threading
from collections.abc import Callable
from typing import Any

from ._bundle import Bundle
from ._compiler import CompileOptions, Source, as_list
from ._errors import InvalidGraph
from ._interface import Interface
from ._runtime import Model
from ._types import Array

Feed = dict[str, Array | list[Array]]

_KEPT_MODELS = 8
_ASKS_FOR_VALUE = re.compile(r"--bind (.+)=FILE")
_ASKS_FOR_STRUCTURE = re.compile(r"--bind .+=FILE|--length .+=N|--shape .+=SIZE")


def needs_feed(refusal: InvalidGraph) -> bool:
    return bool(_ASKS_FOR_STRUCTURE.search(str(refusal)))


def flatten(feed: Feed) -> dict[str, Array]:
    """By the names of a bundle's inputs."""
    arrays = {}
    for name, value in feed.items():
        if isinstance(value, list):
            arrays.update({f"{name}.{i}": element for i, element in enumerate(value)})
        else:
            arrays[name] = value
    return arrays


class Specialiser:
    def __init__(self, source: Source, options: CompileOptions, interface: Interface) -> None:
        self._source = source
        self._options = options
        self._interface = interface
        self._bound = set(interface.defaults)
        self._models: dict[str, Model] = {}  # the most recently used is last
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Specialiser, (self._source, self._options, self._interface)

    def model_for(self, feed: Feed, open_bundle: Callable[[Bundle], Model]) -> Model:
        with self._lock:
            while True:
                try:
                    return self._find_or_compile(self._structure(feed), open_bundle)
                except InvalidGraph as refusal:
                    asked = _ASKS_FOR_VALUE.search(str(refusal))
                    if not asked or asked[1] not in flatten(feed).keys() - self._bound:
                        raise
                    self._bound.add(asked[1])

    def _structure(self, feed: Feed) -> dict[str, Any]:
        inputs, arrays = self._interface.inputs, flatten(feed)
        ranked = {name for name, port in inputs.items() if port.dims is not None} | self._bound
        return {
            "bind": {name: arrays[name] for name in sorted(self._bound & arrays.keys())},
            "shape": {name: arrays[name].shape for name in sorted(arrays.keys() - ranked)},
            "length": {
                name: len(feed[name]) for name in inputs if isinstance(feed.get(name), list)
            },
            "absent": [name for name in inputs if name not in feed],
        }

    def _find_or_compile(
        self, structure: dict[str, Any], open_bundle: Callable[[Bundle], Model]
    ) -> Model:
        digests = {
            name: (array.shape, hashlib.sha256(array.tobytes()).digest())
            for name, array in structure["bind"].items()
        }
        key = repr(structure | {"bind": digests})
        model = self._models.pop(key, None)
        if not model:
            model = open_bundle(Bundle.compile(self._source, self._with(structure)))
        self._models[key] = model
        if len(self._models) > _KEPT_MODELS:
            del self._models[next(iter(self._models))]
        return model

    def _with(self, structure: dict[str, Any]) -> CompileOptions:
        options: Any = dict(self._options)
        for name in "bind", "shape", "length":
            options[name] = {**options.get(name, {}), **structure[name]}
        options["absent"] = structure["absent"] + as_list(options.get("absent", ()))
        return options
