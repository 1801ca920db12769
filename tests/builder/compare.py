"""Generates with each of export.py's models, and compares the logits with ONNX Runtime's.

The reference for a GPU's export is the CPU's export of the same weights, since ONNX Runtime's CPU
provider lacks some of the operators.
"""

import argparse
import fnmatch
import json
import sys
import tempfile
import warnings
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = str(ROOT / "tests"), str(ROOT / "python")

import clonx  # noqa: E402
import numpy as np  # noqa: E402
import onnx  # noqa: E402
import onnxruntime  # noqa: E402
from harness import compile_model, relative_l2, run_model  # noqa: E402
from harness_provider import open_session, session_options  # noqa: E402

WINDOW = 8  # as in export.py
# For each run, how many tokens each sequence takes. They pass the window, and Phi's short context.
SCHEDULES = [5, 1, 1, 1, 1, 1, 4, 1, 1, 1, 1], [11, 1, 1, 1, 1, 1, 1]
BATCHES = 1, 3
MOST_ERROR = {"float32": 1e-4, "float16": 1e-2, "bfloat16": 1e-1}  # relative, in the L2 norm
# The options of the CPU's export that has the same weights as a variety for CUDA.
TWINS = {"sm80": "int4", "sm90": "int4-block64", "mxfp4": "int4-int8"}


class Export:
    def __init__(self, folder):
        self.folder = folder
        self.path = folder / "model.onnx"
        self.graph = onnx.load(self.path, load_external_data=False).graph
        self.pasts = self.graph.input[2:]
        self.state = {
            present.name: past.name
            for present, past in zip(self.graph.output[1:], self.pasts, strict=True)
        }

    def empty_pasts(self, batch, head_size):
        sizes = {"batch_size": batch, "past_sliding_length": WINDOW, "kv_cache_dim": head_size}
        pasts = {}
        for past in self.pasts:
            kind = past.type.tensor_type
            shape = [dim.dim_value or sizes.get(dim.dim_param, 0) for dim in kind.shape.dim]
            pasts[past.name] = np.zeros(shape, onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type))
        return pasts

    def generate(self, run, reset=None):
        """All the logits. With `reset`, the caches are `run`'s business."""
        config = json.loads((self.folder / "genai_config.json").read_text())["model"]
        random, results = np.random.default_rng(0), []
        for batch, schedule in zip(BATCHES, SCHEDULES, strict=True):
            pasts = {} if reset else self.empty_pasts(batch, config["decoder"]["head_size"])
            if reset:
                reset()
            for count, total in zip(schedule, np.cumsum(schedule), strict=True):
                tokens = random.integers(config["vocab_size"], size=(batch, count))
                mask = np.ones((batch, total), np.int64)
                logits, *presents = run({"input_ids": tokens, "attention_mask": mask, **pasts})
                pasts = dict(zip(pasts, presents, strict=True))
                results.append(logits.reshape(-1, config["vocab_size"]).astype(np.float32))
        return np.concatenate(results)

    def twin(self):
        family, _, precision = self.folder.name.split("-", 2)
        precision = (
            TWINS.get(precision.split("-")[-1], precision) if "int4" in precision else "fp32"
        )
        return Export(self.folder.with_name(f"{family}-cpu-{precision}"))


def runner(session):
    return lambda inputs: session.run(None, inputs)


def open_reference(path, accuracy_level=1):
    """At the builder's level of 4, quantised products would round their activations to int8."""
    model = onnx.load(path)
    for node in model.graph.node:
        for attribute in node.attribute:
            if attribute.name == "accuracy_level":
                attribute.i = accuracy_level
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def with_state(export, plan):
    session = clonx.InferenceSession(export.path, state=export.state, plan=plan)
    return export.generate(runner(session), session.reset)


def without_state(export, plan):
    return export.generate(runner(clonx.InferenceSession(export.path, plan=plan)))


def command(export, plan):
    with tempfile.TemporaryDirectory() as folder:
        bundle = compile_model(export.path, folder)
        return export.generate(lambda inputs: run_model(bundle, inputs, plan))


def provider(export, plan):
    options = session_options({"session.disable_cpu_ep_fallback": 1})
    options.log_severity_level = 2
    return export.generate(runner(open_session(str(export.path), options)))


WAYS = {way.__name__: way for way in (with_state, without_state, command, provider)}


def compare(export, ways, plan):
    """In 16 bits a near tie may send a token to another expert, so a few tokens may be far off."""
    twin = export.twin()
    expected = twin.generate(runner(open_reference(twin.path)))
    precision = next(iter(export.empty_pasts(1, 1).values())).dtype.name
    if twin.folder.name.endswith("int8"):
        precision = "float16"  # for such experts, ONNX Runtime always rounds the activations
    passes = True
    for way in ways:
        errors = list(map(relative_l2, WAYS[way](export, plan), expected))
        is_mixture = any("MoE" in node.op_type for node in export.graph.node)
        error = np.quantile(errors, 0.75 if is_mixture and precision != "float32" else 1)
        print(f"{export.folder.name:28}{way:15}{error:.1e} (worst {max(errors):.1e})", flush=True)
        passes &= bool(error <= MOST_ERROR[precision])
    return passes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="export.py's")
    parser.add_argument("--only", nargs="+", default=["*"], help="patterns, such as 'lfm2-*-int4'")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--plan")
    args = parser.parse_args()
    warnings.simplefilter("error")
    folders = [
        folder
        for folder in sorted(args.folder.glob("*-*"))
        if any(fnmatch.fnmatch(folder.name, pattern) for pattern in args.only)
    ]
    failed = [f.name for f in folders if not compare(Export(f), args.ways, args.plan)]
    if not folders:
        return f"{args.folder} has no such export"
    return f"these differ: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())
