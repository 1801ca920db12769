"""--state: text generation with the cache on the device, against ONNX Runtime."""

import json

import numpy as np
import pytest
from harness import BUILD, clonx, compile_model, make_model, port, run_onnxruntime, save_model
from harness_install import call
from onnx import helper
from onnx.helper import make_node

HEADS, DEPTH, VOCABULARY = 2, 16, 50
WIDTH = HEADS * DEPTH
RULE = ("--state", "present.*=past.*")
PROMPT = [3, 14, 15, 9, 2]


def split_heads(name):
    return [
        make_node("Reshape", [name, "heads"], [f"{name}4"]),
        make_node("Transpose", [f"{name}4"], [f"{name}h"], perm=[0, 2, 1, 3]),
    ]


def spelled_out():
    """With no causal mask, which changes nothing about the cache."""
    return [
        *(node for name in "qkv" for node in split_heads(name)),
        make_node("Concat", ["past.key", "kh"], ["present.key"], axis=2),
        make_node("Concat", ["past.value", "vh"], ["present.value"], axis=-2),
        make_node("Transpose", ["present.key"], ["keys"], perm=[0, 1, 3, 2]),
        make_node("MatMul", ["qh", "keys"], ["scores"]),
        make_node("Softmax", ["scores"], ["weights"]),
        make_node("MatMul", ["weights", "present.value"], ["mixed"]),
        make_node("Transpose", ["mixed"], ["tokens"], perm=[0, 2, 1, 3]),
        make_node("Reshape", ["tokens", "width"], ["attended"]),
    ]


RESULTS = ["attended", "present.key", "present.value"]


def operator():
    operands = ["q", "k", "v", "", "past.key", "past.value"]
    return [make_node("Attention", operands, RESULTS, q_num_heads=HEADS, kv_num_heads=HEADS)]


def grouped_query():
    operands = ["q", "k", "v", "past.key", "past.value", "last", "total"]
    sizes = {"num_heads": HEADS, "kv_num_heads": HEADS}
    return [
        make_node("ReduceSum", ["attention_mask", "one"], ["lengths"], keepdims=0),
        make_node("Sub", ["lengths", "one"], ["last64"]),
        make_node("Cast", ["last64"], ["last"], to=6),
        make_node("Shape", ["attention_mask"], ["total1"], start=1),
        make_node("Squeeze", ["total1"], ["total64"]),
        make_node("Cast", ["total64"], ["total"], to=6),
        make_node("GroupQueryAttention", operands, RESULTS, domain="com.microsoft", **sizes),
    ]


def decoder(attention):
    random = np.random.default_rng(0)
    shapes = {"words": (VOCABULARY, WIDTH), "places": (300, WIDTH), "head": (WIDTH, VOCABULARY)}
    shapes |= {f"w{name}": (WIDTH, WIDTH) for name in "qkv"}
    weights = {
        name: random.normal(0, 0.4, dims).astype(np.float32) for name, dims in shapes.items()
    }
    weights |= {"heads": np.array([0, 0, HEADS, DEPTH]), "width": np.array([0, 0, WIDTH])}
    weights["one"] = np.array([1])
    nodes = [
        make_node("Gather", ["words", "input_ids"], ["word"]),
        make_node("Gather", ["places", "position_ids"], ["place"]),
        make_node("Add", ["word", "place"], ["x"]),
        *(make_node("MatMul", ["x", f"w{name}"], [name]) for name in "qkv"),
        *attention(),
        make_node("Add", ["x", "attended"], ["y"]),
        make_node("MatMul", ["y", "head"], ["logits"]),
    ]
    inputs = [port(name, np.int64, ["batch", "sequence"]) for name in ("input_ids", "position_ids")]
    inputs += [port(f"past.{n}", shape=["batch", HEADS, "past", DEPTH]) for n in ("key", "value")]
    inputs += [port("attention_mask", np.int64, ["batch", "total"])]
    outputs = [port(name) for name in ("present.value", "logits", "present.key")]
    model = make_model(nodes, inputs, outputs, weights, opset=23)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model


