"""Writes a model as an ONNX file: with seeded random weights, or pretrained."""

import argparse
import hashlib
import os
import shutil
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from compare import EXPORTERS, positive
from networks import NETWORKS, PRETRAINED, Network, Positional, build, make_inputs
from quantise import QUANTISERS
from torch import nn

SOURCES = ("architectures.py", "export.py", "networks.py", "quantise.py")
XENOVA_MINILM = "Xenova/all-MiniLM-L6-v2"
PIPER = "rhasspy/piper-voices"
PUBLISHED = {
    XENOVA_MINILM: "onnx/model.onnx",
    PIPER: "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
}


@dataclass(frozen=True)
class Options:
    batch: int | None = 1  # None leaves every named dimension dynamic
    exporter: str = "torchscript"
    fold: bool = True
    quantise: str | None = None


def dynamic_axes(network: Network) -> dict[str, dict[int, str]]:
    return {
        name: {axis: dim for axis, dim in enumerate(dims) if isinstance(dim, str)}
        for name, dims in network.inputs.items()
    }


def export_module(model: nn.Module, network: Network, path: Path, options: Options) -> None:
    axes = None if options.batch else dynamic_axes(network)
    style: dict[str, Any]
    if options.exporter == "dynamo":
        # Positional takes its inputs as one variadic argument.
        shapes = (tuple(axes.values()),) if axes else None
        style = {"dynamo": True, "dynamic_shapes": shapes, "optimize": options.fold}
    else:
        style = {"dynamo": False, "dynamic_axes": axes, "do_constant_folding": options.fold}
        style["opset_version"] = 17
    torch.onnx.export(
        model,
        # An example batch of 1 would be taken for a constant.
        tuple(make_inputs(network, options.batch or 2).values()),
        str(path),
        input_names=list(network.inputs),
        output_names=list(network.outputs),
        external_data=False,
        verbose=False,
        **style,
    )


def load(name: str) -> tuple[nn.Module, Network]:
    if name in NETWORKS:
        return build(NETWORKS[name]), NETWORKS[name]
    network = PRETRAINED[name]
    return Positional(network.make(), network).eval(), network


def write_model(name: str, path: Path, options: Options) -> None:
    if name in PUBLISHED:
        from huggingface_hub import hf_hub_download

        shutil.copyfile(hf_hub_download(name, PUBLISHED[name]), path)
    else:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            export_module(*load(name), path, options)
    if options.quantise:
        QUANTISERS[options.quantise](path)


def export(name: str, path: Path, options: Options) -> None:
    """The file appears only once it is whole, so one that exists can be reused."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f"unfinished-{os.getpid()}-{path.name}")
    try:
        write_model(name, unfinished, options)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def cached_export(name: str, folder: Path, options: Options) -> Path:
    """Exports into `folder`, unless this version of these scripts has done so already."""
    sources = b"".join(Path(__file__).with_name(file).read_bytes() for file in SOURCES)
    key = hashlib.sha256(sources + f"{options} {torch.__version__}".encode()).hexdigest()[:8]
    path = folder / f"{name.replace('/', '-')}-{options.batch or 'dynamic'}-{key}.onnx"
    if not path.exists():
        export(name, path, options)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=[*NETWORKS, *PRETRAINED, *PUBLISHED])
    parser.add_argument("-o", "--output", type=Path, required=True, help="the file to write")
    shape = parser.add_mutually_exclusive_group()
    shape.add_argument("--batch", type=positive, help="a static batch size (default: 1)")
    shape.add_argument("--dynamic", action="store_true", help="name the batch and other sizes")
    parser.add_argument("--exporter", choices=EXPORTERS, default=EXPORTERS[0])
    parser.add_argument("--no-fold", action="store_true", help="keep BatchNorm and constant nodes")
    parser.add_argument("--quantise", choices=QUANTISERS, help="with ONNX Runtime's tools")
    args = parser.parse_args()
    batch = None if args.dynamic else args.batch or 1
    if args.model in PUBLISHED and (args.batch or args.no_fold or args.exporter != EXPORTERS[0]):
        parser.error(f"{args.model} is downloaded as published; drop the export options")
    export(args.model, args.output, Options(batch, args.exporter, not args.no_fold, args.quantise))


if __name__ == "__main__":
    main()
