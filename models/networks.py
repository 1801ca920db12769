"""The benchmark networks as PyTorch modules, with seeded random weights and inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import nn

IMAGE_SIZE = 224
TOKENS = 128
MAX_TOKENS = 512
VOCABULARY = 30522  # BERT's, the smallest here


class TextModel(nn.Module):
    """Gives a Transformers model positional inputs and a single tensor as its result."""

    def __init__(self, model: nn.Module, names: tuple[str, ...]) -> None:
        super().__init__()
        self.model = model
        self.names = names

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


@dataclass(frozen=True)
class Network:
    make: Callable[[], nn.Module]
    inputs: tuple[str, ...] = ("image",)
    output: str = "logits"
    causal: bool = False

    @property
    def reads_text(self) -> bool:
        return "input_ids" in self.inputs


# Each library takes seconds to import, so a network imports only its own.
def make_vision(name: str) -> nn.Module:
    import torchvision

    model: nn.Module = torchvision.models.get_model(name, weights=None)
    return model


def make_bert(**sizes: Any) -> nn.Module:
    from transformers import BertConfig, BertModel

    return BertModel(BertConfig(use_cache=False, **sizes), add_pooling_layer=False)


def make_gpt2() -> nn.Module:
    from transformers import GPT2Config, GPT2LMHeadModel

    return GPT2LMHeadModel(GPT2Config(use_cache=False))


BERT_INPUTS = ("input_ids", "attention_mask", "token_type_ids")
MINILM_SIZES = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
NETWORKS = {
    "resnet50": Network(partial(make_vision, "resnet50")),
    "mobilenet_v2": Network(partial(make_vision, "mobilenet_v2")),
    "efficientnet_b0": Network(partial(make_vision, "efficientnet_b0")),
    "vit_b_16": Network(partial(make_vision, "vit_b_16")),
    "minilm": Network(partial(make_bert, **MINILM_SIZES), BERT_INPUTS, "last_hidden_state"),
    "bert_base": Network(make_bert, BERT_INPUTS, "last_hidden_state"),
    "gpt2": Network(make_gpt2, ("input_ids", "attention_mask"), causal=True),
}


def random_images(batch: int, generator: torch.Generator) -> torch.Tensor:
    """Noise over coarse patches: plain noise looks the same to a network in every image."""
    patches = torch.randn(batch, 3, 4, 4, generator=generator)
    noise = torch.randn(batch, 3, IMAGE_SIZE, IMAGE_SIZE, generator=generator)
    return 0.7 * (nn.functional.interpolate(patches, size=IMAGE_SIZE) + noise)


def make_inputs(
    network: Network, batch: int, tokens: int = TOKENS, seed: int = 1
) -> dict[str, torch.Tensor]:
    """Valid inputs, in the graph's order. No token is masked."""
    generator = torch.Generator().manual_seed(seed)
    if not network.reads_text:
        return {"image": random_images(batch, generator)}
    text = {
        "input_ids": torch.randint(VOCABULARY, (batch, tokens), generator=generator),
        "attention_mask": torch.ones(batch, tokens, dtype=torch.int64),
        "token_type_ids": torch.randint(2, (batch, tokens), generator=generator),
    }
    return {name: text[name] for name in network.inputs}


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
    model(random_images(4, torch.default_generator))
    for hook in hooks:
        hook.remove()


@torch.no_grad()
def build(network: Network, seed: int = 0) -> nn.Module:
    """The network in evaluation mode, taking `make_inputs`' values as positional arguments."""
    model = network.make().eval()
    torch.manual_seed(seed)
    randomise_parameters(model)
    calibrate_batch_norms(model)
    return TextModel(model, network.inputs).eval() if network.reads_text else model
