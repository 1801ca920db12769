"""Times a first result from an .onnx file, with empty and with full caches, beside ONNX Runtime.

    python models/start.py det.onnx=image.npy piper.onnx=feed.npz

Each measurement is a new process. The clock starts once NumPy is imported and the inputs are read,
and stops when the first run returns. Importing the engine is shown apart as well.
"""

import argparse
import importlib
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

ENGINES = "onnxruntime", "clonx", "provider"
# Those of clonx, PoCL, NVIDIA's driver, Mesa and Intel's driver.
CACHES = (
    "CLONX_CACHE_DIR",
    "POCL_CACHE_DIR",
    "CUDA_CACHE_PATH",
    "MESA_SHADER_CACHE_DIR",
    "NEO_CACHE_DIR",
)
STEPS = "import", "open", "run"

Times = dict[str, float]


def read_clocks() -> tuple[float, float]:
    """Seconds of CPU and on the wall. PoCL starts a linker for each kernel, so children count."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime, time.perf_counter()


def import_engine(engine: str) -> Any:
    if engine == "provider":
        importlib.import_module("clonx.onnxruntime").install()
    return importlib.import_module("clonx" if engine == "clonx" else "onnxruntime")


def measure_here(engine: str, model: str, inputs: str) -> Times:
    loaded = np.load(inputs)
    arrays = loaded if isinstance(loaded, np.ndarray) else dict(loaded)
    clocks = [read_clocks()]
    module = import_engine(engine)
    clocks.append(read_clocks())
    session = module.InferenceSession(model, providers=["CPUExecutionProvider"])
    clocks.append(read_clocks())
    session.run(
        None, arrays if isinstance(arrays, dict) else {session.get_inputs()[0].name: arrays}
    )
    clocks.append(read_clocks())
    times = {step: clocks[i + 1][0] - clocks[i][0] for i, step in enumerate(STEPS)}
    return times | {"cpu": clocks[-1][0] - clocks[0][0], "wall": clocks[-1][1] - clocks[0][1]}


def measure(engine: str, subject: str, caches: Path, bytecode: Path) -> Times:
    """Python keeps its bytecode, as it does for an installed package."""
    environment = os.environ | {name: str(caches / name.lower()) for name in CACHES}
    environment |= {"PYTHONPYCACHEPREFIX": str(bytecode), "PYTHONDONTWRITEBYTECODE": ""}
    package = Path(__file__).resolve().parents[1] / "python"
    environment.setdefault("PYTHONPATH", str(package))
    command = [sys.executable, __file__, "--here", engine, subject]
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
    times: Times = json.loads(done.stdout.splitlines()[-1])
    return times


def show(name: str, engine: str, start: str, times: Times) -> None:
    columns = "".join(f"{times[key]:9.3f}" for key in ("wall", "cpu", *STEPS))
    print(f"{name[:28]:<30}{engine:<13}{start:<6}{columns}", flush=True)


def compare(subject: str, arguments: argparse.Namespace, scratch: Path) -> dict[str, Times]:
    """Returns each engine's warm times. The engines take turns, so that a load affects all."""
    name, bytecode = Path(subject.rpartition("=")[0]).stem, scratch / "bytecode"
    engines = ["onnxruntime", *arguments.engine]
    caches = {engine: arguments.caches or Path(tempfile.mkdtemp(dir=scratch)) for engine in engines}
    for engine in engines:
        first = measure(engine, subject, caches[engine], bytecode)
        if engine != "onnxruntime" and not arguments.caches:
            show(name, engine, "cold", first)
    rounds = [
        {engine: measure(engine, subject, caches[engine], bytecode) for engine in engines}
        for _ in range(arguments.runs)
    ]
    warm = {}
    for engine in engines:
        runs = [each[engine] for each in rounds]
        warm[engine] = {key: statistics.median(run[key] for run in runs) for key in runs[0]}
        show(name, engine, "warm", warm[engine])
    return warm


def summarise(engine: str, results: list[dict[str, Times]]) -> None:
    def ratio(*keys: str) -> float:
        return statistics.geometric_mean(
            sum(each[engine][key] for key in keys) / sum(each["onnxruntime"][key] for key in keys)
            for each in results
        )

    print(
        f"{engine}, warm, over ONNX Runtime (geometric mean): wall {ratio('wall'):.2f}, "
        f"CPU {ratio('cpu'):.2f}, CPU without the import {ratio('open', 'run'):.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("subjects", nargs="+", metavar="MODEL.onnx=INPUTS", help="an .npy, or an .npz by name")
    add("--engine", action="append", choices=ENGINES[1:], help="default: clonx")
    add("--runs", type=int, default=5, help="warm starts, of which the median is shown")
    add("--caches", type=Path, help="keep the caches here, and time no cold start")
    add("--here", choices=ENGINES, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    arguments.engine = arguments.engine or ["clonx"]
    if not all("=" in subject for subject in arguments.subjects):
        parser.error("give each model its inputs, as in model.onnx=image.npy")
    if arguments.here:
        print(json.dumps(measure_here(arguments.here, *arguments.subjects[0].rsplit("=", 1))))
        return
    print(f"{'seconds':<49}" + "".join(f"{key:>9}" for key in ("wall", "CPU:", *STEPS)))
    with tempfile.TemporaryDirectory(prefix="clonx-start-") as scratch:
        results = [compare(subject, arguments, Path(scratch)) for subject in arguments.subjects]
    for engine in arguments.engine:
        summarise(engine, results)


if __name__ == "__main__":
    main()
