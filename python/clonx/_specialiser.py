"""Compiles a model again for each structure that its inputs give it.

A bundle fixes ranks, sequences' lengths, which optionals are empty, which initialisers are fed, and
inputs such as a reduction's axes. onnxruntime learns all of those from the feed. Other sizes and
values stay open, unless the compiler refuses the model so.
"""

from __future__ import annotations

import threading
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ._errors import InvalidGraph
from ._interface import Interface
from ._options import OPEN, Options, checked
from ._program import Placement, Program
from ._recipe import Recipe
from ._types import Array

Feed = dict[str, Array | list[Array]]

_KEPT_PROGRAMS = 8


def flatten(feed: Feed) -> dict[str, Array]:
    """By the names of a bundle's inputs."""
    arrays = {}
    for name, value in feed.items():
        if isinstance(value, list):
            arrays.update({f"{name}.{i}": element for i, element in enumerate(value)})
        else:
            arrays[name] = value
    return arrays


def shaped_scalars(feed: Feed, interface: Interface) -> dict[str, Array]:
    """The arrays with axes that are given for scalars. onnxruntime takes any shape there."""
    return {
        name: array
        for name, port in (interface.inputs | interface.defaults).items()
        if port.dims == () and isinstance(array := feed.get(name), np.ndarray) and array.ndim > 0
    }


@dataclass(frozen=True)
class _Demands:
    """What the compiler has shown that it must know of a feed."""

    values: frozenset[str] = frozenset()  # of these inputs
    sizes: bool = False


class Specialiser:
    def __init__(self, recipe: Recipe, interface: Interface, placement: Placement) -> None:
        self._recipe, self._interface, self._placement = recipe, interface, placement
        self._demands = _Demands()
        ports = interface.inputs | interface.defaults
        self._ranked = {name for name, port in ports.items() if port.dims and not port.is_sequence}
        self._programs: dict[object, Program] = {}  # the most recently used is last
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Specialiser, (self._recipe, self._interface, self._placement)

    def placed(self, placement: Placement) -> Specialiser:
        return Specialiser(self._recipe, self._interface, placement)

    def program_for(self, feed: Feed) -> Program:
        with self._lock:
            demands = self._demands
            while True:
                try:
                    program = self._find_or_compile(feed, demands)
                except InvalidGraph as refusal:
                    structure = self._structure(feed, demands)
                    earlier, demands = demands, _conceded(demands, refusal, feed, structure)
                    if demands == earlier:
                        raise
                else:
                    self._demands = demands  # only now, as the feed may have been at fault
                    return program

    def _structure(self, feed: Feed, demands: _Demands) -> dict[str, Any]:
        inputs, defaults, arrays = self._interface.inputs, self._interface.defaults, flatten(feed)
        ranked = {name for name, port in (inputs | defaults).items() if port.dims is not None}
        ranked = ranked - shaped_scalars(feed, self._interface).keys() | demands.values
        return {
            "bind": {name: arrays[name] for name in sorted(demands.values & arrays.keys())},
            "feed": sorted(defaults.keys() & feed.keys() - demands.values),
            "shape": {
                name: arrays[name].shape if demands.sizes else (OPEN,) * arrays[name].ndim
                for name in sorted(arrays.keys() - ranked)
            },
            "length": {
                name: len(feed[name]) for name in inputs if isinstance(feed.get(name), list)
            },
            "absent": [name for name in inputs if name not in feed],
        }

    def _trait(self, name: str, array: Array, demands: _Demands) -> object:
        """All that _structure() takes from an array, at a fraction of the cost."""
        if name in demands.values:
            import hashlib  # which would slow every start

            return array.shape, hashlib.sha256(array.tobytes()).digest()
        if name in self._ranked:
            return None
        return array.shape if demands.sizes else array.ndim

    def _find_or_compile(self, feed: Feed, demands: _Demands) -> Program:
        traits = [(name, self._trait(name, a, demands)) for name, a in flatten(feed).items()]
        key = frozenset(feed), frozenset(traits)
        program = self._programs.pop(key, None)
        if not program:
            recipe = self._recipe.with_options(self._with(checked(self._structure(feed, demands))))
            program = Program(recipe.supplier(), self._placement, recipe)
            program.model()  # which compiles it, and so may refuse
        self._programs[key] = program
        if len(self._programs) > _KEPT_PROGRAMS:
            del self._programs[next(iter(self._programs))]
        return program

    def _with(self, structure: Options) -> Options:
        options = dict(self._recipe.options)
        for name in "bind", "shape", "length":
            options[name] = {**options.get(name, {}), **structure[name]}
        for name in "absent", "feed":
            options[name] = structure[name] + options.get(name, [])
        options["bind"] = {k: v for k, v in options["bind"].items() if k not in structure["feed"]}
        return options


def _conceded(
    demands: _Demands, refusal: InvalidGraph, feed: Feed, structure: dict[str, Any]
) -> _Demands:
    """The next thing to try after a refusal; the same demands if nothing is left."""
    if refusal.option == "bind" and refusal.input_name in flatten(feed).keys() - demands.values:
        return replace(demands, values=demands.values | {refusal.input_name})
    if any(OPEN in shape for shape in structure["shape"].values()):
        return replace(demands, sizes=True)
    return replace(demands, values=demands.values.union(structure["feed"]))
