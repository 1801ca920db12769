"""Puts an application that uses onnxruntime on an OpenCL device, without editing it.

usage: python -m clonx.onnxruntime SCRIPT [ARGUMENT]...
       python -m clonx.onnxruntime -m MODULE [ARGUMENT]...

CLONX_DEVICE chooses the device, and CLONX_PRECISION may be fp32, tf32 or fp16.
"""

from __future__ import annotations

import functools
import os
import runpy
import sys
import threading
import warnings
from itertools import zip_longest
from types import ModuleType
from typing import Any
from weakref import WeakSet

from ._errors import Error, Fail
from ._import_hook import when_imported
from ._provider import get_ep_name, get_library_path

__all__ = ["install"]

_UNSEEN_WEIGHTS = (
    "this session stays on the CPU, as ONNX Runtime does not show clonx the weights that are given "
    "with add_initializer; save them in the model instead"
)
_registering = threading.Lock()


@functools.cache
def install() -> None:
    """Makes later sessions of onnxruntime and onnxruntime-genai prefer clonx's provider.

    That holds whichever providers they name; what clonx declines runs on the CPU's. Only a session
    whose SessionOptions have been given providers already keeps those.
    """
    get_library_path()  # to fail now, rather than in the application's import
    when_imported("onnxruntime", _adapt_sessions)
    when_imported("onnxruntime_genai", _adapt_generators)


def _default_device(onnxruntime: ModuleType) -> Any:
    """OpenCL starts only now, so an application may still fork before it makes a session."""

    def listed() -> list[Any]:
        return [d for d in onnxruntime.get_ep_devices() if d.ep_name == get_ep_name()]

    with _registering:
        if not listed():
            _register(onnxruntime)
    if not listed():
        raise Fail("there is no OpenCL device; `clonx devices` says why")
    return listed()[0]


@functools.cache
def _register(library: ModuleType) -> None:
    library.register_execution_provider_library(get_ep_name(), get_library_path())


def _adapt_sessions(onnxruntime: ModuleType) -> None:
    if tuple(map(int, onnxruntime.__version__.split(".")[:2])) < (1, 23):
        raise Fail(f"the provider needs onnxruntime 1.23 or later, not {onnxruntime.__version__}")
    session_class = onnxruntime.InferenceSession
    create, set_providers = session_class.__init__, session_class.set_providers
    adapted: WeakSet[Any] = WeakSet()  # options to which the provider was added here
    with_weights = _watch_initializers(onnxruntime.SessionOptions)

    @functools.wraps(create)
    def create_on_device(
        self: Any,
        path_or_bytes: Any,
        sess_options: Any = None,
        providers: Any = None,
        provider_options: Any = None,
        **keywords: Any,
    ) -> None:
        options = sess_options or onnxruntime.SessionOptions()
        if options.has_providers() and options not in adapted:
            create(self, path_or_bytes, options, providers, provider_options, **keywords)
            return
        if options in with_weights:
            warnings.warn(_UNSEEN_WEIGHTS, stacklevel=2)
            create(self, path_or_bytes, options, ["CPUExecutionProvider"], **keywords)
            return
        level, saved_path = options.graph_optimization_level, options.optimized_model_filepath
        if saved_path:  # ONNX Runtime cannot save a graph that a provider has compiled
            create(self, path_or_bytes, options, ["CPUExecutionProvider"], **keywords)
        if options not in adapted:
            own = _own_options(providers, provider_options)
            options.add_provider_for_devices([_default_device(onnxruntime)], own)
            _forbid_spinning(options)
            adapted.add(options)
        # clonx optimises the graph itself, and ONNX Runtime's passes can be most of a start.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.optimized_model_filepath = ""
        try:
            create(self, path_or_bytes, options, **keywords)
        finally:
            options.graph_optimization_level, options.optimized_model_filepath = level, saved_path

    @functools.wraps(set_providers)
    def stay_on_device(self: Any, providers: Any = None, provider_options: Any = None) -> None:
        if get_ep_name() not in self.get_providers():
            set_providers(self, providers, provider_options)

    session_class.__init__, session_class.set_providers = create_on_device, stay_on_device


def _forbid_spinning(options: Any) -> None:
    """ONNX Runtime's threads would wait busily for work that the device now has."""
    key = "session.intra_op.allow_spinning"
    try:
        options.get_session_config_entry(key)
    except RuntimeError:  # the application has not chosen
        options.add_session_config_entry(key, "0")


def _watch_initializers(options_class: Any) -> WeakSet[Any]:
    """Returns the options that have been given weights, which take the place of the model's."""
    add = options_class.add_initializer
    given: WeakSet[Any] = WeakSet()

    def add_and_note(self: Any, *arguments: Any) -> None:
        add(self, *arguments)
        given.add(self)

    options_class.add_initializer = add_and_note
    return given


def _own_options(providers: Any, provider_options: Any) -> dict[str, str]:
    """Those that the application gives for this provider, if it names it at all."""
    for provider, options in zip_longest(providers or (), provider_options or ()):
        name, options = provider if isinstance(provider, tuple) else (provider, options)
        if name == get_ep_name():
            return {key: str(value) for key, value in (options or {}).items()}
    return {}


def _adapt_generators(genai: ModuleType) -> None:
    """It has a copy of ONNX Runtime of its own, and makes its sessions in C++."""
    create = genai.Model.__init__

    def create_on_device(self: Any, model: Any) -> None:
        with _registering:
            _register(genai)
        config = model if isinstance(model, genai.Config) else genai.Config(os.fspath(model))
        config.clear_providers()
        config.append_provider(get_ep_name())
        create(self, config)

    genai.Model.__init__ = create_on_device


def main() -> None:
    arguments = sys.argv[1:]
    is_module = arguments[:1] == ["-m"]
    sys.argv = arguments[is_module:]
    if arguments[:1] in (["-h"], ["--help"]):
        print(__doc__, end="")
        return
    if not sys.argv or sys.argv[0].startswith("-"):
        print(__doc__, end="", file=sys.stderr)
        sys.exit(2)
    # This file runs as __main__, and the application may import it too.
    from .onnxruntime import install

    try:
        install()
    except Error as error:
        sys.exit(f"clonx: {error}")
    if is_module:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    elif not os.path.exists(sys.argv[0]):
        sys.exit(f"clonx: there is no script {sys.argv[0]}; for a module, use -m")
    else:
        sys.path[0] = os.path.dirname(os.path.realpath(sys.argv[0]))
        runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
