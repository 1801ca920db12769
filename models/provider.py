"""Times networks through ONNX Runtime's provider, with bound inputs and outputs, and in C.

The provider saves each as an EPContext model, whose bundle libclonx then opens in the same process.
The two take turns, so that a change in the device's clock or in the machine's load affects both.
"""

import argparse
import ctypes
import multiprocessing
import os
import shutil
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import onnxruntime
from benchmark import precisions, row_names
from compare import Array, Inputs, StepError, add_common_options, relative_error
from onnxruntime import OrtValue

NAME = "OpenCLExecutionProvider"
PROVIDER, RUNTIME = "libclonx-onnxruntime.so", "libclonx.so"
VENDOR_ID = 0x434C  # of the provider's memory
UNTIMED_RUNS, TIMED_RUNS = 2, 10  # in each turn
HEADING = """\
| network | batch | precision | C, ms | provider, ms | over C |
| --- | ---: | --- | ---: | ---: | ---: |"""


class Tensor(ctypes.Structure):
    """clonx_tensor."""

    _fields_ = (
        ("size", ctypes.c_uint64),
        ("dtype", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("bytes", ctypes.c_uint64),
        ("dims", ctypes.c_void_p),
        ("name", ctypes.c_char_p),
        ("host", ctypes.c_void_p),
        ("mem", ctypes.c_void_p),
    )


class InC:
    """A bundle with fixed shapes, whose inputs are set. Through ctypes a run costs 0.3 µs more."""

    def __init__(self, library: Path, bundle: Path, feed: Inputs) -> None:
        self.library = ctypes.CDLL(str(library))
        device, model, self.session = (ctypes.c_void_p() for _ in range(3))
        self.call("clonx_device_open", None, ctypes.byref(device))
        self.call("clonx_model_open", device, bytes(bundle), None, ctypes.byref(model))
        self.call("clonx_session_create", model, None, ctypes.byref(self.session))
        for index in range(self.library.clonx_model_count(model, 0)):
            port = Tensor(ctypes.sizeof(Tensor))
            self.call("clonx_model_port", model, 0, index, ctypes.byref(port))
            port.host = feed[port.name.decode()].ctypes.data
            self.call("clonx_set_input", self.session, index, ctypes.byref(port))
        self.call("clonx_run", self.session)
        self.run = partial(self.library.clonx_run, self.session)

    def call(self, name: str, *arguments: Any) -> None:
        function, describe = getattr(self.library, name), self.library.clonx_error_message
        function.restype, describe.restype = ctypes.c_void_p, ctypes.c_char_p
        if error := function(*arguments):
            raise StepError(describe(ctypes.c_void_p(error)).decode())

    def first_output(self, like: Array) -> Array:
        output = np.empty_like(like)
        host, size = ctypes.c_void_p(output.ctypes.data), ctypes.c_uint64(output.nbytes)
        self.call("clonx_read_output", self.session, 0, host, size)
        return output


def on_device(array: Array) -> Any:
    value = OrtValue.ortvalue_from_shape_and_type(array.shape, array.dtype, "gpu", 0, VENDOR_ID)
    onnxruntime.copy_tensors([OrtValue.ortvalue_from_numpy(array)], [value])
    return value


class ThroughProvider:
    """A session with its inputs and outputs on the device."""

    def __init__(self, library: Path, model: Path, saved: Path, precision: str, feed: Inputs):
        onnxruntime.register_execution_provider_library("clonx", str(library))
        devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == NAME]
        self.device = devices[0].ep_metadata["name"]
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        options.add_session_config_entry("ep.context_enable", "1")
        options.add_session_config_entry("ep.context_file_path", str(saved))
        options.add_provider_for_devices(devices[:1], {"precision": precision})
        saved.unlink(missing_ok=True)
        session = onnxruntime.InferenceSession(model, options, enable_fallback=0)
        self.binding = session.io_binding()
        for name, array in feed.items():
            self.binding.bind_ortvalue_input(name, on_device(array))
        for port, array in zip(session.get_outputs(), session.run(None, feed), strict=True):
            self.binding.bind_ortvalue_output(port.name, on_device(np.zeros_like(array)))
        self.run = partial(session.run_with_iobinding, self.binding)
        self.run()