def expected_tokens(model, count):
    tokens, cached = list(PROMPT), 0
    key = value = np.zeros((1, HEADS, 0, DEPTH), np.float32)
    for _ in range(count):
        inputs = {"input_ids": np.array([tokens[cached:]]), "past.key": key, "past.value": value}
        inputs["position_ids"] = np.arange(cached, len(tokens))[None]
        inputs["attention_mask"] = np.ones((1, len(tokens)), np.int64)
        value, logits, key = run_onnxruntime(model, inputs)
        cached = len(tokens)
        tokens.append(int(logits[0, -1].argmax()))
    return tokens[len(PROMPT) :]


@pytest.mark.parametrize("attention", [spelled_out, operator, grouped_query])
def test_generates_the_same_tokens(attention, tmp_path):
    model = decoder(attention)
    # A typical size so small makes the cache outgrow its buffer several times.
    bundle = compile_model(
        model, tmp_path, *RULE, "--dim", "past=0:2:99", "--dim", "sequence=1:1:9"
    )
    lines = call(BUILD / "examples" / "generate", bundle, 64, *PROMPT).splitlines()
    expected = expected_tokens(model, 64)
    assert len(set(expected)) > 10
    assert [int(line.split()[0]) for line in lines] == expected
    states = json.loads(clonx("inspect", bundle, "--json").stdout)["states"]
    assert [(state["name"], state["output"], state["append_axis"]) for state in states] == [
        ("past.value", "present.value", 2),
        ("past.key", "present.key", 2),
    ]


def test_one_launch_appends_and_attention_reads_the_cache(tmp_path):
    model = save_model(decoder(spelled_out), tmp_path)
    options = ["--plan", "gpu", "--dim", "sequence=1", "--runs", "2", "--profile", "--json"]
    report = json.loads(clonx("bench", model, *RULE, *options).stdout)
    kernels = [step["kernel"] for step in report["profile"]]
    assert sum("attention" in kernel for kernel in kernels) == 1
    assert sum("present" in " ".join(step["nodes"]) for step in report["profile"]) == 1


def test_a_decoding_step_is_chained_on_hopper(tmp_path):
    options = ["--dim", "sequence=1", "--dim", "past=0:9:99", "--target", "nvidia-sm90,gpu"]
    bundle = compile_model(decoder(spelled_out), tmp_path, *RULE, *options)
    hopper, plain = json.loads(clonx("inspect", bundle, "--json").stdout)["plans"]
    assert hopper["launches"] < plain["launches"] / 2


@pytest.mark.parametrize(
    ("rules", "status", "message"),
    [
        (["present.*"], 2, "as in 'present.*=past.*'"),
        (["present.*=past.key"], 2, "as many stars"),
        (["new.*=past.*"], 1, "no output matches 'new.*'; the outputs are 'present.value', 'log"),
        (["present.*=old.*"], 1, "there is no input 'old.value' for output 'present.value'"),
        (["logits=past.key"], 1, "output 'logits' is f32[batch, sequence, 50] and input 'past.k"),
        (["*t.key=past.*"], 1, "there is no input 'past.presen'"),
        (["present.key=past.key", "present.value=past.key"], 1, "fed by another output already"),
    ],
)
def test_a_rule_that_does_not_fit_is_refused(rules, status, message, tmp_path):
    options = [word for rule in rules for word in ("--state", rule)]
    model = save_model(decoder(spelled_out), tmp_path)
    assert message in clonx("compile", model, *options, status=status).stderr


def test_a_cache_that_must_be_copied_is_pointed_out(tmp_path):
    nodes = [make_node("Concat", ["x", "past.0"], ["present.0"], axis=0)]
    inputs = [port("x", shape=[1]), port("past.0", shape=["n"])]
    model = save_model(make_model(nodes, inputs, [port("present.0")]), tmp_path)
    assert "each run writes that state anew" in clonx("compile", model, *RULE).stderr
