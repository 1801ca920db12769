"""Streams a language model's answer to a prompt, with its caches on the device.

pip install jinja2 tokenizers
python generate_text.py FOLDER PROMPT

FOLDER is what onnxruntime-genai's model builder wrote, for its cpu, cuda or webgpu target.
"""

import argparse
import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import clonx
import numpy as np
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

CHUNK = 256  # tokens of the prompt in one run, which returns logits for each of them
SHORT_CONTEXT = 4096  # past this, Phi rotates keys by other angles, so its cache must be made anew


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def encode(folder: Path, tokenizer: Tokenizer, prompt: str) -> list[int]:
    """The prompt as the user's turn of a chat, or as it is for a model that has no template."""
    settings = read_json(folder / "tokenizer_config.json")
    file = folder / "chat_template.jinja"
    template = file.read_text(encoding="utf-8") if file.exists() else settings.get("chat_template")
    if not template:
        return tokenizer.encode(prompt).ids
    jinja = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    chat = jinja.from_string(template).render(
        settings,
        messages=[{"role": "user", "content": prompt}],
        add_generation_prompt=True,
        strftime_now=time.strftime,
    )
    return tokenizer.encode(chat, add_special_tokens=False).ids


def open_session(folder: Path, decoder: dict[str, Any], precision: str) -> clonx.InferenceSession:
    """Each kind of cache is an output that feeds an input, with a %d for the layer in its name."""
    inputs, outputs = decoder["inputs"], decoder["outputs"]
    state = {
        outputs[kind.replace("past", "present")].replace("%d", "*"): name.replace("%d", "*")
        for kind, name in inputs.items()
        if kind.startswith("past_") and "%d" in name
    }
    return clonx.InferenceSession(folder / decoder["filename"], state=state, precision=precision)


def generate(
    session: clonx.InferenceSession, model: dict[str, Any], prompt: list[int], most: int
) -> Iterator[int]:
    """Yields the likeliest next token, until that ends the answer."""
    names = [port.name for port in session.get_inputs()]
    tokens, cached = list(prompt), 0
    while len(tokens) < min(len(prompt) + most, model["context_length"]):
        known = min(len(tokens), cached + CHUNK)
        if model["type"] == "phi3" and cached <= SHORT_CONTEXT < len(tokens):
            session.reset()
            cached, known = 0, SHORT_CONTEXT + 1
        inputs = {
            "input_ids": np.array([tokens[cached:known]], np.int64),
            "attention_mask": np.ones((1, known), np.int64),
            "position_ids": np.arange(cached, known, dtype=np.int64)[None],
        }
        logits = session.run(["logits"], {name: inputs[name] for name in names})[0]
        cached = known
        if cached == len(tokens):
            tokens.append(int(logits[0, -1].argmax()))
            if tokens[-1] in np.ravel(model["eos_token_id"]):
                return
            yield tokens[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=512, help="the most to generate")
    parser.add_argument("--precision", default="fp32", help="fp16 speeds up a cpu export on a GPU")
    args = parser.parse_args()
    model = read_json(args.folder / "genai_config.json")["model"]
    session = open_session(args.folder, model["decoder"], args.precision)
    tokenizer = Tokenizer.from_file(str(args.folder / "tokenizer.json"))
    text = DecodeStream(skip_special_tokens=True)
    for token in generate(session, model, encode(args.folder, tokenizer, args.prompt), args.tokens):
        print(text.step(tokenizer, token) or "", end="", flush=True)
    print()


if __name__ == "__main__":
    main()
