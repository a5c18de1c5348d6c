"""All that helps an interpreter's models: its glossary, its phrase cache, and the cloud if the user asked for one."""

from collections.abc import Sequence
from copy import copy
from pathlib import Path

from edge_runtime.cloud.client import CloudClient
from edge_runtime.cloud.router import Router
from edge_runtime.languages import ENGLISH
from edge_runtime.memory.current import CurrentGlossary
from edge_runtime.memory.phrasebook import open_phrasebook, user_phrases
from edge_runtime.memory.phrases import PhraseCache
from edge_runtime.memory.rows import Document
from edge_runtime.memory.store import FILE_NAME, Kind, PhraseStore
from edge_runtime.recogniser.bias import TermTree
from edge_runtime.recogniser.whisper import Vocabulary
from edge_runtime.reports import Reports
from edge_runtime.settings import Settings


def _pairs(settings: Settings, sources: Sequence[str]) -> list[tuple[str, str]]:
    """The directions that are translated, then the halves of those that may go through English."""
    pairs = [(source, target) for source in sources for target in settings.direction(source).targets]
    pairs += [half for pair in pairs if ENGLISH not in pair for half in ((pair[0], ENGLISH), (ENGLISH, pair[1]))]
    return list(dict.fromkeys(pairs))


class Aids:
    """An interpreter's glossary, phrase cache and cloud client.

    The files are read here, so that a bad one is refused before any model is fetched.
    """

    def __init__(self, settings: Settings, home: Path | None) -> None:
        self._settings, self.reports = settings, Reports()
        langs = settings.languages
        pairs = _pairs(settings, settings.sources or [ENGLISH])
        self.glossary = CurrentGlossary(settings.glossaries, settings.encoding, langs, pairs, self.reports)
        keeps = Kind.LEARNED if settings.remember else None
        self.phrases = PhraseCache(langs, home / FILE_NAME if home else None, keeps, self.reports)
        self.phrases.books["named"] = self.phrasebook(
            [open_phrasebook(name, settings.encoding) for name in settings.phrasebooks]
        )
        self.cloud = CloudClient(settings.cloud, self.reports) if settings.cloud else None
        self._tree: tuple[object, dict[tuple[int, str], TermTree]] = (None, {})
        self.router = Router(settings.cloud.share if settings.cloud else 0)

    def phrasebook(self, documents: Sequence[Document]) -> PhraseStore | None:
        """Where two entries have one key, the later stands."""
        settings = self._settings
        if not (documents and settings.targets):
            return None
        pairs = _pairs(settings, settings.sources)
        book = PhraseStore()
        for document in documents:
            book.put(user_phrases(document, settings.languages if pairs else (), pairs))
        return book

    def warm_up(self, vocabulary: Vocabulary, pairs: Sequence[tuple[str, str]]) -> None:
        """A large glossary takes seconds to index, which the first words should not wait for."""
        self.term_tree(vocabulary, self._settings.languages[0])
        for pair in pairs:
            self.glossary.get()[0].terms(*pair)

    def term_tree(self, vocabulary: Vocabulary, lang: str) -> TermTree | None:
        """The glossary as the recogniser needs it. Streams share it until the glossary changes."""
        glossary, fingerprint = self.glossary.get()
        if self._tree[0] is not glossary:
            self._tree = (glossary, {})
        trees, key = self._tree[1], (vocabulary.end, lang)
        if fingerprint and key not in trees:
            trees[key] = TermTree(glossary.spellings(lang), vocabulary.encode)
        return trees.get(key)

    def fork(self, *, warming: bool = False) -> "Aids":
        """The same files and cloud, with nothing shared that is learned or added from now on."""
        fork = copy(self)
        fork.glossary, fork.phrases = copy(self.glossary), self.phrases.fork(warming=warming)
        return fork

    def close(self) -> None:
        self.phrases.close()
        if self.cloud:
            self.cloud.close()
