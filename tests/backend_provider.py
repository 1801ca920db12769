"""Runs ONNX's backend cases in ONNX Runtime, alone and with the provider.

Every case that it passes alone must pass with the provider, unless backend_failures.txt says that
clonx draws other random numbers or rounds otherwise there.
"""

import argparse
import ctypes
import json
import multiprocessing
import os
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from backend_cases import (
    DIFFERENCES,
    SUITE_TOLERANCES,
    installed_cases,
    list_cases,
    read_expected_failures,
)
from onnx import numpy_helper

sys.path.append(str(Path(__file__).resolve().parents[1] / "python"))
import caches  # noqa: F401
from harness_provider import open_session, own_lines, session_options, shares

CASES_PER_REPORT = 120


def read_value(path, port):
    proto, convert = {
        "sequence_type": (onnx.SequenceProto(), numpy_helper.to_list),
        "optional_type": (onnx.OptionalProto(), numpy_helper.to_optional),
    }.get(port.type.WhichOneof("value"), (onnx.TensorProto(), numpy_helper.to_array))
    proto.ParseFromString(path.read_bytes())
    return convert(proto)


def read_values(folder, kind, ports):
    paths = {port.name: (folder / f"{kind}_{i}.pb", port) for i, port in enumerate(ports)}
    return {name: read_value(path, port) for name, (path, port) in paths.items() if path.exists()}


def is_narrow(value):
    """Whether it is of one of ml_dtypes' types, which ONNX Runtime's Python does not convert."""
    return isinstance(value, np.ndarray) and value.dtype.type.__module__ == "ml_dtypes"


def to_ort_value(array):
    proto = numpy_helper.from_array(array)
    value = onnxruntime.OrtValue.ortvalue_from_shape_and_type(array.shape, proto.data_type)
    ctypes.memmove(value.data_ptr(), proto.raw_data, value.tensor_size_in_bytes())
    return value


def to_array(value):
    data = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    proto = onnx.TensorProto(data_type=value.element_type(), dims=value.shape(), raw_data=data)
    return numpy_helper.to_array(proto)


def run(session, feed, expected):
    if not any(map(is_narrow, [*feed.values(), *expected])):
        return session.run(None, feed)
    values = {name: to_ort_value(array) for name, array in feed.items()}
    return [to_array(value) for value in session.run_with_ort_values(None, values)]


def compare(actual, expected, tolerances):
    if isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            compare(*pair, tolerances)
    elif is_narrow(expected):
        assert actual.dtype == expected.dtype
        compare(actual.astype(np.float32), expected.astype(np.float32), tolerances)
    elif expected is None or expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, strict=True)
    else:
        np.testing.assert_allclose(actual, expected, **tolerances, strict=True)


def failure(folder, open_model):
    """Why the case fails, or None."""
    own = folder / "data.json"
    given = json.loads(own.read_text()) if own.exists() else {}
    tolerances = {key: given.get(key, usual) for key, usual in SUITE_TOLERANCES.items()}
    graph = onnx.load(folder / "model.onnx").graph
    try:
        session = open_model(folder / "model.onnx")
        required = {port.name for port in session.get_inputs()}
        inputs = [port for port in graph.input if port.name in required]
        for data in sorted(folder.glob("test_data_set_*")):
            expected = list(read_values(data, "output", graph.output).values())
            outputs = run(session, read_values(data, "input", inputs), expected)
            compare(outputs, expected, tolerances)
    except Exception as error:  # onnxruntime's have no common base
        return " ".join(str(error).split())[:400] or repr(error)
    return None


def open_alone(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def judge(folder):
    """The outcome, and what there is to tell of it. This takes over the process's stderr."""
    with tempfile.TemporaryFile("w+", errors="replace") as file:
        os.dup2(file.fileno(), 2)
        if failure(folder, open_alone):
            return "not passed by ONNX Runtime alone", ""
        reason = failure(folder, lambda path: open_session(path, session_options()))
        file.seek(0)
        log = file.read()
    if reason:
        return "failed", reason
    declined = [
        line for line in own_lines(log) if not line.startswith(("took", "compiling", "opened"))
    ]
    if not any(taken for taken, _, _ in shares(log)):
        return "passed on the CPU's provider", "; ".join(declined)
    is_whole = not any(line.startswith("declined") for line in declined)
    return "passed on the provider" if is_whole else "passed on both", "; ".join(declined)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", nargs="?", type=Path, help="holds node/ and the rest; default: that of onnx")
    add("--jobs", type=int, default=1, help="processes at a time")
    add("--only", nargs="+", default=[""], metavar="TEXT", help="the cases with this in the name")
    add("--slice", default="1/1", metavar="K/N", help="every Nth case, from the Kth")
    add("--verbose", action="store_true", help="also print what the provider declined")
    args = parser.parse_args()
    root = args.folder or installed_cases()
    first, step = map(int, args.slice.split("/"))
    cases = [c for c in list_cases(root).items() if any(text in c[0] for text in args.only)]
    cases = dict(cases[first - 1 :: step])
    if not cases:
        sys.exit(f"{root} holds no such cases; onnx 1.22.0 has them in backend/test/data")
    expected, counts = read_expected_failures(), Counter()
    with ProcessPoolExecutor(args.jobs, multiprocessing.get_context("spawn")) as pool:
        for name, (outcome, detail) in zip(cases, pool.map(judge, cases.values()), strict=True):
            if outcome == "failed" and "Not equal to tolerance" in detail:
                outcome = DIFFERENCES.get(expected.get(name, "").split(":")[0], outcome)
            counts[outcome] += 1
            if outcome == "failed" or (args.verbose and detail):
                print(f"{name}: {outcome}: {detail}", flush=True)
            if counts.total() % CASES_PER_REPORT == 0 or counts.total() == len(cases):
                summary = ", ".join(f"{count} {what}" for what, count in counts.most_common())
                print(f"{counts.total()} of {len(cases)} cases: {summary}", flush=True)
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
