"""The networks as PyTorch modules, with seeded random weights and inputs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import architectures as parts
import torch
from torch import nn

IMAGE_SIZE = 224
TOKENS = 128
MAX_TOKENS = 512
DEFAULT_SIZES = {"height": IMAGE_SIZE, "width": IMAGE_SIZE, "past": 5, "frames": 1500}

# A dimension is a number, or a name if it may be dynamic.
Ports = dict[str, tuple[int | str, ...]]
IMAGE: Ports = {"image": ("batch", 3, IMAGE_SIZE, IMAGE_SIZE)}
ANY_IMAGE: Ports = {"image": ("batch", 3, "height", "width")}
TEXT = ("batch", "sequence")


@dataclass(frozen=True)
class Network:
    make: Callable[[], nn.Module]
    inputs: Ports
    outputs: tuple[str, ...] = ("logits",)
    call: Callable[[Any, dict[str, torch.Tensor]], Any] = parts.call_in_order
    causal: bool = False

    @property
    def reads_text(self) -> bool:
        return "attention_mask" in self.inputs


class Positional(nn.Module):
    """Takes the graph's inputs in order, and returns its outputs."""

    def __init__(self, model: nn.Module, network: Network) -> None:
        super().__init__()
        self.model = model
        self.network = network

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.network.call(self.model, dict(zip(self.network.inputs, inputs, strict=True)))


def classifier(name: str) -> Network:
    return Network(partial(parts.make_vision, name), IMAGE)


def bert(**sizes: int) -> Network:
    inputs: Ports = dict.fromkeys(("input_ids", "attention_mask", "token_type_ids"), TEXT)
    make = partial(parts.make_bert, **sizes)
    return Network(make, inputs, ("last_hidden_state",), parts.call_text)


def llama(layers: int, **others: Any) -> Network:
    """Layers of SmolLM2-135M's sizes, with nine query heads to three key heads."""
    sizes = {"hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": layers}
    sizes |= {"num_attention_heads": 9, "num_key_value_heads": 3}
    make = partial(parts.make_transformer, "LlamaForCausalLM", None, **sizes, **others)
    cache = [f"{layer}.{kind}" for layer in range(layers) for kind in ("key", "value")]
    inputs: Ports = {"input_ids": TEXT, "attention_mask": ("batch", "total"), "position_ids": TEXT}
    inputs |= {f"past_key_values.{name}": ("batch", 3, "past", 64) for name in cache}
    outputs = ("logits", *(f"present.{name}" for name in cache))
    return Network(make, inputs, outputs, parts.call_with_past, causal=True)


CLASSIFIERS = (
    "resnet50 mobilenet_v2 efficientnet_b0 vit_b_16 convnext_tiny swin_t densenet121 "
    "regnet_y_800mf shufflenet_v2_x1_0 mobilenet_v3_large resnext50_32x4d squeezenet1_1 "
    "efficientnet_v2_s"
)
NETWORKS = {
    **{name: classifier(name) for name in CLASSIFIERS.split()},
    "minilm": bert(hidden_size=384, num_hidden_layers=6, intermediate_size=1536),
    "bert_base": bert(),
    "gpt2": Network(
        partial(parts.make_transformer, "GPT2LMHeadModel"),
        {"input_ids": TEXT, "attention_mask": TEXT},
        call=parts.call_text,
        causal=True,
    ),
    "llama": llama(layers=4),
    "smollm2": llama(layers=30, vocab_size=49152, tie_word_embeddings=True),
    "whisper_encoder": Network(
        partial(parts.make_whisper, "encoder"),
        {"input_features": ("batch", 80, 3000)},
        ("last_hidden_state",),
        parts.call_for_first,
    ),
    "whisper_decoder": Network(
        partial(parts.make_whisper, "decoder"),
        {"input_ids": TEXT, "encoder_hidden_states": ("batch", "frames", 384)},
    ),
    "detr": Network(parts.make_detr, ANY_IMAGE, ("logits", "boxes"), parts.call_detr),
    "unet": Network(parts.UNet, ANY_IMAGE),
    "faster_rcnn": Network(
        parts.make_detector,
        {"image": (1, 3, "height", "width")},
        ("boxes", "labels", "scores"),
        parts.call_detector,
    ),
    "bilstm": Network(parts.Tagger, {"input_ids": TEXT}, ("logits", "hidden", "cell")),
}


def from_transformers(hub: str, kind: str, like: Network) -> tuple[str, Network]:
    return hub, replace(like, make=partial(parts.make_transformer, kind, hub))


def from_whisper(hub: str, part: str) -> tuple[str, Network]:
    make = partial(parts.make_whisper, part, hub)
    return f"{hub}-{part}", replace(NETWORKS[f"whisper_{part}"], make=make)


