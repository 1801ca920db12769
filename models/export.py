"""Writes a benchmark model as an ONNX file: with seeded random weights, or pretrained."""

import argparse
import hashlib
import shutil
import warnings
from dataclasses import dataclass
from pathlib import Path

import torch
from compare import EXPORTERS, positive
from networks import MAX_TOKENS, NETWORKS, Network, build, make_inputs
from torch import nn

SOURCES = ("export.py", "networks.py")
TIMM_RESNET50 = "timm/resnet50.a1_in1k"
XENOVA_MINILM = "Xenova/all-MiniLM-L6-v2"


@dataclass(frozen=True)
class Options:
    batch: int | None = 1  # None leaves the batch and the sequence length dynamic
    exporter: str = "torchscript"
    fold: bool = True


def export_torchscript(model: nn.Module, network: Network, path: Path, options: Options) -> None:
    axes = {0: "batch", 1: "sequence"} if network.reads_text else {0: "batch"}
    dynamic_axes = dict.fromkeys((*network.inputs, network.output), axes)
    torch.onnx.export(
        model,
        tuple(make_inputs(network, options.batch or 2).values()),
        str(path),
        input_names=list(network.inputs),
        output_names=[network.output],
        opset_version=17,
        dynamo=False,
        dynamic_axes=None if options.batch else dynamic_axes,
        do_constant_folding=options.fold,
    )


def export_dynamo(model: nn.Module, network: Network, path: Path, options: Options) -> None:
    # An example batch of 1 would be taken for a constant.
    inputs = tuple(make_inputs(network, options.batch or 2).values())
    axes = {0: torch.export.Dim("batch")}
    if network.reads_text:
        axes[1] = torch.export.Dim("sequence", max=MAX_TOKENS)
    # TextModel takes its inputs as one variadic argument.
    dynamic_shapes = ((axes,) * len(inputs),) if network.reads_text else (axes,)
    torch.onnx.export(
        model,
        inputs,
        str(path),
        input_names=list(network.inputs),
        output_names=[network.output],
        dynamo=True,
        dynamic_shapes=None if options.batch else dynamic_shapes,
        optimize=options.fold,
        external_data=False,
        verbose=False,
    )


def load(name: str) -> tuple[nn.Module, Network]:
    if name != TIMM_RESNET50:
        return build(NETWORKS[name]), NETWORKS[name]
    import timm

    return timm.create_model(f"hf_hub:{name}", pretrained=True).eval(), NETWORKS["resnet50"]


def write_model(name: str, path: Path, options: Options) -> None:
    if name == XENOVA_MINILM:
        from huggingface_hub import hf_hub_download

        shutil.copyfile(hf_hub_download(name, "onnx/model.onnx"), path)
        return
    write = export_dynamo if options.exporter == "dynamo" else export_torchscript
    model, network = load(name)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        write(model, network, path, options)


def export(name: str, path: Path, options: Options) -> None:
    """The file appears only once it is whole, so one that exists can be reused."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f"unfinished-{path.name}")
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
    parser.add_argument("model", choices=[*NETWORKS, TIMM_RESNET50, XENOVA_MINILM])
    parser.add_argument("-o", "--output", type=Path, required=True, help="the file to write")
    shape = parser.add_mutually_exclusive_group()
    shape.add_argument("--batch", type=positive, help="a static batch size (default: 1)")
    shape.add_argument("--dynamic", action="store_true", help="name batch and sequence length")
    parser.add_argument("--exporter", choices=EXPORTERS, default=EXPORTERS[0])
    parser.add_argument("--no-fold", action="store_true", help="keep BatchNorm and constant nodes")
    args = parser.parse_args()
    options = Options(None if args.dynamic else args.batch or 1, args.exporter, not args.no_fold)
    if args.model == XENOVA_MINILM and (args.batch or options != Options(options.batch)):
        parser.error(f"{args.model} is downloaded as published; drop the export options")
    export(args.model, args.output, options)


if __name__ == "__main__":
    main()
