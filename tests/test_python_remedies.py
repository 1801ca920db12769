"""A session of a model compiles it again when a run names a remedy, and loses nothing by that."""

import copy
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import clonx
import numpy as np
import onnx
import pytest
from clonx._recipe import Recipe
from harness import assert_close, make_model, port, save_model
from onnx.helper import make_node

UP, DOWN = (np.eye(16, dtype=np.float32) * scale for scale in (8, 1 / 8))
SMALL, LARGE = (np.full((6, 16), value, np.float32) for value in (1, 2**14))
OPTIONS = {"precision": "fp16", "plan": "gpu"}


def accumulator():
    """Adds x to a total, by way of a product that overflows a half if x is LARGE."""
    nodes = [
        make_node("MatMul", ["x", "up"], ["raised"], name="raise"),
        make_node("MatMul", ["raised", "down"], ["y"]),
        make_node("Add", ["total", "x"], ["next"]),
        make_node("RandomUniform", [], ["noise"], shape=[4]),
    ]
    inputs = [port(name, shape=[6, 16]) for name in ("x", "total")]
    outputs = [port("y", shape=[6, 16]), port("noise", shape=[4]), port("next", shape=[6, 16])]
    return make_model(nodes, inputs, outputs, {"up": UP, "down": DOWN})


@pytest.fixture
def compilations(monkeypatch):
    """Lists the remedies that each compilation was given."""
    seen, supplier = [], Recipe.supplier

    def spy(recipe, remedies=()):
        seen.append(remedies)
        return supplier(recipe, remedies)

    monkeypatch.setattr(Recipe, "supplier", spy)
    return seen


def test_state_and_draws_go_on_as_if_no_run_had_failed(tmp_path, compilations):
    path = save_model(accumulator(), tmp_path)
    session = clonx.InferenceSession(path, state={"next": "total"}, seed=1, **OPTIONS)
    path.unlink()
    session.run(None, {"x": SMALL})
    twin, early = copy.copy(session), pickle.loads(pickle.dumps(session))
    y, noise = session.run(None, {"x": LARGE})
    late = pickle.loads(pickle.dumps(session))
    assert_close([y, noise], [LARGE, twin.run(None, {"x": SMALL})[1]])
    assert_close(late.run(["y"], {"x": LARGE}), [LARGE])
    assert len(compilations) == 2
    assert_close(early.run(None, {"x": LARGE}), [LARGE, noise])
    totals = [each.get_state()["total"] for each in (session, twin, early, late)]
    assert_close(totals, [SMALL + LARGE, 2 * SMALL, SMALL + LARGE, SMALL + 2 * LARGE], rtol=0)
    memory = session.get_device_memory()
    assert memory["total"] > memory["state"] >= SMALL.nbytes


def test_threads_share_one_compilation(compilations):
    session = clonx.InferenceSession(accumulator().SerializeToString(), **OPTIONS)
    feeds = [{"x": x, "total": SMALL} for x in [LARGE, SMALL] * 4]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda feed: session.run(["y"], feed)[0], feeds))
    assert_close(results, [feed["x"] for feed in feeds])
    assert len(compilations) == 2


def test_when_it_cannot_compile_again(tmp_path, monkeypatch):
    path, feed = save_model(accumulator(), tmp_path), {"x": LARGE, "total": SMALL}
    bundled = clonx.InferenceSession(
        clonx.compile(path, precision="fp16", target="gpu"), plan="gpu"
    )
    with pytest.raises(clonx.RecompileNeeded, match="adding `keep_fp32` 'raise'") as failure:
        bundled.run(None, feed)
    assert failure.value.option == "keep-fp32=raise"

    session = clonx.InferenceSession(path, **OPTIONS)
    supplier = Recipe.supplier
    monkeypatch.setattr(Recipe, "supplier", lambda recipe, remedies=(): supplier(recipe))
    with pytest.raises(clonx.RecompileNeeded):  # as the remedy changes nothing
        session.run(None, feed)

    session = clonx.InferenceSession(path, **OPTIONS)
    other = accumulator()
    other.doc_string = "another model"
    onnx.save(other, path)
    with pytest.raises(clonx.Fail, match="has been written to"):
        session.run(None, feed)


def test_it_never_mixes_the_weights_of_two_models(tmp_path):
    path, data = tmp_path / "m.onnx", tmp_path / "weights"
    onnx.save(accumulator(), path, save_as_external_data=True, location=data.name)
    np.save(bound := tmp_path / "total.npy", SMALL)
    session = clonx.InferenceSession(path, bind={"total": bound}, **OPTIONS)
    path.unlink()
    for file in data, bound:
        contents, status = file.read_bytes(), file.stat()
        file.write_bytes(contents[:-1] + b"\x01")
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
        with pytest.raises(clonx.Fail, match=f"{file.name}: .*has been written to"):
            session.run(None, {"x": LARGE})
        file.write_bytes(contents)
    assert_close(pickle.loads(pickle.dumps(session)).run(["y"], {"x": LARGE}), [LARGE])
