import json

import numpy as np
import pytest
from support import ROOT, TRAIN, WEATHER, error_rate, listen, robot, silence, text_of, words

from edge_runtime import AudioFile, Draft, Transcript, Translation
from edge_runtime.audio.samples import MODEL_RATE
from edge_runtime.chunker.policy import Chunk
from edge_runtime.data import starter_phrases
from edge_runtime.recogniser.stream import RecognitionStream
from edge_runtime.recogniser.window import Window
from edge_runtime.text.units import bare

MANDARIN_NEWS = ROOT.parent / "shared/data/talks/zh-news-1.flac"


@pytest.fixture(scope="module")
def base(engine):
    return engine("whisper-base")


def test_a_draft_changes_nothing_but_the_time_taken(base, speak):
    encoded, start = base.encode(speak(WEATHER)), base.vocabulary.start_tokens("en", translating=False)
    greedy = base.decode(encoded, start, [], [], max_new_tokens=50).tokens
    for draft in (greedy, greedy[:4], [*greedy[:5], 1000, *greedy[6:]], [*greedy, 1000, 2000]):
        assert base.decode(encoded, start, [], draft, max_new_tokens=50).tokens == greedy
    assert base.decode(encoded, start, greedy[:3], greedy[3:], max_new_tokens=50).tokens == greedy


def test_words_are_committed_while_the_sentence_is_still_going(base, speak):
    audio = np.concatenate([speak(WEATHER, 1), speak(TRAIN, 2)])
    events, timed = listen(base, audio)
    assert words(text_of(events, Transcript)) == words(f"{WEATHER} {TRAIN}")
    assert len(words(text_of([event for now_s, event in timed if now_s < 3.5], Transcript))) >= 5
    committed = [event for event in events if isinstance(event, Transcript)]
    assert [event.sentence for event in committed if event.final] == [0, 1]
    times = [time_s for event in committed for time_s in (event.start, event.end)]
    assert times == sorted(times)
    assert [event.text for event in events if isinstance(event, Draft)][-1] == ""


