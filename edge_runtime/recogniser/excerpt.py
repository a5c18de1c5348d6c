"""Transcribes a stretch of the window by itself, as a second opinion."""

from edge_runtime.recogniser.evidence import is_invented
from edge_runtime.recogniser.policy import Word, loop_start
from edge_runtime.recogniser.whisper import Whisper, most_tokens
from edge_runtime.recogniser.window import LEAD_IN_S, Window
from edge_runtime.text.hypothesis import make_units


def hear_excerpt(whisper: Whisper, window: Window, from_s: float, to_s: float, lang: str) -> list[Word]:
    """The words, with their times in the window. Noise gives none."""
    voiced_s = window.voiced_s(from_s, to_s)
    encoded = whisper.encode(window.excerpt(from_s, to_s))
    start = whisper.vocabulary.prompt(lang, lang)
    decoded = whisper.decode(encoded, start, [], [], max_new_tokens=most_tokens(voiced_s))
    times_s = [min(to_s, from_s + max(0.0, time_s - LEAD_IN_S)) for time_s in decoded.times_s]
    _, units = make_units(decoded.tokens, whisper.vocabulary.pieces(decoded.tokens), times_s, decoded.probabilities)
    units = units[: loop_start(units, 0)]
    return [] if is_invented(units, decoded.no_speech_probability, voiced_s) else units
