"""Turns a user's file into phrases."""

import os
from collections.abc import Iterator, Sequence
from itertools import permutations
from pathlib import Path

from edge_runtime.data import shipped
from edge_runtime.errors import InputError
from edge_runtime.languages import spoken
from edge_runtime.memory.keys import phrase_key
from edge_runtime.memory.rows import Document
from edge_runtime.memory.store import Kind, Phrase
from edge_runtime.text.script import in_script
from edge_runtime.text.sentences import split_sentences


def open_phrasebook(name: str | os.PathLike[str], encoding: str | None = None) -> Document:
    """A file, or a starter phrasebook by its name."""
    starters = {path.stem: path for path in shipped("cache").glob("*.tsv")}
    if name in starters and not Path(name).is_file():
        return Document.read(starters[os.fspath(name)])
    return Document.read(name, encoding)


def pair_name(source: str, target: str) -> str:
    return f"{spoken(source)}>{spoken(target)}"


def source_key(text: str, lang: str) -> str:
    return phrase_key(in_script(text, spoken(lang)))


def user_phrases(document: Document, langs: Sequence[str], pairs: Sequence[tuple[str, str]] = ()) -> Iterator[Phrase]:
    """For `pairs`, or else every direction in each row. `langs` are those that the file must serve."""
    has_begun = False
    for row in document.rows(langs):
        if len(row.texts) == 1:
            if has_begun:
                raise InputError(f"{row.where}: the phrase has no translation")
            continue  # a title
        has_begun = True
        for source, target in pairs or permutations(row.texts, 2):
            own, other = row.language_for(source), row.language_for(target)
            if own is None or other is None or spoken(own) == spoken(other):
                continue
            for wording in (row.texts[own], *row.aliases.get(own, ())):
                for said, meant in _with_sentences(wording, row.texts[other], source, target):
                    if key := source_key(said, source):
                        yield Phrase(pair_name(source, target), "", key, said, meant, Kind.USER)
    if not has_begun:
        raise InputError(f"{document.name} has no phrase with a translation; it needs two columns")


def _with_sentences(said: str, meant: str, source: str, target: str) -> list[tuple[str, str]]:
    """Speech is looked up a sentence at a time, so the sentences of an entry are entries too, if they pair up."""
    sources = list(map(str.strip, split_sentences(said, source)))
    targets = list(map(str.strip, split_sentences(meant, target))) if len(sources) > 1 else []
    return [(said, meant), *(zip(sources, targets, strict=True) if len(sources) == len(targets) else ())]
