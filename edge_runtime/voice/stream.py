"""One listener's speech: phrases, paced and placed in time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from edge_runtime.audio.samples import NO_SAMPLES
from edge_runtime.events import Committed, Draft, Samples, Speech
from edge_runtime.playout.pacing import Pacer
from edge_runtime.text.sentences import CLAUSE_END, split_long, split_sentences
from edge_runtime.text.units import has_words
from edge_runtime.voice.engine import Voice
from edge_runtime.voice.normalise import safe_cut
from edge_runtime.voice.phrases import Phrase, Phraser
from edge_runtime.voice.reshaped import Reshaped

_MAX_PHRASE_CHARACTERS = 400  # a voice's time and memory grow with the square of its input
_WORD_PAUSE_S, _CLAUSE_PAUSE_S, _SENTENCE_PAUSE_S = 0.03, 0.12, 0.22
_QUIET = 0.01  # -40 dB
_FADE_S = 0.02
_HELD_TEXT_POLL_S = 0.05
Clock = Callable[[], float]


def speak_text(voice: Voice, lang: str, lines: Iterable[str], rate: float = 1.0) -> Iterator[Speech]:
    """Finished text, sentence after sentence."""
    pacer = Pacer()
    sentences = (sentence for line in lines for sentence in split_sentences(line, lang) if has_words(sentence))
    for number, sentence in enumerate(sentences):
        yield from _speech(voice, lang, Phrase(sentence, 0.0, number, True), rate, pacer, lambda: 0.0)


def speak_phrase(voice: Voice, lang: str, text: str) -> Iterator[Speech]:
    """In one piece, as a stream speaks a sentence that comes whole."""
    return _speech(voice, lang, Phrase(text, 0.0, 0, True), 1.0, Pacer(), lambda: 0.0)


def _speech(voice: Voice, lang: str, phrase: Phrase, rate: float, pacer: Pacer, now_s: Clock) -> Iterator[Speech]:
    """A voice's own silences give way to one measured pause, which is left out if the listener has had it already."""
    text, fade_samples = phrase.text, round(_FADE_S * voice.sample_rate)

    def event(samples: Samples, *, final: bool = False) -> Speech:
        duration_s = len(samples) / voice.sample_rate
        start_s = pacer.schedule(now_s(), duration_s)
        return Speech(
            lang, text, duration_s, rate, start_s, phrase.sentence, final, voice.sample_rate, samples, phrase.speaker
        )

    for part in filter(has_words, _parts(text, lang)):
        if CLAUSE_END.match(part):
            pacer.pause_s = max(pacer.pause_s, _CLAUSE_PAUSE_S)
        for samples in _without_outer_silence(voice.speak(part, rate), fade_samples):
            yield event(np.pad(samples, (round(pacer.take_pause_s(now_s()) * voice.sample_rate), 0)))
            text = ""
    ends_clause = any(match.end() == len(phrase.text) for match in CLAUSE_END.finditer(phrase.text))
    pacer.pause_s = (_SENTENCE_PAUSE_S if phrase.final else _CLAUSE_PAUSE_S if ends_clause else _WORD_PAUSE_S) / rate
    if text or phrase.final:
        yield event(np.zeros(fade_samples, np.float32), final=phrase.final)


def _parts(text: str, lang: str) -> Iterator[str]:
    """`text` in parts that a voice can take. An amount at the end of one goes to the next."""
    carried = ""
    for part, following in pairwise([*split_long(text, _MAX_PHRASE_CHARACTERS), ""]):
        part = carried + part
        cut = safe_cut(part, len(part), following, lang) if following else len(part)
        cut = cut if len(part) - cut < _MAX_PHRASE_CHARACTERS else len(part)
        carried = part[cut:]
        yield part[:cut]


def _without_outer_silence(pieces: Iterable[Samples], fade_samples: int) -> Iterator[Samples]:
    quiet, started = NO_SAMPLES, False
    fade_in = np.linspace(0, 1, fade_samples, dtype=np.float32)
    for piece in pieces:
        samples = np.concatenate([quiet, piece])
        loud = np.flatnonzero(np.abs(samples) > _QUIET)
        if not len(loud):
            quiet = samples
            continue
        first = 0 if started else max(0, loud[0] - fade_samples)
        if not started and loud[0] >= fade_samples:
            samples[first : loud[0]] *= fade_in
        quiet, started = samples[loud[-1] + 1 :], True
        yield samples[first : loud[-1] + 1]
    if started and len(tail := quiet[:fade_samples]):
        yield tail * fade_in[::-1][: len(tail)]


class VoiceStream:
    """`clock` gives the second of live input. Without one, each phrase is placed where its source began.

    `played_s` tells how much speech a real speaker has played; without it, an ideal speaker is assumed.
    """

    def __init__(self, voice: Voice, lang: str, clock: Clock | None, played_s: Clock | None = None) -> None:
        self.voice, self._lang, self._clock, self._played_s = voice, lang, clock, played_s
        self._sample_rate = voice.sample_rate  # it stays, also if the voice is replaced
        self._phraser = Phraser(lang)
        self._pacer = Pacer()
        self._draft = ""  # never spoken, but it shows how much is coming

    def timeout_s(self) -> float | None:
        """How soon `update` is due even with no new text: held words go out when the speaker runs dry."""
        return _HELD_TEXT_POLL_S if self._clock and self._phraser.is_holding_text else None

    def update(self, texts: Sequence[Committed | Draft], *, is_wanted: bool = True) -> Iterator[list[Speech]]:
        now_s = self._clock() if self._clock else 0.0
        for piece in texts:
            self._draft = piece.text if isinstance(piece, Draft) else ""
            if isinstance(piece, Committed):
                self._phraser.add(piece)
        for phrase in self._phraser.take(self._backlog_s(now_s) if self._clock else float("inf"), self._draft):
            if is_wanted:
                yield from ([speech] for speech in self._speak(phrase))

    def _speak(self, phrase: Phrase) -> Iterator[Speech]:
        if not has_words(phrase.text):
            rate = self._pacer.rate
        elif self._clock:
            rate = self._pacer.next_rate(self._backlog_s(self._clock()), phrase.text + self._draft)
        else:  # the sentence has the whole time that its source took, so only lateness counts
            rate = self._pacer.next_rate(self._pacer.backlog_s(phrase.start_s), "")
        voice = Reshaped(self.voice, self._sample_rate, phrase.speaker)
        return _speech(voice, self._lang, phrase, rate, self._pacer, self._clock or (lambda: phrase.start_s))

    def _backlog_s(self, now_s: float) -> float:
        return max(0.0, self._pacer.scheduled_s - self._played_s()) if self._played_s else self._pacer.backlog_s(now_s)
