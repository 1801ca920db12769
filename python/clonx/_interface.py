"""A model's inputs, outputs and metadata, in onnxruntime's terms."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ._errors import InvalidGraph
from ._types import BY_NAME, ElementType

Json = dict[str, Any]
Dim = int | str | None

_NO_VERSION = 2**63 - 1


@dataclass
class NodeArg:
    """An input or an output. A dimension is a size, a name, or None if it has neither."""

    name: str
    type: str
    shape: list[Dim]


@dataclass
class ModelMetadata:
    producer_name: str = ""
    domain: str = ""
    description: str = ""
    graph_name: str = ""
    graph_description: str = ""
    version: int = _NO_VERSION
    custom_metadata_map: dict[str, str] = field(default_factory=dict)
    producer_version: str = ""


@dataclass(frozen=True)
class Port:
    name: str
    type_name: str  # of its elements
    dims: tuple[Dim, ...] | None  # None if even the rank is open
    is_sequence: bool = False
    is_optional: bool = False
    key_type: str | None = None  # if it is a sequence of maps

    @classmethod
    def from_json(cls, port: Json) -> Port:
        name, kinds, key_type = port["name"], set(), None
        if "keys" in port:
            has_texts = any(isinstance(key, str) for key in port["keys"])
            key_type = "string" if has_texts else "int64"
        while "element" in port:
            kinds.add(port["type"])
            key_type = port.get("key_type")
            port = port["element"]
        return cls(
            name,
            "string" if "strings" in port else port["type"],
            None if port["dims"] is None else tuple(port["dims"]),
            is_sequence="sequence" in kinds and not key_type,
            is_optional="optional" in kinds,
            key_type=key_type,
        )

    @property
    def element(self) -> ElementType:
        if self.type_name not in BY_NAME:
            raise InvalidGraph(f"'{self.name}' has the type {self.type_name}, which clonx lacks")
        return BY_NAME[self.type_name]

    def holds(self, name: str) -> bool:
        """Whether a bundle's port of that name is this one, or an element of it."""
        return bool(re.fullmatch(re.escape(self.name) + r"\.\d+" * self.is_sequence, name))

    def as_node_arg(self) -> NodeArg:
        text = f"tensor({'string' if self.type_name == 'string' else self.element.onnx_name})"
        if self.key_type:
            return NodeArg(self.name, f"seq(map({self.key_type},{text}))", [])
        text = f"seq({text})" if self.is_sequence else text
        text = f"optional({text})" if self.is_optional else text
        return NodeArg(self.name, text, [] if self.is_sequence else list(self.dims or ()))


@dataclass
class Interface:
    inputs: dict[str, Port] = field(default_factory=dict)
    outputs: list[Port] = field(default_factory=list)  # one may be listed twice
    defaults: dict[str, Port] = field(default_factory=dict)  # inputs that have an initialiser
    states: dict[str, Port] = field(default_factory=dict)
    metadata: ModelMetadata = field(default_factory=ModelMetadata)

    @classmethod
    def from_json(cls, report: Json) -> Interface:
        """Of `clonx inspect` for a model, or of clonx_model_describe."""
        inputs, defaults, states = (
            {port["name"]: Port.from_json(port) for port in report.get(key, ())}
            for key in ("inputs", "defaults", "states")
        )
        outputs = [Port.from_json(port) for port in report["outputs"]]
        given = {
            key: value for key, value in report.get("metadata", {}).items() if value is not None
        }
        metadata = ModelMetadata(custom_metadata_map=given.pop("properties", {}), **given)
        return cls(inputs, outputs, defaults, states, metadata)

    @functools.cached_property
    def outputs_by_name(self) -> dict[str, Port]:
        return {port.name: port for port in self.outputs}

    def with_outputs(self, names: Sequence[str]) -> Interface:
        """A tensor that is no output of the model's has no declared type."""
        ports = [self.outputs_by_name.get(name) or Port(name, "unknown", None) for name in names]
        return replace(self, outputs=ports)

    def compiled_as(self, bundle: Interface) -> Interface:
        """The bundle's ports, with the names of dimensions and the groups that this declares."""
        names = {
            dim
            for port in bundle.inputs.values()
            for axis, dim in enumerate(port.dims or ())
            if isinstance(dim, str) and dim != f"{port.name}_dim{axis}"  # the compiler's own name
        }
        inputs = {
            name: _refined(port, self.inputs.get(name) or self.defaults.get(name), names)
            for name, port in bundle.inputs.items()
        }
        outputs = [
            _refined(port, self.outputs_by_name.get(port.name), names) for port in bundle.outputs
        ]
        defaults = {name: port for name, port in self.defaults.items() if name not in inputs}
        return Interface(inputs, self._regrouped(outputs), defaults, bundle.states, bundle.metadata)

    def _regrouped(self, compiled: list[Port]) -> list[Port]:
        """Puts back the sequences and empty optionals that a bundle has no ports for."""
        if not any(port.is_sequence or port.is_optional for port in self.outputs):
            return compiled
        by_name = {port.name: port for port in compiled}
        grouped = [
            by_name.get(port.name, port)
            for port in self.outputs
            if port.name in by_name or port.is_sequence or port.is_optional
        ]
        return grouped + [
            port for port in compiled if not any(group.holds(port.name) for group in grouped)
        ]


def _refined(port: Port, declared: Port | None, names: set[str]) -> Port:
    dims = [dim if isinstance(dim, int) or dim in names else None for dim in port.dims or ()]
    if declared and declared.dims is not None and len(declared.dims) == len(dims):
        dims = [
            dim if isinstance(dim, int) or stated is None else stated
            for dim, stated in zip(dims, declared.dims, strict=True)
        ]
    return replace(port, dims=tuple(dims), is_optional=bool(declared and declared.is_optional))
