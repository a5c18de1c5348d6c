"""What the screen, the minutes and the subtitles say of a sentence: its text, its doubt and its speaker."""

import json
import os
import pty
from contextlib import redirect_stdout, suppress

import numpy as np
import pytest
from support import TRAIN, WEATHER, blocks, json_events, robot, silence

from edge_runtime import Interpreter, Notice, Transcript, Translation
from edge_runtime.audio.sources import AudioSource
from edge_runtime.cli.captions import LiveCaptions, MeteredSource, PlainLines
from edge_runtime.events import Committed
from edge_runtime.playout.doubt import marked_text
from edge_runtime.playout.subtitles import subtitles_of
from edge_runtime.playout.transcript import Pairs, TranscriptFile
from edge_runtime.server.review import Review
from edge_runtime.speakers.stream import SpeakerStream


def sentence(*parts, kind=Transcript, lang="en", number=0):
    """From pairs of text and confidence, a second each."""
    return [
        kind(lang, text, at, at + 1, number, at == len(parts) - 1, confidence=confidence)
        for at, (text, confidence) in enumerate(parts)
    ]


SAID = sentence(("He takes the", 0.9), (" crane", 0.3), (" to work", 0.5), (".", 0.1))
MEANT = sentence(("Er nimmt den Kran.", 0.8), kind=Translation, lang="de")
NOTICES = [Notice("other_language", "someone is speaking German"), Notice("unclear", "some speech was left out")]


class NoSound(AudioSource):
    def __iter__(self):
        return iter(())

    def close(self):
        pass


def minutes(pieces, targets=("de",), **options):
    pairs = Pairs(targets, **options)
    return "".join(map(pairs.add, pieces)) + pairs.finish()


def shown(view, events):
    for event in events:
        view.show(event)
    view.close()


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ([("Yes", 1), (", the big", 0.2), (",", 1), (" red one.", 0.4), ("", 1)], "Yes, [? the big, red one]."),
        ([("他坐", 1), ("火车", 0.2), ("。", 0.2)], "他坐[? 火车]。"),
        ([(" {Fine}", 0.1), (" then", 1), (".", 0)], " [? {Fine}] then."),
    ],
)
def test_each_run_of_doubtful_words_gets_one_mark(parts, expected):
    assert marked_text(sentence(*parts)) == expected


def test_a_pipe_gets_plain_text_and_doubt_and_notices_go_to_standard_error(capsys):
    shown(PlainLines(["en"]), [*SAID, *NOTICES])
    output, errors = capsys.readouterr()
    assert output == "He takes the crane to work.\n"
    assert errors.splitlines() == [
        "note: words in [? brackets] may be wrong",
        "doubtful: He takes the [? crane] to work.",
        *(f"note: {notice.message}" for notice in NOTICES),
    ]


@pytest.mark.parametrize("is_live", [False, True])
def test_a_terminal_marks_doubt_in_the_line(capsys, is_live):
    ours, theirs = pty.openpty()
    with os.fdopen(theirs, "w") as terminal, redirect_stdout(terminal):
        shown(LiveCaptions(["en"], MeteredSource(NoSound())) if is_live else PlainLines(["en"]), [*SAID, *NOTICES])
    screen = b""
    with os.fdopen(ours, "rb", 0) as reader, suppress(OSError):  # which is how a terminal ends
        while data := reader.read(4096):
            screen += data
    assert b"He takes the [? crane] to work.\r\n" in screen
    assert (b"\rHe takes the [? crane]\x1b" in screen) == is_live  # the row of the open sentence
    errors = capsys.readouterr().err
    assert all(text in errors for text in ("may be wrong", *(notice.message for notice in NOTICES)))


def test_the_minutes_mark_doubt_and_explain_the_mark_once():
    text = minutes([*SAID, *MEANT, *sentence((" So.", 0.1), number=1)])
    assert text.splitlines()[:5] == [
        "# Words in [? brackets] may be wrong.",
        "",
        "[00:00:00.0 - 00:00:04.0]",
        "en: He takes the [? crane] to work.",
        "de: Er nimmt den Kran.",
    ]
    assert text.count("#") == 1 and "en: [? So]." in text
    assert json.loads(minutes([*SAID, *MEANT], as_json=True)) == {
        "version": 1,
        "start": 0,
        "end": 4,
        "speaker": None,
        "source": "en",
        "text": {"en": "He takes the crane to work.", "de": "Er nimmt den Kran."},
        "confidence": {"en": 0.3, "de": 0.8},
        "doubtful": {"en": ["crane"], "de": []},
    }


