"""Exports tiny random language models with onnxruntime-genai's builder, by its default options.

usage: export.py FOLDER

Each family keeps the structure of its pretrained models. Exports that FOLDER has already are kept.
"""

import contextlib
import logging
import sys
from copy import deepcopy
from pathlib import Path

import torch
import transformers
from onnxruntime_genai.models import builder
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

EXPORTS = [("cpu", "fp32"), ("cpu", "int4"), ("cuda", "fp16"), ("cuda", "bf16"), ("cuda", "int4")]
EXPORTS += [("webgpu", "fp16"), ("webgpu", "int4")]
# Other options that change the operators, for the family that has them all.
OPTIONS = {
    "int8": ["moe_quant_type=int8"],
    "mxfp4": ["moe_quant_type=mxfp4"],
    "sm80": ["matmulnbits_weights_prepacked=1"],
    "sm90": ["matmulnbits_weights_prepacked=2", "block_size=64"],
    "block64": ["block_size=64"],
}
WINDOW = 8
SPECIAL = ["<pad>", "<bos>", "<end>"]
CHAT = """{{ bos_token }}{% for message in messages %}
{{ message.role }}: {{ message.content }}{{ eos_token }}
{% endfor %}{% if add_generation_prompt %}assistant:{% endif %}"""

COMMON = {
    "vocab_size": 320,
    "hidden_size": 128,
    "intermediate_size": 192,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
FAMILIES = {
    "llama": {
        "head_dim": 64,
        "tie_word_embeddings": True,
        "rope_parameters": {
            "rope_type": "llama3",
            "rope_theta": 5e5,
            "factor": 32.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 64,
        },
    },
    "qwen3": {"head_dim": 128, "tie_word_embeddings": True},
    "gemma3_text": {
        "head_dim": 256,
        "num_key_value_heads": 1,
        "sliding_window": WINDOW,
        "layer_types": ["sliding_attention", "full_attention"],
    },
    # Phi-4-mini rotates a part of each head, by other tables once the context is long.
    "phi3": {
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "tie_word_embeddings": True,
        "sliding_window": 512,
        "partial_rotary_factor": 0.75,
        "original_max_position_embeddings": 16,
        "rope_parameters": {
            "type": "longrope",
            "rope_type": "longrope",
            "rope_theta": 1e4,
            "short_factor": [1.0] * 24,
            "long_factor": [1.0 + i for i in range(24)],
        },
    },
    "gpt_oss": {
        "head_dim": 64,
        "intermediate_size": 128,
        "sliding_window": WINDOW,
        "num_local_experts": 8,
        "num_experts_per_tok": 4,
        "swiglu_limit": 2.0,
    },
    "lfm2": {
        "num_hidden_layers": 3,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "layer_types": ["conv", "full_attention", "conv"],
        "block_auto_adjust_ff_dim": False,
    },
}
# The length at which pretrained models change tables, which applications know.
PHI_CONTEXTS = {
    "original_max_position_embeddings": 4096,
    "max_position_embeddings": 8192,
    "sliding_window": 16384,
}


def make_tokenizer():
    vocabulary = SPECIAL + sorted(pre_tokenizers.ByteLevel.alphabet())
    vocabulary += [f"w{i}" for i in range(COMMON["vocab_size"] - len(vocabulary))]
    tokenizer = Tokenizer(models.BPE({token: i for i, token in enumerate(vocabulary)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    names = dict(zip(("pad_token", "bos_token", "eos_token"), SPECIAL, strict=True))
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, chat_template=CHAT, **names
    )


def randomise(model):
    """Norms, biases and sinks start as constants, which would hide a mix-up."""
    for name, weight in model.named_parameters():
        if weight.ndim == 1 or "bias" in name:
            weight += 0.3 * torch.randn_like(weight)
        else:
            weight.normal_(std=weight.shape[-1] ** -0.5)
        if "embed_tokens" in name:
            weight /= 8  # or a tied model would only repeat its last token
        # As in published checkpoints, so that every precision has the same weights.
        weight.copy_(weight.bfloat16())


def add_mxfp4_experts(model, weights):
    """The builder quantises gpt-oss's experts from the MXFP4 in which they are published."""
    magnitudes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    for name, weight in model.named_parameters():
        if name.endswith(("experts.gate_up_proj", "experts.down_proj")):
            experts, depth, columns = weight.shape
            codes = torch.randint(16, (experts, columns, depth // 32, 32), dtype=torch.uint8)
            scales = torch.randint(121, 123, codes.shape[:-1], dtype=torch.uint8)
            values = torch.cat([magnitudes, -magnitudes])[codes.long()]
            values *= 2 ** (scales[..., None] - 127.0)
            weights[name] = values.flatten(2).transpose(1, 2).contiguous()
            weights[f"{name}_blocks"] = codes[..., 0::2] | codes[..., 1::2] << 4
            weights[f"{name}_scales"] = scales


@torch.no_grad
def make_original(family, folder, **changes):
    if (folder / "tokenizer.json").exists():
        return
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        family, **deepcopy(COMMON | FAMILIES[family] | changes)
    )
    model = transformers.AutoModelForCausalLM.from_config(config)
    randomise(model)
    model.save_pretrained(folder)
    weights = load_file(folder / "model.safetensors")
    add_mxfp4_experts(model, weights)
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    make_tokenizer().save_pretrained(folder)


def flatten_rotary_settings(config):
    """The builder reads Gemma 3's two rotary bases from where transformers 4 kept them."""
    by_layer = config.rope_parameters
    if "sliding_attention" in by_layer:
        config.rope_local_base_freq = by_layer["sliding_attention"]["rope_theta"]
        config.rope_parameters = by_layer["full_attention"]


def export(original, target, precision, variety=None):
    folder = Path("-".join(filter(None, [str(original), target, precision, variety])))
    if (folder / "tokenizer.json").exists():
        return
    arguments = None, str(original), str(folder), precision, target, str(original / "cache")
    options = builder.parse_extra_options(*arguments, ["hf_token=false", *OPTIONS.get(variety, [])])
    flatten_rotary_settings(options["hf_details"]["hf_config"])
    builder.create_model(*arguments, **options)


def main(root):
    root.mkdir(parents=True, exist_ok=True)
    logging.disable(logging.WARNING)
    log = (root / "export.log").open("w")
    with log, contextlib.redirect_stdout(log), contextlib.redirect_stderr(log):
        for family in FAMILIES:
            make_original(family, root / family)
            for target, precision in EXPORTS:
                export(root / family, target, precision)
        make_original("phi3", root / "phi3_long", **PHI_CONTEXTS)
        export(root / "phi3_long", "cpu", "fp32")
        for variety in "int8", "mxfp4", "sm80", "sm90":
            export(root / "gpt_oss", "cuda", "int4", variety)
        for variety in "int8", "block64":
            export(root / "gpt_oss", "cpu", "int4", variety)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
