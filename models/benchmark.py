"""Checks clonx against ONNX Runtime, then times it beside PyTorch (GPU) or ONNX Runtime (CPU)."""

import argparse
import json
import shlex
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from compare import (
    Clonx,
    StepError,
    add_common_options,
    positive,
    relative_error,
    require_agreement,
    usable_cores,
)
from worker import Worker

DEFAULT_ROWS = ["resnet50:1", "resnet50:32", "mobilenet_v2:1", "minilm:1", "matmul:4096"]
GPU_RUNS = 100
CPU_RUNS = 10
PROFILE_RUNS = 5


@dataclass
class Result:
    model: str
    size: int  # the batch, or the side of matmul's square matrices
    error: float | None = None
    compile_seconds: float | None = None
    clonx: dict[str, Any] | None = None
    peer: dict[str, Any] | None = None
    profile: dict[str, Any] | None = None
    failures: list[str] = field(default_factory=list)

    @property
    def label(self) -> str:
        return f"{self.model}:{self.size}"


class Row:
    def __init__(self, model: str, size: int, args: argparse.Namespace) -> None:
        self.args = args
        self.result = Result(model, size)
        self.folder: Path = args.work / f"{model}-{size}"
        self.bundle = self.folder / "model.clonx"
        self.clonx = Clonx(args.clonx, args.timeout, args.device, args.plan)
        self.card: str | None = None  # None when the peer is ONNX Runtime
        self.worker: Worker | None = None
        self.peer_ready = False
        self.clonx_agrees = False

    def report(self, message: str) -> None:
        elapsed = time.monotonic() - self.args.start
        sys.stderr.write(f"[{elapsed:5.1f} s] {self.result.label}: {message}\n")

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        """Records a failure of any kind and goes on, so that no other figure is lost with it."""
        try:
            yield
        except Exception as error:
            cause = str(error) if isinstance(error, StepError) else repr(error)
            self.result.failures.append(f"{name}: {cause}")
            self.report(f"FAILED {name}: {cause}")
        else:
            self.report(name)

    def prepare(self) -> None:
        """All that needs no quiet machine. Running the bundle also fills the program cache."""
        threads = max(1, usable_cores() // len(self.args.rows))
        with self.step("export"):
            self.folder.mkdir(parents=True, exist_ok=True)
            self.worker = Worker(self.args.timeout, self.result.model, self.result.size, threads)
            self.choose_peer(self.worker)
            self.model, self.inputs = self.worker.call(
                "prepare", self.args.work, self.folder, self.args.exporter
            )
            if self.card:
                self.worker.call("build_module")
            self.peer_ready = True
        if not self.peer_ready:
            return
        with self.step("check"):
            self.clonx.compile(self.model, self.bundle, self.args.compile_options)
            output = self.clonx.run(self.bundle, self.inputs)
            self.result.error = relative_error(output, np.load(self.folder / "expected.npy"))
            require_agreement(self.result.error)
            self.clonx_agrees = True

    def choose_peer(self, worker: Worker) -> None:
        if self.args.peer != "onnxruntime":
            self.card = worker.call("find_card")
        if self.args.peer == "pytorch" and not self.card:
            raise StepError("PyTorch sees no GPU; use --peer onnxruntime")
        self.clonx = replace(self.clonx, device=self.clonx.device or self.card)

    def measure(self) -> None:
        runs = self.args.runs or (GPU_RUNS if self.card else CPU_RUNS)
        warmup = max(2, runs // 4)
        if self.clonx_agrees:
            with self.step("time clonx"):
                self.time_clonx(runs, warmup)
        if self.worker and self.peer_ready:
            with self.step("time the peer"):
                method = "time_pytorch" if self.card else "time_onnxruntime"
                self.result.peer = peer = self.worker.call(method, runs, warmup)
                require_agreement(peer.get("error", 0.0))
        self.close()
        if self.result.clonx and self.args.profile:
            with self.step("profile"):
                options = ["--profile", "--runs", str(PROFILE_RUNS), "--warmup", str(warmup)]
                self.result.profile = self.clonx.bench(self.bundle, [*self.inputs, *options])
        if self.clonx_agrees:
            with self.step("time the compiler"):
                start = time.perf_counter()
                self.clonx.compile(self.model, self.bundle, self.args.compile_options)
                self.result.compile_seconds = time.perf_counter() - start

    def time_clonx(self, runs: int, warmup: int) -> None:
        counts = ["--runs", str(runs), "--warmup", str(warmup)]
        report = self.clonx.bench(self.bundle, [*self.inputs, *counts])
        if self.card and report["device"].strip() != self.card.strip():
            raise StepError(
                f"clonx ran on {report['device']} but PyTorch runs on {self.card}; "
                "change --device, or use --peer onnxruntime"
            )
        self.result.clonx = report

    def close(self) -> None:
        if self.worker:
            self.worker.stop()


def format_time(result: Result, side: dict[str, Any] | None) -> str:
    if side is None:
        return "failed"
    milliseconds = side["median_ms"]
    if result.model != "matmul":
        return f"{milliseconds:.3f}"
    return f"{milliseconds:.3f} ({2 * result.size**3 / milliseconds / 1e9:.3g} TFLOP/s)"


def format_row(result: Result) -> str:
    clonx, peer = result.clonx, result.peer
    cells = [
        result.label + (" (failed)" if result.failures else ""),
        format_time(result, clonx),
        format_time(result, peer),
        f"{clonx['median_ms'] / peer['median_ms']:.2f}" if clonx and peer else "",
        "" if result.error is None else f"{result.error:.1e}",
        str(clonx["launches"]) if clonx else "",
        "" if result.compile_seconds is None else f"{result.compile_seconds:.2f}",
    ]
    return f"| {' | '.join(cells)} |"


def format_table(results: list[Result]) -> str:
    ours = "- clonx: {device}, driver {driver}, plan {plan}, {precision}"
    theirs = "- peer: {device}, {name}"
    hardware = [ours.format_map(result.clonx) for result in results if result.clonx]
    hardware += [theirs.format_map(result.peer) for result in results if result.peer]
    lines = [
        "| model:batch | clonx, ms | peer, ms | ratio | error | launches | compile, s |",
        "| --- | ---: | ---: | ---: | ---: | ---: | ---: |",
        *map(format_row, results),
        "",
        *dict.fromkeys(hardware),
    ]
    return "\n".join(lines)


def write_json(path: Path, results: list[Result]) -> None:
    report = {"command": shlex.join(sys.argv), "rows": [asdict(result) for result in results]}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(report, indent=1) + "\n")


def row_name(text: str) -> tuple[str, int]:
    model, _, size = text.partition(":")
    return model, positive(size or ("4096" if model == "matmul" else "1"))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", type=row_name, metavar="MODEL[:BATCH]", help=" ".join(DEFAULT_ROWS))
    add("--peer", choices=["pytorch", "onnxruntime"], help="default: pytorch if it sees a GPU")
    add("--plan", help="force one of the bundle's plans")
    add("--runs", type=positive, help=f"default: {GPU_RUNS} on a GPU, {CPU_RUNS} on a CPU")
    add("--compile-options", type=shlex.split, default=[], help="passed to clonx compile")
    add("--json", type=Path, metavar="FILE", help="write every figure here, after each row")
    add("--profile", action="store_true", help="add each kernel's time to the JSON")
    add_common_options(parser, timeout=180)
    args = parser.parse_args()
    if args.profile and not args.json:
        parser.error("--profile needs --json")
    args.rows = list(dict.fromkeys(args.rows or map(row_name, DEFAULT_ROWS)))
    args.start = time.monotonic()
    return args


def main() -> int:
    args = parse_arguments()
    try:
        Clonx(args.clonx, args.timeout).call("devices")
    except StepError as error:
        sys.exit(str(error))
    rows = [Row(model, size, args) for model, size in args.rows]
    results = [row.result for row in rows]
    try:
        with ThreadPoolExecutor(usable_cores()) as pool:
            list(pool.map(Row.prepare, rows))
        for row in rows:
            row.measure()
            row.report(format_row(row.result))
            if args.json:
                write_json(args.json, results)
    finally:
        for row in rows:
            row.close()
    print(format_table(results))
    return 1 if any(result.failures for result in results) else 0


if __name__ == "__main__":
    sys.exit(main())
