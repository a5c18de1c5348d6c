"""Speech, text and files that trip up live interpreters."""

import json
import re
import signal
import struct
import subprocess

import av
import numpy as np
import pytest
from support import (
    COMMAND,
    INTO_GERMAN,
    TRAIN,
    WEATHER,
    cli,
    error_of,
    error_rate,
    listen,
    robot,
    saved,
    silence,
    transcribe,
    words,
    write_wav,
)

from edge_runtime import Interpreter, Transcript
from edge_runtime.audio.samples import resample, to_int16
from edge_runtime.memory.literals import literals
from edge_runtime.voice.espeak import phonemise
from edge_runtime.voice.pinyin import pinyin_groups


def live(engine, audio):
    return "".join(e.text for _, e in listen(engine("whisper-base"), audio)[1] if isinstance(e, Transcript))


def music(seconds):
    notes = np.repeat(220 * 2 ** (np.random.default_rng(3).choice([0, 3, 5, 7, 10], seconds * 4) / 12), 4000)
    phase, decay = 2 * np.pi * np.cumsum(notes) / 16000, np.tile(np.exp(-np.arange(4000) / 2500), seconds * 4)
    return (0.05 * decay * sum(np.sin(k * phase) / k for k in (1, 1.5, 2, 3))).astype("f")


@pytest.mark.parametrize("gap", [silence(60), music(15)], ids=["pause", "music"])
def test_a_long_gap_adds_nothing_and_delays_nothing(engine, speak, gap):
    first = np.concatenate([speak(TRAIN), gap])
    timed = [
        (at_s, e)
        for at_s, e in listen(engine("whisper-base"), np.concatenate([first, speak(WEATHER, 2)]))[1]
        if isinstance(e, Transcript)
    ]
    assert error_rate(f"{TRAIN} {WEATHER}", "".join(event.text for _, event in timed)) < 0.05
    assert 0 < next(at_s for at_s, event in timed if "weather" in event.text) - len(first) / 16000 < 2


def test_counting_and_repeats_are_kept_as_said(engine, speak):
    names = "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen twenty".split()  # noqa: E501, SIM905
    heard = words(live(engine, speak(", ".join(names) + ".", 2)))
    assert [str(names.index(word) + 1) if word in names else word for word in heard] == list(map(str, range(1, 21)))
    assert words(live(engine, speak("No, no, no, that is wrong.", 2))) == ["no", "no", "no", "that", "is", "wrong"]
    assert words(live(engine, np.tile(speak(TRAIN, 0.4), 3))) == words(TRAIN) * 3


@pytest.mark.parametrize("kind", ["quiet", "clipped", "telephone", "music", "two voices"])
def test_bad_sound_gives_the_words_and_no_loop(engine, speak, kind):
    clean = speak(WEATHER, 2)
    other = np.resize(robot(TRAIN, "en", 9), len(clean))
    audio = {
        "quiet": clean / 32,
        "clipped": np.clip(clean * 6, -1, 1),
        "telephone": resample(resample(clean, 16000, 8000), 8000),
        "music": clean + music(9)[: len(clean)],
        "two voices": clean + other / 4,
    }[kind]
    assert error_rate(WEATHER, live(engine, audio)) <= (0.4 if kind == "two voices" else 0.15)


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Dr. Smith paid $1,299.50 on 3 May 2021 for 3.5 kilos.", r"Dr\. Smith.*2021.*1.299.50.*3[.,]5"),
        (
            "Write to jo_ann@my-firm.example.com or see https://www.example.org/a_b/c~1.",
            r"jo_ann@my-firm\.example\.com.*https://www\.example\.org/a_b/c~1",
        ),
        ("Call 555 0199 before 11:45.", r"555 0199.*11[:.]45"),
    ],
)
def test_numbers_and_addresses_survive_translation(models, text, kept):
    assert re.search(kept, Interpreter("en", "de", mt="t5-small", models=models).translate([text])[0])


def test_chinese_amounts_become_english_ones_and_are_read_as_numbers():
    found = literals("收入3.5亿元，有2万人，GDP是1.2万亿。", "zh", "en")
    assert [match.term.targets[0] for match in found] == ["350 million", "20,000", "1.2 trillion"]
    assert list(pinyin_groups("3.5亿")) == list(pinyin_groups("三点五亿"))
    assert len(list(pinyin_groups("GDP是"))) == 4
    assert "pɔɪnt" in phonemise("3.5", "en-us")


