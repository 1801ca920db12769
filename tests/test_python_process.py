"""The Python package's state, and its life in a process: threads, pickles, forks and signals."""

import copy
import os
import pickle
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import clonx
import numpy as np
from cli_models import WEIGHT, X, Y, dense, sum_over_given_axes
from harness import ROOT, assert_close, save_model
from harness_install import call
from test_python import parse

PACKAGE = {"PYTHONPATH": str(ROOT / "python")}
COUNTER = """(int64 trips) => (float count) <float zero = {0}, float one = {1}, bool yes = {1}> {
    count = Loop(trips, yes, zero) <body = step (int64 i, bool go, float x) => (bool on, float y) {
        y = Add(x, one)
        on = Greater(y, zero)
    }>
}"""
CACHE = """(float[1, past, 2] cache, float[1, fresh, 2] x) => (float[1, all, 2] grown, float sum) {
    grown = Concat<axis = 1>(cache, x)
    sum = ReduceSum<keepdims = 0>(grown)
}"""


def test_threads_share_a_session():
    session = clonx.InferenceSession(dense().SerializeToString())

    def work(seed):
        for rows in np.random.default_rng(seed).integers(1, 9, 100):
            x = np.tile(X * seed, (rows, 1))
            assert_close(session.run(None, {"x": x}), [np.maximum(x @ WEIGHT, 0)])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def test_a_pickle_outlives_the_file(tmp_path):
    path = save_model(dense(), tmp_path)
    for source in clonx.compile(path), path:
        session = clonx.InferenceSession(source)
        source.unlink()
        assert_close(pickle.loads(pickle.dumps(session)).run(None, {"x": X}), [Y])
    session = copy.deepcopy(clonx.InferenceSession(sum_over_given_axes().SerializeToString()))
    assert_close(session.run(None, {"x": X, "axes": [1]}), [X.sum(1)])


def test_dropped_sessions_leave_no_files_open(tmp_path):
    bundle = clonx.compile(save_model(dense(), tmp_path))
    counts = []
    for _ in range(4):
        clonx.InferenceSession(bundle).run(None, {"x": X})
        counts.append(len(os.listdir("/proc/self/fd")))
    assert counts[-1] <= counts[0] + 1


POOLS = """
import multiprocessing, sys, clonx

def run(session):
    return session.run(None, {"x": [[1, 0, 0, 1]]})[0].tolist()

def open_and_run(path):
    return run(clonx.InferenceSession(path))

def report(method, function, argument):
    with multiprocessing.get_context(method).Pool(1) as pool:
        try:
            print(pool.apply(function, [argument]))
        except clonx.RuntimeException as error:
            print(error)

if __name__ == "__main__":
    bundle = clonx.compile(sys.argv[1])
    report("fork", open_and_run, bundle)
    session = clonx.InferenceSession(bundle)
    report("fork", run, session)
    report("fork", open_and_run, bundle)
    report("spawn", run, session)
    print(run(session))
"""


def test_forks_work_until_opencl_is_used_and_are_then_refused(tmp_path):
    (tmp_path / "pools.py").write_text(POOLS)
    output = call(sys.executable, tmp_path / "pools.py", save_model(dense(), tmp_path), env=PACKAGE)
    before, sent, opened, spawned, parent = output.splitlines()
    assert before == spawned == parent == "[[0.25, 0.75, 1.25]]"
    assert "after a fork" in sent and "spawn" in opened


INTERRUPTED = """
import signal, sys, threading, time, clonx

signal.signal(signal.SIGINT, signal.default_int_handler)
session = clonx.InferenceSession(sys.argv[1])
session.run(None, {"trips": 2})
threading.Timer(0.2, print, ["another thread ran"], {"flush": True}).start()
try:
    session.run(None, {"trips": 2**62})
except KeyboardInterrupt:
    print(session.run(None, {"trips": 3})[0])
while threading.active_count() > 1:
    time.sleep(0.01)
"""


def test_ctrl_c_ends_a_run_that_has_released_the_gil(tmp_path):
    command = [sys.executable, "-c", INTERRUPTED, save_model(parse(COUNTER), tmp_path)]
    child = subprocess.Popen(command, env=os.environ | PACKAGE, stdout=subprocess.PIPE, text=True)
    try:
        assert child.stdout.readline() == "another thread ran\n"
        time.sleep(0.1)
        child.send_signal(signal.SIGINT)
        assert (child.communicate(timeout=120)[0], child.returncode) == ("3.0\n", 0)
    finally:
        child.kill()
