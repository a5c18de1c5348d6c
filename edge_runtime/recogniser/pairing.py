"""Keeps a transcript's sentences in step with those of Whisper's own translation. Times are the window's."""

from collections.abc import Iterator, Sequence

from edge_runtime.recogniser.policy import Word, count_before
from edge_runtime.recogniser.sentences import ends_clause
from edge_runtime.text.hypothesis import text_of
from edge_runtime.text.sentences import ends_sentence

_SLACK_S = 1.2  # how far apart the two tracks' times for one sentence end can lie
_FULL_STOP_BONUS_S = 0.8  # a full stop is a likelier place than a comma that is this much nearer


def _clause_ends(committed: Sequence[Word], pending: Sequence[Word]) -> Iterator[tuple[int, float]]:
    """The index of each pending unit that ends a clause, with the time that the words have reached there."""
    heard_s = max((unit.end for unit in committed if unit.is_word), default=0.0)
    for index, unit in enumerate(pending):
        heard_s = max(heard_s, unit.end) if unit.is_word else heard_s
        if ends_clause(pending, index):
            yield index, heard_s


def count_in_step(committed: Sequence[Word], pending: Sequence[Word], lead_s: float) -> int:
    """How many pending units come before a clause end at which the translation may yet end its sentence."""
    open_ends = (index for index, at_s in _clause_ends(committed, pending) if at_s + _SLACK_S > lead_s)
    return next(open_ends, len(pending))


def count_in_sentence(committed: Sequence[Word], pending: Sequence[Word], end_s: float, lang: str) -> int:
    """How many pending units belong to a sentence whose translation ended at `end_s`."""
    distances_s = {}
    for index, at_s in _clause_ends(committed, pending):
        is_full_stop = ends_sentence(text_of([*committed, *pending[: index + 1]]), "", lang)
        distances_s[index + 1] = abs(at_s - end_s) - (_FULL_STOP_BONUS_S if is_full_stop else 0.0)
    near = [count for count, distance_s in distances_s.items() if distance_s <= _SLACK_S]
    return min(near, key=distances_s.__getitem__, default=count_before(pending, end_s))
