"""Makes PyTorch modules. With `hub`, the name of a model there, the weights are pretrained.

Each library takes seconds to import, so a function imports only its own.
"""

from typing import Any

import torch
from torch import Tensor, nn

VOCABULARY = 30522  # BERT's, the smallest here


def make_vision(name: str, **options: Any) -> nn.Module:
    import torchvision

    model: nn.Module = torchvision.models.get_model(name, weights=None, **options)
    return model


def make_detector() -> nn.Module:
    """Few boxes, as a near tie between two scores would leave their order to rounding."""
    return make_vision(
        "fasterrcnn_mobilenet_v3_large_320_fpn",
        weights_backbone=None,
        num_classes=5,
        rpn_pre_nms_top_n_test=50,
        rpn_post_nms_top_n_test=30,
        box_detections_per_img=20,
    )


def load_timm(hub: str) -> nn.Module:
    import timm

    model: nn.Module = timm.create_model(f"hf_hub:{hub}", pretrained=True)
    return model


def make_transformer(kind: str, hub: str | None = None, **sizes: Any) -> Any:
    import transformers

    model_class = getattr(transformers, kind)
    if hub:
        return model_class.from_pretrained(hub, dtype=torch.float32)
    return model_class(model_class.config_class(**sizes))


def make_bert(**sizes: Any) -> nn.Module:
    from transformers import BertConfig, BertModel

    return BertModel(BertConfig(**sizes), add_pooling_layer=False)


def make_detr() -> Any:
    """Transformers' own ResNet-50 stands in for the default backbone, which needs timm."""
    from transformers import ResNetConfig

    backbone = ResNetConfig(out_features=["stage4"])
    return make_transformer("DetrForObjectDetection", backbone_config=backbone, num_labels=91)


def make_whisper(part: str, hub: str | None = None) -> Any:
    """The library's default sizes are whisper-tiny's."""
    model = make_transformer("WhisperForConditionalGeneration", hub)
    decoder = part == "decoder"
    return WhisperDecoder(model.model.decoder, model.proj_out) if decoder else model.model.encoder


class WhisperDecoder(nn.Module):
    def __init__(self, decoder: nn.Module, head: nn.Module) -> None:
        super().__init__()
        self.decoder = decoder
        self.head = head

    def forward(self, tokens: Tensor, audio: Tensor) -> Any:
        # Without a mask, the library uses an operator that TorchScript cannot export.
        mask = torch.ones_like(tokens)
        return self.head(self.decoder(tokens, mask, audio, use_cache=False)[0])


def unet_block(channels_in: int, channels: int) -> nn.Module:
    layers: list[nn.Module] = []
    for width in (channels_in, channels):
        layers += [nn.Conv2d(width, channels, 3, padding=1), nn.BatchNorm2d(channels), nn.ReLU()]
    return nn.Sequential(*layers)


class UNet(nn.Module):
    """Three levels, so sides are multiples of 8. It upsamples in each of the three usual ways."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList([unet_block(3, 16), unet_block(16, 32), unet_block(32, 64)])
        self.bottom = unet_block(64, 64)
        self.grow = nn.ModuleList(
            [
                nn.ConvTranspose2d(64, 64, 2, stride=2),
                nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True),
                nn.Upsample(scale_factor=2),
            ]
        )
        self.up = nn.ModuleList([unet_block(128, 32), unet_block(64, 16), unet_block(32, 16)])
        self.head = nn.Conv2d(16, 2, 1)

    def forward(self, x: Tensor) -> Any:
        skips = []
        for block in self.down:
            skips.append(block(x))
            x = nn.functional.max_pool2d(skips[-1], 2)
        x = self.bottom(x)
        for grow, block in zip(self.grow, self.up, strict=True):
            x = block(torch.cat([skips.pop(), grow(x)], dim=1))
        return self.head(x)


class Tagger(nn.Module):
    """Two bidirectional LSTM layers that score each token."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, 64)
        self.lstm = nn.LSTM(64, 128, num_layers=2, bidirectional=True, batch_first=True)
        self.head = nn.Linear(256, 17)

    def forward(self, tokens: Tensor) -> Any:
        states, (hidden, cell) = self.lstm(self.embedding(tokens))
        return self.head(states), hidden, cell


# How a module is called, given the graph's inputs by name.
def call_in_order(model: Any, inputs: dict[str, Tensor]) -> Any:
    return model(*inputs.values())


def call_for_first(model: Any, inputs: dict[str, Tensor]) -> Any:
    return model(*inputs.values())[0]


def call_text(model: Any, inputs: dict[str, Tensor]) -> Any:
    return model(**inputs, use_cache=False)[0]


def call_detr(model: Any, inputs: dict[str, Tensor]) -> Any:
    result = model(inputs["image"])
    return result.logits, result.pred_boxes


def call_detector(model: Any, inputs: dict[str, Tensor]) -> Any:
    found = model([inputs["image"][0]])[0]
    return found["boxes"], found["labels"], found["scores"]


def call_with_past(model: Any, inputs: dict[str, Tensor]) -> Any:
    from transformers import DynamicCache

    tokens, mask, positions, *past = inputs.values()
    cache = DynamicCache(config=model.config)
    for layer, keys, values in zip(cache.layers, past[::2], past[1::2], strict=True):
        layer.lazy_initialization(keys, values)
        layer.keys, layer.values = keys, values
    logits = model(tokens, mask, positions, past_key_values=cache, use_cache=True)[0]
    return logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))
