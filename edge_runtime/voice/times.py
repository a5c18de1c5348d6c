"""Says times of day: 8:00, 8.30 p.m., 19.00 Uhr, 12 h 30, and ranges of them."""

import re
from decimal import Decimal
from functools import cache

from edge_runtime.voice.measures import measures_for
from edge_runtime.voice.wording import LETTER, any_of, wording_for


class Times:
    """Finds the times in one language's text, and says them."""

    def __init__(self, lang: str) -> None:
        self._wording = wording = wording_for(lang)
        self._measures = measures_for(lang)
        marks = r"[:.]|\s?h\s?" if "h" in wording.clock_words else "[:.]"
        hour = r"(?:[01]?\d|2[0-4])"
        time = rf"{hour}(?:{marks})[0-5]\d"
        full_hour = rf"{hour}(?=\s?h\b)" if "h" in wording.clock_words else "(?!)"  # the end of 9h30-12h
        lead = rf"(?<![{LETTER}])(?i:{any_of(wording.clock_leads)})"
        to = re.escape(wording.signs["range"])
        symbol = any_of([*self._measures.currencies, *self._measures.units.keys() - wording.clock_words])
        self.pattern = re.compile(
            rf"""
            (?P<lead> {lead} \s )?
            (?<![{LETTER}\d$€£]) (?<!\d[.,:/])
            (?: (?P<start> {time} | {hour} ) (?P<to> \s?[-–~]\s? | \s{to}\s ) )?
            (?P<time> {time} | (?(start){full_hour}|(?!)) ) (?![.,:/]?\d) (?! \s?{symbol} (?![{LETTER}'’]) )
            (?: \s? (?: (?P<half>(?i:{any_of(wording.day_halves)})) | (?P<word>{any_of(wording.clock_words)}) )
                (?![{LETTER}]) )?
            """,
            re.VERBOSE,
        )
        self.unfinished = re.compile(rf"(?:{lead}|{time}\s{to})\s?$")

    def say(self, match: re.Match[str]) -> str:
        """The words for a match of `pattern`."""
        # 1.25 is a number unless a word says otherwise, and "1.25 h" is an hour and a quarter.
        is_marked = match["lead"] or match["half"] or match["word"] not in (None, "h")
        if "." in match["time"] and not is_marked:
            return match.group()
        said = self._say_time(match["time"], has_half=bool(match["half"]))
        if match["start"]:
            start = match["start"]
            if not start.isdecimal():
                start = self._say_time(start, has_half=bool(match["half"]))
            said = self._wording.joined("range", start, said)
        return (match["lead"] or "") + said + (f" {match['half']}" if match["half"] else "")

    def _say_time(self, written: str, *, has_half: bool) -> str:
        wording = self._wording
        hour, *rest = re.findall(r"\d+", written)
        minutes = rest[0] if rest else "00"
        gender = "feminine" if "h" in wording.feminine else wording.counting
        fields = {
            "hour": int(hour),
            "counted_hour": wording.counted(int(hour), wording.hour_counting or wording.counting),
            "hours": self._measures.named("h", wording.counted(int(hour), gender), Decimal(hour)),  # "une heure"
            "minute": int(minutes),
            "minutes": minutes,  # with its leading zero
        }
        if int(minutes):
            return wording.time.format_map(fields)
        return str(int(hour)) if has_half else wording.full_hour.format_map(fields)


times_for = cache(Times)
