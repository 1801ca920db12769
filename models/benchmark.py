"""Checks clonx against ONNX Runtime, then times it beside PyTorch (GPU) or ONNX Runtime (CPU)."""

import argparse
import json
import shlex
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from compare import (
    INT8_PRECISIONS,
    TOLERANCES,
    Clonx,
    Job,
    StepError,
    add_common_options,
    positive,
    relative_error,
    require_agreement,
    require_int8_accuracy,
    usable_cores,
)
from report import (
    BANDWIDTH_ROWS,
    Report,
    Result,
    format_chart,
    format_markdown,
    load_reports,
    write_file,
)
from worker import Worker

GROUPS = {
    "networks": "resnet50:1 resnet50:32 mobilenet_v2:1 efficientnet_b0:1 vit_b_16:1 bert_base:1 "
    "bert_base:32 minilm:1 gpt2:1",
    "others": "convnext_tiny swin_t densenet121 regnet_y_800mf shufflenet_v2_x1_0 "
    "mobilenet_v3_large resnext50_32x4d squeezenet1_1 efficientnet_v2_s unet whisper_encoder "
    "convnext_tiny:16 densenet121:16",
    "quantised": "resnet50:1 resnet50:32 bert_base:32",
    "small": "resnet50:1 mobilenet_v2:1 minilm:1",
    "operations": " ".join(["matmul", *BANDWIDTH_ROWS]),
}
DEFAULT_SIZES = {"matmul": 4096, **dict.fromkeys(BANDWIDTH_ROWS, 16384)}
PRECISIONS = (*TOLERANCES, *INT8_PRECISIONS)
GPU_RUNS = 100
CPU_RUNS = 10
PROFILE_RUNS = 5
# A peer with fewer digits is only checked for computing the same thing.
PEER_TOLERANCES = {**TOLERANCES, "tf32": 0.1, "fp16": 0.1}


@dataclass(frozen=True)
class Bundle:
    """One whose output is right."""

    path: Path
    job: Job
    error: float


