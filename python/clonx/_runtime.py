"""libclonx's devices, models and sessions."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import json
import os
import threading
import time
from collections.abc import Callable, Sequence
from ctypes import byref, c_void_p, sizeof
from typing import Any, TypeVar

import numpy as np

from ._binaries import COMMAND
from ._bundle import Bundle
from ._draws import Draw, seeded
from ._errors import InvalidArgument, RecompileNeeded
from ._held_file import evict
from ._labels import labels_of
from ._native import ModelOptions, check, library
from ._pages import FRESH_PAGES_BYTES
from ._ports import Call, Reader, Writer
from ._process import claim_driver, close_with, interruptibly
from ._progress import progress
from ._repeat import Borrowed, Repeat, can_repeat
from ._supplier import Supplier
from ._types import BY_NAME, Array
from ._warnings import warn

T = TypeVar("T")

# A run this short may keep Ctrl-C waiting, which saves it the cost of changing threads.
_QUICK_SECONDS = 0.05
_PLAN_CHANGE_SECONDS = 0.002  # it adds at least this to a run, even with every cache warm
_KEPT_RESULTS = 2  # a caller usually still holds the last while it asks for the next
_IN_PLACE_BYTES = 1 << 20  # a smaller result is copied sooner than a run is bound again
_BORROW_BUNDLE = 8  # CLONX_BORROW_BUNDLE


def _create(function: Call, *arguments: object) -> int:
    """Calls a function whose last argument receives a pointer."""
    pointer = c_void_p()
    check(function(*arguments, byref(pointer)))
    return pointer.value or 0


def _take_json(text: int) -> Any:
    try:
        return json.loads(ctypes.string_at(text).decode(errors="replace"))
    finally:
        library().clonx_free(text)


def devices() -> list[dict[str, Any]]:
    """The OpenCL devices, as `clonx devices --json` lists them."""
    claim_driver()
    return _take_json(_create(library().clonx_devices))


@functools.cache
def _device(selector: str) -> int:
    """A context is slow to make and large, so it serves every model until the process ends."""
    return _create(library().clonx_device_open, selector.encode())


def _count_elements(arrays: dict[str, Array]) -> int:
    return sum([array.size for array in arrays.values()])


class PlanWatch:
    """Keeps a model's description, and the bytes or the supplier that it needs to change plans."""

    def __init__(self, handle: int, origin: object) -> None:
        self._handle, self._origin = handle, origin
        self._failures = 0
        self.report: dict[str, Any] = {}

    def refresh(self) -> None:
        """Warns of the plans and kernels that have failed since the last call."""
        known = self.report.pop("replaced_kernels", [])
        self.report.update(_take_json(_create(library().clonx_model_describe, self._handle)))
        failed = [plan for plan in self.report["rejected_plans"] if plan["failed"]]
        news, self._failures = failed[self._failures :], len(failed)
        for plan in news:
            message = f"using plan {self.report['plan']}, as {plan['plan']} failed"
            warn(f"{message}: {plan['reason']}")
        if len(replaced := self.report.get("replaced_kernels", [])) > len(known):
            warn(f"using a smaller form of {len(replaced)} of the kernels: {replaced[0]['reason']}")


