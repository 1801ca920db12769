"""One benchmark row's model, its reference output, and its time in PyTorch or ONNX Runtime."""

import platform
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from compare import Array, StepError, open_reference, relative_error, save_inputs, usable_cores
from export import Options, cached_export
from networks import NETWORKS, Network, build, make_inputs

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


def write_matmul(path: Path, size: int) -> None:
    a, b, c = (
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [size, size])
        for name in "abc"
    )
    node = onnx.helper.make_node("MatMul", ["a", "b"], ["c"])
    graph = onnx.helper.make_graph([node], "matmul", [a, b], [c])
    opsets = [onnx.helper.make_opsetid("", 17)]
    onnx.save(onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8), path)


def with_expanded_mask(network: Network, inputs: Tensors) -> Tensors:
    """Transformers' own expansion of a mask involves the host, which a CUDA graph cannot record."""
    if not network.reads_text:
        return inputs
    batch, tokens = inputs["attention_mask"].shape
    visible = inputs["attention_mask"].bool()[:, None, None, :].expand(batch, 1, tokens, tokens)
    if network.causal:
        visible = visible.tril()
    mask = torch.zeros(visible.shape).masked_fill(~visible, torch.finfo(torch.float32).min)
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


class Peer:
    """Lives in a process of its own, so that a crash or a spoilt CUDA context costs one row."""

    def __init__(self, name: str, size: int, threads: int) -> None:
        if name != "matmul" and name not in NETWORKS:
            raise StepError(f"no model '{name}'; choose from matmul, {', '.join(NETWORKS)}")
        torch.set_num_threads(threads)
        self.name = name
        self.size = size
        self.threads = threads
        if name == "matmul":
            generator = torch.Generator().manual_seed(1)
            self.inputs = {key: torch.randn(size, size, generator=generator) for key in "ab"}
        else:
            self.inputs = make_inputs(NETWORKS[name], size)
        self.feed = {key: value.numpy() for key, value in self.inputs.items()}

    def find_card(self) -> str | None:
        if not torch.cuda.is_available():
            return None
        if torch.cuda.device_count() > 1:
            raise StepError("several GPUs are visible; choose one with CUDA_VISIBLE_DEVICES")
        return torch.cuda.get_device_name()

    def prepare(self, work: Path, folder: Path, exporter: str) -> tuple[Path, list[str]]:
        """Writes expected.npy in `folder`; returns the ONNX file and clonx's input arguments."""
        if self.name == "matmul":
            self.path = folder / "matmul.onnx"
            write_matmul(self.path, self.size)
        else:
            self.path = cached_export(self.name, work, Options(self.size, exporter))
        self.expected: Array = open_reference(self.path, self.threads).run(None, self.feed)[0]
        np.save(folder / "expected.npy", self.expected)
        return self.path, save_inputs(self.feed, folder)

    def build_module(self) -> None:
        """The part of PyTorch's preparation that leaves the GPU alone."""
        self.module: Any = torch.matmul
        if self.name != "matmul":
            self.module = build(NETWORKS[self.name])
            self.inputs = with_expanded_mask(NETWORKS[self.name], self.inputs)

    @torch.no_grad()
    def time_pytorch(self, runs: int, warmup: int) -> dict[str, Any]:
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cuda.matmul.allow_tf32 = False
        if isinstance(self.module, torch.nn.Module):
            self.module.cuda()
        inputs = [value.cuda() for value in self.inputs.values()]
        graph, output = capture(self.module, inputs)

        def replay() -> None:
            graph.replay()
            torch.cuda.synchronize()

        milliseconds = median_ms(replay, runs, warmup)
        cudnn: Any = torch.backends.cudnn
        return {
            "name": f"PyTorch {torch.__version__}, cuDNN {cudnn.version()}, fp32 CUDA graph",
            "device": torch.cuda.get_device_name(),
            "median_ms": milliseconds,
            "error": relative_error(output.cpu().numpy(), self.expected),
        }

    def time_onnxruntime(self, runs: int, warmup: int) -> dict[str, Any]:
        session = open_reference(self.path, usable_cores())
        return {
            "name": f"ONNX Runtime {onnxruntime.__version__}",
            "device": f"{processor_name()}, {usable_cores()} threads",
            "median_ms": median_ms(lambda: session.run(None, self.feed), runs, warmup),
        }
