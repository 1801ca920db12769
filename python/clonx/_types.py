"""Element types, and arrays in the form that libclonx takes and gives."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import Fail, InvalidArgument

Array = NDArray[Any]


@dataclass(frozen=True)
class ElementType:
    name: str  # NumPy's or ml_dtypes', as in clonx's JSON
    onnx_name: str
    bits: int

    @functools.cached_property
    def dtype(self) -> np.dtype[Any]:
        if hasattr(np, self.name) or self.name == "bool":
            return np.dtype(self.name)
        try:
            import ml_dtypes

            return np.dtype(getattr(ml_dtypes, self.name))
        except (ImportError, AttributeError):
            raise Fail(f"NumPy has no {self.name}; run: pip install --upgrade ml_dtypes") from None


# By their numbers in clonx.h.
BY_CODE = dict(
    enumerate(
        [
            ElementType("bool", "bool", 8),
            *(ElementType(f"int{bits}", f"int{bits}", bits) for bits in (8, 16, 32, 64)),
            *(ElementType(f"uint{bits}", f"uint{bits}", bits) for bits in (8, 16, 32, 64)),
            ElementType("float16", "float16", 16),
            ElementType("bfloat16", "bfloat16", 16),
            ElementType("float32", "float", 32),
            ElementType("float64", "double", 64),
            ElementType("float8_e4m3fn", "float8e4m3fn", 8),
            ElementType("float8_e4m3fnuz", "float8e4m3fnuz", 8),
            ElementType("float8_e5m2", "float8e5m2", 8),
            ElementType("float8_e5m2fnuz", "float8e5m2fnuz", 8),
            ElementType("float8_e8m0fnu", "float8e8m0", 8),
            ElementType("float4_e2m1fn", "float4e2m1", 4),
            ElementType("int4", "int4", 4),
            ElementType("uint4", "uint4", 4),
            ElementType("int2", "int2", 2),
            ElementType("uint2", "uint2", 2),
            ElementType("float6_e2m3fn", "float6e2m3", 6),
            ElementType("float6_e3m2fn", "float6e3m2", 6),
        ],
        start=1,
    )
)
CODES = {element.name: code for code, element in BY_CODE.items()}
BY_NAME = {element.name: element for element in BY_CODE.values()}


def as_array(name: str, value: object, element: ElementType) -> Array:
    """Lists and numbers take the input's type. An array must have it already."""
    if type(value) is np.ndarray and value.dtype == element.dtype:
        return value
    try:
        if isinstance(value, list | tuple | int | float) and not isinstance(value, np.generic):
            return np.array(value, element.dtype)
        array = np.asarray(value)
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidArgument(f"input '{name}': not an array of {element.name}: {error}") from None
    if array.dtype == element.dtype:
        return array
    if array.dtype.name == element.name:  # in the other byte order
        return array.astype(element.dtype)
    given = type(value).__name__ if array.dtype.kind in "OSU" else array.dtype.name
    raise InvalidArgument(
        f"input '{name}' takes an array of {element.name}, not {given}; "
        f"convert it with .astype('{element.name}')"
    )


def pack(array: Array, element: ElementType) -> Array:
    """A dense array of the bytes that the device holds."""
    if element.name == "bool":  # a view of other data may hold any byte
        return np.ascontiguousarray(array.view(np.uint8) != 0)
    dense = np.ascontiguousarray(array)
    if element.bits >= 8:
        return dense
    fields = dense.reshape(-1, 1).view(np.uint8)
    bits = np.unpackbits(fields, axis=1, count=element.bits, bitorder="little")
    return np.packbits(bits, bitorder="little")


def unpack(array: Array, element: ElementType) -> None:
    """Spreads out the packed elements at the start of the array's memory."""
    if element.bits < 8:
        memory = array.reshape(-1).view(np.uint8)
        bits = np.unpackbits(memory, count=array.size * element.bits, bitorder="little")
        memory[:] = np.packbits(bits.reshape(-1, element.bits), axis=1, bitorder="little")[:, 0]