class Row:
    def __init__(self, model: str, size: int, args: argparse.Namespace) -> None:
        self.args = args
        self.results = [Result(model, size, precision) for precision in args.precision]
        self.folder: Path = args.work / f"{model}-{size}"
        self.clonx = Clonx(args.clonx, args.timeout, args.device, args.plan)
        self.card: str | None = None  # None unless the peer is PyTorch
        self.threads = max(1, usable_cores() // len(args.rows))
        self.worker = Worker(args.timeout, model, size, self.threads)
        self.bundles: dict[tuple[str, str], Bundle] = {}  # by precision and side
        self.ready_peers: set[tuple[str, str]] = set()

    @contextmanager
    def step(self, name: str, result: Result | None = None) -> Iterator[None]:
        """Records a failure of any kind and goes on, so that no other figure is lost with it."""
        try:
            yield
        except Exception as error:
            name = f"FAILED {name}: {error if isinstance(error, StepError) else repr(error)}"
            for failed in [result] if result else self.results:
                failed.failures.append(name)
        label = f"{result.label} {result.precision}" if result else self.results[0].label
        sys.stderr.write(f"[{time.monotonic() - self.args.start:5.1f} s] {label}: {name}\n")

    def prepare(self) -> None:
        """All that needs no quiet machine. Running a bundle also fills the program cache."""
        jobs = []
        with self.step("export"):
            self.choose_peer()
            jobs = self.export()
        if not jobs:
            return
        with ThreadPoolExecutor(len(jobs) if self.card else self.threads) as pool:
            for result, job in jobs:
                pool.submit(self.check, result, "clonx", job)
            if self.args.dynamic and self.results[0].is_network:
                with self.step("export with dynamic sizes"):
                    model, ranges = self.worker.call(
                        "prepare_dynamic", self.args.work, self.args.exporter
                    )
                    for result, job in jobs:
                        if result.precision in TOLERANCES:
                            dynamic = Job(model, job.inputs, ranges)
                            pool.submit(self.check, result, "dynamic", dynamic)
            self.prepare_peers()

    def choose_peer(self) -> None:
        if self.args.peer in (None, "pytorch"):
            self.card = self.worker.call("find_card")
        if not self.card and (self.args.peer == "pytorch" or self.args.torch_compile):
            raise StepError(
                "PyTorch is not the peer, or sees no GPU; drop the option that needs it"
            )
        self.clonx = replace(self.clonx, device=self.clonx.device or self.card)

    def export(self) -> list[tuple[Result, Job]]:
        self.folder.mkdir(parents=True, exist_ok=True)
        job = self.worker.call("prepare", self.args.work, self.folder, self.args.exporter)
        jobs = []
        for result in self.results:
            if result.precision in INT8_PRECISIONS:
                with self.step("quantise", result):
                    model, error = self.worker.call("prepare_int8", result.precision)
                    result.sides["reference"] = {"error": error}
                    jobs.append((result, replace(job, model=model)))
            elif result.precision == "fp16" and not result.is_network:
                jobs.append((result, self.worker.call("prepare_halves", self.folder)))
            else:
                jobs.append((result, job))
        return jobs

    def check(self, result: Result, side: str, job: Job) -> None:
        with self.step(f"check {side}", result):
            path = self.folder / f"{side}-{result.precision}.clonx"
            precision = "fp32" if result.precision in INT8_PRECISIONS else result.precision
            options = ["--precision", precision, *job.options, *self.args.compile_options]
            patient = replace(self.clonx, timeout=self.args.timeout + (self.args.tune or 0))
            patient.compile(job.model, path, options)
            output = self.clonx.run(path, job.inputs)
            error = relative_error(output, np.load(self.folder / "expected.npy"))
            if result.precision in INT8_PRECISIONS:
                require_int8_accuracy(error, result.sides["reference"]["error"])
            else:
                require_agreement(error, TOLERANCES[result.precision])
            self.bundles[result.precision, side] = Bundle(path, job, error)

    def prepare_peers(self) -> None:
        if not self.card:
            if self.args.peer != "none":
                self.ready_peers = {(precision, "peer") for precision in self.args.precision}
            return
        floats = [precision for precision in self.args.precision if precision in TOLERANCES]
        with self.step("load PyTorch"):
            self.worker.call("place_modules", floats)
            for precision in floats:
                self.worker.call("warm_up", precision)
                self.ready_peers.add((precision, "peer"))
        for result in self.results:
            if result.precision in self.args.torch_compile and self.ready_peers:
                with self.step("torch.compile", result):
                    self.worker.call("compile", result.precision)
                    self.ready_peers.add((result.precision, "compiled"))

    def measure(self, result: Result) -> None:
        runs = self.args.runs or (GPU_RUNS if self.args.has_gpu else CPU_RUNS)
        counts = (runs, max(2, runs // 4))
        untuned = self.bundles.get((result.precision, "clonx"))
        if untuned and self.args.tune:
            self.check(result, "tuned", replace(untuned.job, options=[f"--tune={self.args.tune}"]))
        for side in ("clonx", "dynamic", "tuned"):
            if (result.precision, side) in self.bundles:
                with self.step(f"time {side}", result):
                    self.time_bundle(result, side, *counts)
        for side in ("peer", "compiled"):
            if (result.precision, side) in self.ready_peers:
                with self.step(f"time {side}", result):
                    self.time_peer(result, side, *counts)
        if untuned and self.args.profile:
            with self.step("profile", result):
                options = ["--profile", "--runs", str(PROFILE_RUNS), "--warmup", "2"]
                result.profile = self.clonx.bench(untuned.path, [*untuned.job.inputs, *options])

    def time_bundle(self, result: Result, side: str, runs: int, warmup: int) -> None:
        bundle = self.bundles[result.precision, side]
        counts = ["--runs", str(runs), "--warmup", str(warmup)]
        report = self.clonx.bench(bundle.path, [*bundle.job.inputs, *counts])
        if self.card and report["device"].strip() != self.card.strip():
            raise StepError(
                f"clonx ran on {report['device']} but PyTorch runs on {self.card}; "
                "change --device, or use --peer onnxruntime"
            )
        result.sides[side] = {**report, "error": bundle.error}

    def time_peer(self, result: Result, side: str, *counts: int) -> None:
        if self.card:
            report = self.worker.call("time_pytorch", result.precision, side == "compiled", *counts)
            require_agreement(report["error"], PEER_TOLERANCES[result.precision])
        else:
            report = self.worker.call("time_onnxruntime", result.precision, *counts)
        if self.card or result.is_network or result.precision != "fp16":  # else other inputs
            result.sides[side] = report
        if side == "peer" and result.model in BANDWIDTH_ROWS:
            milliseconds = self.worker.call("time_copy", result.precision, *counts)
            result.sides["copy"] = {"median_ms": milliseconds}
        ours, theirs = result.figure("clonx", "error"), result.figure("peer", "error")
        if side == "peer" and result.precision == "fp16" and ours and theirs and ours > 2 * theirs:
            raise StepError(f"clonx's error, {ours:.1e}, is over twice PyTorch's, {theirs:.1e}")


def row_names(text: str) -> list[tuple[str, int]]:
    names = [word.partition(":") for word in GROUPS.get(text, text).split()]
    return [(name, positive(size or str(DEFAULT_SIZES.get(name, 1)))) for name, _, size in names]


def precisions(text: str) -> list[str]:
    names = list(dict.fromkeys(text.split(",")))
    if not set(names) <= set(PRECISIONS):
        raise argparse.ArgumentTypeError(f"expected some of {','.join(PRECISIONS)}, not {text}")
    return names


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    groups = f"or one of {', '.join(GROUPS)}; default: networks with a GPU, else small"
    add("rows", nargs="*", type=row_names, metavar="MODEL[:BATCH]", help=groups)
    some: dict[str, Any] = {"type": precisions, "metavar": "LIST"}
    add("--precision", **some, default=["fp32"], help=f"of {','.join(PRECISIONS)}; default: fp32")
    add("--peer", choices=["pytorch", "onnxruntime", "none"], help="default: pytorch on a GPU")
    add("--torch-compile", **some, default=[], help="also time that, at these precisions")
    add("--dynamic", action="store_true", help="also time a bundle with dynamic batch and length")
    add("--tune", type=positive, metavar="SECONDS", help="also time a bundle tuned for so long")
    add("--plan", help="force one of the bundle's plans")
    add("--runs", type=positive, help=f"default: {GPU_RUNS} on a GPU, {CPU_RUNS} on a CPU")
    add("--compile-options", type=shlex.split, default=[], help="passed to clonx compile")
    add("--json", type=Path, metavar="FILE", help="write every figure here, after each row")
    add("--profile", action="store_true", help="add each kernel's time to the JSON")
    add("--markdown", type=Path, metavar="FILE", help="write the tables here too")
    add("--chart", type=Path, metavar="FILE", help="write an SVG chart of the networks' ratios")
    add("--load", type=Path, nargs="+", metavar="JSON", help="report these; measure nothing")
    add_common_options(parser, timeout=300)
    args = parser.parse_args()
    if args.profile and not args.json:
        parser.error("--profile needs --json")
    if not set(args.torch_compile) <= set(args.precision) & set(TOLERANCES):
        parser.error("--torch-compile takes only float precisions that --precision lists")
    if args.load and args.rows:
        parser.error("--load measures nothing, so it takes no rows")
    args.start = time.monotonic()
    return args


def has_gpu(args: argparse.Namespace) -> bool:
    devices = json.loads(Clonx(args.clonx, args.timeout).call("devices", "--json"))
    return any(device["kind"] == "gpu" for device in devices)


def run_rows(args: argparse.Namespace) -> Report:
    args.has_gpu = has_gpu(args)
    named = args.rows or [row_names("networks" if args.has_gpu else "small")]
    args.rows = list(dict.fromkeys(name for names in named for name in names))
    rows = [Row(model, size, args) for model, size in args.rows]
    report = Report([shlex.join(sys.argv)], [result for row in rows for result in row.results])
    try:
        with ThreadPoolExecutor(usable_cores()) as pool:
            list(pool.map(Row.prepare, rows))
        for row in rows:
            for result in row.results:
                row.measure(result)
                times = [
                    f"{side} {ms:.3f} ms" for side in result.sides if (ms := result.figure(side))
                ]
                print(f"{result.label} {result.precision}: {', '.join(times)}", file=sys.stderr)
                if args.json:
                    report.save(args.json)
            row.worker.stop()
    finally:
        for row in rows:
            row.worker.stop()
    return report


def main() -> int:
    args = parse_arguments()
    try:
        report = load_reports(args.load) if args.load else run_rows(args)
    except (StepError, OSError) as error:
        sys.exit(str(error))
    if args.markdown:
        write_file(args.markdown, format_markdown(report))
    if args.chart:
        write_file(args.chart, format_chart(report))
    print(format_markdown(report))
    return 1 if any(result.failures for result in report.results) else 0


if __name__ == "__main__":
    sys.exit(main())
