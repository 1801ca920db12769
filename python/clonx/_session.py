"""InferenceSession: onnxruntime's interface to a model."""

from __future__ import annotations

import copy
import operator
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from ._bundle import Bundle, is_bundle
from ._compiler import describe
from ._device_id import ProviderOptions, Providers, requested_device
from ._draws import Draw, checked_seed
from ._errors import Fail, InvalidArgument, InvalidGraph
from ._interface import Interface, ModelMetadata, NodeArg, Port
from ._options import CompileOptions, Options, checked
from ._process import claim_driver
from ._program import Placement, Program
from ._provider import PROVIDER
from ._recipe import Recipe
from ._repeat import Repeat
from ._runtime import Model, Runner
from ._settings import RunOptions, SessionOptions, get_available_providers
from ._source import PathLike, Source, as_source
from ._specialiser import Feed, Specialiser, flatten, shaped_scalars
from ._types import Array, as_array
from ._warnings import warn

if TYPE_CHECKING:
    from typing_extensions import Unpack

# With these, only a bundle can tell what the inputs and outputs are.
_CHANGE_PORTS = {"bind", "feed", "length", "absent", "outputs", "state", "pre"}


class InferenceSession:
    """Runs an ONNX model or a bundle, given as a path or as bytes, on an OpenCL device.

    `device` is an index from devices(), or part of a name; `plan` forces a target's plan; `seed`
    makes random operators draw the same sequence of runs. The other keywords are compile()'s.
    Of the providers' options only `device_id` counts, and only without `device`.
    """

    def __init__(
        self,
        path_or_bytes: PathLike | bytes,
        sess_options: SessionOptions | None = None,
        providers: Providers = None,
        provider_options: ProviderOptions = None,
        *,
        device: int | str | None = None,
        plan: str | None = None,
        seed: int | None = None,
        disabled_optimizers: object = None,
        enable_fallback: object = None,
        **options: Unpack[CompileOptions],
    ) -> None:
        given = checked(options)
        if not isinstance(sess_options, SessionOptions | None):
            raise TypeError(f"sess_options is a {type(sess_options)}, not a clonx.SessionOptions")
        self._settings = sess_options or SessionOptions()
        if self._settings.optimized_model_filepath:
            warn("clonx writes no optimised model; see clonx.compile")
        self._named_device = device
        self._placement = Placement(self._device_for(providers, provider_options), plan)
        self._seed, self._runs = checked_seed(seed), 0
        self._program: Program | None = None  # None if it takes a feed to compile the model
        self._specialiser: Specialiser | None = None
        self._saved_state: dict[str, Array] = {}  # from a pickle, until the device is opened
        self._repeat: Repeat | None
        self._last_kind: object  # the model, outputs and shapes of the last run
        self._forget_device()

        source = as_source(path_or_bytes)
        if not is_bundle(source):
            self._compile(source, given)
        elif given:
            raise InvalidArgument(f"a bundle is compiled already; drop {', '.join(given)}")
        else:
            self._program = Program(Bundle(source), self._placement)
            self._interface = _as_compiled(Interface(), self._program)

    def get_inputs(self) -> list[NodeArg]:
        return [port.as_node_arg() for port in self._interface.inputs.values()]

    def get_outputs(self) -> list[NodeArg]:
        return [port.as_node_arg() for port in self._interface.outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [port.as_node_arg() for port in self._interface.defaults.values()]

    def get_modelmeta(self) -> ModelMetadata:
        return copy.deepcopy(self._interface.metadata)

    def get_session_options(self) -> SessionOptions:
        return self._settings

    def get_providers(self) -> list[str]:
        return get_available_providers()

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """Under "OpenCLExecutionProvider", the device, driver and plan in use, and any trials."""
        report = self._program.model().report if self._program else {}
        in_use: dict[str, str] = {
            key: report[key] for key in ("device", "driver", "plan") if key in report
        }
        if trials := report.get("trials"):
            line = "{plan} in {operands}: {verdict}; {reason}"
            in_use["trials"] = "\n".join(line.format_map(trial) for trial in trials)
        return {name: in_use if name == PROVIDER else {} for name in self.get_providers()}

    def set_providers(
        self, providers: Providers = None, provider_options: ProviderOptions = None
    ) -> None:
        """Moves the session, with its state, if an option has `device_id`."""
        device = self._device_for(providers, provider_options)
        if device is None or device == self._placement.device:
            return
        with self._lock:
            self._repeat, self._last_kind = None, None
            self._placement = Placement(device, self._placement.plan)
            self._program = self._program and self._program.placed(self._placement)
            self._specialiser = self._specialiser and self._specialiser.placed(self._placement)

    def disable_fallback(self) -> None:
        """Does nothing: a run never moves to another device."""

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Returns the named outputs, or all of them, as new arrays. A sequence is a list."""
        claim_driver()
        if run_options and run_options.terminate:
            raise Fail("the run's options have `terminate` set")
        if (repeat := self._repeat) and (results := repeat.run(output_names, input_feed)):
            return results
        wanted = self._wanted_outputs(output_names)
        feed = self._checked_feed(input_feed)
        draw = self._next_draw()

        def run_on(model: Model) -> list[Any]:
            return self._run_on(model, feed, wanted, draw)

        try:
            return self._program_for(feed).attempt(run_on)
        except InvalidArgument:
            shaped = shaped_scalars(feed, self._interface)
            if not shaped:
                raise
        # The bundle has no form for these shapes. With nothing to compile, one element is a scalar.
        if self._specialiser:
            return self._specialiser.program_for(feed).attempt(run_on)
        feed |= {name: array.reshape(()) for name, array in shaped.items() if array.size == 1}
        return self._program_for(feed).attempt(run_on)

    def reset(self) -> None:
        """Returns the state to its start: zeros, or empty if it grows. Draws go on afresh."""
        with self._stateful_runner() as runner:
            runner.reset()

    def rewind(self, length: int) -> None:
        """Keeps the first `length` positions of state that grows, such as a KV cache."""
        with self._stateful_runner() as runner:
            runner.rewind(operator.index(length))

    def get_state(self) -> dict[str, Array]:
        """Copies of the state, by input. One whose shape is not yet known is left out."""
        with self._stateful_runner() as runner:
            return runner.get_state()

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Replaces the named parts of the state."""
        ports = self._interface.states
        for name in state.keys() - ports.keys():
            raise InvalidArgument(f"there is no state '{name}'; the states are {list(ports)}")
        arrays = {name: as_array(name, value, ports[name].element) for name, value in state.items()}
        with self._stateful_runner() as runner:
            runner.set_state(arrays)

    def get_device_memory(self) -> dict[str, int]:
        """The bytes that a session with state holds: its "total", "weights" and "state"."""
        with self._stateful_runner() as runner:
            held = runner.statistics()
        keys = {"total": "device_bytes", "weights": "weight_bytes", "state": "state_bytes"}
        return {name: held[key] for name, key in keys.items()}

    def __getstate__(self) -> dict[str, Any]:
        """copy.copy() thus shares the weights on the device, and copies the state."""
        saved = self.get_state() if self._runner else self._saved_state
        unshared = dict.fromkeys(("_runner", "_lock", "_repeat", "_last_kind"))
        return self.__dict__ | unshared | {"_saved_state": saved}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The device is opened by the first run: a pool hangs if unpickling a task fails.
        self.__dict__.update(state)
        self._forget_device()

    def _forget_device(self) -> None:
        self._runner: Runner | None = None  # the one that holds the state
        self._lock = threading.RLock()
        self._repeat, self._last_kind = None, None

    def _device_for(self, providers: Providers, options: ProviderOptions) -> int | str | None:
        if self._named_device is not None:
            return self._named_device
        return requested_device(providers, options)

    def _compile(self, source: Source, options: Options) -> None:
        self._interface = declared = Interface.from_json(describe(source))
        names = {dim for port in declared.inputs.values() for dim in port.dims or ()}
        sizes = {name: size for name, size in self._settings._sizes.items() if name in names}
        options |= checked({"dim": sizes | options.get("dim", {})})
        if self._placement.plan and "target" not in options:
            options |= checked({"target": self._placement.plan})
        recipe = Recipe(source, options)
        try:
            program = Program(recipe.supplier(), self._placement, recipe)
            program.model()  # which compiles it
            self._program = program
        except InvalidGraph as refusal:
            # If it asks for more about an input, the first feed will tell.
            if not refusal.input_name or _CHANGE_PORTS & options.keys():
                raise
        if "outputs" in options:
            declared = declared.with_outputs(options["outputs"])
        if self._program:
            self._interface = _as_compiled(declared, self._program)
        if "state" not in options:
            self._specialiser = Specialiser(recipe, self._interface, self._placement)

    def _program_for(self, feed: Feed) -> Program:
        if self._program and feed.keys() == self._interface.inputs.keys():
            return self._program
        if not self._specialiser:
            names = ", ".join(sorted(feed.keys() ^ self._interface.inputs.keys()))
            raise InvalidArgument(f"with state, give `feed`, `bind` or `absent` to decide {names}")
        return self._specialiser.program_for(feed)

    def _next_draw(self) -> Draw:
        with self._lock:
            self._runs += 1
            return self._seed, self._runs - 1

    def _run_on(self, model: Model, feed: Feed, wanted: list[Port], draw: Draw) -> list[Any]:
        names = [port.name for port in wanted]
        if model.plain_outputs.issuperset(names):
            arrays = self._compute(model, feed, names, draw)
            self._expect_repeat(model, feed, names, arrays)
            return arrays
        groups = [_members(port, model) for port in wanted]
        names = [name for group in groups for name in group]
        results = iter(self._compute(model, feed, names, draw))
        return [
            _assemble(port, [next(results) for _ in group], model)
            for port, group in zip(wanted, groups, strict=True)
        ]

    def _compute(self, model: Model, feed: Feed, names: list[str], draw: Draw) -> list[Array]:
        if not model.states:
            return model.run(flatten(feed), names, draw)
        with self._stateful_runner() as runner:
            return runner.run(flatten(feed), names, draw)

    def _expect_repeat(
        self, model: Model, feed: Feed, names: list[str], results: list[Array]
    ) -> None:
        """Once two runs in a row have been alike."""
        arrays = {name: value for name, value in feed.items() if not isinstance(value, list)}
        kind = model, names, {name: array.shape for name, array in arrays.items()}
        if kind != self._last_kind:
            self._repeat, self._last_kind = None, kind
        elif not self._repeat and len(arrays) == len(feed) and not model.states:
            are_all = names == [port.name for port in self._interface.outputs]
            self._repeat = model.repeat(arrays, names, results, are_all)

    @contextmanager
    def _stateful_runner(self) -> Iterator[Runner]:
        """One thread has it at a time. If the model has been replaced, the state moves over."""
        claim_driver()
        if not self._program or not self._interface.states:
            raise InvalidArgument("the model has no state; compile it with `state`")
        with self._lock:
            model = self._program.model()
            if not self._runner or not self._runner.serves(model):
                runner = Runner(model)
                runner.set_state(self._runner.get_state() if self._runner else self._saved_state)
                self._runner, self._saved_state = runner, {}
            yield self._runner

    def _wanted_outputs(self, names: Sequence[str] | None) -> list[Port]:
        outputs = self._interface.outputs_by_name
        if isinstance(names, str):
            raise TypeError(f"output_names is a list of names, such as [{names!r}], or None")
        try:
            return [outputs[name] for name in names] if names else self._interface.outputs
        except KeyError as name:
            raise InvalidArgument(
                f"Invalid output name: {name}; the outputs are {list(outputs)}"
            ) from None

    def _checked_feed(self, given: Mapping[str, Any]) -> Feed:
        inputs, defaults = self._interface.inputs, self._interface.defaults
        values = {name: value for name, value in given.items() if value is not None}
        missing = [n for n, port in inputs.items() if n not in values and not port.is_optional]
        if missing:
            raise InvalidArgument(
                f"Required inputs ({missing}) are missing from input feed ({list(values)})."
            )
        feed: Feed = {}
        for name, value in values.items():
            port = inputs.get(name) or defaults.get(name)
            if not port:
                raise InvalidArgument(f"Invalid input name: {name}; the inputs are {list(inputs)}")
            if not port.is_sequence:
                feed[name] = as_array(name, value, port.element)
            elif isinstance(value, list | tuple):
                feed[name] = [as_array(name, item, port.element) for item in value]
            else:
                raise InvalidArgument(f"input '{name}' is a sequence; give a list of arrays")
        return feed


def _as_compiled(declared: Interface, program: Program) -> Interface:
    return declared.compiled_as(Interface.from_json(program.model().report))


def _members(port: Port, model: Model) -> list[str]:
    """The bundle's outputs that make up this one."""
    if port.name in model.outputs:
        return [port.name]
    return [name for name in model.outputs if port.holds(name)]


def _assemble(port: Port, arrays: list[Array], model: Model) -> Any:
    if port.name in model.labels:
        return model.labels[port.name].apply(arrays[0])
    if port.is_optional and not arrays:
        return None
    return arrays if port.is_sequence else arrays[0]
