"""Runs a language model with clonx, ONNX Runtime or llama.cpp, for generate.py."""

import importlib
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import onnx
import onnxruntime
from compare import BUILD, Array, Inputs, StepError, open_reference, relative_error, usable_cores
from start import CACHES

PAST, PRESENT = "past_key_values.", "present."
CHECKED_STEPS = 3
WARM_ROUNDS = 2  # of llama-bench
WORDS = 251  # that the prompts use, so that any vocabulary has them

Figures = dict[str, Any]
Logits = dict[int, list[Array]]  # by context: those after the prompt, and after each further token


@dataclass(frozen=True)
class Timing:
    contexts: Sequence[int]
    tokens: int
    rounds: int


class Engine(Protocol):
    names: list[str]  # of its inputs

    def reset(self) -> None: ...

    def run(self, inputs: Inputs) -> Array: ...


class OnClonx:
    """The cache stays on the device."""

    def __init__(self, bundle: Path, plan: str | None) -> None:
        self.session = sys.modules["clonx"].InferenceSession(bundle, plan=plan)
        self.names = [port.name for port in self.session.get_inputs()]

    def reset(self) -> None:
        self.session.reset()

    def run(self, inputs: Inputs) -> Array:
        return np.asarray(self.session.run(["logits"], inputs)[0])


class OnOnnxRuntime:
    def __init__(self, session: Any, dims: dict[str, int]) -> None:
        self.session = session
        self.names = [port.name for port in session.get_inputs()]
        self.empty = {
            port.name: np.zeros(
                [1, port.shape[1], 0, dims.get(port.shape[3], port.shape[3])],
                np.float16 if "float16" in port.type else np.float32,
            )
            for port in session.get_inputs()
            if port.name.startswith(PAST)
        }
        self.outputs = ["logits", *(name.replace(PAST, PRESENT) for name in self.empty)]
        self.cache = self.empty

    def reset(self) -> None:
        self.cache = self.empty

    def run(self, inputs: Inputs) -> Array:
        logits, *present = self.session.run(self.outputs, inputs | self.cache)
        self.cache = dict(zip(self.empty, present, strict=True))
        return np.asarray(logits)


def feed(engine: Engine, first: int, count: int) -> Array:
    """Runs that stretch of a fixed text. Returns the logits of its last token."""
    positions = np.arange(first, first + count)[None]
    inputs = {
        "input_ids": positions * (positions + 7) % WORDS,
        "attention_mask": np.ones((1, first + count), np.int64),
        "position_ids": positions,
    }
    logits = engine.run({name: value for name, value in inputs.items() if name in engine.names})
    return np.asarray(logits[0, -1])


def read_logits(engine: Engine, context: int) -> list[Array]:
    engine.reset()
    logits = [feed(engine, 0, context)]
    return logits + [feed(engine, context + step, 1) for step in range(CHECKED_STEPS)]


def time_engine(engine: Engine, timing: Timing) -> Figures:
    """Tokens a second. The first round is not timed."""
    figures = {}
    for context in timing.contexts:
        prompts, texts = [], []
        for _ in range(timing.rounds + 1):
            engine.reset()
            start = time.perf_counter()
            feed(engine, 0, context)
            prompts.append(time.perf_counter() - start)
            for step in range(timing.tokens):
                feed(engine, context + step, 1)
            texts.append(time.perf_counter() - start - prompts[-1])
        figures[f"prefill {context}"] = context / statistics.median(prompts[1:])
        figures[f"decode {context}"] = timing.tokens / statistics.median(texts[1:])
    return figures


def expected_logits(model: Path, dims: dict[str, int], contexts: list[int], threads: int) -> Logits:
    """An accuracy_level would let ONNX Runtime round the activations to bytes."""
    proto = onnx.load(model, load_external_data=False)
    for attribute in (each for node in proto.graph.node for each in node.attribute):
        if attribute.name == "accuracy_level":
            attribute.i = 0
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    folder = "session.model_external_initializers_file_folder_path"
    options.add_session_config_entry(folder, str(model.resolve().parent))
    session = onnxruntime.InferenceSession(
        proto.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    engine = OnOnnxRuntime(session, dims)
    return {context: read_logits(engine, context) for context in contexts}


def largest_error(actual: Logits, expected: Logits) -> float:
    pairs = (zip(actual[context], expected[context], strict=True) for context in expected)
    return max(relative_error(ours, theirs) for steps in pairs for ours, theirs in steps)


def load_clonx(caches: Path) -> None:
    """Call this in a new process. It takes the checkout's package unless another is found."""
    os.environ.update({name: str(caches / name.lower()) for name in CACHES})
    sys.path.append(str(BUILD.parent / "python"))
    importlib.import_module("clonx")


def clonx_logits(bundle: Path, plan: str | None, caches: Path, contexts: list[int]) -> Logits:
    load_clonx(caches)
    engine = OnClonx(bundle, plan)
    return {context: read_logits(engine, context) for context in contexts}


def time_clonx(
    bundle: Path, plan: str | None, caches: Path, checked: list[int], timing: Timing
) -> tuple[Figures, Logits]:
    load_clonx(caches)
    start = time.perf_counter()
    engine = OnClonx(bundle, plan)
    figures: Figures = {"open": time.perf_counter() - start}
    read_logits(engine, timing.contexts[0])
    figures["first tokens"] = time.perf_counter() - start
    logits = {context: read_logits(engine, context) for context in checked}
    figures |= time_engine(engine, timing) | engine.session.get_device_memory()
    return figures | engine.session.get_provider_options()["OpenCLExecutionProvider"], logits


def time_onnxruntime(model: Path, dims: dict[str, int], timing: Timing, threads: int) -> Figures:
    engine = OnOnnxRuntime(open_reference(model, threads), dims)
    return time_engine(engine, timing) | {"device": f"{threads} CPU cores"}


def time_llama_cpp(program: Path, model: Path, timing: Timing, timeout: int) -> Figures:
    """It gets its best settings: batches that read a long prompt faster than its default ones, and
    the faster of two numbers of threads. Its first rounds, which record CUDA graphs, do not count.
    """
    command = [str(program), "-m", str(model), "-b", "4096", "-ub", "2048", "-o", "json"]
    command += ["-r", str(WARM_ROUNDS + timing.rounds), "-t", f"2,{usable_cores()}"]
    contexts = ",".join(map(str, timing.contexts))
    figures: Figures = {}
    for test in ["-p", contexts, "-n", "0"], ["-p", "0", "-n", str(timing.tokens), "-d", contexts]:
        done = subprocess.run(command + test, capture_output=True, text=True, timeout=timeout)
        if done.returncode != 0:
            raise StepError(f"{program} ended with status {done.returncode}: {done.stderr[-500:]}")
        for row in json.loads(done.stdout):
            name = f"decode {row['n_depth']}" if row["n_gen"] else f"prefill {row['n_prompt']}"
            rate = statistics.median(row["samples_ts"][WARM_ROUNDS:])
            figures[name] = max(rate, figures.get(name, 0))
            figures["device"] = row["gpu_info"] or row["cpu_info"]
    return figures
