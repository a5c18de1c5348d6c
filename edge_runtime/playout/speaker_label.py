"""The one speaker that the screen, the minutes and the subtitles give for a sentence."""

from collections.abc import Sequence

from edge_runtime.events import Committed


def speaker_of(pieces: Sequence[Committed]) -> int | None:
    """The speaker on the piece that closed the sentence, which is the same in every language.

    Earlier pieces carry only a guess from the part that had been heard, and the latest stands in until then.
    """
    for piece in pieces:
        if piece.final:
            return piece.speaker
    return pieces[-1].speaker if pieces else None
