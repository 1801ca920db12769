"""Times single operators beside ONNX Runtime on the CPU, to find the ones that are slow.

    python models/operators.py
    python models/operators.py 'topk*' lstm:1000 --on-device --profile

Each row runs in a process of its own, and is checked before it is timed.
"""

import argparse
import fnmatch
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from compare import (
    BUILD,
    Array,
    Clonx,
    Inputs,
    StepError,
    open_reference,
    positive,
    relative_error,
    require_agreement,
    save_inputs,
)
from operator_models import OPERATORS

MOST_RUNS = 30
SECONDS_FOR_RUNS = 1
SLOW_RATIO = 3
NEGLIGIBLE_MS = 0.5
TOLERANCE = 1e-3  # ONNX Runtime's own Fourier transforms are off by over 1e-4
THREAD_LIMITS = "POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT"  # before PoCL 4, and since


def check(results: list[Array], expected: list[Array]) -> None:
    for ours, theirs in zip(results, expected, strict=True):
        if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
            raise StepError(
                f"an output is {ours.dtype}{ours.shape}, not {theirs.dtype}{theirs.shape}"
            )
        slack = theirs.dtype == np.uint8  # a quantised tie may round either way
        if theirs.dtype.kind == "f":
            require_agreement(relative_error(ours, theirs), TOLERANCE)
        elif np.abs(ours.astype(np.int64) - theirs).max(initial=0) > slack:
            raise StepError("its integers differ from ONNX Runtime's")


def least_ms(session: Any, feed: Inputs, clock: Callable[[], float]) -> float:
    seconds: list[float] = []
    while len(seconds) < MOST_RUNS and sum(seconds) < SECONDS_FOR_RUNS:
        start = clock()
        session.run(None, feed)
        seconds.append(clock() - start)
    return 1000 * min(seconds)


def describe_kernel(kernel: dict[str, Any]) -> str:
    return f"  {kernel['kernel']:30}{kernel['ms']:10.3f}  x{kernel['launches']}"


def time_row(row: str, folder: Path, options: argparse.Namespace) -> str:
    name, size = row.split(":")
    model, feed = OPERATORS[name][2](int(size))
    path = folder / "model.onnx"
    onnx.save(model, path)
    clock = time.process_time if options.cpu_time else time.perf_counter
    reference = open_reference(path, options.threads)
    expected = reference.run(None, feed)
    theirs = least_ms(reference, feed, clock)
    del reference  # its idle threads would spin
    kernels = []
    if options.on_device:
        command = Clonx(BUILD / "clonx", options.timeout, options.device, options.plan)
        inputs = save_inputs(feed, folder)
        command.compile(path, folder / "model.clonx")
        check(command.run_all(folder / "model.clonx", inputs), expected)
        report = command.bench(folder / "model.clonx", inputs + ["--profile"] * options.profile)
        ours, kernels = report["min_ms"], report.get("profile", [])
    else:
        import clonx

        session = clonx.InferenceSession(path, device=options.device, plan=options.plan)
        check(session.run(None, feed), expected)
        ours = least_ms(session, feed, clock)
    is_slow = ours > max(SLOW_RATIO * theirs, theirs + NEGLIGIBLE_MS)
    line = f"{row:32}{ours:10.2f}{theirs:10.2f}{ours / theirs:8.2f}{'  slow' * is_slow}"
    return "\n".join([line, *map(describe_kernel, kernels)])


def run_here(row: str, options: argparse.Namespace) -> None:
    os.environ.update(dict.fromkeys(THREAD_LIMITS, str(options.threads)))
    sys.path.insert(0, str(BUILD.parent / "python"))
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep / row.replace(":", "-") if options.keep else Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        try:
            print(time_row(row, folder, options))
        except StepError as error:
            sys.exit(f"{row:32}{error}")


def run_apart(row: str, timeout: float) -> bool:
    command = [sys.executable, __file__, *sys.argv[1:], "--here", row]
    try:
        return subprocess.run(command, timeout=timeout, check=False).returncode == 0
    except subprocess.TimeoutExpired:
        print(f"{row:32}took over {timeout} s; raise --timeout", file=sys.stderr)
        return False


def expand(pattern: str) -> list[str]:
    glob, _, size = pattern.partition(":")
    names = fnmatch.filter(OPERATORS, glob)
    if not names or not (size.isdigit() or size in ("", "small", "large")):
        raise argparse.ArgumentTypeError(f"no row matches '{pattern}'; see --list")
    if size.isdigit():
        return [f"{name}:{size}" for name in names]
    columns = {"": [0, 1], "small": [0], "large": [1]}[size]
    return [f"{name}:{OPERATORS[name][column]}" for name in names for column in columns]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("rows", nargs="*", type=expand, metavar="GLOB[:SIZE|:small|:large]", help="default: all")
    add("--list", action="store_true", help="only name the rows")
    timing = parser.add_mutually_exclusive_group().add_argument
    timing("--on-device", action="store_true", help="keep clonx's tensors on the device")
    timing("--cpu-time", action="store_true", help="count CPU time, for a busy machine's CPU")
    add("--profile", action="store_true", help="with --on-device, also time each kernel")
    add("--threads", type=positive, default=1, help="of ONNX Runtime and of PoCL; default: 1")
    add("--device", help="the OpenCL device, as clonx takes it")
    add("--plan", help="use this target's plan")
    add("--keep", type=Path, metavar="DIR", help="leave each row's files here")
    add("--timeout", type=positive, default=120, help="seconds a row; default: 120")
    add("--here", help=argparse.SUPPRESS)
    options = parser.parse_args()
    rows = [row for matches in options.rows or [expand("*")] for row in matches]
    if options.profile and not options.on_device:
        parser.error("--profile needs --on-device")
    if options.here:
        run_here(options.here, options)
    elif options.list:
        print("\n".join(rows))
    else:
        print(f"{'row':32}{'clonx ms':>10}{'ORT ms':>10}{'ratio':>8}", flush=True)
        failures = sum(not run_apart(row, options.timeout) for row in rows)
        sys.exit(f"{failures} of {len(rows)} rows failed" if failures else 0)


if __name__ == "__main__":
    main()
