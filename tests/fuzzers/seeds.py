"""The fuzzers' first inputs, made from the models of our own tests and of ONNX's."""

import io
import itertools
import struct
import subprocess
import tempfile
from pathlib import Path

import cli_models
import numpy as np
import onnx
import test_state
from backend_cases import installed_cases, list_cases
from harness import COMMAND, compile_model, save_model
from onnx import helper
from record_kernels import collect_models

MOST_BYTES = 16384
TESTS_WITH_MODELS = (
    "operators*",
    "control_flow",
    "fused_attention",
    "quantised",
    "recurrent",
    "sequences",
    "state",
    "types",
)


def names_read(node):
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from names_read(inner)
        yield from (output.name for output in attribute.g.output)


def part_for(model, output):
    """The model with only what one output needs."""
    graph, needed, nodes = model.graph, {output.name}, []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            nodes.insert(0, node)
            needed.update(names_read(node))
    inputs, weights = (
        [item for item in items if item.name in needed]
        for items in (graph.input, graph.initializer)
    )
    return helper.make_model(
        helper.make_graph(nodes, "", inputs, [output], weights),
        opset_imports=model.opset_import,
        functions=model.functions,
    )


def models_of_tests():
    for path in collect_models(TESTS_WITH_MODELS):
        model = onnx.load(path)
        # A long chain of functions tests a limit, and takes seconds to reach it.
        if len(model.functions) < 10:
            yield from (part_for(model, output) for output in model.graph.output)


def backend_models():
    """Each case; then with its small inputs after the first as weights; then dynamic too."""
    for name, folder in list_cases(installed_cases()).items():
        model = onnx.load(folder / "model.onnx")
        if "expanded" in name:
            continue
        for output in model.graph.output:
            output.ClearField("type")
        yield model
        for i, port in list(enumerate(model.graph.input))[1:]:
            path = folder / "test_data_set_0" / f"input_{i}.pb"
            if port.type.HasField("tensor_type") and path.exists() and path.stat().st_size < 512:
                model.graph.initializer.append(onnx.load_tensor(path))
                model.graph.initializer[-1].name = port.name
        yield model
        for dim in model.graph.input[0].type.tensor_type.shape.dim if model.graph.input else ():
            dim.dim_param = f"n{dim.dim_value}"
        yield model


def onnx_seeds():
    for model in itertools.chain(backend_models(), models_of_tests()):
        yield model.SerializeToString()


def bundles(folder):
    decoder = test_state.decoder(test_state.operator)
    yield compile_model(decoder, folder, *test_state.RULE, "--target", "portable")
    yield compile_model(
        cli_models.dense(), folder, "--precision", "fp16", "--target", "nvidia-sm90"
    )
    yield compile_model(cli_models.difference(), folder)
    words = ("if", "loop", "scan", "nonzero", "unique", "range", "gather", "resize", "topk")
    for name, case in list_cases(installed_cases()).items():
        if any(f"test_{word}" in name for word in words):
            model, bundle = save_model(case / "model.onnx", folder), folder / "case.clonx"
            command = [COMMAND, "compile", model, "-o", bundle, "--target", "portable"]
            if subprocess.run(command, capture_output=True).returncode == 0:
                yield bundle


def bundle_seeds():
    """Each bundle, and its manifest alone, which is the first section."""
    with tempfile.TemporaryDirectory() as folder:
        for path in bundles(Path(folder)):
            bundle = path.read_bytes()
            offset, size = struct.unpack_from("<QQ", bundle, 40)
            yield from (bundle, bundle[offset : offset + size])


def npy_seeds():
    types = ("?", "i1", "<i2", ">i4", "<i8", "u1", ">u2", "<u4", ">u8", "<f2", ">f4", "<f8", "c8")
    shapes = ((), (0, 2), (3,), (2, 3, 2), (1,) * 8)
    for dtype, shape, order, version in itertools.product(types, shapes, "CF", (1, 2, 3)):
        array = np.arange(np.prod(shape)).reshape(shape).astype(dtype, order=order)
        file = io.BytesIO()
        np.lib.format.write_array(file, array, (version, 0))
        yield file.getvalue()
    for save in (np.savez, np.savez_compressed):
        file = io.BytesIO()
        save(file, x=cli_models.X, y=np.arange(40))
        yield file.getvalue()


SEEDS = {"npy": npy_seeds, "bundle": bundle_seeds, "onnx": onnx_seeds}
