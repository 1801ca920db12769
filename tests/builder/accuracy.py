"""Measures how far a pretrained export is from its float original, in clonx and in ONNX Runtime.

usage: accuracy.py FOLDER [ORIGINAL]
"""

import sys
from pathlib import Path

import numpy as np
import torch
import transformers
from compare import ROOT, Export, clonx, open_reference

PROMPT, TOKENS = 192, 256


def predict(session, tokens, pasts):
    """The logits of a prompt, and then of single tokens."""
    results, cached = [], 0
    for known in range(PROMPT, TOKENS + 1):
        inputs = {"input_ids": tokens[:, cached:known], "attention_mask": np.ones((1, known), int)}
        logits, *presents = session.run(None, inputs | pasts)
        pasts, cached = dict(zip(pasts, presents, strict=True)), known
        results.append(logits[0])
    return torch.tensor(np.concatenate(results))


@torch.no_grad
def main(folder, name="HuggingFaceTB/SmolLM2-135M-Instruct"):
    text = " ".join((ROOT / "LICENSE").read_text().split())
    tokens = np.array([transformers.AutoTokenizer.from_pretrained(name).encode(text)[:TOKENS]])
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    original = model(torch.tensor(tokens)).logits[0].double().log_softmax(1)

    def report(label, logits):
        logits = logits.double().log_softmax(1)
        divergence = (original.exp() * (original - logits)).sum(1).mean().abs()
        same = (logits.argmax(1) == original.argmax(1)).double().mean()
        perplexity = (-logits[range(TOKENS - 1), tokens[0, 1:]].mean()).exp()
        print(f"{label:24}KL {divergence:.3f}, same {same:.1%}, perplexity {perplexity:.2f}")

    export = Export(Path(folder))
    report("the original", original)
    report("clonx", predict(clonx.InferenceSession(export.path, state=export.state), tokens, {}))
    for level in 1, 4:
        session = open_reference(export.path, level)
        pasts = export.empty_pasts(1, model.config.head_dim)
        report(f"ONNX Runtime, level {level}", predict(session, tokens, pasts))


if __name__ == "__main__":
    main(*sys.argv[1:])