class Model:
    """A bundle on a device."""

    def __init__(
        self, bundle: Bundle | Supplier, device: int | str | None, plan: str | None
    ) -> None:
        claim_driver()
        selector = os.environ.get("CLONX_DEVICE", "") if device is None else str(device)
        options = ModelOptions(
            sizeof(ModelOptions),
            _BORROW_BUNDLE,
            plan.encode() if plan else None,
            command=os.fsencode(COMMAND),
        )
        if isinstance(bundle, Supplier):
            origin = bundle.serve(lambda: self._open_supplied(bundle, selector, options))
        else:
            with progress("building the kernels"):
                origin = interruptibly(lambda: self._open_bundle(bundle, selector, options))
        self.watch = PlanWatch(self.handle, origin)
        self.watch.refresh()
        self.report = self.watch.report
        if cause := self.report.get("passed_over"):
            warn(f"using {self.report['device']}; {cause}")
        self.inputs, self.outputs, self.states = (
            {port["name"]: index for index, port in enumerate(self.report[kind])}
            for kind in ("inputs", "outputs", "states")
        )
        self.labels = {
            port["name"]: labels for port in self.report["outputs"] if (labels := labels_of(port))
        }
        self.plain_outputs = self.outputs.keys() - self.labels.keys()
        self._idle: list[Runner] = []

    def _open_supplied(self, supplier: Supplier, selector: str, options: ModelOptions) -> object:
        self._open(library().clonx_model_open_supplied, selector, supplier.handle, byref(options))
        return supplier

    def _open_bundle(self, bundle: Bundle, selector: str, options: ModelOptions) -> object:
        contents = bundle.contents()
        data = np.frombuffer(contents, np.uint8)
        opener = library().clonx_model_open_memory
        self._open(opener, selector, data.ctypes.data, data.size, byref(options))
        evict(contents)
        return data

    def _open(self, opener: Call, selector: str, *arguments: object) -> None:
        self.handle = _create(opener, _device(selector), *arguments)
        close_with(self, library().clonx_model_close, self.handle)

    def run(self, inputs: dict[str, Array], outputs: Sequence[str], draw: Draw) -> list[Array]:
        """Any number of threads may call this: each borrows a runner of its own."""
        try:
            runner = self._idle.pop()
        except IndexError:
            runner = Runner(self)
        try:
            results = runner.run(inputs, outputs, draw)
        except (InvalidArgument, RecompileNeeded):
            self._idle.append(runner)
            raise
        # After any other exception the runner may still be at work, so it is dropped.
        self._idle.append(runner)
        return results

    def repeat(
        self, inputs: dict[str, Array], outputs: list[str], results: list[Array], are_all: bool
    ) -> Repeat | None:
        """Of a run that has just been made, if its inputs' values alone decide its results."""
        runners = self._idle[-1:]
        if self.report["draws"] or inputs.keys() != self.inputs.keys() or not runners:
            return None
        session = runners[0].lend(inputs)
        if not session or not can_repeat([*inputs.values(), *results]):
            return None
        self.watch.refresh()  # a run may have added forms in which the data decides a shape
        if self.report["enqueue_blocks"]:
            return None
        return Repeat(
            session,
            {name: (self.inputs[name], array) for name, array in inputs.items()},
            [
                (name, self.outputs[name], array)
                for name, array in zip(outputs, results, strict=True)
            ],
            are_all,
        )


