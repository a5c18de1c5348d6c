"""Marks the doubtful words of a sentence in plain text, for the terminal and the minutes."""

import re
from collections.abc import Sequence

from edge_runtime.events import Committed
from edge_runtime.text.units import has_words

EXPLANATION = "words in [? brackets] may be wrong"
# Spaces and stops at the edges of a stretch stay outside its brackets.
_EDGE = r"[\s,.;:!?…，。、；：！？]*"
_STRETCH = re.compile(f"(?P<before>{_EDGE})(?P<words>.*?)(?P<after>{_EDGE})", re.DOTALL)


def has_doubt(pieces: Sequence[Committed]) -> bool:
    return bool(doubtful_words(pieces))


def doubtful_words(pieces: Sequence[Committed]) -> list[str]:
    """Each run of doubtful words."""
    return [_parts(text)["words"] for text, is_doubtful in _stretches(pieces) if is_doubtful]


def marked_text(pieces: Sequence[Committed]) -> str:
    """The text of the pieces, such as `He takes the [? crane] to work.`"""
    marked = ""
    for text, is_doubtful in _stretches(pieces):
        marked += "{before}[? {words}]{after}".format_map(_parts(text)) if is_doubtful else text
    return marked


def lowest_confidence(pieces: Sequence[Committed]) -> float:
    """That of the least sure words. Doubt about a stop or an empty piece does not count."""
    return min((piece.confidence for piece in pieces if has_words(piece.text)), default=1.0)


def _stretches(pieces: Sequence[Committed]) -> list[tuple[str, bool]]:
    """The text, cut where it becomes doubtful or sure. A piece with no words goes with the one before it."""
    stretches = [("", False)]
    for piece in pieces:
        text, is_doubtful = stretches[-1]
        if piece.is_doubtful == is_doubtful or not has_words(piece.text):
            stretches[-1] = (text + piece.text, is_doubtful)
        else:
            stretches.append((piece.text, piece.is_doubtful))
    return stretches


def _parts(text: str) -> dict[str, str]:
    match = _STRETCH.fullmatch(text)
    assert match
    return match.groupdict()
