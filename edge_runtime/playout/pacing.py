"""Keeps the voice near the speaker: the further behind it is, the faster it talks."""

from edge_runtime.text.units import count_words

MAX_RATE = 1.3
_EASY_BACKLOG_S, _FULL_BACKLOG_S = 0.5, 2.0
_MAX_RATE_STEP = 0.15  # from one phrase to the next; a jump is heard as another voice
_WORDS_PER_S, _CHARACTERS_PER_S = 2.7, 15


class Pacer:
    """Tracks a speaker that plays each piece as soon as it can. Times are seconds of input."""

    def __init__(self) -> None:
        self._played_until_s = 0.0
        self.rate = 1.0
        self.scheduled_s = 0.0
        self.pause_s = 0.0  # that should come before the next piece

    def backlog_s(self, now_s: float) -> float:
        return max(0.0, self._played_until_s - now_s)

    def next_rate(self, backlog_s: float, waiting_text: str) -> float:
        ahead_s = backlog_s + max(count_words(waiting_text) / _WORDS_PER_S, len(waiting_text) / _CHARACTERS_PER_S)
        pressure = min(1.0, max(0.0, (ahead_s - _EASY_BACKLOG_S) / (_FULL_BACKLOG_S - _EASY_BACKLOG_S)))
        step = 1 + pressure * (MAX_RATE - 1) - self.rate
        self.rate = round(self.rate + min(_MAX_RATE_STEP, max(-_MAX_RATE_STEP, step)), 2)
        return self.rate

    def take_pause_s(self, now_s: float) -> float:
        """What is left of the pause after the silence that there has been."""
        pause_s, self.pause_s = self.pause_s - max(0.0, now_s - self._played_until_s), 0.0
        return max(0.0, pause_s)

    def schedule(self, now_s: float, duration_s: float) -> float:
        """Queue a piece, and return when it starts."""
        start_s = max(now_s, self._played_until_s)
        self._played_until_s = start_s + duration_s
        self.scheduled_s += duration_s
        return start_s