TIMM_RESNET50 = "timm/resnet50.a1_in1k"
HUB_CLASSIFIER = replace(NETWORKS["vit_b_16"], call=parts.call_for_first)
PRETRAINED = dict(
    [
        (TIMM_RESNET50, Network(partial(parts.load_timm, TIMM_RESNET50), IMAGE)),
        from_transformers(
            "google/vit-base-patch16-224", "ViTForImageClassification", HUB_CLASSIFIER
        ),
        from_transformers("google-bert/bert-base-uncased", "BertModel", NETWORKS["bert_base"]),
        from_transformers("openai-community/gpt2", "GPT2LMHeadModel", NETWORKS["gpt2"]),
        from_transformers("HuggingFaceTB/SmolLM2-135M-Instruct", "LlamaForCausalLM", llama(30)),
        from_transformers("facebook/detr-resnet-50", "DetrForObjectDetection", NETWORKS["detr"]),
        from_whisper("openai/whisper-tiny", "encoder"),
        from_whisper("openai/whisper-tiny", "decoder"),
    ]
)


def random_images(shape: list[int], generator: torch.Generator) -> torch.Tensor:
    """Noise over coarse patches: plain noise looks the same to a network in every image."""
    patches = torch.randn(*shape[:2], 4, 4, generator=generator)
    noise = torch.randn(shape, generator=generator)
    return 0.7 * (nn.functional.interpolate(patches, size=shape[2:]) + noise)


def make_inputs(
    network: Network, batch: int, sequence: int = TOKENS, **other_sizes: int
) -> dict[str, torch.Tensor]:
    """Valid inputs, in the graph's order. No token is masked."""
    generator = torch.Generator().manual_seed(1)
    sizes = {**DEFAULT_SIZES, **other_sizes, "batch": batch, "sequence": sequence}
    sizes["total"] = sizes["past"] + sequence
    makers: dict[str, Callable[[list[int]], torch.Tensor]] = {
        "image": partial(random_images, generator=generator),
        "input_ids": partial(torch.randint, parts.VOCABULARY, generator=generator),
        "attention_mask": partial(torch.ones, dtype=torch.int64),
        "token_type_ids": partial(torch.randint, 2, generator=generator),
        "position_ids": lambda _: torch.arange(sizes["past"], sizes["total"]).repeat(batch, 1),
    }
    noise = partial(torch.randn, generator=generator)
    return {
        name: makers.get(name, noise)([sizes[d] if isinstance(d, str) else d for d in dims])
        for name, dims in network.inputs.items()
    }


def randomise_parameters(model: nn.Module) -> None:
    """Replaces the libraries' zeros and ones, behind which a dropped bias or scale would hide."""
    for path, module in model.named_modules():
        # At full strength, BERT's residual branches make all tokens alike within a few layers.
        gain = 0.4 if path.endswith("output.dense") else 1.0
        for name, parameter in module.named_parameters(recurse=False):
            if isinstance(module, nn.BatchNorm2d) and name == "bias":
                # Centred rectifiers make a deep random network amplify rounding errors.
                parameter.normal_(1.0, 0.3)
            elif name.endswith("bias"):
                parameter.normal_(0.0, 0.1 * gain)
            elif parameter.ndim == 1:
                parameter.uniform_(0.6, 1.2)
            else:
                parameter.normal_(0.0, gain * parameter[0].numel() ** -0.5)
        if "FrozenBatchNorm" in type(module).__name__:
            for name, buffer in module.named_buffers():
                buffer.uniform_(*((0.6, 1.2) if name in ("weight", "running_var") else (-0.2, 0.2)))


def calibrate_batch_norms(model: nn.Module) -> None:
    """Sets running statistics near the true ones, which keeps activations near unit size."""
    norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]
    if not norms:
        return

    def measure(norm: Any, inputs: tuple[torch.Tensor, ...]) -> None:
        variance, mean = torch.var_mean(inputs[0], dim=(0, 2, 3))
        norm.running_mean.copy_(mean + 0.1 * variance.sqrt() * torch.randn_like(mean))
        norm.running_var.copy_(variance * torch.empty_like(mean).uniform_(0.8, 1.25))

    hooks = [norm.register_forward_pre_hook(measure) for norm in norms]
    model(random_images([4, 3, IMAGE_SIZE, IMAGE_SIZE], torch.default_generator))
    for hook in hooks:
        hook.remove()


@torch.no_grad()
def build(network: Network, seed: int = 0) -> nn.Module:
    """The network in evaluation mode, taking `make_inputs`' values as positional arguments."""
    model = network.make().eval()
    torch.manual_seed(seed)
    randomise_parameters(model)
    calibrate_batch_norms(model)
    return Positional(model, network).eval()
