"""Generates text greedily with the cache on the device, checks each token against ONNX Runtime's,
and gives tokens a second beside ONNX Runtime (CPU) or PyTorch (GPU)."""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from compare import (
    BUILD,
    Clonx,
    Inputs,
    StepError,
    add_common_options,
    open_reference,
    positive,
    usable_cores,
)
from export import Options, cached_export, load
from networks import NETWORKS, PRETRAINED, Network
from peers import GPU, configure, time_graph

DECODERS = {
    name: network for name, network in (PRETRAINED | NETWORKS).items() if network.cache_names
}
PROMPT = [504, 3575, 282, 4649, 314]
LONGEST = 2048


@dataclass(frozen=True)
class Text:
    tokens: list[int]
    milliseconds: list[float]

    @property
    def rate(self) -> float:
        """The first token's time is the prompt's."""
        return 1000 / statistics.median(self.milliseconds[1:])


def token_inputs(tokens: list[int], cached: int) -> Inputs:
    return {
        "input_ids": np.array([tokens[cached:]]),
        "attention_mask": np.ones((1, len(tokens)), np.int64),
        "position_ids": np.arange(cached, len(tokens))[None],
    }


def cache_shapes(network: Network, length: int) -> list[list[int]]:
    sizes = {"batch": 1, "past": length}
    shapes = [network.inputs[name] for name in network.cache_names]
    return [[sizes[dim] if isinstance(dim, str) else dim for dim in shape] for shape in shapes]


def generate(step: Callable[[Inputs, list[Any]], Any], cache: list[Any], count: int) -> Text:
    """`step` gives the logits, then the new cache."""
    tokens, cached, milliseconds = list(PROMPT), 0, []
    for _ in range(count):
        start = time.perf_counter()
        logits, *cache = step(token_inputs(tokens, cached), cache)
        cached = len(tokens)
        tokens.append(int(logits[0, -1].argmax()))
        milliseconds.append(1000 * (time.perf_counter() - start))
    return Text(tokens[len(PROMPT) :], milliseconds)


def with_onnxruntime(model: Path, network: Network, count: int) -> Text:
    session = open_reference(model, usable_cores())

    def step(inputs: Inputs, cache: list[Any]) -> Any:
        return session.run(None, inputs | dict(zip(network.cache_names, cache, strict=True)))

    return generate(step, [np.zeros(s, np.float32) for s in cache_shapes(network, 0)], count)


def with_clonx(model: Path, precision: str, args: argparse.Namespace) -> Text:
    options = ["--state", "present.*=past_key_values.*", "--precision", precision]
    options += ["--dim=batch=1", f"--dim=sequence=1:1:{LONGEST}", f"--dim=past=0:128:{LONGEST}"]
    with TemporaryDirectory(dir=args.work) as folder:
        bundle = Path(folder) / "model.clonx"
        Clonx(args.clonx, args.timeout).compile(model, bundle, options)
        command = [args.program, bundle, *map(str, [args.tokens, *PROMPT])]
        done = subprocess.run(command, capture_output=True, text=True, timeout=args.timeout)
    if done.returncode != 0:
        raise StepError(f"{args.program}: {done.stderr.strip()}")
    lines = [line.split() for line in done.stdout.splitlines()]
    return Text([int(token) for token, _ in lines], [float(taken) for _, taken in lines])


@torch.no_grad()
def pytorch_rates(module: Any, network: Network, precision: str, count: int) -> dict[str, float]:
    """The graph repeats one step of middle length and reads no token, which flatters PyTorch."""
    configure(precision, is_quiet=True)
    kind: Any = {"device": GPU, "dtype": torch.float16 if precision == "fp16" else torch.float32}
    module = module.to(**kind)

    def place(inputs: Inputs) -> list[torch.Tensor]:
        return [torch.from_numpy(value).to(GPU) for value in inputs.values()]

    empty = [torch.zeros(shape, **kind) for shape in cache_shapes(network, 0)]
    eager = generate(lambda inputs, cache: module(*place(inputs), *cache), empty, count)
    length = len(PROMPT) + count // 2
    tokens, _, positions = place(token_inputs([0] * (length + 1), length))
    inputs = [tokens, torch.zeros(1, 1, 1, length + 1, **kind), positions]
    inputs += [torch.zeros(shape, **kind) for shape in cache_shapes(network, length)]
    replay = time_graph(lambda *values: module(*values)[0], inputs, count, 5)[0]
    return {"PyTorch": eager.rate, "PyTorch, one step as a CUDA graph": 1000 / replay}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("model", nargs="?", choices=DECODERS, default=next(iter(DECODERS)))
    add("--tokens", type=positive, default=64, help="default: 64")
    add("--precision", nargs="+", choices=["fp32", "fp16"], default=["fp32"], help="default: fp32")
    example = BUILD / "examples" / "generate"
    add("--program", type=Path, default=example, help="default: build/examples/generate")
    add_common_options(parser, timeout=600)
    args = parser.parse_args()
    if not 2 <= args.tokens <= LONGEST - len(PROMPT):
        parser.error(f"--tokens takes 2 to {LONGEST - len(PROMPT)}")
    return args


def main() -> int:
    """Only fp32 must give the same tokens: rounding may settle a near tie the other way."""
    args = parse_arguments()
    network = DECODERS[args.model]
    card = torch.cuda.get_device_name() if torch.cuda.is_available() else None
    os.environ["CLONX_DEVICE"] = args.device or card or os.environ.get("CLONX_DEVICE", "")
    model = cached_export(args.model, args.work, Options(None, args.exporter))
    expected = with_onnxruntime(model, network, args.tokens)
    print(f"ONNX Runtime on {usable_cores()} cores: {expected.rate:.1f} tokens/s", flush=True)
    passed = True
    for precision in args.precision:
        text = with_clonx(model, precision, args)
        same = len(os.path.commonprefix([text.tokens, expected.tokens]))
        passed &= same == args.tokens or precision != "fp32"
        print(
            f"clonx, {precision}: {text.rate:.1f} tokens/s; the slowest after the first took "
            f"{max(text.milliseconds[1:]):.1f} ms; the first {same} of {args.tokens} agree",
            flush=True,
        )
    module = load(args.model)[0] if card else None
    for precision in sorted(args.precision, reverse=True) if card else []:
        for name, rate in pytorch_rates(module, network, precision, args.tokens).items():
            print(f"{name}, {precision}, on {card}: {rate:.1f} tokens/s", flush=True)
    return 0 if passed else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (StepError, OSError, subprocess.TimeoutExpired) as error:
        sys.exit(str(error))
