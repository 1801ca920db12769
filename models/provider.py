"""Times networks through ONNX Runtime's provider, with bound inputs and outputs, and in C.

The provider saves each as an EPContext model, and `clonx bench` times that model's bundle.
"""

import argparse
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import onnxruntime
from benchmark import precisions, row_names
from compare import (
    TOLERANCES,
    Array,
    Clonx,
    Inputs,
    add_common_options,
    positive,
    relative_error,
    require_agreement,
    usable_cores,
)
from onnxruntime import OrtValue

NAME = "OpenCLExecutionProvider"
VENDOR_ID = 0x434C  # of the provider's memory
HEADING = """\
| network | batch | precision | plan | C | provider | over C | provider, from the .onnx file |
| --- | ---: | --- | --- | ---: | ---: | ---: | ---: |"""


def open_session(model: Path, precision: str, **config: str) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    for key, value in config.items():
        options.add_session_config_entry(f"ep.{key}", value)
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == NAME]
    options.add_provider_for_devices(devices, {"precision": precision})
    return onnxruntime.InferenceSession(model, options, enable_fallback=0)


def on_device(array: Array) -> Any:
    value = OrtValue.ortvalue_from_shape_and_type(array.shape, array.dtype, "gpu", 0, VENDOR_ID)
    onnxruntime.copy_tensors([OrtValue.ortvalue_from_numpy(array)], [value])
    return value


class BoundRun:
    """A session with its inputs and outputs on the device, whose first output has been checked."""

    def __init__(self, session: Any, feed: Inputs, expected: Array, precision: str) -> None:
        self.session, self.binding = session, session.io_binding()
        for name, array in feed.items():
            self.binding.bind_ortvalue_input(name, on_device(array))
        for port, array in zip(session.get_outputs(), session.run(None, feed), strict=True):
            self.binding.bind_ortvalue_output(port.name, on_device(np.zeros_like(array)))
        session.run_with_iobinding(self.binding)
        error = relative_error(self.binding.copy_outputs_to_cpu()[0], expected)
        require_agreement(error, TOLERANCES[precision])

    def median_ms(self, runs: int, warmup: int) -> float:
        times = []
        for _ in range(warmup + runs):
            start = time.perf_counter()
            self.session.run_with_iobinding(self.binding)
            times.append(time.perf_counter() - start)
        return 1000 * median(times[warmup:])


@dataclass
class Case:
    precision: str
    bundle: Path
    inputs: list[str]  # as arguments of the command
    times: list[float]  # of the EPContext model and of the .onnx file


def prepare(model: str, size: int, args: argparse.Namespace) -> list[tuple[Case, list[BoundRun]]]:
    from peers import Peer  # here, so that the parent never loads PyTorch

    folder = args.work / f"{model}-{size}"
    folder.mkdir(parents=True, exist_ok=True)
    peer = Peer(model, size, max(1, usable_cores() // len(args.rows)))
    job = peer.prepare(args.work, folder, args.exporter)
    onnxruntime.register_execution_provider_library("clonx", str(args.library))
    cases = []
    for precision in args.precision:
        context = folder / f"context-{precision}.onnx"
        context.unlink(missing_ok=True)
        open_session(job.model, precision, context_enable="1", context_file_path=str(context))
        runs = [
            BoundRun(open_session(path, precision), peer.feed, peer.expected, precision)
            for path in (context, job.model)
        ]
        bundle = folder / f"{context.stem}_0.clonx"
        cases.append((Case(precision, bundle, job.inputs, []), runs))
    return cases


def time_row(model: str, size: int, args: argparse.Namespace, ready: Any, turn: Any) -> list[Case]:
    """Rows are prepared side by side, and then timed one at a time."""
    try:
        cases = prepare(model, size, args)
    finally:
        ready.wait()
    with turn:
        for case, runs in cases:
            case.times = [run.median_ms(args.runs, args.warmup) for run in runs]
    return [case for case, _ in cases]


def compare_with_c(model: str, size: int, case: Case, args: argparse.Namespace) -> str:
    """Prints a line of the table, and returns the device's name."""
    counts = ["--runs", str(args.runs), "--warmup", str(args.warmup)]
    report = Clonx(args.clonx, args.timeout).bench(case.bundle, [*case.inputs, *counts])
    in_c, (saved, plain) = report["median_ms"], case.times
    excess = f"{1000 * (saved - in_c):+.0f} µs, {saved / in_c - 1:+.1%}"
    times = f"{in_c:.3f} | {saved:.3f} | {excess} | {plain:.3f}"
    print(f"| {model} | {size} | {case.precision} | {report['plan']} | {times} |", flush=True)
    return str(report["device"])


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", type=row_names, metavar="MODEL[:BATCH]", help="default: networks")
    add("--precision", type=precisions, default=["fp32"], metavar="LIST", help="default: fp32")
    add("--runs", type=positive, default=100, help="default: 100")
    add_common_options(parser, timeout=300)
    args = parser.parse_args()
    args.rows = list(
        dict.fromkeys(row for rows in args.rows or [row_names("networks")] for row in rows)
    )
    args.warmup = max(2, args.runs // 4)
    args.library = args.clonx.resolve().with_name("libclonx-onnxruntime.so")
    return args


def main() -> int:
    args = parse_arguments()
    if args.device:
        os.environ["CLONX_DEVICE"] = args.device
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(len(args.rows), context) as pool:
        ready, turn = manager.Barrier(len(args.rows)), manager.Lock()
        rows = {
            (model, size): pool.submit(time_row, model, size, args, ready, turn)
            for model, size in args.rows
        }
        wait(rows.values())
    print(HEADING)
    devices, status = set(), 0
    for (model, size), timed in rows.items():
        try:
            devices |= {compare_with_c(model, size, case, args) for case in timed.result()}
        except Exception as error:  # so that no other row is lost with it
            print(f"FAILED {model}:{size}: {error}", file=sys.stderr)
            status = 1
    print(f"\nMedians in ms on {', '.join(devices)}, with ONNX Runtime {onnxruntime.__version__}.")
    return status


if __name__ == "__main__":
    sys.exit(main())