@cache
def open_both(model: Path, precision: str, folder: Path) -> tuple[InC, ThroughProvider]:
    feed, saved = dict(np.load(model.with_suffix(".npz"))), model.with_suffix(f".{precision}.onnx")
    provider = ThroughProvider(folder / PROVIDER, model, saved, precision, feed)
    bundle = saved.with_name(f"{saved.stem}_0.clonx")
    return InC(folder / RUNTIME, bundle, feed), provider


def check(*case: Any) -> str:
    """Returns the device's name."""
    in_c, provider = open_both(*case)
    output = provider.binding.copy_outputs_to_cpu()[0]
    if error := relative_error(output, in_c.first_output(output)):
        raise StepError(f"the provider's result differs from the bundle's by {error:.1e}")
    return str(provider.device)


def take_turn(run: Callable[[], object]) -> float:
    seconds = []
    for _ in range(UNTIMED_RUNS + TIMED_RUNS):
        start = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - start)
    return 1000 * median(seconds[UNTIMED_RUNS:])


def measure(seconds: float, *case: Any) -> tuple[float, float]:
    """The median time of C's turns in ms, and the median of how much longer the next turn took."""
    in_c, provider = open_both(*case)
    turns: list[tuple[float, float]] = []
    end = time.perf_counter() + seconds
    while len(turns) < 3 or time.perf_counter() < end:
        turns.append((take_turn(in_c.run), take_turn(provider.run)))
    return median(c for c, _ in turns), median(ours - c for c, ours in turns)


def export_row(name: str, batch: int, args: argparse.Namespace) -> Path:
    """Saves the inputs beside the model. No other process has to load PyTorch."""
    from export import Options, cached_export
    from networks import NETWORKS, make_inputs

    model = cached_export(name, args.work, Options(batch, args.exporter))
    feed: Any = {key: value.numpy() for key, value in make_inputs(NETWORKS[name], batch).items()}
    np.savez(model.with_suffix(".npz"), **feed)
    return model


def new_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


class Case:
    """One row in one precision, in a process of its own, so that all compile side by side."""

    def __init__(self, row: tuple[str, int], model: Path, precision: str, folder: Path) -> None:
        self.label = f"{row[0]} | {row[1]} | {precision}"
        self.arguments, self.process = (model, precision, folder), new_process()
        self.device = self.process.submit(check, *self.arguments)

    def line(self, seconds: float) -> str:
        self.device.result()
        in_c, excess = self.process.submit(measure, seconds, *self.arguments).result()
        over = f"{1000 * excess:+.0f} µs, {excess / in_c:+.1%}"
        return f"| {self.label} | {in_c:.3f} | {in_c + excess:.3f} | {over} |"


def prepare(row: tuple[str, int], args: argparse.Namespace) -> list[Case]:
    with new_process() as process:
        model = process.submit(export_row, *row, args).result()
    cases = [Case(row, model, each, args.work.resolve()) for each in args.precision]
    for case in cases:
        case.device.exception(args.timeout)
    return cases


def report(cases: list[Case], seconds: float) -> int:
    print(HEADING)
    devices, status = set(), 0
    for case in cases:
        try:
            print(case.line(seconds), flush=True)
            devices.add(case.device.result())
        except Exception as error:  # so that no other row is lost with it
            print(f"FAILED {case.label}: {error}", file=sys.stderr)
            status = 1
    print(f"\nMedians on {', '.join(devices)}, with ONNX Runtime {onnxruntime.__version__}.")
    return status


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", type=row_names, metavar="MODEL[:BATCH]", help="default: networks")
    add("--precision", type=precisions, default=["fp32"], metavar="LIST", help="default: fp32")
    add("--seconds", type=float, default=0.5, help="for which each is timed; default: 0.5")
    add_common_options(parser, timeout=300)
    args = parser.parse_args()
    rows = dict.fromkeys(row for rows in args.rows or [row_names("networks")] for row in rows)
    if args.device:
        os.environ["CLONX_DEVICE"] = args.device
    args.work.mkdir(parents=True, exist_ok=True)
    # Away from the command, the provider starts no workers. The cases fill the cores already.
    for name in PROVIDER, RUNTIME:
        shutil.copy(args.clonx.resolve().with_name(name), args.work)
    with ThreadPoolExecutor(len(rows)) as pool:
        cases = [case for each in pool.map(partial(prepare, args=args), rows) for case in each]
    return report(cases, args.seconds)


if __name__ == "__main__":
    sys.exit(main())