@pytest.mark.parametrize("latency", ["balanced", None])
def test_speech_with_no_pause_flows_and_loses_nothing_at_cuts(base, speak, latency):
    phrases = [" ".join(words(line)) for line in [*starter_phrases()["en"], WEATHER, TRAIN]]
    parts = [speak(" and ".join(phrases[first : first + 4])) for first in range(0, 12, 4)]
    audio = np.concatenate([part[np.flatnonzero(np.abs(part) > 0.02)[0] : -MODEL_RATE // 8] for part in parts])
    events, timed = listen(base, audio, latency=latency)
    said = " ".join(" and ".join(phrases[first : first + 4]) for first in range(0, 12, 4))
    assert len(audio) > 30 * MODEL_RATE
    assert error_rate(said, text_of(events, Transcript)) < 0.07
    assert not latency or max(now_s - event.end for now_s, event in timed if isinstance(event, Transcript)) < 3


@pytest.mark.parametrize("said", ["Yes.", "No, no, no, no.", "It is late. It is late. It is late."])
def test_short_and_repeated_speech_is_kept_as_said(base, speak, said):
    assert words(text_of(listen(base, speak(said))[0], Transcript)) == words(said)


def test_speech_that_starts_at_once_is_heard_as_the_start_of_a_sentence(base, speak):
    first = next(event for event in listen(base, speak(WEATHER))[0] if isinstance(event, Transcript))
    assert first.text.startswith("The") and 0 <= first.start < 0.2


def test_a_much_quieter_speaker_is_not_skipped(base, speak):
    audio = np.concatenate([speak(WEATHER, 0.6), speak(TRAIN, 0.6) * 0.01, speak(WEATHER)])
    assert words(text_of(listen(base, audio)[0], Transcript)) == words(f"{WEATHER} {TRAIN} {WEATHER}")


@pytest.mark.skipif(not MANDARIN_NEWS.exists(), reason="needs recorded speech")
def test_no_sentence_of_a_file_is_skipped(base):
    text = text_of(listen(base, np.concatenate(list(AudioFile(MANDARIN_NEWS))), "zh", latency=None)[0], Transcript)
    said = json.loads(MANDARIN_NEWS.with_suffix(".json").read_bytes())["segments"]
    assert len(bare(text)) > 0.95 * sum(len(bare(segment["text"])) for segment in said)


def test_a_hesitation_is_taken_out_of_the_window_and_later_speech_keeps_its_time():
    window, speech = Window(), np.full(512, 0.3, np.float32)
    for number in range(60):
        is_speech = number < 30
        window.append(Chunk(speech * is_speech, 512 * number, 0.0 if is_speech else (number - 29) * 0.032))
    voiced_s, cut_s = window.voiced_s(), window.cut_s
    window.resume(Chunk(np.concatenate([silence(0.4), speech, speech, speech]), 3 * MODEL_RATE, 0.0))
    (_, first_end_s), (second_start_s, _) = window.phrases_s()
    assert second_start_s - first_end_s == pytest.approx(1.05, abs=0.01)
    assert window.origin_s + second_start_s == pytest.approx(3.4)
    assert (window.voiced_s(), window.cut_s) == (pytest.approx(voiced_s + 0.096), cut_s)


def test_silence_costs_no_model_time_and_nothing_is_invented_in_it(base, speak, monkeypatch):
    encoded_s, encode = [], base.encode
    monkeypatch.setattr(base, "encode", lambda samples: encoded_s.append(len(samples) / MODEL_RATE) or encode(samples))
    events, _ = listen(base, np.concatenate([silence(30), speak(TRAIN, 60), speak(TRAIN, 30)]))
    assert words(text_of(events, Transcript)) == words(TRAIN) * 2
    assert len(encoded_s) < 40
    assert max(encoded_s) < 6


@pytest.mark.parametrize("path", sorted((ROOT.parent / "shared/data/noise").glob("*.flac")), ids=lambda path: path.stem)
def test_recorded_noise_gives_no_text(base, path):
    assert [event for event in listen(base, np.concatenate(list(AudioFile(path))))[0] if event.text] == []


@pytest.mark.parametrize(
    ("lang", "wanted", "unwanted"), [("zh", "这个开发产", "這個開發產"), ("zh-Hant", "這個開發產", "这个开发产")]
)
def test_chinese_comes_in_the_script_asked_for(base, lang, wanted, unwanted):
    text = text_of(listen(base, robot("这个公司去年开发了很多新产品。", "zh", 1), lang)[0], Transcript)
    assert set(wanted) & set(text)
    assert not set(unwanted) & set(text)
    assert " " not in text


def test_endless_noise_that_passes_for_speech_never_overfills_the_window(base):
    noise = np.random.default_rng(0).normal(0, 0.05, (1900, 512)).astype(np.float32)
    chunks = [Chunk(frame, 512 * number, 0.0) for number, frame in enumerate(noise)]
    stream = RecognitionStream(base, "en", ["en"], None)
    assert len(words(text_of([event for events in stream.update(chunks) for event in events], Transcript))) < 10


def test_a_character_split_across_tokens_is_decoded_whole(base):
    tokens = base.vocabulary.encode("鑫")
    assert base.vocabulary.pieces(tokens) == [""] * (len(tokens) - 1) + ["鑫"]
    assert len(tokens) > 1


def test_direct_translation_and_its_transcript_share_a_window(engine):
    spanish = starter_phrases()["es"][:2]
    events, _ = listen(
        engine("whisper-small"), np.concatenate([robot(s, "es", 1) for s in spanish]), "es", ["en", "es"]
    )
    assert {"welcome", "project", "year"} <= set(words(text_of(events, Translation)))
    assert error_rate(" ".join(spanish), text_of(events, Transcript)) < 0.25
    last = [[event.sentence for event in events if isinstance(event, kind)][-1] for kind in (Transcript, Translation)]
    assert last[0] == last[1]
