"""clonx bench. These check what is reported, never how fast it is."""

import json

import numpy as np
import pytest
from cli_models import dense, difference, save
from harness import PLANS, clonx, compile_model, make_model, port, save_model
from onnx.helper import make_node


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return compile_model(dense(), tmp_path_factory.mktemp("dense"), "--dim", "batch=1:8:32")


def bench(*args):
    return json.loads(clonx("bench", *args, "--json", "--runs", 4, "--warmup", 1).stdout)


@pytest.mark.parametrize("plan", PLANS)
def test_json(bundle, plan):
    report = bench(bundle, "--plan", plan)
    assert (report["plan"], report["precision"], report["launches"]) == (plan, "fp32", 1)
    assert (report["runs"], report["warmup"]) == (4, 1)
    assert report["shapes"] == {"x": [8, 4]}
    assert 0 < report["min_ms"] <= report["median_ms"] <= report["p99_ms"]
    assert min(report["with_transfers_ms"], report["load_ms"]) > 0
    assert report["device_bytes"] >= 4 * (8 * 4 + 4 * 3 + 8 * 3)
    assert report["device"] in clonx("devices").stdout
    assert report["driver"]


def test_profile(bundle):
    (row,) = bench(bundle, "--profile")["profile"]
    assert row["share"] == 1
    assert row["flops"] >= 2 * 8 * 4 * 3
    assert row["gflop_per_s"] == pytest.approx(row["flops"] / row["ms"] / 1e6)
    assert row["gb_per_s"] == pytest.approx(row["bytes"] / row["ms"] / 1e6)
    text = clonx("bench", bundle, "--profile").stdout
    for word in ["median", "x [8, 4]", "GFLOP/s", row["kernel"], "project", "activate"]:
        assert word in text


def test_dim_picks_the_size(bundle):
    assert bench(bundle, "--dim", "batch=3")["shapes"] == {"x": [3, 4]}
    assert "32" in clonx("bench", bundle, "--dim", "batch=33", status=1).stderr
    assert "it has 'batch'" in clonx("bench", bundle, "--dim", "typo=3", status=2).stderr
    assert "one size" in clonx("bench", bundle, "--dim", "batch=1:2:3", status=2).stderr


def test_made_up_inputs_follow_the_given_ones(tmp_path):
    model = compile_model(difference(), tmp_path)
    given = f"b={save(tmp_path / 'b.npy', np.zeros(9, np.float32))}"
    assert bench(model, given)["shapes"] == {"a": [9], "b": [9]}
    assert "contradicts" in clonx("bench", model, given, "--dim", "n=2", status=2).stderr


def test_made_up_integers_are_valid_indices(tmp_path):
    model = make_model(
        [make_node("Gather", ["table", "ids"], ["y"])],
        [port("ids", np.int64, [50])],
        [port("y", shape=[50])],
        {"table": np.float32([1, 2])},
    )
    assert bench(save_model(model, tmp_path))["shapes"] == {"ids": [50]}
