"""A model's inputs, outputs and metadata, in onnxruntime's terms."""

from __future__ import annotations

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
    producer_version: str = ""
    domain: str = ""
    description: str = ""
    graph_name: str = ""
    graph_description: str = ""
    version: int = _NO_VERSION
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Port:
    name: str
    type_name: str  # of its elements
    dims: tuple[Dim, ...] | None  # None if even the rank is open
    is_sequence: bool = False
    is_optional: bool = False

    @classmethod
    def from_json(cls, port: Json) -> Port:
        name, kinds = port["name"], set()
        while "element" in port:
            kinds.add(port["type"])
            port = port["element"]
        dims = None if port["dims"] is None else tuple(port["dims"])
        return cls(name, port["type"], dims, "sequence" in kinds, "optional" in kinds)

    @property
    def element(self) -> ElementType:
        if self.type_name not in BY_NAME:
            raise InvalidGraph(f"'{self.name}' has the type {self.type_name}, which clonx lacks")
        return BY_NAME[self.type_name]

    def holds(self, name: str) -> bool:
        """Whether a bundle's port of that name is this one, or an element of it."""
        return bool(re.fullmatch(re.escape(self.name) + r"\.\d+" * self.is_sequence, name))

    def as_node_arg(self) -> NodeArg:
        text = f"tensor({self.element.onnx_name})"
        text = f"seq({text})" if self.is_sequence else text
        text = f"optional({text})" if self.is_optional else text
        return NodeArg(self.name, text, [] if self.is_sequence else list(self.dims or ()))


@dataclass
class Interface:
    inputs: dict[str, Port] = field(default_factory=dict)
    outputs: dict[str, Port] = field(default_factory=dict)
    defaults: dict[str, Port] = field(default_factory=dict)  # inputs that have an initialiser
    states: dict[str, Port] = field(default_factory=dict)
    metadata: ModelMetadata = field(default_factory=ModelMetadata)

    @classmethod
    def from_json(cls, report: Json) -> Interface:
        """Of `clonx inspect` for a model, or of clonx_model_describe."""
        inputs, outputs, defaults, states = (
            {port["name"]: Port.from_json(port) for port in report.get(key, ())}
            for key in ("inputs", "outputs", "defaults", "states")
        )
        given = {
            key: value for key, value in report.get("metadata", {}).items() if value is not None
        }
        metadata = ModelMetadata(custom_metadata_map=given.pop("properties", {}), **given)
        return cls(inputs, outputs, defaults, states, metadata)

    def with_outputs(self, names: Sequence[str]) -> Interface:
        return replace(self, outputs={n: self.outputs[n] for n in names if n in self.outputs})

    def compiled_as(self, bundle: Interface) -> Interface:
        """The bundle's ports, with the names of dimensions and the groups that this declares."""
        names = {
            dim
            for port in bundle.inputs.values()
            for axis, dim in enumerate(port.dims or ())
            if isinstance(dim, str) and dim != f"{port.name}_dim{axis}"  # the compiler's own name
        }
        inputs, outputs = (
            {name: _refined(port, declared.get(name), names) for name, port in ports.items()}
            for ports, declared in ((bundle.inputs, self.inputs), (bundle.outputs, self.outputs))
        )
        return replace(self, inputs=inputs, outputs=self._regrouped(outputs), states=bundle.states)

    def _regrouped(self, outputs: dict[str, Port]) -> dict[str, Port]:
        """Puts back the sequences and empty optionals that a bundle has no ports for."""
        if not any(port.is_sequence or port.is_optional for port in self.outputs.values()):
            return outputs
        grouped = {
            name: outputs.get(name, port)
            for name, port in self.outputs.items()
            if name in outputs or port.is_sequence or port.is_optional
        }
        return grouped | {
            name: port
            for name, port in outputs.items()
            if not any(group.holds(name) for group in grouped.values())
        }


def _refined(port: Port, declared: Port | None, names: set[str]) -> Port:
    dims = [dim if isinstance(dim, int) or dim in names else None for dim in port.dims or ()]
    if declared and declared.dims is not None and len(declared.dims) == len(dims):
        dims = [
            dim if isinstance(dim, int) or stated is None else stated
            for dim, stated in zip(dims, declared.dims, strict=True)
        ]
    return replace(port, dims=tuple(dims), is_optional=bool(declared and declared.is_optional))
