"""One benchmark row's model, its reference output, and its time in PyTorch or ONNX Runtime."""

import copy
import os
import platform
import shutil
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from compare import Array, Job, StepError, open_reference, relative_error, save_inputs, usable_cores
from export import Options, cached_export
from networks import MAX_TOKENS, NETWORKS, TOKENS, Network, build, make_inputs
from operations import OPERATIONS, SingleOperation
from quantise import to_int8, write_qdq

GPU = "cuda"
LARGEST_BATCH = 32

Tensors = dict[str, torch.Tensor]


def median_ms(run: Callable[[], object], runs: int, warmup: int) -> float:
    for _ in range(warmup):
        run()
    seconds = []
    for _ in range(runs):
        start = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - start)
    return 1000 * statistics.median(seconds)


def processor_name() -> str:
    info = Path("/proc/cpuinfo")
    for line in info.read_text().splitlines() if info.exists() else []:
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


def with_expanded_mask(network: Network, inputs: Tensors) -> Tensors:
    """Transformers' own expansion of a mask involves the host, which a CUDA graph cannot record."""
    if not network.reads_text:
        return inputs
    batch, tokens = inputs["attention_mask"].shape
    visible = inputs["attention_mask"].bool()[:, None, None, :].expand(batch, 1, tokens, tokens)
    if network.causal:
        visible = visible.tril()
    mask = torch.zeros(visible.shape).masked_fill(~visible, torch.finfo(torch.float16).min)
    return {**inputs, "attention_mask": mask}


def capture(model: Any, inputs: list[torch.Tensor]) -> tuple[Any, torch.Tensor]:
    """A CUDA graph of one call, and the tensor that its replays fill."""
    # cuDNN searches for algorithms in the first calls, which must precede the capture.
    stream: Any = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            model(*inputs)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        output = model(*inputs)
    return graph, output


def time_graph(
    model: Any, inputs: list[torch.Tensor], runs: int, warmup: int
) -> tuple[float, Array]:
    graph, output = capture(model, inputs)

    def replay() -> None:
        graph.replay()
        torch.cuda.synchronize()

    return median_ms(replay, runs, warmup), output.float().cpu().numpy()


def configure(precision: str, is_quiet: bool) -> None:
    """cuDNN remembers its first choice of algorithm, apart for each setting of `deterministic`.
    So what it chooses while other rows use the GPU is not what is timed."""
    torch.backends.cudnn.benchmark = is_quiet
    torch.backends.cudnn.deterministic = not is_quiet
    torch.backends.cudnn.allow_tf32 = precision == "tf32"
    torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"