def encoded(path, samples, codec, rate, layout="mono"):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=rate, layout=layout)
        own = to_int16(resample(samples, 16000, rate))
        planes = np.stack([own] if layout == "mono" else [0 * own, own])
        frame = av.AudioFrame.from_ndarray(planes, format="s16p", layout=layout)
        frame.sample_rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


@pytest.mark.parametrize(
    ("name", "codec", "rate", "layout"),
    [
        ("a.wav", "pcm_u8", 8000, "mono"),
        ("会议 é.wav", "pcm_s24le", 96000, "stereo"),
        ("a.wav", "pcm_f32le", 44100, "stereo"),
        ("a.mp3", "libmp3lame", 44100, "stereo"),
        ("a.m4a", "aac", 48000, "mono"),
        ("a.opus", "libopus", 48000, "mono"),
        ("a.mp4", "aac", 44100, "stereo"),
        ("a.mkv", "flac", 22050, "mono"),
    ],
)
def test_every_format_gives_the_same_words(models, speak, tmp_path, name, codec, rate, layout):
    assert words(transcribe(models, encoded(tmp_path / name, speak(TRAIN), codec, rate, layout))) == words(TRAIN)


@pytest.mark.parametrize("stated_bytes", [0, 8000, 10**8, 2**32 - 1])
def test_a_wrong_length_in_the_header_loses_nothing(models, speak, tmp_path, stated_bytes):
    data = write_wav(tmp_path / "a.wav", speak(TRAIN)).read_bytes()
    wrong = (
        data[:4]
        + struct.pack("<I", min(2**32 - 1, stated_bytes + 36))
        + data[8:40]
        + struct.pack("<I", stated_bytes)
        + data[44:]
    )
    assert words(transcribe(models, saved(tmp_path / "b.wav", wrong))) == words(TRAIN)


@pytest.mark.parametrize(
    ("name", "codec", "told"), [("a.wav", "pcm_s16le", "may be missing"), ("a.flac", "flac", "error: ")]
)
def test_a_truncated_file_is_named_and_its_start_is_kept(speak, tmp_path, name, codec, told):
    data = encoded(tmp_path / name, np.concatenate([speak(TRAIN, 2), speak(WEATHER)]), codec, 16000).read_bytes()
    result = cli("run", saved(tmp_path / name, data[: len(data) * 11 // 20]), "--from", "en", check=False)
    assert TRAIN in result.stdout and told in result.stderr and name in result.stderr


def test_a_full_disk_is_named_and_what_was_done_is_printed(speak, tmp_path):
    (tmp_path / "full.txt").symlink_to("/dev/full")
    talk = write_wav(tmp_path / "a.wav", speak(TRAIN))
    assert "full.txt: No space left" in error_of("run", talk, "--from", "en", "--transcript", tmp_path / "full.txt")
    assert "is the input" in error_of("run", talk, "--from", "en", "--trace", talk)


def test_an_interrupted_file_goes_on_to_the_same_result(speak, tmp_path):
    sentences = [
        f"The {thing} is in the garden behind the house." for thing in ("child", "cat", "horse", "table", "car", "tree")
    ]
    talk = write_wav(tmp_path / "a.wav", np.concatenate([speak(sentence, 1.7) for sentence in sentences * 3]))
    options = ["run", talk, *INTO_GERMAN, "--json", "--out", tmp_path / "de.wav", "--subtitles", tmp_path / "de.srt"]
    options.append("--resume")
    with subprocess.Popen([*COMMAND, *options], stdout=subprocess.PIPE) as child:
        next(line for line in child.stdout if b'"translation"' in line and b'"sentence": 3' in line)
        child.send_signal(signal.SIGKILL)
    resumed = cli(*options, "--trace", tmp_path / "trace.json")
    subtitles, sound_bytes = (tmp_path / "de.srt").read_text(), (tmp_path / "de.wav").stat().st_size
    assert (
        "going on from 00:00:" in resumed.stderr
        and '"transcript", "lang": "en", "text": "The child' not in resumed.stdout[:900]
    )
    assert (
        re.findall(r"Kind|Katze|Pferd|Tisch|Auto|Baum", subtitles)
        == ["Kind", "Katze", "Pferd", "Tisch", "Auto", "Baum"] * 3
    )
    assert sound_bytes / 2 / 22050 == pytest.approx(talk.stat().st_size / 2 / 16000, abs=3)
    assert not list(tmp_path.glob(".*"))
    trace = json.loads((tmp_path / "trace.json").read_text())
    assert {"recogniser", "translator de", "voice de"} <= {entry["name"] for entry in trace if entry["ph"] == "X"}
    assert "Garten" not in json.dumps(trace)
