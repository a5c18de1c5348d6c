"""The form in which two wordings count as the same phrase."""

import re
import unicodedata

from edge_runtime.text.units import UNSPACED

_WIDE_OR_NARROW = re.compile("[\uff00-\uffef]+")  # NFKC over everything would make 102 of 10²
_SAME_MARK = str.maketrans("’ʼ؟−、،", "''?-,,")
# "No, more tea" is not "No more tea", so a comma counts after these words.
NEGATIONS = r"no|not|never|nein|nicht|nie|non|pas|não|nee|niet|nu|нет|не|不是|不要|不|没有|沒有|别|いいえ"
_TOKEN = re.compile(
    rf"(?:(?<![a-zа-я])(?:{NEGATIONS}) ?,)"
    r"|(?<!\w)[-.]\d+(?:[.,:/-]\d+)*|\d+(?:[.,:/-]\d+)*"
    rf"|(?:(?![{UNSPACED}])[^\W\d_]|[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0970-\u0dff]|(?<=\w)'(?=\w))+"
    r"""|[^\s.,;:!¡¿…'"“”„‘«»‹›()\[\]\-–—_。「」『』《》।]"""
)


def folded(text: str) -> str:
    """Without letter case and character width."""
    narrow = _WIDE_OR_NARROW.sub(lambda match: unicodedata.normalize("NFKC", match.group()), text)
    return unicodedata.normalize("NFC", narrow.casefold()).translate(_SAME_MARK)


def phrase_key(text: str) -> str:
    """Words, numbers, symbols and question marks, with one space after each: a key's start is its first words' key."""
    return "".join(f"{token.replace(' ', '')} " for token in _TOKEN.findall(folded(text)))
