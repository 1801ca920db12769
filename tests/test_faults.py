"""Fails each allocation and each OpenCL call of a load and three runs, and spoils the cache.

faults/sweep.c does the failing.
"""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from drivers import preload
from harness import BUILD, compile_model, sanitizer_settings

SWEEP = BUILD / "tools" / "fault_sweep"
MODELS = {
    "static": """(float[2,4] x) => (float[2,2] y) <float[4,2] w = {1,2,3,4,-1,0,2,-3}> {
        product = MatMul(x, w)
        y = Softmax(product)
    }""",
    "dynamic": """(float[n,3] x, int64[m] at) => (float[m,3] y) <int64 three = {3}> {
        wrapped = Mod(at, three)
        picked = Gather<axis=1>(x, wrapped)
        y = Relu(picked)
    }""",
    "control flow": """(float[n] x, int64 trips) => (float[n] last, float[t,n] all) {
        last, all = Loop(trips, , x) <body = body (int64 i, bool go, float[n] v)
                                                  => (bool on, float[n] next, float[n] kept) {
            two = Constant<value_int=2>()
            on = Identity(go)
            early = Less(i, two)
            next = If(early) <then_branch = a () => (float[n] s) { s = Add(v, x) },
                              else_branch = b () => (float[n] d) { d = Neg(v) }>
            kept = Identity(next)
        }>
    }""",
    "state": """(float[n,2] x, float[past,2] in_cache, float[1,2] in_sum)
            => (float[1,2] y, float[all,2] out_cache, float[1,2] out_sum) <int64[1] rows = {0}> {
        out_cache = Concat<axis=0>(in_cache, x)
        y = ReduceSum(out_cache, rows)
        out_sum = Add(in_sum, y)
    }""",
}


def parse(graph):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 18]> g {graph}')


def bundle_of(kind, folder):
    states = ["--state", "out_*=in_*"] if kind == "state" else []
    return compile_model(parse(MODELS[kind]), folder, "--target", "cpu,portable", *states)


def sweep(*args, **settings):
    environment = {**os.environ, **sanitizer_settings(), **settings}
    environment["ASAN_OPTIONS"] = "malloc_context_size=8:verify_asan_link_order=0"
    done = subprocess.run(
        [SWEEP, *args], env=environment, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("kind", MODELS)
def test_any_failure_is_an_error_that_leaves_nothing_behind(kind, tmp_path):
    cache = tmp_path / "cache"
    counts = re.findall(r"failed each of (\d+)", sweep(bundle_of(kind, tmp_path), cache))
    assert len(counts) == 4 and min(map(int, counts)) > 50
    assert {path.suffix for path in cache.iterdir()} == {".clonx-program"}


@pytest.mark.slow
@pytest.mark.parametrize("told_by", ["query", "launch"])
def test_nor_does_it_while_kernels_are_replaced(told_by, tmp_path):
    log = tmp_path / "log"
    weak = preload("weak_gpu", tmp_path) | {"GROUP_LIMIT": "32", "TOLD_BY": told_by}
    model = parse("(float[1,256] x) => (float[1,256] y) { y = Softmax(x) }")
    bundle = compile_model(model, tmp_path, "--target", "gpu,portable")
    sweep(bundle, tmp_path / "cache", **weak, LOG=str(log))
    assert log.read_text().startswith("build row_0 1\nbuild row_1 1\nlaunch row_1 0 32 32\n")


def use_cache(bundle, cache):
    """Checks the static model's first run. Returns "hit" or "miss"."""
    outcome, *numbers = sweep(bundle, cache, "once").split()
    x = ((np.arange(8).reshape(2, 4) * 2 + 1) % 7 - 3) / 4
    powers = np.exp(x @ [[1, 2], [3, 4], [-1, 0], [2, -3]])
    expected = powers / powers.sum(1, keepdims=True)
    np.testing.assert_allclose(np.float64(numbers[2:6]), expected.ravel(), rtol=1e-5)
    return outcome


def test_processes_share_a_cache(tmp_path):
    bundle, cache = bundle_of("static", tmp_path), tmp_path / "new" / "cache"
    with ThreadPoolExecutor(4) as threads:
        assert "miss" in list(threads.map(use_cache, [bundle] * 4, [cache] * 4))
    assert use_cache(bundle, cache) == "hit"
    assert len(list(cache.iterdir())) == 1


def test_a_spoilt_cache_costs_only_time(tmp_path):
    bundle, cache = bundle_of("static", tmp_path), tmp_path / "cache"
    use_cache(bundle, cache)
    (entry,) = cache.iterdir()
    whole = entry.read_bytes()
    for damaged in (whole[: len(whole) // 2], whole[:100] + bytes(100) + whole[200:]):
        entry.write_bytes(damaged)
        assert [use_cache(bundle, cache) for _ in range(2)] == ["miss", "hit"]
    for make_obstacle in (os.mkfifo, os.mkdir):
        entry.unlink()
        make_obstacle(entry)
        assert use_cache(bundle, cache) == "miss"
        assert list(cache.iterdir()) == [entry]
    # Not even root can write to these.
    assert use_cache(bundle, "/proc/self") == use_cache(bundle, bundle / "cache") == "miss"


def opencl_functions(file, which):
    listed = subprocess.run(["nm", which, file], capture_output=True, text=True, check=True)
    return set(re.findall(r" (cl[A-Z]\w+)", listed.stdout))


def test_no_opencl_call_escapes():
    assert opencl_functions(SWEEP, "--defined-only")
    assert not opencl_functions(SWEEP, "--undefined-only")
