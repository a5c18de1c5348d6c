"""What to commit of a sentence that is still growing. Positions are words of the source."""

from collections.abc import Sequence
from dataclasses import dataclass

from edge_runtime.text.hypothesis import agreed_count
from edge_runtime.text.units import count_words
from edge_runtime.translator.engine import Word

MAX_SENTENCE_CHARACTERS = 450  # longer input is translated in parts: models drop clauses from it
_MIN_TWO_CLAUSE_WORDS, _LEAST_SHARE = 10, 0.62


@dataclass(frozen=True, slots=True)
class CommitPolicy:
    sure_hold_words: float  # how many source words must follow those that a target word came from, if it is sure
    unsure_hold_words: float  # and if it is a guess


POLICIES = {"fast": CommitPolicy(0, 0), "balanced": CommitPolicy(0.1, 4), "careful": CommitPolicy(2, 7)}


def committable(
    previous: Sequence[Word], current: Sequence[Word], sure_words: float, all_words: float, policy: CommitPolicy
) -> int:
    """How many of `current`'s first units to commit.

    The source's draft is translated too, as a look ahead, but only the first `sure_words` of `all_words` may be
    spoken for. A model rounds off any fragment, so its last word always waits.
    """
    count, agreed = 0, agreed_count(previous, current)
    for index in [index for index, unit in enumerate(current) if unit.is_word][:-1]:
        unit = current[index]
        hold = policy.unsure_hold_words - (policy.unsure_hold_words - policy.sure_hold_words) * unit.probability
        if index >= agreed or unit.end > min(sure_words, all_words - hold):
            break
        count = index + 1
    return count


def outgrows_one_word(translation: str, source: str) -> bool:
    return count_words(source) <= 1 < count_words(translation)


def lacks_a_clause(translation: str, whole: str) -> bool:
    """`whole` is the source, or another translation of it."""
    return count_words(whole) >= _MIN_TWO_CLAUSE_WORDS and count_words(translation) < _LEAST_SHARE * count_words(whole)