class Runner:
    """A session of libclonx: a queue, the memory for one run, and any state."""

    def __init__(self, model: Model) -> None:
        self._handle = _create(library().clonx_session_create, model.handle, None)
        close_with(self, library().clonx_session_close, self._handle)
        # Holding the model itself would make a cycle, and so delay the freeing of its weights.
        self._report, api = model.report, library()
        self._inputs = self._ports("inputs", Writer, api.clonx_set_input)
        self._outputs = self._ports(
            "outputs",
            functools.partial(Reader, kept=_KEPT_RESULTS),
            api.clonx_output_shape,
            api.clonx_read_output,
        )
        self._state_writers = self._ports("states", Writer, api.clonx_set_state)
        self._state_readers = self._ports(
            "states", Reader, api.clonx_state_shape, api.clonx_read_state
        )
        self._watch, self._has_run = model.watch, False
        self._lock = threading.Lock()
        self._running: object = None  # the inputs of the run in progress
        self._may_lend = True  # the results' arrays to the device
        self._result_bytes = self._largest_bytes = 0  # of the last run
        self._usual_seconds = 0.0  # the last run's, if that was quick
        self._quick_size = -1  # runs on up to so many elements should be quick

    def run(self, inputs: dict[str, Array], outputs: Sequence[str], draw: Draw) -> list[Array]:
        size = _count_elements(inputs)
        start = time.monotonic()
        if self._is_quick(size):
            overlaps = self._result_bytes >= FRESH_PAGES_BYTES
            results = self._run(inputs, outputs, draw, overlaps)
        else:
            # Some drivers, such as PoCL, finish building each kernel at its first launch.
            with contextlib.nullcontext() if self._has_run else progress("first run"):
                results = interruptibly(
                    lambda: self._run(inputs, outputs, draw), lambda: self._cancel(inputs)
                )
        sizes = [array.nbytes for array in results]
        self._result_bytes, self._largest_bytes = sum(sizes), max(sizes, default=0)
        seconds = time.monotonic() - start
        was_quick = seconds < _QUICK_SECONDS
        # The margin is for inputs that grow a little each time, such as a decoder's mask.
        self._quick_size = max(size + size // 2, self._quick_size) if was_quick else -1
        was_delayed = not was_quick or seconds > self._usual_seconds + _PLAN_CHANGE_SECONDS
        self._usual_seconds = seconds if was_quick else 0.0
        if not self._has_run or was_delayed:
            self._has_run = True
            self._watch.refresh()
        return results

    def lend(self, inputs: dict[str, Array]) -> Borrowed | None:
        """For quick runs on inputs of these shapes."""
        is_quick = self._is_quick(_count_elements(inputs))
        return Borrowed(self._handle, self._lock, self) if is_quick else None

    def serves(self, model: Model) -> bool:
        return self._watch is model.watch

    def reset(self) -> None:
        with self._lock:
            check(library().clonx_reset(self._handle))

    def rewind(self, length: int) -> None:
        with self._lock:
            check(library().clonx_rewind(self._handle, length))

    def statistics(self) -> Any:
        with self._lock:
            return _take_json(_create(library().clonx_session_stats, self._handle))

    def get_state(self) -> dict[str, Array]:
        state = {}
        with self._lock:
            for name, reader in self._state_readers.items():
                with contextlib.suppress(InvalidArgument):  # it has no shape yet
                    state[name] = reader.read()
        return state

    def set_state(self, state: dict[str, Array]) -> None:
        with self._lock:
            for name, array in state.items():
                self._state_writers[name].write(array)

    def _ports(self, kind: str, make: Callable[..., T], *calls: Call) -> dict[str, T]:
        return {
            port["name"]: make(*calls, self._handle, index, BY_NAME[port["type"]])
            for index, port in enumerate(self._report[kind])
        }

    def _is_quick(self, size: int) -> bool:
        """If so, the data has no say in the run's steps or in its outputs' shapes either."""
        return size <= self._quick_size and not self._report["enqueue_blocks"]

    def _cancel(self, inputs: object) -> None:
        if self._running is inputs:
            library().clonx_cancel(self._handle)

    def _run(
        self, inputs: dict[str, Array], outputs: Sequence[str], draw: Draw, overlaps: bool = False
    ) -> list[Array]:
        with self._lock:
            for name, writer in self._inputs.items():
                writer.write(inputs[name])
            readers = [self._outputs[name] for name in outputs]
            if self._may_lend and self._largest_bytes >= _IN_PLACE_BYTES and self._predicts():
                return self._run_in_place(inputs, readers, draw)
            if overlaps and (arrays := self._run_while_allocating(readers, draw)):
                return [reader.read(array) for reader, array in zip(readers, arrays, strict=True)]
            self._run_and_wait(inputs, draw)
            return [reader.read() for reader in readers]

    def _run_and_wait(self, inputs: object, draw: Draw) -> None:
        self._seed(draw)
        try:
            self._running = inputs
            check(library().clonx_run(self._handle))
        finally:
            self._running = None

    def _predicts(self) -> bool:
        """Whether the outputs' shapes are known before the run, which tells of any error."""
        api, are_known = library(), ctypes.c_int32()
        api.clonx_error_free(api.clonx_predict_shapes(self._handle, byref(are_known)))
        return bool(are_known)

    def _run_in_place(self, inputs: object, readers: list[Reader], draw: Draw) -> list[Array]:
        """A CPU computes large results in their arrays. Other devices refuse, once."""
        arrays = {reader: reader.allocate() for reader in readers}
        large = [reader for reader, array in arrays.items() if array.nbytes >= _IN_PLACE_BYTES]
        try:
            self._may_lend = all(r.lend(arrays[r]) for r in large)
            self._run_and_wait(inputs, draw)
            results = {reader: reader.read(array) for reader, array in arrays.items()}
            return [results.pop(r) if r in results else arrays[r].copy() for r in readers]
        finally:
            for reader in large:
                reader.end_loan()

    def _seed(self, draw: Draw) -> None:
        if self._report["draws"]:
            library().clonx_set_seed(self._handle, *seeded(draw))

    def _run_while_allocating(self, readers: list[Reader], draw: Draw) -> list[Array]:
        """Faulting in the results' pages can take as long as a decoder's step, so it is done while
        the device works. Gives nothing if the run fails: clonx_run can then recover, or say why."""
        api, arrays = library(), []
        self._seed(draw)
        if error := api.clonx_enqueue(self._handle, None, None):
            api.clonx_error_free(error)
            return []
        try:
            arrays = [reader.allocate() for reader in readers]
        finally:
            error = api.clonx_wait(self._handle, -1)
            api.clonx_error_free(error)
        return [] if error else arrays
