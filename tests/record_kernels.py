"""Records what the compiler generates, to show whether a change to it alters any of that.

    record_kernels.py gather CORPUS [MODEL.onnx]...   once
    record_kernels.py record CORPUS before            before the change
    record_kernels.py record CORPUS after             after it; then diff -r before after

A corpus holds a job for each model: its path and its options. A record holds a folder for each
job, with the source of every target's kernels and the bundle's hash, which also covers the grids,
the buffers and the order of launches.
"""

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COMMAND = os.environ.get("CLONX_COMMAND", ROOT / "build" / "clonx")
TESTS_WITH_MODELS = (
    "operators*",
    "control_flow",
    "float16_models",
    "forms",
    "fused_attention",
    "networks",
    "overflow",
    "precision",
    "quantised",
    "recurrent",
    "sequences",
    "state",
    "types",
)
OPTIONS_THAT_SHAPE_KERNELS = ("--dim", "--shape", "--length", "--state", "--precision")
# Stands in for the command: keeps the model and the arguments, and ends the test.
COLLECTOR = """#!/bin/sh
for word; do case $word in *.onnx) cp "$word" "$MODELS/$$.onnx" && break ;; esac done
printf '%s\\n' "$PYTEST_CURRENT_TEST" "$@" >"$MODELS/$$.arguments"
exit 1
"""


def add_job(corpus, name, model, options):
    job = {"model": str(model.resolve()), "options": options}
    (corpus / f"{name}.json").write_text(json.dumps(job))


def collect_models(names):
    """Yields a temporary copy of the first model that each test in those files compiles."""
    tests = [path for name in names for path in ROOT.glob(f"tests/test_{name}.py")]
    with tempfile.TemporaryDirectory() as folder:
        collector = Path(folder) / "collect"
        collector.write_text(COLLECTOR)
        collector.chmod(0o700)
        subprocess.run(
            [sys.executable, "-m", "pytest", "--tb=no", "-p", "no:cacheprovider", *tests],
            env={**os.environ, "CLONX_COMMAND": str(collector), "MODELS": folder},
            capture_output=True,
        )
        yield from Path(folder).glob("*.onnx")


def gather_tests(corpus):
    """Each model goes in once for each set of options."""
    for path in collect_models(TESTS_WITH_MODELS):
        test, *words = path.with_suffix(".arguments").read_text().splitlines()
        pairs = zip(words, words[1:], strict=False)
        options = [word for p in pairs if p[0] in OPTIONS_THAT_SHAPE_KERNELS for word in p]
        contents = path.read_bytes()
        key = hashlib.sha256(contents + " ".join(options).encode()).hexdigest()[:8]
        if not any(corpus.glob(f"*-{key}.json")):
            name = "-".join([*re.findall(r"test_(\w+)", test)[:2], key])
            (corpus / f"{name}.onnx").write_bytes(contents)
            add_job(corpus, f"test-{name}", corpus / f"{name}.onnx", options)


def gather_specimens(corpus):
    import onnx
    from specimens import SPECIMENS, dim_options

    for specimen in SPECIMENS:
        cases, _, typical = specimen()
        path = corpus / f"{specimen.__name__}.onnx"
        onnx.save(cases.model(), path)
        for precision in ("fp32", "tf32", "fp16"):
            options = [*dim_options(typical), "--precision", precision]
            add_job(corpus, f"specimen-{path.stem}-{precision}", path, options)


def gather(args):
    args.corpus.mkdir(parents=True, exist_ok=True)
    gather_tests(args.corpus)
    gather_specimens(args.corpus)
    for path in args.models:
        for precision in ("fp32", "fp16"):
            add_job(args.corpus, f"model-{path.stem}-{precision}", path, ["--precision", precision])


def record_job(path, folder):
    job = json.loads(path.read_text())
    folder.mkdir(parents=True)
    bundle = folder / "bundle.clonx"
    command = [COMMAND, "compile", job["model"], "-o", bundle, *job["options"]]
    if subprocess.run(command, capture_output=True).returncode != 0:
        (folder / "refused").touch()
        return
    subprocess.run(
        [COMMAND, "inspect", bundle, "--kernels", folder], capture_output=True, check=True
    )
    (folder / "bundle.sha256").write_text(hashlib.sha256(bundle.read_bytes()).hexdigest() + "\n")
    bundle.unlink()


def record(args):
    jobs = sorted(args.corpus.glob(f"{args.only}.json"))
    with ThreadPoolExecutor(args.jobs) as threads:
        list(threads.map(record_job, jobs, [args.record / job.stem for job in jobs]))
    print(f"recorded {len(jobs)} models in {args.record}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    gatherer = commands.add_parser("gather", help="make a corpus of the tests' models and others")
    gatherer.add_argument("corpus", type=Path)
    gatherer.add_argument("models", type=Path, nargs="*", help="such as the benchmark's")
    gatherer.set_defaults(run=gather)
    recorder = commands.add_parser("record", help="compile a corpus into a new folder")
    recorder.add_argument("corpus", type=Path)
    recorder.add_argument("record", type=Path)
    recorder.add_argument("--only", default="*", metavar="GLOB", help="the jobs with such names")
    recorder.add_argument("--jobs", type=int, default=1)
    recorder.set_defaults(run=record)
    args = parser.parse_args()
    args.run(args)


if __name__ == "__main__":
    main()
