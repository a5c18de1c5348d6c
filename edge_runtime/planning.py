"""Picks a model for each stage: the one named, or else the best in the catalogue that can be had."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakSet

from edge_runtime.errors import ModelError, SettingsError
from edge_runtime.events import Notice
from edge_runtime.languages import ENGLISH, NAMES, spoken
from edge_runtime.loading import Loaded, Models
from edge_runtime.profiles import Profile
from edge_runtime.recogniser.whisper import Whisper
from edge_runtime.settings import CLOUD, DIRECT, Settings
from edge_runtime.store.catalogue import ESPEAK, Entry, find_entry, pair_prefix, ranked
from edge_runtime.translator.engine import Hop, Request
from edge_runtime.voice.engine import Voice
from edge_runtime.voice.espeak import EspeakVoice

_OPTIONS = {"asr": "--asr", "mt": "--mt", "voice": "--voice (or use --no-speak)"}
_warm: "WeakSet[object]" = WeakSet()


def _is_cold(engine: object) -> bool:
    """True only the first time."""
    is_cold = engine not in _warm
    _warm.add(engine)
    return is_cold


@dataclass(frozen=True, slots=True)
class Plan:
    source: str
    recogniser: Whisper
    hops: list[Hop]  # each after the one that feeds it
    voices: dict[str, Voice]
    names: dict[str, str]  # these two are by stage
    fingerprints: dict[str, str]
    notices: list[Notice]

    def warm_up(self) -> None:
        """A first call pages in weights and grows buffers; the first words should not pay for that."""
        if _is_cold(self.recogniser):
            self.recogniser.warm_up()
        for hop in self.hops:
            if hop.translator and _is_cold(hop.translator):
                hop.translator.translate([Request("1, 2, 3.")], hop.source, hop.target)
        for voice in filter(_is_cold, self.voices.values()):
            list(voice.speak("1"))


class Planner:
    """`chosen` and `loaded` are by stage: "asr", "mt:en>de" or "voice:de". What is built in is not in `loaded`."""

    def __init__(self, models: Models, profile: Profile, *, use_llm: bool = True, strict: bool = True) -> None:
        """Unless `strict`, a named model may go unused, since another direction may need it."""
        self._strict = strict
        self.named: set[str] = set()  # the translators that were named and have served
        self._models, self._profile, self._use_llm = models, profile, use_llm
        self.chosen: dict[str, Entry] = {}
        self.loaded: dict[str, Loaded] = {}
        self._fallbacks: list[str] = []

    def notices(self) -> list[Notice]:
        on_cpu = {
            self.chosen[key].name: loaded.gpu_problem for key, loaded in self.loaded.items() if loaded.gpu_problem
        }
        about_gpu = f"running {', '.join(on_cpu)} on the CPU: {'; '.join(dict.fromkeys(on_cpu.values()))}"
        return [Notice("fallback", message) for message in dict.fromkeys(self._fallbacks + [about_gpu] * bool(on_cpu))]

    def plan(self, settings: Settings) -> Plan:
        """The recogniser is the largest download, so whatever else can fail goes first."""
        named = [find_entry(settings.asr, "recogniser")] if settings.asr else []
        voices = self.voices(settings.targets if settings.speak else (), settings.voices)
        can_be_direct = all(entry.translates for entry in named)
        hops = self.hops(settings, can_be_direct=can_be_direct)
        is_direct = any(hop.is_direct for hop in hops)
        candidates = [entry for entry in self.recognisers(settings.source) if entry.translates or not is_direct]
        recogniser: Whisper = self._first("asr", f"recogniser for {NAMES[settings.source]}", named, candidates)
        if not recogniser.knows(settings.source) or self.chosen["asr"].lang not in ("", settings.source):
            raise SettingsError(f"{self.chosen['asr'].name} does not know {NAMES[settings.source]}")
        names = {key: entry.name for key, entry in self.chosen.items()}
        return Plan(
            settings.source,
            recogniser,
            hops,
            voices,
            names,
            {key: self.fingerprint(key) for key in names},
            self.notices(),
        )

    def fingerprint(self, key: str) -> str:
        """It changes with the weights, so that nothing cached outlives the model that made it."""
        if key not in self.loaded:
            return self.chosen[key].name
        return hashlib.sha256(repr(self.loaded[key].artifact.manifest.sha256).encode()).hexdigest()[:16]

    def recogniser_name(self, lang: str) -> str:
        self._first("asr", "recogniser", (), self.recognisers(lang))
        return self.chosen["asr"].name

    def recognisers(self, lang: str) -> list[Entry]:
        """The profile's, then the smaller ones."""
        first = find_entry(self._profile.recognisers.get(lang, self._profile.recognisers["default"]), "recogniser")
        return [
            first,
            *(entry for entry in ranked("recogniser") if entry.memory_mb < first.memory_mb and not entry.lang),
        ]

    def hops(self, settings: Settings, *, can_be_direct: bool) -> list[Hop]:
        """A pair without English goes through English, unless one model can be had that does it alone."""
        source, targets = settings.source, settings.targets
        if DIRECT in settings.mt and not can_be_direct and self._strict:
            raise SettingsError("`direct` translates speech, not text, and only with a recogniser that was taught to")
        names = [name for name in settings.mt if name != CLOUD and (can_be_direct or name != DIRECT)]
        entries = [find_entry(name, "translator") for name in names]

        def named_for(pair: tuple[str, str]) -> list[Entry]:
            return [entry for entry in entries if self._serves(entry, *pair)]

        routes = {}
        for target in targets:
            whole = (source, target)
            in_one = ENGLISH in whole or named_for(whole) or (not settings.mt and self._has_llm_for(*whole))
            routes[target] = [whole] if in_one else [(source, ENGLISH), (ENGLISH, target)]
        for name, entry in zip(names, entries, strict=True):
            if any(entry in named_for(pair) for route in routes.values() for pair in route):
                self.named.add(name)
            elif self._strict:
                wanted = ", ".join(f"{source}>{target}" for target in targets) or "anything, as there is no target"
                raise SettingsError(f"{entry.name} does not translate {wanted}")
        hops: dict[tuple[str, str], Hop] = {}
        for target, route in routes.items():
            is_named = any(map(named_for, route))
            try:
                if CLOUD in settings.mt and not is_named:
                    raise ModelError("the cloud was named")
                for pair in route:
                    hops[pair] = hops.get(pair) or self._hop(pair, named_for(pair), settings, can_be_direct)
            except ModelError as error:
                if not settings.cloud or (is_named and len(route) == 1):
                    raise
                if CLOUD not in settings.mt:
                    self._fallbacks.append(f"all that goes into {NAMES[target]} is sent to the cloud: {error}")
                hops[source, target] = Hop(source, target, None, CLOUD)
                self.chosen[f"mt:{source}>{target}"] = Entry(CLOUD, "translator")
        read = {*targets, *(hop.source for hop in hops.values())}
        return [hop for hop in hops.values() if hop.target in read]

    def _hop(self, pair: tuple[str, str], named: Sequence[Entry], settings: Settings, can_be_direct: bool) -> Hop:
        candidates = [entry for entry in self._translators(*pair) if can_be_direct or entry.name != DIRECT]
        if settings.glossaries:
            candidates.sort(key=lambda entry: entry.name == DIRECT)
        key, what = f"mt:{'>'.join(pair)}", f"translator from {NAMES[pair[0]]} into {NAMES[pair[1]]}"
        hop = Hop(*pair, self._first(key, what, named, candidates), self.fingerprint(key))
        if hop.is_direct and settings.glossaries:
            self._fallbacks.append("`direct` leans towards the glossary's terms, but cannot be made to use them")
        return hop

    def _translators(self, source: str, target: str) -> list[Entry]:
        entries = (entry for entry in self._carried("translator") if self._use_llm or not entry.is_llm)
        return [entry for entry in entries if self._serves(entry, source, target)]

    def voices(self, langs: Sequence[str], names: Sequence[str]) -> dict[str, Voice]:
        entries = [find_entry(name, "voice") for name in names] if langs else []
        entries.sort(key=lambda entry: entry.name == ESPEAK)  # it fits every language, so it takes what is left
        speaks = {e.name: e.lang or ("" if e.name == ESPEAK else self._engine(e).lang) for e in entries}
        for name, lang in speaks.items():
            if self._strict and lang and lang not in map(spoken, langs):
                raise SettingsError(
                    f"{name} speaks {NAMES.get(lang, lang)}, not {' or '.join(NAMES[x] for x in langs)}"
                )
        voices = {}
        for lang in langs:
            named = [entry for entry in entries if speaks[entry.name] in ("", spoken(lang))]
            candidates = [entry for entry in self._carried("voice") if entry.lang in ("", spoken(lang))]
            voices[lang] = self._first(f"voice:{lang}", f"voice for {NAMES[lang]}", named, candidates)
            if not named and len(candidates) == 1:
                self._fallbacks.append(f"using espeak, which is robotic: the catalogue has no free {NAMES[lang]} voice")
        return voices

    def _has_llm_for(self, source: str, target: str) -> bool:
        for entry in self._translators(source, target):
            try:
                if entry.is_llm and self._models.load(entry, self._profile, named=False):
                    return True
            except ModelError:  # each half of the way through English will say why
                continue
        return False

    def _serves(self, entry: Entry, source: str, target: str) -> bool:
        if entry.name == DIRECT:
            return target == ENGLISH
        if entry.pairs:
            return pair_prefix(entry.pairs, source, target) is not None
        if entry.languages:
            return {spoken(source), spoken(target)} <= set(entry.languages)
        return bool(self._engine(entry).serves(source, target))

    def _engine(self, entry: Entry) -> Any:
        return self._models.load(entry, self._profile).engine

    def _carried(self, role: str) -> list[Entry]:
        return [entry for entry in ranked(role) if entry.memory_mb <= self._profile.memory_mb]

    def _first(self, key: str, what: str, named: Sequence[Entry], candidates: Sequence[Entry]) -> Any:
        """The engine of the first entry that loads. A model that the user named has no stand-in."""
        (stage, _, lang), failures = key.partition(":"), {}
        for entry in named[:1] or candidates:
            try:
                if entry.is_built_in:
                    engine = EspeakVoice(lang) if entry.name == ESPEAK else None
                else:
                    self.loaded[key] = self._models.load(entry, self._profile, named=bool(named))
                    engine = self.loaded[key].engine
            except ModelError as error:
                failures[entry.name] = str(error) if entry.name in str(error) else f"{entry.name}: {error}"
                continue
            if failures:
                retry = f"`edge-interpret models pull {next(iter(failures))}` tries again"
                self._fallbacks.append(f"using {entry.name} as the {what}: {'; '.join(failures.values())}; {retry}")
            self.chosen[key] = entry
            return engine
        raise ModelError(
            f"no {what}: {'; '.join(failures.values()) or 'the catalogue has none for this device'}. Go online, set "
            "HF_ENDPOINT to a mirror, bring a bundle with `edge-interpret models import`, or name a folder with "
            + _OPTIONS[stage]
        )
