"""Whole networks agree with ONNX Runtime, and their cheap operators cost no launch."""

import json

import numpy as np
import pytest
import small_networks as networks
from harness import ROOT, assert_close, clonx, compile_model, run_model, run_onnxruntime
from PIL import Image

DEMO = ROOT / "models" / "demo"
TOLERANCE = 1e-4
MAX_BATCH = 8
HEAVY = {"Conv", "MaxPool", "GlobalAveragePool", "ReduceMean", "Gemm"}

each_plan = pytest.mark.parametrize("plan", ["portable", "gpu", "cpu", "cpu-wide"])


def assert_agrees(model, bundle, inputs, plan):
    assert_close(run_model(bundle, inputs, plan), run_onnxruntime(model, inputs), l2=TOLERANCE)


def launches(bundle, plan):
    result = clonx("bench", bundle, "--plan", plan, "--runs", 1, "--json")
    report = json.loads(result.stdout)
    assert report["plan"] == plan
    return report["launches"]


@each_plan
@pytest.mark.parametrize("style", ["torchscript", "dynamo"])
@pytest.mark.parametrize("network", [networks.resnet, networks.mobilenet])
def test_convolutional_network(network, style, plan, tmp_path):
    model = network(style)
    bundle = compile_model(model, tmp_path)
    assert_agrees(model, bundle, networks.image_inputs(), plan)
    # The blocked template first copies a picture with its padding.
    copies = plan != "gpu"
    heavy = sum(node.op_type in HEAVY for node in model.graph.node)
    assert launches(bundle, plan) <= heavy + copies


@each_plan
@pytest.mark.parametrize("style", networks.OPSETS)
def test_one_minilm_bundle_serves_every_shape(style, plan, tmp_path):
    model = networks.minilm(style)
    batches = f"batch=1:2:{MAX_BATCH}"
    lengths = f"sequence=1:16:{networks.MAX_TOKENS}"
    bundle = compile_model(model, tmp_path, "--dim", batches, "--dim", lengths)
    for shape in [(1, 1), (3, 17), (MAX_BATCH, networks.MAX_TOKENS)]:
        assert_agrees(model, bundle, networks.text_inputs(*shape), plan)
    # A layer has four products, an attention and two LayerNorms.
    # The mask and the embeddings' LayerNorm come first.
    assert launches(bundle, plan) <= 7 * networks.LAYERS + 2


def test_demo_classifies_its_picture(tmp_path):
    clonx("run", DEMO / "digits.onnx", DEMO / "sample.png", "-o", tmp_path)
    probabilities = np.load(tmp_path / "output_0.npy")
    assert probabilities.argmax() == 7
    pixels = np.asarray(Image.open(DEMO / "sample.png"), np.float32) / 255
    expected = run_onnxruntime(DEMO / "digits.onnx", {"image": pixels[None, None]})
    # The other digits' probabilities are tiny; only a relative bound tests them.
    assert_close([probabilities], expected, rtol=1e-3, atol=0)
