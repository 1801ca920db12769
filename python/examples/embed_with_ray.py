"""Embeds the lines of a text file with Ray Data, one actor for each OpenCL device.

    pip install 'ray[data]' huggingface_hub tokenizers
    python embed_with_ray.py sentences.txt embeddings

It starts a Ray of its own on the loopback address, and writes Parquet files with the columns
`text`, `embedding` and `device`.
"""

import os
import site
import sys
import tempfile
from pathlib import Path
from typing import Any

import clonx
import numpy as np
from embed_sentences import Embedder, download


def keep_ray_local(home: Path) -> None:
    """Ray reads these settings as it is imported, and its processes inherit them."""
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # loopback only, on Linux too
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # Even so, Ray asks the clouds' metadata services where it runs, unless this file exists.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    os.environ["PYTHONUSERBASE"] = site.getuserbase()
    os.environ["HOME"] = str(home)


def chosen_devices() -> list[int]:
    """Every GPU of the default device's platform, or else every CPU of it."""
    devices = clonx.devices()
    best = next(device for device in devices if device["default"])
    alike = ("kind", "platform")
    return [device["index"] for device in devices if all(device[k] == best[k] for k in alike)]


class EmbedOnOneDevice:
    def __init__(self, bundle: Path, tokenizer: str, free_devices: Any) -> None:
        self.device = free_devices.get(block=False)
        self.embedder = Embedder(clonx.InferenceSession(bundle, device=self.device), tokenizer)

    def __call__(self, batch: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        embeddings = self.embedder.embed(batch["text"].tolist())
        return {**batch, "embedding": embeddings, "device": np.full(len(embeddings), self.device)}


def embed(source: Path, destination: Path, bundle: Path, tokenizer: str) -> None:
    import ray
    from ray.util.queue import Queue

    devices = chosen_devices()
    # Ray does not detect OpenCL devices, so they are a resource of our own.
    ray.init(
        address="local",
        include_dashboard=False,
        resources={"opencl": len(devices)},
        runtime_env={"env_vars": {"PYTHONPATH": os.pathsep.join(sys.path)}},
    )
    try:
        free_devices = Queue(actor_options={"num_cpus": 0})
        free_devices.put_nowait_batch(devices)
        lines = ray.data.read_text(str(source)).repartition(4 * len(devices))
        embedded = lines.map_batches(
            EmbedOnOneDevice,
            fn_constructor_args=(bundle, tokenizer, free_devices),
            batch_size=32,
            compute=ray.data.ActorPoolStrategy(size=len(devices)),
            num_cpus=0,
            resources={"opencl": 1},
        )
        embedded.write_parquet(str(destination))
    finally:
        ray.shutdown()


def main(source: str, destination: str) -> None:
    model, tokenizer = download()
    with tempfile.TemporaryDirectory() as scratch:
        bundle = clonx.compile(model, Path(scratch) / "minilm.clonx")
        keep_ray_local(Path(scratch))
        embed(Path(source).resolve(), Path(destination).resolve(), bundle, tokenizer)


if __name__ == "__main__":
    main(*sys.argv[1:])
