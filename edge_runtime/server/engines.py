"""The daemon's models, loaded once, and how much of the machine each stream is counted to take."""

import threading
from collections import Counter
from collections.abc import Mapping
from typing import Any

from edge_runtime.errors import InputError
from edge_runtime.interpreter import Interpreter
from edge_runtime.loading import Models
from edge_runtime.planning import Planner
from edge_runtime.profiles import load_profile
from edge_runtime.server.limits import RefusalError
from edge_runtime.store.catalogue import find_entry
from edge_runtime.voice.engine import Voice

_MAX_KEPT = 32
_UNIT_RECOGNISER_MB, _UNITS_PER_TARGET = 250, 0.5


class Engines:
    """`options` are an `Interpreter`'s. Its files are for `own_source`, if there is one. Every call blocks."""

    def __init__(
        self, options: Mapping[str, Any], models: Models, own_source: str | None, own_targets: tuple[str, ...]
    ) -> None:
        self._options, self._models, self.own_source, self._own_targets = options, models, own_source, own_targets
        self._kept: dict[tuple[str, tuple[str, ...], bool], Interpreter] = {}
        self._lock = threading.Lock()
        if own_source:  # bad files and options are refused now
            self._kept[own_source, own_targets, True] = self._make(own_source, own_targets, True)

    def with_options(self, changes: Mapping[str, Any]) -> "Engines":
        return Engines({**self._options, **changes}, self._models, self.own_source, self._own_targets)

    def for_speech(self, source: str, targets: tuple[str, ...], *, source_text: bool = True) -> Interpreter:
        """A fork, so what it learns stays with it."""
        parent = self._parent(source, targets, source_text)
        parent.load()
        return parent.fork()

    def for_text(self, source: str, target: str) -> Interpreter:
        parent = self._parent(source, (target,), True)
        parent.translate([])
        return parent.fork()

    def voice(self, lang: str, name: str | None) -> Voice:
        planner = Planner(self._models, load_profile(self._options.get("profile")), strict=False)
        return planner.voices([lang], [name] if name else self._options.get("voice") or ())[lang]

    def counts(self) -> Counter[str]:
        return sum((parent.aids.reports.counts() for parent in list(self._kept.values())), Counter())

    def _parent(self, source: str, targets: tuple[str, ...], source_text: bool) -> Interpreter:
        with self._lock:
            if (key := (source, targets, source_text)) not in self._kept:
                if len(self._kept) >= _MAX_KEPT:
                    del self._kept[next(iter(self._kept))]
                try:
                    parent = self._make(*key) if self.own_source in (None, source) else None
                except InputError:  # the files are about other languages
                    parent = None
                self._kept[key] = parent or self._make(*key, glossary=None, phrasebook=None)
            return self._kept[key]

    def _make(self, source: str, targets: tuple[str, ...], source_text: bool, **changes: Any) -> Interpreter:
        options = {**self._options, **changes}
        return Interpreter(source, targets, source_text=source_text, strict=False, models=self._models, **options)


def units_of(interpreter: Interpreter) -> float:
    """Captions on whisper-base are one unit, which is about a third of a core."""
    memory_mb = find_entry(interpreter.load().names["asr"], "recogniser").memory_mb
    return max(1.0, memory_mb / _UNIT_RECOGNISER_MB) + _UNITS_PER_TARGET * len(interpreter.settings.targets)


class Capacity:
    def __init__(self, total_units: float) -> None:
        self.total_units, self.is_draining = total_units, False
        self._held: dict[object, float] = {}

    @property
    def used_units(self) -> float:
        return sum(self._held.values())

    def refuse_if_draining(self) -> None:
        if self.is_draining:
            raise RefusalError(503, "draining", "the daemon is shutting down")

    def check(self, units: float) -> None:
        """An idle daemon takes any one stream."""
        self.refuse_if_draining()
        if self._held and self.used_units + units > self.total_units:
            raise RefusalError(
                503, "at_capacity", f"{self.used_units:g} of {self.total_units:g} units of capacity are in use"
            )

    def hold(self, holder: object, units: float, *, past_capacity: bool = False) -> None:
        if holder not in self._held:
            if not past_capacity:
                self.check(units)
            self._held[holder] = units

    def resize(self, holder: object, units: float) -> None:
        if holder in self._held:
            self._held[holder] = units

    def release(self, holder: object) -> None:
        self._held.pop(holder, None)