class Peer:
    """Lives in a process of its own, so that a crash or a spoilt CUDA context costs one row."""

    def __init__(self, name: str, size: int, threads: int) -> None:
        if name not in OPERATIONS and name not in NETWORKS:
            raise StepError(f"no model '{name}'; choose from {', '.join([*OPERATIONS, *NETWORKS])}")
        torch.set_num_threads(threads)
        self.name = name
        self.size = size
        self.threads = threads
        self.network = NETWORKS.get(name)
        if self.network:
            self.inputs = make_inputs(self.network, size)
        else:
            self.operation = SingleOperation(name, size)
            self.inputs = self.operation.make_inputs()
        self.feed = {key: value.numpy() for key, value in self.inputs.items()}
        self.placed: dict[str, tuple[Any, list[torch.Tensor]]] = {}  # by precision
        self.compiled: dict[str, Any] = {}
        self.quantised: dict[str, Path] = {}

    def find_card(self) -> str | None:
        if not torch.cuda.is_available():
            return None
        if torch.cuda.device_count() > 1:
            raise StepError("several GPUs are visible; choose one with CUDA_VISIBLE_DEVICES")
        return torch.cuda.get_device_name()

    def prepare(self, work: Path, folder: Path, exporter: str) -> Job:
        """Also writes expected.npy in `folder`."""
        if self.network:
            self.path = cached_export(self.name, work, Options(self.size, exporter))
        else:
            self.path = folder / "model.onnx"
            self.operation.write(self.path, np.float32)
        self.expected: Array = open_reference(self.path, self.threads).run(None, self.feed)[0]
        np.save(folder / "expected.npy", self.expected)
        return Job(self.path, save_inputs(self.feed, folder))

    def prepare_halves(self, folder: Path) -> Job:
        """A single operation with float16 inputs and outputs."""
        folder = folder / "float16"
        folder.mkdir(exist_ok=True)
        self.operation.write(folder / "model.onnx", np.float16)
        feed = {key: value.astype(np.float16) for key, value in self.feed.items()}
        return Job(folder / "model.onnx", save_inputs(feed, folder))

    def prepare_int8(self, precision: str) -> tuple[Path, float]:
        """The quantised model, which is kept beside the export, and ONNX Runtime's error on it."""
        if not self.network:
            raise StepError(f"{precision} is only for networks")
        path = self.quantised[precision] = self.path.with_suffix(f".{precision}.onnx")
        if not path.exists():
            unfinished = path.with_name(f"unfinished-{os.getpid()}-{path.name}")
            if precision == "int8":
                write_qdq(self.path, unfinished, self.feed)
            else:
                to_int8(shutil.copyfile(self.path, unfinished))
            unfinished.replace(path)
        output = open_reference(path, self.threads, never_saturates=True).run(None, self.feed)[0]
        return path, relative_error(output, self.expected)

    def prepare_dynamic(self, work: Path, exporter: str) -> tuple[Path, list[str]]:
        """The export with named dimensions, and the options that give their ranges."""
        ranges = {
            "batch": f"1:{self.size}:{max(self.size, LARGEST_BATCH)}",
            "sequence": f"1:{TOKENS}:{MAX_TOKENS}",
        }
        named = {dim for dims in NETWORKS[self.name].inputs.values() for dim in dims}
        options = [f"--dim={name}={sizes}" for name, sizes in ranges.items() if name in named]
        return cached_export(self.name, work, Options(None, exporter)), options

    def place_modules(self, precisions: list[str]) -> None:
        """Puts a copy on the GPU for each precision. Matrix units want channels last."""
        module = build(self.network) if self.network else self.operation
        inputs = with_expanded_mask(self.network, self.inputs) if self.network else self.inputs
        for precision in precisions:
            dtype = torch.float16 if precision == "fp16" else torch.float32
            placed: Any = copy.deepcopy(module).to(GPU, dtype)
            tensors = {
                key: value.to(GPU, dtype if value.is_floating_point() else value.dtype)
                for key, value in inputs.items()
            }
            if precision != "fp32" and "image" in tensors:
                placed = placed.to(memory_format=torch.channels_last)
                tensors["image"] = tensors["image"].contiguous(memory_format=torch.channels_last)
            self.placed[precision] = placed, list(tensors.values())

    @torch.no_grad()
    def warm_up(self, precision: str) -> None:
        """Loads the libraries' kernels, which takes seconds."""
        configure(precision, is_quiet=False)
        module, inputs = self.placed[precision]
        module(*inputs)
        torch.cuda.synchronize()

    @torch.no_grad()
    def compile(self, precision: str) -> None:
        from torch._inductor import config

        config.freezing = True
        config.compile_threads = 1
        configure(precision, is_quiet=False)
        module, inputs = self.placed[precision]
        # Freezing may change the weights' layout, and the other peer must not see that.
        self.compiled[precision] = torch.compile(copy.deepcopy(module), dynamic=False)
        self.compiled[precision](*inputs)
        torch.cuda.synchronize()

    @torch.no_grad()
    def time_pytorch(
        self, precision: str, is_compiled: bool, runs: int, warmup: int
    ) -> dict[str, Any]:
        configure(precision, is_quiet=True)
        module, inputs = self.placed[precision]
        model = self.compiled[precision] if is_compiled else module
        milliseconds, output = time_graph(model, inputs, runs, warmup)
        cudnn: Any = torch.backends.cudnn
        style = "torch.compile with freezing, as a CUDA graph" if is_compiled else "CUDA graph"
        return {
            "name": f"PyTorch {torch.__version__}, cuDNN {cudnn.version()}, {style}",
            "device": torch.cuda.get_device_name(),
            "median_ms": milliseconds,
            "error": relative_error(output, self.expected),
        }

    def time_copy(self, precision: str, runs: int, warmup: int) -> float:
        """Of the first input, on the GPU if the row is there."""
        if self.placed:
            return time_graph(torch.clone, self.placed[precision][1][:1], runs, warmup)[0]
        torch.set_num_threads(usable_cores())
        source = self.inputs["a"].to(torch.float16 if precision == "fp16" else torch.float32)
        target = torch.empty_like(source)
        return median_ms(lambda: target.copy_(source), runs, warmup)

    def time_onnxruntime(self, precision: str, runs: int, warmup: int) -> dict[str, Any]:
        session = open_reference(self.quantised.get(precision, self.path), usable_cores())
        kind = precision if precision in self.quantised else "fp32"
        return {
            "name": f"ONNX Runtime {onnxruntime.__version__}, {kind}",
            "device": f"{processor_name()}, {usable_cores()} threads",
            "median_ms": median_ms(lambda: session.run(None, self.feed), runs, warmup),
        }
