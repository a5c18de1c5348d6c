"""Stops a translation that loops, or that says far more than its source did."""

import re
from collections.abc import Sequence
from itertools import accumulate

from edge_runtime.text.length import length_letters, most_letters
from edge_runtime.text.units import UNSPACED, bare
from edge_runtime.translator.engine import CUT, Word

_MAX_LOOP_WORDS = 24  # a character of an unspaced script counts as a word here
_LOOP_COPIES, _ONE_WORD_LOOP_COPIES = 3, 5  # laughter and digits repeat a word or a character
_SPARE_COPIES = 2  # a translation may repeat something a little more often than its source does
_SOURCE_WORD = re.compile(rf"\d|[{UNSPACED}]|[^\s\d{UNSPACED}-]+")  # 4444 may become "four four four four"


def without_runaway(source: str, committed: Sequence[Word], units: Sequence[Word]) -> list[Word]:
    """`units`, or those before the trouble and then `CUT`. They follow `committed` in a translation of `source`."""
    whole = [*committed, *units]
    count = min(_count_within_length(source, whole), _count_before_loop(source, whole, len(committed)))
    if count == len(whole):
        return list(units)
    return [*whole[len(committed) : count], CUT]


def _count_within_length(source: str, units: Sequence[Word]) -> int:
    most = most_letters(source)
    return sum(length <= most for length in accumulate(length_letters(unit.text) for unit in units))


def _count_before_loop(source: str, units: Sequence[Word], committed_count: int) -> int:
    """A loop keeps as many copies as the source has of anything, which is usually one."""
    places = [at for at, unit in enumerate(units) if unit.is_word]
    repeats = _repeats([bare(units[at].text) for at in places])
    if not repeats:
        return len(units)
    source_words = [word for word in map(bare, _SOURCE_WORD.findall(source)) if word]
    source_copies = max((copies for _, _, copies in _repeats(source_words)), default=1)
    for last, size, copies in repeats:
        usual_copies = _ONE_WORD_LOOP_COPIES if size == 1 else _LOOP_COPIES
        if places[last] >= committed_count and copies >= max(usual_copies, source_copies + _SPARE_COPIES):
            return places[last + 1 - size * (copies - source_copies)]
    return len(units)


def _repeats(words: Sequence[str]) -> list[tuple[int, int, int]]:
    """Wherever a block of words has just come again: its last word's index, its size, and the copies in a row."""
    found = []
    for size in range(1, min(len(words) // 2, _MAX_LOOP_WORDS) + 1):
        run = 0  # words in a row that equal the word `size` before
        for at in range(size, len(words)):
            run = run + 1 if words[at] == words[at - size] else 0
            if run and run % size == 0:
                found.append((at, size, run // size + 1))
    return sorted(found)