def test_review_tells_the_host_of_doubt_and_passes_it_on():
    review = Review(["work"], "en")
    (held,) = [event for piece in (*SAID, *MEANT) for event in review.add(piece)]
    assert held.doubtful == ["crane"] and review.decide(0, None) == [*SAID, *MEANT]


@pytest.mark.parametrize("seed", range(10))
def test_sentences_are_paired_however_the_languages_overtake_each_other(seed):
    def side(kind, lang):
        parts = [[(f" {lang}", 1), (f" {number}", 1), ("", 1)] for number in range(6)]
        return [piece for at, own in enumerate(parts) for piece in sentence(*own, kind=kind, lang=lang, number=at)]

    sides = [side(Transcript, "es"), side(Translation, "en"), side(Translation, "de")]
    order = np.random.default_rng(seed).permutation(np.repeat(range(3), 18))
    pairs = Pairs(["en", "de"], as_json=True)
    lines = json_events("".join(pairs.add(sides[at].pop(0)) for at in order))
    assert [line["text"] for line in lines] == [{x: f"{x} {at}" for x in ("es", "en", "de")} for at in range(6)]


def test_empty_sides_and_line_breaks_make_no_false_entry():
    filler = [*sentence(("Um.", 1)), *sentence(("", 1), kind=Translation, lang="de")]
    assert minutes([*filler, *sentence(("", 1), number=1)]) == "[00:00:00.0 - 00:00:01.0]\nen: Um.\n\n"
    assert minutes(sentence(("No.\nde: Ja.", 1))).splitlines()[1:] == ["en: No. de: Ja.", ""]


def test_a_translation_with_no_transcript_is_not_given_as_the_source():
    known, unknown = (json.loads(minutes(MEANT, as_json=True, source=source)) for source in ("en", None))
    assert (known["source"], known["text"], unknown["source"]) == ("en", {"en": "", "de": "Er nimmt den Kran."}, None)


def test_a_half_written_line_does_not_swallow_the_next_sentence(tmp_path):
    (tmp_path / "log.jsonl").write_text('{"version": 1, "sta')
    with TranscriptFile(tmp_path / "log.jsonl", []) as file:
        file.write(*sentence(("Hi.", 1)))
    assert json.loads((tmp_path / "log.jsonl").read_text().splitlines()[1])["text"] == {"en": "Hi."}


class TwoTurns(SpeakerStream):
    """Speaker 1 talks for the first two seconds, and speaker 2 after that."""

    def speaker_at(self, start_s, end_s):
        return 1 if (start_s + end_s) / 2 < 2 else 2


def test_a_sentence_has_one_speaker_on_the_screen_in_the_minutes_and_in_the_subtitles(capsys):
    said = [Transcript("es", f" {word}", at / 2, at / 2 + 0.5, 0, False) for at, word in enumerate("abc")]
    said.append(Transcript("es", " d.", 1.5, 6, 0, True))
    meant = [Translation("en", "A b", 0, 1, 0, False), Translation("en", " c d.", 1, 1.5, 0, True)]
    pieces = TwoTurns(None).label([*said[:3], meant[0], said[3], meant[1]])
    assert pieces[0].speaker == 1  # a first guess
    shown(PlainLines(["es", "en"]), pieces)
    assert capsys.readouterr().out == "es: [2] a b c d.\nen: [2] A b c d.\n"
    assert "Speaker 2\n" in minutes(pieces, ["en"])
    for lang in ("es", "en"):
        cues = subtitles_of([piece for piece in pieces if piece.lang == lang], is_vtt=True)
        assert "Speaker 2" in cues and "Speaker 1" not in cues


def test_live_a_translation_closes_with_the_speaker_of_its_source(models, speak):
    audio = np.concatenate([speak(WEATHER, 0.6), robot(WEATHER, "en", 0.6), speak(TRAIN), silence(1)])
    options = {"asr": "whisper-base", "mt": "t5-small", "speak": False, "speakers": True}
    with Interpreter("en", "de", models=models, **options) as interpreter:
        ends = [event for event in interpreter.run(blocks(audio)) if isinstance(event, Committed) and event.final]
    said, meant = ({end.sentence: end.speaker for end in ends if end.lang == lang} for lang in ("en", "de"))
    assert said == meant and set(said.values()) == {1, 2}
