"""Records what this version promises in tests/releases/VERSION, for test_releases.py.

ninja all tools && PYTHONPATH=tests:python python -m releases.freeze
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from harness import BUILD, clonx, run_onnxruntime
from releases import interface
from releases.samples import list_samples

TUNED_TARGETS = ("gpu", "cpu", "portable")


def record_runs(sample, path):
    """ONNX Runtime's outputs. The keys are RUN/input/NAME and RUN/output/NAME."""
    names = [output.name for output in sample.model.graph.output]
    states, arrays = sample.states, {}
    for run, inputs in enumerate(sample.runs):
        past = {f"past_{name}": value for name, value in states.items()}
        outputs = dict(zip(names, run_onnxruntime(sample.model, inputs | past), strict=True))
        states = {name: outputs.pop(f"present_{name}") for name in states}
        arrays |= {f"{run}/input/{name}": value for name, value in inputs.items()}
        arrays |= {f"{run}/output/{name}": value for name, value in outputs.items()}
    np.savez(path, **arrays)


def record_bundle(sample, bundle, scratch):
    """Only the tuned sample keeps its model, which its tuning file needs."""
    is_tuned = bundle.stem == "tuned"
    model = bundle.with_suffix(".onnx") if is_tuned else scratch / "model.onnx"
    onnx.save(sample.model, model)
    options = ["--tuning", bundle.with_suffix(".json")] if is_tuned else []
    for target in TUNED_TARGETS if is_tuned else ():
        clonx("compile", model, "-o", bundle, *options, "--target", target, "--tune=20")
    clonx("compile", model, "-o", bundle, *options, *sample.options)


def main():
    release = Path(__file__).with_name((BUILD / "version").read_text().strip())
    if release.exists():
        sys.exit(f"{release} exists, and a release never changes; raise the version in clonx.h")
    release.mkdir()
    with tempfile.TemporaryDirectory() as name:
        for title, sample in list_samples().items():
            record_bundle(sample, release / f"{title}.clonx", Path(name))
            record_runs(sample, release / f"{title}.npz")
        facts = sorted(interface.describe(release, Path(name)))
    (release / "interface.txt").write_text("".join(f"{fact}\n" for fact in facts))


if __name__ == "__main__":
    main()
