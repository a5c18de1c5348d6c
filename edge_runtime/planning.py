"""Picks a model for each stage: the one named, or else the best in the catalogue that can be had."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from edge_runtime.errors import ModelError, SettingsError
from edge_runtime.events import Notice
from edge_runtime.languages import ENGLISH, NAMES, spoken
from edge_runtime.loading import Models
from edge_runtime.profiles import Profile
from edge_runtime.recogniser.whisper import Whisper
from edge_runtime.settings import DIRECT, Settings
from edge_runtime.store.catalogue import ESPEAK, Entry, find_entry, pair_prefix, ranked
from edge_runtime.translator.engine import Request, Translator
from edge_runtime.voice.espeak import EspeakVoice
from edge_runtime.voice.stream import Voice

Engine = TypeVar("Engine")


@dataclass(frozen=True, slots=True)
class Hop:
    source: str
    target: str
    translator: Translator | None  # None: the recogniser translates


@dataclass(slots=True)
class Plan:
    recogniser: Whisper
    hops: list[Hop]  # each after the one that feeds it
    voices: dict[str, Voice]
    names: dict[str, str] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)

    def warm_up(self) -> None:
        """A first call pages in weights and grows buffers; the first words should not pay for that."""
        self.recogniser.warm_up()
        for hop in self.hops:
            if hop.translator:
                hop.translator.translate([Request("1, 2, 3.")], hop.source, hop.target)
        for voice in self.voices.values():
            list(voice.speak("1"))


class Planner:
    def __init__(self, models: Models, profile: Profile) -> None:
        self._models, self._profile = models, profile
        self.names: dict[str, str] = {}
        self.notices: list[Notice] = []

    def plan(self, settings: Settings) -> Plan:
        """The recogniser is the largest download, so whatever else can fail goes first."""
        recognisers = self._recogniser_candidates(settings.source, settings.asr)
        voices = self.voices(settings.targets if settings.speak else (), settings.voices)
        hops = self.hops(settings.source, settings.targets, settings.mt, from_speech=True)
        what = f"recogniser for {NAMES[settings.source]}"
        recogniser: Whisper = self._first("asr", what, recognisers, self._loader(named=bool(settings.asr)), "--asr")
        recogniser.check_language(settings.source, translating=any(hop.translator is None for hop in hops))
        return Plan(recogniser, hops, voices, self.names, self.notices)

    def hops(self, source: str, targets: Sequence[str], names: Sequence[str], *, from_speech: bool) -> list[Hop]:
        """The catalogue's models all go to or from English, so any other pair takes two, unless a named one has it."""
        if DIRECT in names and not from_speech:
            raise SettingsError("`direct` translates speech, not text")
        entries = [find_entry(name, "translator") for name in names]

        def named_for(start: str, end: str) -> list[Entry]:
            return [entry for entry in entries if self._serves(entry, start, end)]

        pairs: list[tuple[str, str]] = []
        for target in targets:
            in_one = ENGLISH in (source, target) or named_for(source, target)
            pairs += [(source, target)] if in_one else [(source, ENGLISH), (ENGLISH, target)]
        pairs = list(dict.fromkeys(pairs))
        for entry in entries:
            if not any(entry in named_for(*pair) for pair in pairs):
                wanted = ", ".join(f"{source}>{target}" for target in targets) or "anything, as there is no target"
                raise SettingsError(f"{entry.name} does not translate {wanted}")
        return [self._hop(*pair, named_for(*pair)[:1], from_speech=from_speech) for pair in pairs]

    def voices(self, langs: Sequence[str], names: Sequence[str]) -> dict[str, Voice]:
        entries = [find_entry(name, "voice") for name in names] if langs else []
        languages = {
            entry.name: entry.lang or ("" if entry.name == ESPEAK else self._models.load(entry, self._profile).lang)
            for entry in entries
        }
        for name, lang in languages.items():
            if lang and lang not in map(spoken, langs):
                raise SettingsError(
                    f"{name} speaks {NAMES.get(lang, lang)}, not {' or '.join(map(NAMES.__getitem__, langs))}"
                )
        return {
            lang: self._voice(lang, [entry for entry in entries if languages[entry.name] in ("", spoken(lang))])
            for lang in langs
        }

    def _recogniser_candidates(self, lang: str, name: str | None) -> list[Entry]:
        first = find_entry(
            name or self._profile.recognisers.get(lang, self._profile.recognisers["default"]), "recogniser"
        )
        smaller = [entry for entry in ranked("recogniser") if entry.memory_mb < first.memory_mb and not entry.lang]
        return [first] if name else [first, *smaller]

    def _serves(self, entry: Entry, source: str, target: str) -> bool:
        if entry.name == DIRECT:
            return target == ENGLISH
        if entry.pairs:
            return pair_prefix(entry.pairs, source, target) is not None
        if entry.languages:
            return {spoken(source), spoken(target)} <= set(entry.languages)
        return bool(self._models.load(entry, self._profile).serves(source, target))

    def _hop(self, source: str, target: str, named: list[Entry], *, from_speech: bool) -> Hop:
        candidates = named or [
            entry
            for entry in self._carried("translator")
            if self._serves(entry, source, target) and (from_speech or entry.name != DIRECT)
        ]
        load = self._loader(named=bool(named))
        what = f"translator from {NAMES[source]} into {NAMES[target]}"
        translator = self._first(
            f"mt:{source}>{target}",
            what,
            candidates,
            lambda entry: None if entry.name == DIRECT else load(entry),
            "--mt",
        )
        return Hop(source, target, translator)

    def _voice(self, lang: str, named: list[Entry]) -> Voice:
        named = sorted(named, key=lambda entry: entry.name == ESPEAK)[:1]
        candidates = named or [entry for entry in self._carried("voice") if entry.lang in ("", spoken(lang))]
        load, key = self._loader(named=bool(named)), f"voice:{lang}"
        voice: Voice = self._first(
            key,
            f"voice for {NAMES[lang]}",
            candidates,
            lambda entry: EspeakVoice(lang) if entry.name == ESPEAK else load(entry),
            "--voice (or use --no-speak)",
        )
        if not named and len(candidates) == 1:
            message = f"using espeak, which sounds robotic: the catalogue has no neural voice for {NAMES[lang]}"
            self.notices.append(Notice("fallback", message))
        return voice

    def _carried(self, role: str) -> list[Entry]:
        return [entry for entry in ranked(role) if entry.memory_mb <= self._profile.memory_mb]

    def _loader(self, *, named: bool) -> Callable[[Entry], Any]:
        return lambda entry: self._models.load(entry, self._profile, named=named)

    def _first(
        self, key: str, what: str, entries: Sequence[Entry], load: Callable[[Entry], Engine], option: str
    ) -> Engine:
        failures: dict[str, str] = {}
        for entry in entries:
            try:
                engine = load(entry)
            except ModelError as error:
                failures[entry.name] = str(error)
                continue
            if failures:
                retry = f"`edge-interpret models pull {next(iter(failures))}` tries again"
                self.notices.append(Notice("fallback", f"using {entry.name} as the {what}: {_why(failures)}; {retry}"))
            self.names[key] = entry.name
            return engine
        raise ModelError(
            f"no {what}: {_why(failures) or 'the catalogue has none for this device'}. Go online, set HF_ENDPOINT to a "
            f"mirror, bring a bundle with `edge-interpret models import`, or name a folder with {option}"
        )


def _why(failures: dict[str, str]) -> str:
    return "; ".join(reason if name in reason else f"{name}: {reason}" for name, reason in failures.items())
