"""Translates finished text, line for line."""

from collections.abc import Callable, Sequence

from edge_runtime.aids import Aids
from edge_runtime.events import Notice
from edge_runtime.settings import Settings
from edge_runtime.text.script import Writer
from edge_runtime.text.sentences import split_long, split_sentences
from edge_runtime.translator.engine import Hop, Translator
from edge_runtime.translator.policy import MAX_SENTENCE_CHARACTERS
from edge_runtime.translator.resolver import Resolver, Sentence


def resolve_lines(resolver: Resolver, lines: Sequence[str]) -> list[str]:
    def sentences_of(line: str) -> list[str]:
        whole = list(split_sentences(line, resolver.hop.source))
        parts = [part for sentence in whole for part in split_long(sentence, MAX_SENTENCE_CHARACTERS)]
        return [line] if len(parts) > 1 and resolver.user_phrase(line) else parts

    sentences = list(map(sentences_of, lines))
    answers = iter(resolver.finish([Sentence(sentence) for line in sentences for sentence in line], None))
    return [Writer(resolver.hop.target).write("".join(next(answers).text for _ in line)).strip() for line in sentences]


def translate_by(
    hops: Sequence[Hop],
    aids: Aids,
    lines: Sequence[str],
    target: str,
    on_notice: Callable[[Notice], object],
    start: str = "",
) -> list[str]:
    """Along the hops that lead to `target`. With `start`, each line is one sentence, whose translation begins so."""
    hop = next(hop for hop in hops if hop.target == target)
    if any(before.target == hop.source for before in hops):
        lines = translate_by(hops, aids, lines, hop.source, on_notice)
    resolver = Resolver(hop, aids)
    if start:
        sentences = [resolver.going_on(line, start) for line in lines]
        translations = [start + answer.text for answer in resolver.finish(sentences, None)]
    else:
        translations = resolve_lines(resolver, lines)
    for notice in aids.reports.take_notices():
        on_notice(notice)
    return translations


def translate_lines(translator: Translator, lines: Sequence[str], source: str, target: str) -> list[str]:
    """By the model alone."""
    return resolve_lines(Resolver(Hop(source, target, translator), Aids(Settings(source), None)), lines)
