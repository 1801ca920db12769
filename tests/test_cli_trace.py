"""bench --trace, against what the Trace Event Format asks of complete and metadata events."""

import json
from pathlib import Path

import numpy as np
from cli_models import dense
from harness import ROOT, clonx, make_model, port, save_model
from onnx.helper import make_graph, make_node


def trace(model, folder):
    """Returns the slices, and the tracks' names."""
    path = Path(folder) / "trace.json"
    clonx("bench", model, "--runs", 1, "--warmup", 0, "--trace", path)
    events = json.loads(path.read_text(encoding="utf-8"))["traceEvents"]
    assert {event["ph"] for event in events} == {"M", "X"}
    slices = [event for event in events if event["ph"] == "X"]
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    ends = dict.fromkeys(names, 0)
    for event in slices:
        assert event["ts"] >= ends[event["tid"]] - 1e-6
        assert event["dur"] >= 0
        ends[event["tid"]] = event["ts"] + event["dur"]
    return slices, names


def test_each_launch_is_a_slice(tmp_path):
    model = ROOT / "models" / "demo" / "digits.onnx"
    slices, names = trace(model, tmp_path)
    assert (
        len(slices) == json.loads(clonx("bench", model, "--runs", 1, "--json").stdout)["launches"]
    )
    assert list(names.values()) == ["kernels"]
    assert "Conv" in slices[0]["args"]["nodes"]


def test_a_step_in_a_loop_has_its_own_track(tmp_path):
    body = make_graph(
        [make_node("Identity", ["go"], ["again"]), make_node("Sin", ["v"], ["next"])],
        "body",
        [port("i", np.int64, []), port("go", bool, []), port("v", shape=[4])],
        [port("again", bool, []), port("next", shape=[4])],
    )
    loop = make_node("Loop", ["count", "", "x"], ["y"], body=body)
    model = make_model([loop], [port("x", shape=[4])], [port("y", shape=[4])], {"count": 3000})
    slices, names = trace(save_model(model, tmp_path), tmp_path)
    assert "sum of 3 launches" in [names[event["tid"]] for event in slices]


def test_it_does_not_overwrite_the_model(tmp_path):
    model = save_model(dense(), tmp_path)
    assert "overwrite" in clonx("bench", model, "--trace", model, status=2).stderr
