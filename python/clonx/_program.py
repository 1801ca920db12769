"""A bundle that opens when first used, and is compiled again when a run shows that it must be."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from ._bundle import Bundle
from ._errors import RecompileNeeded
from ._process import claim_driver
from ._recipe import Recipe
from ._runtime import Model
from ._supplier import Supplier

T = TypeVar("T")


@dataclass(frozen=True)
class Placement:
    device: int | str | None
    plan: str | None


class Program:
    """Any number of threads and sessions may share one."""

    def __init__(
        self,
        bundle: Bundle | Supplier,
        placement: Placement,
        recipe: Recipe | None = None,
        remedies: tuple[str, ...] = (),
    ) -> None:
        self._bundle, self._placement = bundle, placement
        self._recipe = recipe  # None if there is only the bundle
        self._remedies = remedies  # the options that runs have asked for
        self._model: Model | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        # Not under the lock, which a fork may have left held: see _cure() for the order.
        remedies = self._remedies
        return Program, (self._bundle, self._placement, self._recipe, remedies)

    def placed(self, placement: Placement) -> Program:
        with self._lock:
            return Program(self._bundle, placement, self._recipe, self._remedies)

    def model(self) -> Model:
        claim_driver()
        if not self._model:
            with self._lock:
                self._model = self._model or self._open(self._bundle)
        return self._model

    def attempt(self, run: Callable[[Model], T]) -> T:
        """Repeats `run` with a new model for as long as it fails with a new remedy."""
        while True:
            model = self.model()
            try:
                return run(model)
            except RecompileNeeded as error:
                if not self._cure(model, error.option):
                    raise

    def _open(self, bundle: Bundle | Supplier) -> Model:
        return Model(bundle, self._placement.device, self._placement.plan)

    def _cure(self, failed: Model, option: str) -> bool:
        with self._lock:
            if self._model is not failed:  # another thread has replaced it
                return True
            if not self._recipe or option in self._remedies:
                return False
            remedies = (*self._remedies, option)
            bundle = self._recipe.supplier(remedies)
            self._model = self._open(bundle)
            # In this order, a pickle never claims a remedy that its bundle lacks.
            self._bundle = bundle
            self._remedies = remedies
            return True
