"""What must survive translation though no glossary lists it: addresses, and amounts.

The `amounts` package is imported on first use, since it loads CLDR.
"""

import re
from dataclasses import dataclass

from edge_runtime.amounts.amount import Amount, Comparison
from edge_runtime.memory.glossary import Match, Term
from edge_runtime.text.units import UNSPACED

_PART = r"[A-Za-z0-9][A-Za-z0-9_+-]{0,62}"
_ADDRESS = re.compile(
    rf"(?<![A-Za-z0-9_.@+-])(?:https?://)?(?:{_PART}[.@]){{1,8}}(?:com|org|net|edu|gov|io|info|ai|de|fr|es|cn|uk|eu)"
    rf"(?![A-Za-z0-9])(?:/[^\s{UNSPACED}]{{0,200}}[A-Za-z0-9/])?"
)


@dataclass(frozen=True, slots=True)
class AmountCheck:
    """The amounts of one source text, to which any translation of it can be held."""

    text: str
    source: str
    target: str

    def compare(self, translation: str) -> Comparison:
        from edge_runtime.amounts.checking import compare

        return compare(self.text, translation, self.source, self.target)


@dataclass(frozen=True, slots=True)
class AmountMatch(Match):
    """Its term is the amount as the target language writes it. Any other wording of the same amount will do too."""

    amount: Amount
    check: AmountCheck
    is_slight: bool  # it may be said in a way that is not recognised, so it is never forced

    def in_digits(self) -> Match | None:
        """The figure alone in digits, still in the source's language; None unless it is one number in words."""
        from edge_runtime.amounts.writing import written

        if not self.amount.spelt_span:
            return None
        start, stop = self.amount.spelt_span
        figure = abs(self.amount.figure)
        digits = written(Amount(start, stop, figure, figure), self.check.source)
        return Match(start, stop, Term(self.check.text[start:stop], (digits,)))


def literals(text: str, source: str, target: str) -> list[Match]:
    """The addresses, and then the amounts."""
    from edge_runtime.amounts.checking import is_slight
    from edge_runtime.amounts.reading import amounts_in
    from edge_runtime.amounts.writing import written

    found = [Match(*match.span(), Term(match[0], (match[0],))) for match in _ADDRESS.finditer(text)]
    check = AmountCheck(text, source, target)
    for amount in amounts_in(text, source):
        if not amount.is_loose:
            term = Term(text[amount.start : amount.stop], (written(amount, target),))
            found.append(AmountMatch(amount.start, amount.stop, term, amount, check, is_slight(amount, source, target)))
    return found


def unfinished_amount_from(said: str, with_draft: str, lang: str) -> int:
    """Where an amount begins that is not all in `said`, or that the next words could change. Else `len(said)`."""
    from edge_runtime.amounts.reading import amounts_in, could_go_on

    for amount in amounts_in(with_draft, lang):
        if amount.stop > len(said) or could_go_on(amount, with_draft, lang):
            return min(amount.start, len(said))
    return len(said)
