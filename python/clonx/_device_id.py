"""Finds the device that onnxruntime's `device_id` option means."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

from ._errors import InvalidArgument
from ._provider import PROVIDER
from ._runtime import devices
from ._warnings import warn

Providers = Sequence[str | tuple[str, Mapping[str, Any]]] | None
ProviderOptions = Sequence[Mapping[str, Any]] | None


def requested_device(providers: Providers, provider_options: ProviderOptions) -> int | None:
    """An index from devices(), by the first provider that has a `device_id`."""
    for provider, options in zip_longest(providers or (), provider_options or ()):
        name, options = provider if isinstance(provider, tuple | list) else (provider, options)
        if options and options.get("device_id") is not None:
            return _find(name or PROVIDER, options["device_id"])
    return None


def _find(provider: str, device_id: object) -> int | None:
    choices = devices() if provider == PROVIDER else _as_a_vendor_counts(devices())
    if str(device_id).isdecimal() and int(str(device_id)) < len(choices):
        return choices[int(str(device_id))]["index"]
    listed = ", ".join(f"{i} is {device['name']}" for i, device in enumerate(choices))
    message = f"{provider} has no device_id {device_id}: {listed}"
    if provider == PROVIDER:
        raise InvalidArgument(message)
    # onnxruntime too goes on without a provider that it cannot start.
    warn(f"{message}; the option is ignored")
    return None


def _as_a_vendor_counts(found: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """For CUDA and its like, 0 is the best GPU and 1 the next, wherever OpenCL lists them."""
    best = next((device for device in found if device["default"]), found[0])
    peers = [device for device in found if device["kind"] == "gpu" or best["kind"] != "gpu"]
    return sorted(peers, key=lambda d: (d is not best, d["platform"] != best["platform"]))
