"""Runs a model with the clonx command and with ONNX Runtime, and measures the difference."""

import argparse
import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnxruntime
from numpy.typing import NDArray

BUILD = Path(__file__).resolve().parent.parent / "build"
EXPORTERS = ("torchscript", "dynamo")
TOLERANCE = 1e-4
TOLERANCES = {"fp32": TOLERANCE, "tf32": 1e-2, "fp16": 1e-2}  # by --precision
INT8_PRECISIONS = ("int8", "int8-dynamic")  # these quantise the model instead
# Two right int8 results differ by as much as each does from the float model's, since one rounding
# that goes the other way upsets many later ones. So ours is held to ONNX Runtime's own error.
INT8_ERROR_RATIO = 1.25
INT8_LARGEST_ERROR = 0.5

Array: TypeAlias = NDArray[Any]
Inputs = dict[str, Array]


class StepError(Exception):
    """One step failed; the steps that do not depend on it can go on."""


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {text}")
    return int(text)


def add_common_options(
    parser: argparse.ArgumentParser, timeout: int, exporter: str | None = EXPORTERS[0]
) -> None:
    add = parser.add_argument
    add("--clonx", type=Path, default=BUILD / "clonx", help="default: build/clonx")
    add("--device", help="the OpenCL device, as clonx takes it")
    add("--exporter", choices=EXPORTERS, default=exporter, help=f"default: {exporter or 'both'}")
    add("--work", type=Path, default=BUILD / "models", help="keeps exports; default: build/models")
    add("--timeout", type=positive, default=timeout, help=f"seconds a step; default: {timeout}")


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def open_reference(model: Path, threads: int, never_saturates: bool = False) -> Any:
    """Left to itself, ONNX Runtime lets sums of bytes saturate on x86 CPUs that lack VNNI."""
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", str(int(never_saturates)))
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])


def relative_error(actual: Array, expected: Array) -> float:
    """The relative L2 error. A wrong shape or a value that is not finite is an error in itself."""
    if actual.shape != expected.shape:
        raise StepError(f"the output has shape {actual.shape}, not {expected.shape}")
    if not (np.isfinite(actual).all() and np.isfinite(expected).all()):
        raise StepError("the output or its reference holds NaN or infinity")
    if not expected.any():
        raise StepError("the reference is empty or all zeros, so it tests nothing")
    exact = expected.astype(np.float64)
    return float(np.linalg.norm(actual - exact) / np.linalg.norm(exact))


def require_int8_accuracy(ours: float, theirs: float) -> None:
    """Both errors are from the float model's output."""
    if not theirs < INT8_LARGEST_ERROR:
        raise StepError(
            f"quantising costs ONNX Runtime an error of {theirs:.1e}, so it tests nothing"
        )
    if not ours < INT8_ERROR_RATIO * theirs:
        raise StepError(f"its error is {ours:.1e}, but ONNX Runtime's in int8 is {theirs:.1e}")


def require_agreement(error: float, limit: float = TOLERANCE) -> None:
    if not error < limit:
        raise StepError(f"differs from ONNX Runtime by {error:.1e}; the limit is {limit:.0e}")


def save_inputs(inputs: Inputs, folder: Path) -> list[str]:
    """Returns the NAME=FILE arguments that pass these inputs to clonx."""
    for name, value in inputs.items():
        np.save(folder / f"{name}.npy", value)
    return [f"{name}={folder / name}.npy" for name in inputs]


@dataclass(frozen=True)
class Job:
    """An ONNX file, the arguments that give its inputs, and options for compiling it."""

    model: Path
    inputs: list[str]
    options: Sequence[str] = ()


@dataclass(frozen=True)
class Clonx:
    program: Path
    timeout: float
    device: str | None = None
    plan: str | None = None

    def call(self, *arguments: str | Path) -> str:
        step = f"clonx {arguments[0]}"
        try:
            done = subprocess.run(
                [self.program, *arguments],
                capture_output=True,
                text=True,
                errors="replace",
                timeout=self.timeout,
                check=False,
                env={**os.environ, "CLONX_DEVICE": self.device} if self.device else None,
            )
        except subprocess.TimeoutExpired as error:
            raise StepError(f"{step} took over {self.timeout:g} s; raise --timeout") from error
        except OSError as error:
            raise StepError(f"{self.program}: {error.strerror}; build it with ninja") from error
        if done.returncode != 0:
            raise StepError(f"{step} ended with status {done.returncode}: {done.stderr.strip()}")
        return done.stdout

    def placement(self) -> list[str]:
        return ["--plan", self.plan] if self.plan else []

    def compile(self, model: Path, bundle: Path, options: Sequence[str] = ()) -> None:
        self.call("compile", model, "-o", bundle, *options)

    def run_all(self, bundle: Path, inputs: Sequence[str]) -> list[Array]:
        with tempfile.TemporaryDirectory() as folder:
            self.call("run", bundle, *inputs, "-o", folder, *self.placement())
            count = len(os.listdir(folder))
            return [np.load(Path(folder) / f"output_{i}.npy") for i in range(count)]

    def run(self, bundle: Path, inputs: Sequence[str]) -> Array:
        """The first output."""
        return self.run_all(bundle, inputs)[0]

    def bench(self, bundle: Path, arguments: Sequence[str]) -> dict[str, Any]:
        return dict(json.loads(self.call("bench", bundle, *arguments, "--json", *self.placement())))
