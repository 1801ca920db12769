"""The models that accuracy.py checks, and the inputs that it gives them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from compare import EXPORTERS, Inputs
from export import PIPER, PUBLISHED, XENOVA_MINILM
from networks import (
    IMAGE_SIZE,
    MAX_TOKENS,
    NETWORKS,
    PRETRAINED,
    TIMM_RESNET50,
    TOKENS,
    make_inputs,
)

MAX_BATCH = 32
LARGEST_TEXT = (MAX_BATCH, MAX_TOKENS)

Samples = Iterator[tuple[str, Inputs]]
Sizes = tuple[int, ...]


def random_samples(name: str, axes: str, shapes: list[Sizes]) -> Samples:
    """`axes` names the sizes in each shape. Later rows of a batch of text are padded."""
    network = NETWORKS.get(name) or PRETRAINED[name]
    for shape in shapes:
        sizes = dict(zip(axes.split(), shape, strict=True))
        tensors = make_inputs(network, **{"batch": 1, **sizes})
        inputs = {key: value.numpy() for key, value in tensors.items()}
        if network.reads_text:
            batch, tokens = inputs["attention_mask"].shape
            lengths = np.linspace(tokens, 1, batch).round()
            inputs["attention_mask"] *= np.arange(tokens) < lengths[:, None]
        yield ", ".join(f"{axis} {size}" for axis, size in sizes.items()), inputs


def photograph_samples() -> Samples:
    """Chelsea the cat, by Stefan van der Walt (CC0), prepared as for ImageNet."""
    from PIL import Image, ImageOps
    from skimage import data

    photograph = Image.fromarray(data.chelsea())
    picture = ImageOps.fit(photograph, (IMAGE_SIZE, IMAGE_SIZE), Image.Resampling.BICUBIC)
    pixels = (np.asarray(picture) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    yield "photograph", {"image": np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)}


def phoneme_samples() -> Samples:
    """The scales turn both sources of noise off."""
    for batch, count in [(1, 3), (1, 21), (2, 8)]:
        inputs = {
            "input": np.random.default_rng(count).integers(14, 60, (batch, count)),
            "input_lengths": np.array([count, count - 3][:batch]),
            "scales": np.array([0, 1, 0], np.float32),
        }
        yield f"batch {batch}, phonemes {count}", inputs


@dataclass(frozen=True)
class Subject:
    name: str
    samples: Callable[[], Samples]
    exporters: tuple[str, ...] = EXPORTERS
    batch: int | None = None  # if static
    ranges: tuple[str, ...] = ()  # for --dim, one for each axis of the first input
    quantise: str | None = None
    top_five: bool = False


def list_subjects(offline: bool, quick: bool) -> list[Subject]:
    def subject(network: str, axes: str, shapes: list[Sizes], hub: str = "") -> Subject:
        name = hub if hub and not offline else network
        samples = partial(random_samples, name if name in PRETRAINED else network, axes, shapes)
        return Subject(name, samples, EXPORTERS[:1] if name in PUBLISHED else EXPORTERS)

    batches: list[Sizes] = [(1,), (2,), (3,)]
    text = "batch sequence"
    texts: list[Sizes] = [(1, 1), (3, 37), (1, TOKENS)]
    # Both ends of each range, and ragged sizes between.
    extremes = [*texts, (MAX_BATCH, 5), (1, MAX_TOKENS), *([] if quick else [LARGEST_TEXT])]
    ranges = (f"1:1:{MAX_BATCH}", f"1:{TOKENS}:{MAX_TOKENS}")
    minilm = replace(subject("minilm", text, texts, XENOVA_MINILM), exporters=EXPORTERS[:1])
    image = "batch height width"
    subjects = [
        replace(subject("resnet50", "batch", batches[:1]), batch=1),
        replace(subject("mobilenet_v2", "batch", batches[:1]), batch=1),
        replace(subject("minilm", text, extremes, XENOVA_MINILM), ranges=ranges),
        replace(minilm, quantise="int8"),
        replace(minilm, quantise="int4"),
        subject("efficientnet_b0", "batch", batches),
        subject("vit_b_16", "batch", batches, "google/vit-base-patch16-224"),
        subject("bert_base", text, texts, "google-bert/bert-base-uncased"),
        subject("gpt2", text, texts, "openai-community/gpt2"),
        subject(
            "llama",
            f"{text} past",
            [(1, 9, 0), (1, 1, 9), (2, 3, 37)],
            "HuggingFaceTB/SmolLM2-135M-Instruct",
        ),
        subject("whisper_encoder", "batch", batches, "openai/whisper-tiny-encoder"),
        subject(
            "whisper_decoder",
            f"{text} frames",
            [(1, 1, 1500), (2, 7, 1500), (1, 33, 301)],
            "openai/whisper-tiny-decoder",
        ),
        subject(
            "detr", image, [(1, 224, 224), (2, 97, 130), (1, 160, 333)], "facebook/detr-resnet-50"
        ),
        subject("unet", image, [(1, 8, 8), (2, 40, 72), (1, 128, 96)]),
        # The dynamo exporter cannot trace its sizes that depend on data.
        replace(
            subject("faster_rcnn", "height width", [(224, 224), (240, 320), (301, 177)]),
            exporters=EXPORTERS[:1],
        ),
        subject("bilstm", text, texts),
    ]
    downloads = [
        Subject(TIMM_RESNET50, photograph_samples, batch=1, top_five=True),
        Subject(PIPER, phoneme_samples, EXPORTERS[:1]),
    ]
    return subjects if offline else subjects + downloads
