"""Checks language models against ONNX Runtime, then times prefill and decoding beside a peer."""

import argparse
import json
import multiprocessing
import os
import shlex
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import decoders
import onnx
from compare import (
    BUILD,
    TOLERANCES,
    Clonx,
    StepError,
    positive,
    require_agreement,
    usable_cores,
)
from decoders import Figures, Logits, Timing, largest_error
from llama import LLAMAS, POSITIONS, write_gguf, write_onnx
from report import write_file

STAND_IN_LAYERS = 2  # so that every position's attention reaches the last one's logits


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """In a new process, which starts with no driver loaded and takes its memory with it."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


class Subject:
    """One model. A whole Llama would take ONNX Runtime minutes at a long context, so there a
    stand-in with fewer layers, and hence the same kernels, is checked instead."""

    def __init__(self, name: str, args: argparse.Namespace, folder: Path) -> None:
        self.name, self.args, self.folder = name, args, folder
        self.llama = LLAMAS.get(name)
        self.model = folder / "model.onnx" if self.llama else Path(name)
        if self.model.is_dir():
            self.model /= "model.onnx"
        self.timing = Timing(sorted(args.context), args.tokens, args.rounds)
        has_stand_in = self.llama and self.llama.layers > STAND_IN_LAYERS
        self.checked = sorted(args.context)[: 1 if has_stand_in else None]
        self.threads = max(1, usable_cores() // (2 * len(args.models)))
        self.expected: Logits = {}
        self.errors = dict.fromkeys(args.plan, 0.0)
        self.figures: dict[str, Figures] = {}  # by engine
        folder.mkdir()

    def note(self, step: str) -> None:
        sys.stderr.write(f"[{time.monotonic() - self.args.start:5.1f} s] {self.name}: {step}\n")

    def compile(self, model: Path, bundle: Path) -> None:
        inputs = onnx.load(model, load_external_data=False).graph.input
        ids = next(port for port in inputs if port.name == "input_ids")
        batch, length = (dim.dim_param for dim in ids.type.tensor_type.shape.dim)
        dims = {batch: 1, length: f"1:1:{max(POSITIONS, *self.args.context)}", **self.args.dim}
        options = [f"--dim={name}={size}" for name, size in dims.items() if name]
        options += ["--state", f"{decoders.PRESENT}*={decoders.PAST}*"]
        options += ["--precision", self.args.precision, *self.args.compile_options]
        Clonx(self.args.clonx, self.args.timeout).compile(model, bundle, options)

    def expect(self, model: Path, contexts: list[int]) -> Logits:
        logits: Logits = apart(
            decoders.expected_logits, model, self.args.dim, contexts, self.threads
        )
        return logits

    def prepare_model(self) -> None:
        if self.llama:
            apart(write_onnx, self.llama, self.model)
        self.expected = self.expect(self.model, self.checked)
        self.note("has its reference")

    def prepare_peer(self) -> None:
        if self.llama and self.args.llama_cpp:
            model = self.folder / "model.gguf"
            apart(write_gguf, self.llama, model)
            # Its first start can be slow, while the system reads its large libraries.
            once = Timing(self.timing.contexts[:1], tokens=1, rounds=1)
            decoders.time_llama_cpp(self.args.llama_cpp, model, once, self.args.timeout)

    def check_stand_in(self) -> None:
        contexts = sorted(set(self.args.context) - set(self.checked))
        if not self.llama or not contexts:
            return
        model, bundle = self.folder / "stand-in.onnx", self.folder / "stand-in.clonx"
        apart(write_onnx, replace(self.llama, layers=STAND_IN_LAYERS, words=1024), model)

        def run(plan: str | None) -> Any:
            return apart(decoders.clonx_logits, bundle, plan, self.folder / "caches", contexts)

        with ThreadPoolExecutor() as pool:
            expected = pool.submit(self.expect, model, contexts)
            self.compile(model, bundle)
            for plan, actual in zip(self.args.plan, pool.map(run, self.args.plan), strict=True):
                self.errors[plan] = largest_error(actual, expected.result())
        self.note("its stand-in has run")

    def record(self, engine: str, figures: Figures) -> None:
        self.figures[engine] = figures
        self.note(f"timed {engine}")

    def time_clonx(self) -> None:
        bundle, start = self.folder / "model.clonx", time.perf_counter()
        self.compile(self.model, bundle)
        compiling = time.perf_counter() - start
        for plan in self.args.plan:
            caches = self.folder / f"caches-{plan}"
            figures, logits = apart(
                decoders.time_clonx, bundle, plan, caches, self.checked, self.timing
            )
            error = max(self.errors[plan], largest_error(logits, self.expected))
            require_agreement(error, TOLERANCES[self.args.precision])
            self.record(
                f"clonx, {figures['plan']}", figures | {"compile": compiling, "error": error}
            )

    def time_peers(self) -> None:
        args, gguf = self.args, self.folder / "model.gguf"
        if self.llama and args.llama_cpp:
            self.record(
                "llama.cpp",
                decoders.time_llama_cpp(args.llama_cpp, gguf, self.timing, args.timeout),
            )
        if args.onnxruntime:
            work = self.model, args.dim, self.timing, usable_cores()
            self.record("ONNX Runtime", apart(decoders.time_onnxruntime, *work))


def table(headings: list[str], rows: list[list[str]]) -> str:
    rule = ["---", "---", *["---:"] * (len(headings) - 2)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [headings, rule, *rows])


def format_rates(subjects: list[Subject], contexts: list[int]) -> str:
    """In brackets, clonx's rate over the first peer's."""
    keys = [f"{phase} {context}" for phase in ("decode", "prefill") for context in sorted(contexts)]
    rows = []
    for subject in subjects:
        peer = next((each for each in subject.figures.values() if "plan" not in each), None)
        for engine, figures in subject.figures.items():
            cells = [f"{figures[key]:,.{1 if figures[key] < 100 else 0}f}" for key in keys]
            if peer and "plan" in figures:
                ratios = [f" ({figures[key] / peer[key]:.2f})" for key in keys]
                cells = [cell + ratio for cell, ratio in zip(cells, ratios, strict=True)]
            rows.append([subject.name, engine, *cells])
    return table(["model", "tokens a second", *keys], rows)


def format_costs(subjects: list[Subject]) -> str:
    headings = ["model", "plan", "error", "compile, s", "open, s", "first tokens, s"]
    headings += ["device memory, MB", "weights, MB", "cache, MB"]
    rows = []
    for subject in subjects:
        for figures in (each for each in subject.figures.values() if "plan" in each):
            times = [f"{figures[key]:.1f}" for key in ("compile", "open", "first tokens")]
            sizes = [f"{figures[key] / 1e6:,.0f}" for key in ("total", "weights", "state")]
            rows.append([subject.name, figures["plan"], f"{figures['error']:.1e}", *times, *sizes])
    return table(headings, rows)


def llama_bench(text: str) -> Path:
    for path in Path(text), Path(text, "llama-bench"), Path(text, "bin", "llama-bench"):
        if path.is_file():
            return path.absolute()
    raise argparse.ArgumentTypeError(f"{text} has no llama-bench; build that target of llama.cpp")


def dimension(text: str) -> tuple[str, int]:
    name, _, size = text.partition("=")
    return name, positive(size)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    choices = f"{', '.join(LLAMAS)}, an .onnx file or a builder's folder; default: 1b 8b"
    add("models", nargs="*", default=["1b", "8b"], metavar="MODEL", help=choices)
    add("--context", nargs="+", type=positive, default=[128, 4096], help="default: 128 4096")
    add("--tokens", type=positive, default=40, help="decoded after each prompt; default: 40")
    add("--rounds", type=positive, default=3, help="of which the median counts; default: 3")
    add("--precision", choices=TOLERANCES, default="fp16", help="default: fp16")
    add("--plan", nargs="+", default=["best"], help="plans to time; default: best")
    add("--llama-cpp", type=llama_bench, metavar="BUILD", help="time the Llamas in this build too")
    add("--onnxruntime", action="store_true", help="time ONNX Runtime on the CPU too")
    add("--dim", nargs="+", type=dimension, default=[], metavar="NAME=N", help="fixes a head size")
    add("--compile-options", type=shlex.split, default=[], help="passed to clonx compile")
    add("--json", type=Path, metavar="FILE", help="write every figure here")
    add("--clonx", type=Path, default=BUILD / "clonx", help="default: build/clonx")
    add("--device", help="the OpenCL device, as clonx takes it")
    add("--work", type=Path, help="for the models, about 20 GB; default: the temporary folder")
    add("--timeout", type=positive, default=600, help="seconds a command; default: 600")
    args = parser.parse_args()
    for name in args.models:
        if name not in LLAMAS and not Path(name).exists():
            parser.error(f"there is no model {name}; give {choices}")
        if name in LLAMAS and max(args.context) + args.tokens > POSITIONS:
            parser.error(f"{name} has only {POSITIONS} positions; lower --context")
    args.plan = [None if plan == "best" else plan for plan in args.plan]
    args.dim, args.start = dict(args.dim), time.monotonic()
    return args


def measure(subjects: list[Subject]) -> bool:
    """All that needs no quiet machine runs side by side. A failure costs only its own figures."""

    def attempt(subject: Subject, step: Callable[[Subject], None]) -> bool:
        try:
            step(subject)
        except Exception as error:
            subject.note(f"FAILED: {error if isinstance(error, StepError) else repr(error)}")
            return False
        return True

    steps = Subject.prepare_model, Subject.check_stand_in, Subject.prepare_peer
    with ThreadPoolExecutor(len(subjects) * len(steps)) as pool:
        started = [[pool.submit(attempt, each, step) for step in steps] for each in subjects]
    passed = True
    for subject, preparations in zip(subjects, started, strict=True):
        is_ready = all(each.result() for each in preparations)
        passed &= is_ready and attempt(subject, Subject.time_clonx)
        passed &= is_ready and attempt(subject, Subject.time_peers)
    return passed


def main() -> int:
    args = parse_arguments()
    if args.device:
        os.environ["CLONX_DEVICE"] = args.device
    with TemporaryDirectory(prefix="clonx-generate-", dir=args.work) as work:
        subjects = [Subject(name, args, Path(work, str(i))) for i, name in enumerate(args.models)]
        passed = measure(subjects)
    if args.json:
        write_file(args.json, json.dumps({each.name: each.figures for each in subjects}, indent=1))
    devices = {figures["device"] for each in subjects for figures in each.figures.values()}
    tables = format_rates(subjects, args.context), format_costs(subjects)
    print("; ".join(sorted(devices)), *tables, sep="\n\n")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
