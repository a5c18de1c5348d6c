"""Translates one stream of committed text. The committed target is a forced prefix of every later translation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from edge_runtime.events import Committed, Draft, Event, Translation
from edge_runtime.text.hypothesis import text_of, tokens_of
from edge_runtime.text.script import Writer
from edge_runtime.text.units import count_words, has_words
from edge_runtime.translator.engine import Request, Translator
from edge_runtime.translator.policy import POLICIES, Word, committable, sane_length


@dataclass(slots=True)
class Sentence:
    source: str = ""
    number: int = 0
    start_s: float = 0.0  # of the source that no translation event has covered yet
    end_s: float = 0.0
    committed: list[Word] = field(default_factory=list)
    pending: list[Word] = field(default_factory=list)
    translated_source: str = ""  # what `pending` came from

    def request(self, source: str) -> Request:
        return Request(source.strip(), tuple(tokens_of(self.committed)))


def finish_sentences(translator: Translator, sentences: Sequence[Sentence], source: str, target: str) -> list[str]:
    """The rest of each sentence's translation. Where the model says nothing, the source stands: none is lost."""
    requests = [sentence.request(sentence.source) for sentence in sentences if has_words(sentence.source)]
    translations, texts = iter(translator.translate(requests, source, target)), []
    for sentence in sentences:
        units = next(translations) if has_words(sentence.source) else []
        text = text_of(units[: sane_length(sentence.source, sentence.committed, units)])
        texts.append(text if sentence.committed or has_words(text) else f" {sentence.source.strip()}")
    return texts


class TranslationStream:
    """With no `latency`, only whole sentences are translated."""

    def __init__(self, translator: Translator, source: str, target: str, latency: str | None) -> None:
        self._translator, self._source, self._target = translator, source, target
        self._policy = POLICIES[latency] if latency else None
        self._sentence, self._source_draft = Sentence(), ""
        self._writer = Writer(target)

    def update(self, texts: Sequence[Committed | Draft]) -> Iterator[list[Event]]:
        finished = []
        for text in texts:
            self._source_draft = text.text if isinstance(text, Draft) else ""
            if isinstance(text, Committed):
                sentence = self._sentence
                sentence.start_s = sentence.start_s if sentence.source else text.start
                sentence.source, sentence.number, sentence.end_s = sentence.source + text.text, text.sentence, text.end
                if text.final:
                    finished.append(sentence)
                    self._sentence = Sentence()
        if finished:
            rests = finish_sentences(self._translator, finished, self._source, self._target)
            events = [self._event(*pair, final=True) for pair in zip(finished, rests, strict=True)]
            yield [*events, *self._writer.draft("")]
        if self._policy and (advanced := self._advance()):
            yield advanced

    def _advance(self) -> list[Event]:
        sentence = self._sentence
        source = sentence.source + self._source_draft
        if not has_words(sentence.source) or not self._policy or source == sentence.translated_source:
            return []
        (units,) = self._translator.translate([sentence.request(source)], self._source, self._target, aligned=True)
        units = units[: sane_length(source, sentence.committed, units)]
        count = committable(sentence.pending, units, count_words(sentence.source), count_words(source), self._policy)
        sentence.committed += units[:count]
        sentence.pending, sentence.translated_source = units[count:], source
        events: list[Event] = [self._event(sentence, text_of(units[:count]), final=False)] if count else []
        return events + self._writer.draft(text_of(sentence.pending))

    def _event(self, sentence: Sentence, text: str, *, final: bool) -> Translation:
        start_s, sentence.start_s = sentence.start_s, sentence.end_s
        return Translation(self._target, self._writer.write(text), start_s, sentence.end_s, sentence.number, final)
