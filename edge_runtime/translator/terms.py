"""Whether a translation has the terms and amounts that it must have, and the ways to put them into text."""

import re
from collections.abc import Sequence
from functools import lru_cache

from edge_runtime.amounts.amount import Comparison
from edge_runtime.memory.glossary import Match, Term
from edge_runtime.memory.literals import AmountMatch
from edge_runtime.text.units import UNSPACED, is_unspaced

_LETTER = rf"(?:(?![{UNSPACED}])[^\W_])"
_MAX_ENDING_LETTERS = 2  # a term may be inflected
_FINAL_MARKS = re.compile(r"(?<!\W)\W*$")


@lru_cache(1024)
def pattern_of(term: Term) -> re.Pattern[str]:
    first, inflection = term.targets[0], rf"[^\W\d_]{{0,{_MAX_ENDING_LETTERS}}}"
    words = (map(re.escape, re.split(r"[\s-]+", target)) for target in term.targets)
    forms = "|".join(map(r"(?:[^\W\d_]?[\s-])?".join, words))
    # A long noun may also begin a compound, as Gold does in Goldmedaille.
    ending = "s?" if len(first) <= 3 else r"[^\W\d_]*" if first.istitle() else inflection
    start = "" if is_unspaced(first[0]) else f"(?<!{_LETTER})"
    end = "" if is_unspaced(first[-1]) else f"(?={ending}(?!{_LETTER}))"
    return re.compile(f"{start}(?:{forms}){end}", re.IGNORECASE)


def compare_amounts(matches: Sequence[Match], translation: str) -> Comparison:
    """`matches` are all from one source text."""
    check = next((match.check for match in matches if isinstance(match, AmountMatch)), None)
    return check.compare(translation) if check else Comparison({}, [])


def unseen(matches: Sequence[Match], translation: str) -> list[Match]:
    """Those that cannot be found in the translation."""
    kept = compare_amounts(matches, translation).kept

    def is_seen(match: Match) -> bool:
        if isinstance(match, AmountMatch):
            return match.amount in kept
        return bool(pattern_of(match.term).search(translation))

    return [match for match in matches if not is_seen(match)]


def missing(matches: Sequence[Match], translation: str) -> list[Match]:
    """Those that the translation lacks for sure."""
    return [m for m in unseen(matches, translation) if not (isinstance(m, AmountMatch) and m.is_slight)]


def hints(matches: Sequence[Match]) -> dict[str, str]:
    """The translations to give a chat model. Of amounts, only those whose scale it might have to convert."""
    useful = [match for match in matches if not isinstance(match, AmountMatch) or match.amount.is_scaled]
    return {match.term.source: match.term.targets[0] for match in useful}


def with_terms_added(translation: str, matches: Sequence[Match]) -> str:
    """The last resort, for text that no model here can rewrite: `matches` follow it in brackets."""
    terms = dict.fromkeys(match.term.targets[0] for match in matches)
    marks = _FINAL_MARKS.search(translation)
    end = marks.start() if marks else len(translation)
    return f"{translation[:end]} ({', '.join(terms)}){translation[end:]}" if terms else translation


def substituted(text: str, matches: Sequence[Match]) -> str:
    for match in reversed(matches):
        before, term, after = text[: match.start], match.term.targets[0], text[match.stop :]
        # Where only one side is written with spaces, the term needs them.
        pad = " " * (is_unspaced(text[match.start]) and not is_unspaced(term[0]))
        text = before + pad + term + pad + after
    return text
