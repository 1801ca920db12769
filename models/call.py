"""Times a call of a tiny model from Python, beside the driver's own launch and wait from C.

    ninja build/tools/launch_and_wait && python models/call.py

The contenders take turns, so that they meet the same load. CLONX_DEVICE chooses the device.
"""

import argparse
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import clonx
import numpy as np
import onnx
import onnxruntime

TOOL = Path(__file__).resolve().parent.parent / "build/tools/launch_and_wait"
BARE = "a launch and a wait, in C"
CALLS_IN_A_TURN = 200
X = np.ones((1, 4), np.float32)

Turn = Callable[[], list[int]]  # which gives each call's nanoseconds


def tiny_model() -> bytes:
    header = '<ir_version: 10, opset_import: ["": 20]>'
    graph = "tiny (float[n, 4] x, float[1] w = {1}) => (float[n, 4] y) { y = Add(x, w) }"
    return bytes(onnx.parser.parse_model(f"{header} {graph}").SerializeToString())


def turn_of_session(session: Any, feed: dict[str, Any]) -> Turn:
    def time_call() -> int:
        start = time.perf_counter_ns()
        session.run(None, feed)
        return time.perf_counter_ns() - start

    return lambda: [time_call() for _ in range(CALLS_IN_A_TURN)]


def turn_of_tool(tool: "subprocess.Popen[str]") -> Turn:
    def turn() -> list[int]:
        assert tool.stdin and tool.stdout
        print(CALLS_IN_A_TURN, file=tool.stdin, flush=True)
        return list(map(int, tool.stdout.readline().split()))

    return turn


def medians(turns: dict[str, Turn], rounds: int) -> dict[str, float]:
    """In microseconds, after a round to warm up."""
    times: dict[str, list[int]] = {name: [] for name in turns}
    for _ in range(1 + rounds):
        for name, turn in turns.items():
            times[name] += turn()
    return {name: statistics.median(each[CALLS_IN_A_TURN:]) / 1e3 for name, each in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=25)
    parser.add_argument("--tool", type=Path, default=TOOL, help="launch_and_wait, if it has moved")
    arguments = parser.parse_args()
    onnxruntime.set_default_logger_severity(3)
    model = tiny_model()
    session = clonx.InferenceSession(model)
    pipe = subprocess.PIPE
    with subprocess.Popen([arguments.tool.resolve()], stdin=pipe, stdout=pipe, text=True) as tool:
        turns = {
            BARE: turn_of_tool(tool),
            "clonx": turn_of_session(session, {"x": X}),
            "clonx, with the initialiser fed": turn_of_session(session, {"x": X, "w": X[0, :1]}),
            "ONNX Runtime on the CPU": turn_of_session(
                onnxruntime.InferenceSession(model), {"x": X}
            ),
        }
        results = medians(turns, arguments.rounds)
    print(session.get_provider_options()["OpenCLExecutionProvider"]["device"])
    for name, median in results.items():
        extra = f", or {median - results[BARE]:.1f} more" if name.startswith("clonx") else ""
        print(f"{name:32} {median:6.1f} µs{extra}")


if __name__ == "__main__":
    main()
