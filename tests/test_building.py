"""How kernels are built: when and by which process on a driver like NVIDIA's, and on PoCL."""

import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from drivers import preload, save_relayed_case
from harness import ROOT, clonx, make_model, port, save_model
from onnx.helper import make_node

RUN = """
import sys, numpy as np, clonx
session = clonx.InferenceSession(sys.argv[1])
print(session.get_provider_options())
for rows in map(int, sys.argv[2:]):
    [y] = session.run(None, {"x": np.ones((rows, 8), np.float32)})
    assert y.shape[0] == rows and (y == 8).all()
"""


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    return preload("eager_driver", tmp_path_factory.mktemp("driver"))


@pytest.fixture
def builders(driver, tmp_path):
    """Runs a model in a new process. Gives the process that built each program from source."""

    def run(model, *rows, **settings):
        log = tmp_path / "builds"
        log.write_text("")
        env = os.environ | driver | settings | {"PYTHONPATH": str(ROOT / "python")}
        env |= {"BUILD_LOG": str(log), "CLONX_CACHE_DIR": str(tmp_path / "cache")}
        subprocess.run([sys.executable, "-c", RUN, model, *map(str, rows)], env=env, check=True)
        return log.read_text().split()

    return run


def products(folder, rows, widths):
    nodes, weights, value, depth = [], {}, "x", 8
    for i, width in enumerate(widths):
        weights[f"w{i}"] = np.ones((depth, width), np.float32)
        nodes.append(make_node("MatMul", [value, f"w{i}"], [f"y{i}"]))
        value, depth = f"y{i}", width
    return save_model(
        make_model(nodes, [port("x", shape=[rows, 8])], [port(value)], weights), folder
    )


@pytest.mark.skipif(os.cpu_count() < 2, reason="one core builds one program")
def test_workers_share_a_large_build_through_the_cache(builders, tmp_path):
    model = products(tmp_path, 300, range(40, 160, 12))
    assert len(set(builders(model))) > 1
    assert builders(model) == []
    assert not list((tmp_path / "cache").glob("*.part-*"))

    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / f"{'0' * 32}.clonx-program.part-j0000").touch()  # another process's job
    assert len(set(builders(model, CLONX_WORKERS="1"))) == 1


def test_the_cache_serves_shapes_in_any_order(builders, tmp_path):
    model = products(tmp_path, "rows", [64])
    loading = builders(model)
    assert len(loading) <= 1
    assert len(builders(model, 1)) == 1
    assert len(builders(model, 500, 1)) == 1
    assert builders(model, 1, 500) == builders(model, 500) == []


def test_a_dispatched_product_keeps_its_wide_vectors(tmp_path):
    model = products(tmp_path, 96, [64, 128])
    caches = {"POCL_CACHE_DIR": str(tmp_path / "pocl")}
    report = json.loads(clonx("bench", model, "--runs", 1, "--json", env=caches).stdout)
    if "avx512" not in report["device"]:
        pytest.skip("PoCL does not compile for AVX-512 here")
    [library] = (tmp_path / "pocl").rglob("dispatch_1.so")
    code = subprocess.check_output(["objdump", "-d", library], text=True)
    assert set(re.findall(r"vfmadd\w+ps .*%(.)mm", code)) == {"z"}


@pytest.mark.parametrize("threads", [1, 3, 20])
def test_relayed_steps_wait_for_one_another(tmp_path, threads):
    """Also on more threads than there are cores."""
    clonx("check", save_relayed_case(tmp_path), env={"POCL_MAX_PTHREAD_COUNT": str(threads)})
