"""Runs real applications on ONNX Runtime alone and through the provider, and compares the results.

It needs requirements.txt beside it, and downloads models from Hugging Face.
"""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from uses import USES

ROOT = Path(__file__).resolve().parents[2]
MOST_ERROR = 1e-3  # relative, in the L2 norm

# `python -m clonx.onnxruntime`, but sessions log what the provider takes, whatever level they set.
THROUGH_PROVIDER = """
import clonx.onnxruntime, onnxruntime
create = onnxruntime.InferenceSession.__init__
def create_and_log(self, model, options, **keywords):
    options.log_severity_level = 1
    create(self, model, options, **keywords)
onnxruntime.InferenceSession.__init__ = create_and_log
clonx.onnxruntime.main()
"""


def run(name, way, folder, *prefix):
    """Returns the results and the log."""
    results, log = folder / f"{name}-{way}.npz", folder / f"{name}-{way}.log"
    command = sys.executable, *prefix, Path(__file__).with_name("uses.py"), name, results
    env = os.environ | {"PYTHONPATH": str(ROOT / "python"), "ORTGENAI_ORT_VERBOSE_LOGGING": "1"}
    with log.open("w") as file:
        if subprocess.run(command, cwd=folder, env=env, stdout=file, stderr=file).returncode != 0:
            sys.exit(f"{name} failed; see {log}")
    return np.load(results), log.read_text(errors="replace")


def difference(actual, expected):
    """Infinite unless shapes, texts, integers and zeros are equal."""
    if actual.shape != expected.shape or expected.dtype.kind != "f" or not expected.any():
        return 0.0 if np.array_equal(actual, expected) else np.inf
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def compare(name, folder):
    expected, _ = run(name, "alone", folder)
    actual, log = run(name, "provider", folder, "-c", THROUGH_PROVIDER)
    shares = re.findall(r"took (\d+) of (\d+) nodes", log)
    errors = {key: difference(actual[key], expected[key]) for key in expected}
    print(f"{name}: took", ", ".join(" of ".join(share) for share in shares), "nodes")
    for key, error in errors.items():
        print(f"    {key}: {error:.1e}", actual[key] if actual[key].dtype.kind == "U" else "")
    is_whole = shares and all(taken == offered for taken, offered in shares)
    return is_whole and all(error <= MOST_ERROR for error in errors.values())


def main():
    names = [use.__name__ for use in USES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--folder", type=Path, default=ROOT / "build/applications")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    failed = [name for name in args.only if not compare(name, args.folder.resolve())]
    return f"these differ, or left nodes to the CPU: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())
