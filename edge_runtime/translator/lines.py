"""Translates finished text, line for line."""

from collections.abc import Sequence

from edge_runtime.text.script import Writer
from edge_runtime.text.sentences import split_long, split_sentences
from edge_runtime.translator.engine import Translator
from edge_runtime.translator.policy import MAX_SENTENCE_CHARACTERS
from edge_runtime.translator.stream import Sentence, finish_sentences


def translate_lines(translator: Translator, lines: Sequence[str], source: str, target: str) -> list[str]:
    sentences = [
        [part for sentence in split_sentences(line, source) for part in split_long(sentence, MAX_SENTENCE_CHARACTERS)]
        for line in lines
    ]
    flat = [Sentence(sentence) for line in sentences for sentence in line]
    translations = iter(finish_sentences(translator, flat, source, target))
    return [Writer(target).write("".join(next(translations) for _ in line)).strip() for line in sentences]
