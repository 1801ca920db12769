"""Checks python/examples/generate_text.py against onnxruntime-genai, on export.py's CPU models.

usage: example.py FOLDER [MODEL]...

Any further folders of the builder's, such as pretrained models, are checked too.
"""

import os
import subprocess
import sys
from pathlib import Path

import onnxruntime_genai as og
from transformers import AutoTokenizer

ROOT = Path(__file__).resolve().parents[2]
TOKENS = 24


def prompt_for(folder):
    """A long one takes several runs, and its answer passes Phi's short context."""
    return "Café? " * 581 if "long" in folder.name else "Café?"


def by_genai(folder):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    chat = [{"role": "user", "content": prompt_for(folder)}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
    model = og.Model(str(folder))
    settings = og.GeneratorParams(model)
    settings.set_search_options(max_length=len(prompt) + TOKENS, do_sample=False)
    generator = og.Generator(model, settings)
    generator.append_tokens(prompt)
    while not generator.is_done():
        generator.generate_next_token()
    return tokenizer.decode(generator.get_sequence(0)[len(prompt) :], skip_special_tokens=True)


def by_example(folder):
    script = ROOT / "python/examples/generate_text.py"
    command = (
        sys.executable,
        "-W",
        "error",
        script,
        folder,
        prompt_for(folder),
        "--tokens",
        str(TOKENS),
    )
    env = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    return subprocess.check_output(command, env=env).decode()[:-1]


def main(root, *others):
    failed = []
    for folder in [*sorted(root.glob("*-cpu-fp32")), *others]:
        actual, expected = by_example(folder), by_genai(folder)
        print(f"{folder.name}: {actual!r}", flush=True)
        # A stream holds back the bytes of a character that has not ended.
        if not actual or actual.rstrip("\ufffd") != expected.rstrip("\ufffd"):
            failed.append(f"{folder.name} should give {expected!r}")
    return "\n".join(failed) or 0


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))
