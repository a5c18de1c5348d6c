"""Picks a model for each stage: the one named, or else the best in the catalogue that can be had."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from edge_runtime.errors import ModelError, SettingsError
from edge_runtime.events import Notice
from edge_runtime.languages import ENGLISH, NAMES, spoken
from edge_runtime.loading import Loaded, Models
from edge_runtime.profiles import Profile
from edge_runtime.recogniser.whisper import Whisper
from edge_runtime.settings import DIRECT, Settings
from edge_runtime.store.catalogue import ESPEAK, Entry, find_entry, pair_prefix, ranked
from edge_runtime.translator.engine import Request, Translator
from edge_runtime.voice.espeak import EspeakVoice
from edge_runtime.voice.stream import Voice

_OPTIONS = {"asr": "--asr", "mt": "--mt", "voice": "--voice (or use --no-speak)"}


@dataclass(frozen=True, slots=True)
class Hop:
    source: str
    target: str
    translator: Translator | None  # None: the recogniser translates


@dataclass(frozen=True, slots=True)
class Plan:
    recogniser: Whisper
    hops: list[Hop]  # each after the one that feeds it
    voices: dict[str, Voice]
    names: dict[str, str]
    notices: list[Notice]

    def warm_up(self) -> None:
        """A first call pages in weights and grows buffers; the first words should not pay for that."""
        self.recogniser.warm_up()
        for hop in self.hops:
            if hop.translator:
                hop.translator.translate([Request("1, 2, 3.")], hop.source, hop.target)
        for voice in self.voices.values():
            list(voice.speak("1"))


class Planner:
    """`chosen` and `loaded` are by stage: "asr", "mt:en>de" or "voice:de". What is built in is not in `loaded`."""

    def __init__(self, models: Models, profile: Profile, *, use_llm: bool = True) -> None:
        self._models, self._profile, self._use_llm = models, profile, use_llm
        self.chosen: dict[str, Entry] = {}
        self.loaded: dict[str, Loaded] = {}
        self._fallbacks: list[str] = []

    def notices(self) -> list[Notice]:
        on_cpu = {
            self.chosen[key].name: loaded.gpu_problem for key, loaded in self.loaded.items() if loaded.gpu_problem
        }
        about_gpu = f"running {', '.join(on_cpu)} on the CPU: {'; '.join(dict.fromkeys(on_cpu.values()))}"
        return [Notice("fallback", message) for message in self._fallbacks + [about_gpu] * bool(on_cpu)]

    def plan(self, settings: Settings) -> Plan:
        """The recogniser is the largest download, so whatever else can fail goes first."""
        named = [find_entry(settings.asr, "recogniser")] if settings.asr else []
        voices = self.voices(settings.targets if settings.speak else (), settings.voices)
        can_be_direct = all(entry.translates for entry in named)
        hops = self.hops(settings.source, settings.targets, settings.mt, can_be_direct=can_be_direct)
        is_direct = any(hop.translator is None for hop in hops)
        candidates = [entry for entry in self.recognisers(settings.source) if entry.translates or not is_direct]
        recogniser: Whisper = self._first("asr", f"recogniser for {NAMES[settings.source]}", named, candidates)
        if not recogniser.knows(settings.source) or self.chosen["asr"].lang not in ("", settings.source):
            raise SettingsError(f"{self.chosen['asr'].name} does not know {NAMES[settings.source]}")
        return Plan(recogniser, hops, voices, {key: entry.name for key, entry in self.chosen.items()}, self.notices())

    def recognisers(self, lang: str) -> list[Entry]:
        """The profile's, then the smaller ones."""
        first = find_entry(self._profile.recognisers.get(lang, self._profile.recognisers["default"]), "recogniser")
        return [
            first,
            *(entry for entry in ranked("recogniser") if entry.memory_mb < first.memory_mb and not entry.lang),
        ]

    def hops(self, source: str, targets: Sequence[str], names: Sequence[str], *, can_be_direct: bool) -> list[Hop]:
        """A pair without English goes through English, unless one model can be had that does it alone."""
        if DIRECT in names and not can_be_direct:
            raise SettingsError("`direct` translates speech, not text, and only with a recogniser that was taught to")
        entries = [find_entry(name, "translator") for name in names]

        def named_for(pair: tuple[str, str]) -> list[Entry]:
            return [entry for entry in entries if self._serves(entry, *pair)]

        pairs: list[tuple[str, str]] = []
        for target in targets:
            whole = (source, target)
            in_one = ENGLISH in whole or named_for(whole) or (not entries and self._has_llm_for(*whole))
            pairs += [whole] if in_one else [(source, ENGLISH), (ENGLISH, target)]
        for entry in entries:
            if not any(entry in named_for(pair) for pair in pairs):
                wanted = ", ".join(f"{source}>{target}" for target in targets) or "anything, as there is no target"
                raise SettingsError(f"{entry.name} does not translate {wanted}")
        hops = []
        for start, end in dict.fromkeys(pairs):
            candidates = [entry for entry in self._translators(start, end) if can_be_direct or entry.name != DIRECT]
            what = f"translator from {NAMES[start]} into {NAMES[end]}"
            hops.append(Hop(start, end, self._first(f"mt:{start}>{end}", what, named_for((start, end)), candidates)))
        return hops

    def _translators(self, source: str, target: str) -> list[Entry]:
        entries = (entry for entry in self._carried("translator") if self._use_llm or not entry.is_llm)
        return [entry for entry in entries if self._serves(entry, source, target)]

    def voices(self, langs: Sequence[str], names: Sequence[str]) -> dict[str, Voice]:
        entries = [find_entry(name, "voice") for name in names] if langs else []
        entries.sort(key=lambda entry: entry.name == ESPEAK)  # it fits every language, so it takes what is left
        speaks = {e.name: e.lang or ("" if e.name == ESPEAK else self._engine(e).lang) for e in entries}
        for name, lang in speaks.items():
            if lang and lang not in map(spoken, langs):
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
