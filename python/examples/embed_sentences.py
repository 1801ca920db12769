"""Embeds the lines of a text file with MiniLM. Only the import of `ort` is clonx's own.

pip install huggingface_hub tokenizers
python embed_sentences.py sentences.txt embeddings.npy
"""

import sys
from pathlib import Path

import clonx as ort
import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"


def download() -> tuple[str, str]:
    """The paths of the model and its tokenizer."""
    return (
        hf_hub_download(REPOSITORY, "onnx/model.onnx"),
        hf_hub_download(REPOSITORY, "tokenizer.json"),
    )


class Embedder:
    def __init__(self, session: ort.InferenceSession, tokenizer_path: str) -> None:
        self.session = session
        self.tokenizer = Tokenizer.from_file(tokenizer_path)
        self.tokenizer.enable_padding()
        self.tokenizer.enable_truncation(256)

    def embed(self, sentences: list[str]) -> np.ndarray:
        encodings = self.tokenizer.encode_batch(sentences)
        tokens = {
            "input_ids": np.array([e.ids for e in encodings], np.int64),
            "attention_mask": np.array([e.attention_mask for e in encodings], np.int64),
            "token_type_ids": np.array([e.type_ids for e in encodings], np.int64),
        }
        feed = {port.name: tokens[port.name] for port in self.session.get_inputs()}
        states = self.session.run(None, feed)[0]
        sums = (states * tokens["attention_mask"][..., None].astype(np.float32)).sum(axis=1)
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def main(source: str, destination: str) -> None:
    model, tokenizer = download()
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    session = ort.InferenceSession(model, options, providers=ort.get_available_providers())
    embedder = Embedder(session, tokenizer)
    lines = Path(source).read_text().splitlines()
    batches = [embedder.embed(lines[start : start + 32]) for start in range(0, len(lines), 32)]
    np.save(destination, np.concatenate(batches))


if __name__ == "__main__":
    main(*sys.argv[1:])
