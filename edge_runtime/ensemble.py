"""The loaded models of an interpreter, as a plan for each language that may be spoken."""

import threading
from contextlib import suppress
from dataclasses import replace

from edge_runtime.errors import ModelError, SettingsError
from edge_runtime.languages import ENGLISH, NAMES
from edge_runtime.loading import Models
from edge_runtime.planning import Plan, Planner
from edge_runtime.profiles import Profile
from edge_runtime.settings import CLOUD, DIRECT, Settings
from edge_runtime.speakers.embedder import Embedder
from edge_runtime.store.catalogue import ranked
from edge_runtime.voice.espeak import EspeakVoice


class Ensemble:
    """With any source, English is planned now, and another language when it is heard: by `direct`, so nothing loads."""

    def __init__(self, settings: Settings, models: Models, profile: Profile) -> None:
        self.settings, self._models, self._profile = settings, models, profile
        self._planner = Planner(models, profile, strict=settings.strict and len(settings.sources) == 1)
        self._plans: dict[str, Plan] = {}
        self._lock = threading.Lock()
        # One recogniser serves all, so it is picked for a language that is not English.
        other = next(lang for lang in NAMES if lang not in (ENGLISH, *settings.targets))
        sources = sorted(settings.sources, key=ENGLISH.__eq__) or [ENGLISH]
        self._asr = settings.asr or (None if settings.sources else self._planner.recogniser_name(other))
        for source in sources:
            last = self._plans[source] = self._planner.plan(replace(settings.direction(source), asr=self._asr))
            self._asr = last.names["asr"]
            last.warm_up()
        self.names, self.notices, self.recogniser = dict(last.names), last.notices, last.recogniser
        if settings.strict and settings.sources and (unused := set(settings.mt) - {CLOUD} - self._planner.named):
            raise SettingsError(f"{', '.join(sorted(unused))} translates none of these languages")
        if not settings.sources:
            self.plan(other)
        self.embedder: Embedder | None = None
        if settings.speakers:
            entry = ranked("embedder")[0]
            self.embedder, self.names["speakers"] = models.load(entry, profile).engine, entry.name

    def plans(self) -> list[Plan]:
        return list(self._plans.values())

    def sources(self) -> list[str]:
        return list(self.settings.sources or self.recogniser.spoken_languages)

    def plan(self, source: str) -> Plan:
        with self._lock:
            if source not in self._plans:
                chosen = self._plans[ENGLISH].names
                settings = self.settings.direction(source)
                mt, voices = (
                    tuple(name for key, name in chosen.items() if key.startswith(kind)) for kind in ("mt", "voice")
                )
                mt = tuple(dict.fromkeys((*settings.mt, *mt, DIRECT))) if settings.targets else ()
                self._plans[source] = self._planner.plan(
                    replace(settings, asr=self._asr, mt=mt, voices=settings.voices + voices)
                )
            return self._plans[source]

    def with_smaller_recogniser(self, plan: Plan) -> Plan | None:
        """The largest of the smaller ones that are installed."""
        own_mb = self._planner.chosen["asr"].memory_mb
        for entry in ranked("recogniser"):
            is_candidate = entry.memory_mb < own_mb and entry.translates and not entry.lang
            if is_candidate and self._models.is_installed(entry, self._profile):
                with suppress(ModelError):
                    engine = self._models.load(entry, self._profile).engine
                    if all(map(engine.knows, self.settings.sources)):
                        return replace(plan, recogniser=engine, names=plan.names | {"asr": entry.name})
        return None


def with_cheapest_voices(plan: Plan) -> Plan:
    voices, fingerprints = dict(plan.voices), dict(plan.fingerprints)
    for lang in voices:
        with suppress(ModelError):
            voices[lang], fingerprints[f"voice:{lang}"] = EspeakVoice(lang), "espeak"
    return replace(plan, voices=voices, fingerprints=fingerprints)
