"""Llamas with random int4 weights, as ONNX files and as GGUF files for llama.cpp.

The ONNX graph has the nodes that onnxruntime-genai's builder writes for its cpu target, except that
it gives logits for the last position only, as llama.cpp does.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from compare import Array, StepError
from onnx import TensorProto, helper

BLOCK = 32  # weights that share a scale
POSITIONS = 8192
EPSILON = 1e-5
ROPE_BASE = 500000.0
MICROSOFT = {"MatMulNBits", "GroupQueryAttention", "SkipSimplifiedLayerNormalization"}


@dataclass(frozen=True)
class Llama:
    layers: int
    width: int
    heads: int
    key_heads: int
    hidden: int
    words: int

    @property
    def head(self) -> int:
        return self.width // self.heads

    @property
    def key_width(self) -> int:
        return self.key_heads * self.head


LLAMAS = {
    "tiny": Llama(layers=2, width=128, heads=4, key_heads=2, hidden=256, words=512),
    "135m": Llama(layers=30, width=576, heads=9, key_heads=3, hidden=1536, words=49152),
    "1b": Llama(layers=16, width=2048, heads=32, key_heads=8, hidden=8192, words=128256),
    "8b": Llama(layers=32, width=4096, heads=32, key_heads=8, hidden=14336, words=128256),
}


class Noise:
    """Drawing gigabytes would take longer than writing them, so tensors are cut from one pool."""

    def __init__(self, llama: Llama) -> None:
        self.rng = np.random.default_rng(0)
        self.count = 2 * llama.width * max(llama.words, llama.hidden, 3 * llama.width) // BLOCK
        words = self.rng.integers(0, 2**64, (self.count, BLOCK // 16), np.uint64)
        self.nibbles = words.view(np.uint8)
        self.signs = self.rng.integers(0, 2, self.count, np.int8) * 2 - 1

    def blocks(self, rows: int, depth: int) -> tuple[Array, Array]:
        """A matrix's bytes and scales. It keeps a vector's length roughly as it is."""
        count = rows * depth // BLOCK
        start = self.rng.integers(self.count - count)
        span = slice(start, start + count)
        return self.nibbles[span], self.signs[span] * np.float32(0.2 / depth**0.5)

    def gains(self, width: int) -> Array:
        return self.rng.uniform(0.8, 1.2, width).astype(np.float32)


class Graph:
    """Collects nodes, and writes each weight straight to the external file."""

    def __init__(self, llama: Llama, data: BinaryIO) -> None:
        self.llama, self.data, self.noise = llama, data, Noise(llama)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []

    def weight(self, name: str, array: Array) -> str:
        tensor = TensorProto(name=name, dims=array.shape, data_location=TensorProto.EXTERNAL)
        tensor.data_type = helper.np_dtype_to_tensor_dtype(array.dtype)
        place = {"location": Path(self.data.name).name, "offset": self.data.tell()}
        for key, value in (place | {"length": array.nbytes}).items():
            tensor.external_data.add(key=key, value=str(value))
        self.data.write(array.data)
        self.weights.append(tensor)
        return name

    def add(self, name: str, op: str, *inputs: str, more: Any = (), **attributes: Any) -> str:
        """The node's first output has its name; `more` names the others."""
        domain = "com.microsoft" if op in MICROSOFT else None
        self.nodes.append(
            helper.make_node(op, inputs, [name, *more], name, domain=domain, **attributes)
        )
        return name

    def integers(self, name: str, *values: int) -> str:
        return self.add(name, "Constant", value_ints=values)

    def project(self, name: str, x: str, depth: int, rows: int) -> str:
        nibbles, scales = self.noise.blocks(rows, depth)
        weight = self.weight(f"{name}.weight", nibbles.reshape(rows, -1, BLOCK // 2))
        sizes = {"K": depth, "N": rows, "bits": 4, "block_size": BLOCK}
        return self.add(
            name, "MatMulNBits", x, weight, self.weight(f"{name}.scales", scales), **sizes
        )

    def normalise(self, name: str, stream: str, update: str | None) -> tuple[str, str]:
        """Adds the update to the residual stream. Returns the normalised stream, and the stream."""
        gains = self.weight(f"{name}.weight", self.noise.gains(self.llama.width))
        if not update:
            op = "SimplifiedLayerNormalization"
            return self.add(name, op, stream, gains, epsilon=EPSILON, axis=-1), stream
        op, more = "SkipSimplifiedLayerNormalization", ["", "", f"{name}.sum"]
        return self.add(name, op, stream, update, gains, more=more, epsilon=EPSILON), more[-1]

    def positions(self) -> list[str]:
        """The inputs that every layer's attention shares: two lengths, cosines and sines."""
        one, to = self.integers("one", 1), TensorProto.INT32
        seen = self.add("seen", "ReduceSum", "attention_mask", one, keepdims=0)
        last = self.add("last", "Cast", self.add("before", "Sub", seen, one), to=to)
        shape = self.add("mask_shape", "Shape", "attention_mask")
        length = self.add("length", "Gather", shape, self.add("axis", "Constant", value_int=1))
        speeds = ROPE_BASE ** -np.linspace(0, 1, self.llama.head // 2, endpoint=False)
        turns = np.exp(1j * np.outer(np.arange(POSITIONS), speeds))
        cosines = self.weight("cos_cache", turns.real.astype(np.float32))
        sines = self.weight("sin_cache", turns.imag.astype(np.float32))
        return [last, self.add("total", "Cast", length, to=to), cosines, sines]

    def embed(self) -> str:
        llama = self.llama
        rows = self.noise.rng.standard_normal((min(llama.words, 1000), llama.width), np.float32)
        table = self.weight("embedding.weight", np.resize(rows, (llama.words, llama.width)))
        return self.add("embedding", "Gather", table, "input_ids")

    def attend(self, layer: int, x: str, positions: list[str]) -> str:
        llama, name = self.llama, f"layers.{layer}"
        qkv = self.project(f"{name}.qkv", x, llama.width, llama.width + 2 * llama.key_width)
        inputs = [qkv, "", "", *cache_names("past_key_values", layer), *positions]
        heads = {"num_heads": llama.heads, "kv_num_heads": llama.key_heads, "do_rotary": 1}
        present = cache_names("present", layer)
        mixed = self.add(f"{name}.attention", "GroupQueryAttention", *inputs, more=present, **heads)
        return self.project(f"{name}.out", mixed, llama.width, llama.width)

    def feed_forward(self, layer: int, x: str) -> str:
        llama, name = self.llama, f"layers.{layer}"
        gate = self.project(f"{name}.gate", x, llama.width, llama.hidden)
        up = self.project(f"{name}.up", x, llama.width, llama.hidden)
        silu = self.add(f"{name}.silu", "Mul", gate, self.add(f"{name}.sigmoid", "Sigmoid", gate))
        gated = self.add(f"{name}.gated", "Mul", silu, up)
        return self.project(f"{name}.down", gated, llama.hidden, llama.width)

    def build(self) -> None:
        positions, stream, update = self.positions(), self.embed(), None
        for layer in range(self.llama.layers):
            x, stream = self.normalise(f"layers.{layer}.norm", stream, update)
            update = self.attend(layer, x, positions)
            x, stream = self.normalise(f"layers.{layer}.second_norm", stream, update)
            update = self.feed_forward(layer, x)
        x = self.normalise("norm", stream, update)[0]
        ends = self.integers("minus_one", -1), self.integers("end", 2**63 - 1)
        newest = self.add("newest", "Slice", x, *ends, "one")
        self.project("logits", newest, self.llama.width, self.llama.words)


def cache_names(prefix: str, layer: int) -> list[str]:
    return [f"{prefix}.{layer}.key", f"{prefix}.{layer}.value"]


def write_onnx(llama: Llama, path: Path) -> None:
    def port(name: str, *dims: int | str, kind: int = TensorProto.FLOAT) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, kind, ["batch_size", *dims])

    def caches(prefix: str, length: str) -> list[onnx.ValueInfoProto]:
        names = [name for layer in range(llama.layers) for name in cache_names(prefix, layer)]
        return [port(name, llama.key_heads, length, llama.head) for name in names]

    with path.with_suffix(".onnx.data").open("wb") as data:
        graph = Graph(llama, data)
        graph.build()
    inputs = [
        port("input_ids", "sequence_length", kind=TensorProto.INT64),
        port("attention_mask", "total_sequence_length", kind=TensorProto.INT64),
        *caches("past_key_values", "past_sequence_length"),
    ]
    outputs = [port("logits", 1, llama.words), *caches("present", "total_sequence_length")]
    proto = helper.make_graph(graph.nodes, "llama", inputs, outputs, graph.weights)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(proto, ir_version=10, opset_imports=opsets), path)


def write_gguf(llama: Llama, path: Path) -> None:
    """In Q4_0, whose blocks are those of the ONNX file: a half for a scale, and 32 nibbles."""
    try:
        import gguf
    except ImportError as error:
        raise StepError("llama.cpp's models need the package gguf; pip install it") from error
    noise, file = Noise(llama), gguf.GGUFWriter(path, "llama")

    @cache
    def matrix(rows: int, depth: int) -> Array:
        nibbles, scales = noise.blocks(rows, depth)
        halves = scales.astype(np.float16).view(np.uint8).reshape(-1, 2)
        return np.hstack([halves, nibbles]).reshape(rows, -1)

    file.add_tokenizer_model("no_vocab")
    file.add_vocab_size(llama.words)
    file.add_context_length(POSITIONS)
    file.add_block_count(llama.layers)
    file.add_embedding_length(llama.width)
    file.add_feed_forward_length(llama.hidden)
    file.add_head_count(llama.heads)
    file.add_head_count_kv(llama.key_heads)
    file.add_rope_dimension_count(llama.head)
    file.add_layer_norm_rms_eps(EPSILON)
    width = llama.width
    shapes = dict.fromkeys(["token_embd", "output"], (llama.words, width))
    norms = ["output_norm"]
    for name in (f"blk.{layer}." for layer in range(llama.layers)):
        shapes |= dict.fromkeys([f"{name}attn_q", f"{name}attn_output"], (width, width))
        shapes |= dict.fromkeys([f"{name}attn_k", f"{name}attn_v"], (llama.key_width, width))
        shapes |= dict.fromkeys([f"{name}ffn_gate", f"{name}ffn_up"], (llama.hidden, width))
        shapes[f"{name}ffn_down"] = width, llama.hidden
        norms += [f"{name}attn_norm", f"{name}ffn_norm"]
    for name, shape in shapes.items():
        file.add_tensor(f"{name}.weight", matrix(*shape), raw_dtype=gguf.GGMLQuantizationType.Q4_0)
    for name in norms:
        file.add_tensor(f"{name}.weight", noise.gains(width))
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()
