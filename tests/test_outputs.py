"""No existing file is touched until a run has something to put in it."""

import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import COMMAND, INTO_GERMAN, cli, error_of, silence, write_wav

from edge_runtime import AudioFile, OutputError, Transcript
from edge_runtime.playout.output_file import check_writable
from edge_runtime.playout.subtitles import SubtitleFile

OLD = b"from an earlier run\n"
FILES = {"--out": "keep.wav", "--subtitles": "keep.vtt", "--transcript": "keep.txt", "--trace": "keep.json"}
ALL_FILES = [word for pair in FILES.items() for word in pair]


@pytest.fixture
def changed(tmp_path, monkeypatch):
    """Makes the old files in the working folder, and gives a function that names those that have changed since."""
    monkeypatch.chdir(tmp_path)
    write_wav(tmp_path / "quiet.wav", silence(1))
    for name in FILES.values():
        (tmp_path / name).write_bytes(OLD)
    return lambda: {name for name in FILES.values() if (tmp_path / name).read_bytes() != OLD}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run quiet.wav --from en --subtitles keep.vtt --trace absent/t.json", "there is no folder absent"),
        ("run quiet.wav --from en --subtitles keep.vtt --trace keep.vtt", "the same file name"),
        ("run quiet.wav --from en --to de --out keep.wav --transcript .", "Is a directory"),
        ("models export . --from en", "Is a directory"),
        ("cache export absent/phrases.csv", "there is no folder absent"),
    ],
)
def test_an_output_that_cannot_be_written_is_refused_before_any_work(hub, changed, arguments, cause):
    assert cause in error_of(*arguments.split())
    assert (hub.requests, changed()) == ([], set())


def test_a_check_finds_what_opening_would_and_leaves_nothing(tmp_path):
    (tmp_path / "link.srt").symlink_to("absent/a.srt")
    (tmp_path / "loop.srt").symlink_to("loop.srt")
    for name in ("link.srt", "loop.srt", "long" * 100):
        with pytest.raises(OutputError, match="cannot write"):
            check_writable(tmp_path / name)
    check_writable(tmp_path / "new.srt")
    assert {path.name for path in tmp_path.iterdir()} == {"link.srt", "loop.srt"}


def test_input_that_turns_out_to_be_bad_costs_no_file(changed):
    assert "not audio" in error_of("run", "-", *INTO_GERMAN, *ALL_FILES, stdin=b"not audio at all\n" * 100)
    assert "not UTF-8" in error_of("say", "-", "--lang", "de", "--voice", "espeak", "--out", "keep.wav", stdin=b"\xe9")
    assert changed() == set()


def test_ctrl_c_before_the_first_word_costs_no_file_and_says_so(changed):
    command = [*COMMAND, "run", "-", "--raw", "16000", *INTO_GERMAN, "--json", *ALL_FILES]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdout.readline()
        child.send_signal(signal.SIGINT)
        notes = child.stderr.read().decode()
    assert (child.returncode, changed()) == (0, set())
    assert all(f"nothing to put in {name}" in notes for name in FILES.values())


def test_an_empty_result_replaces_the_old_one_and_adds_nothing_to_the_minutes(changed, tmp_path):
    cli("run", "quiet.wav", *INTO_GERMAN, *ALL_FILES)
    assert changed() == {"keep.wav", "keep.vtt", "keep.json"}
    assert (tmp_path / "keep.vtt").read_text() == "WEBVTT\n\n"
    assert json.loads((tmp_path / "keep.json").read_text())[0]["name"] == "process_name"
    assert sum(map(len, AudioFile(tmp_path / "keep.wav"))) < 10


def test_text_from_before_a_failure_is_written(changed, tmp_path):
    with pytest.raises(KeyboardInterrupt), SubtitleFile(tmp_path / "keep.vtt") as file:
        file.write(Transcript("en", "Half a", 0, 1, 0, False))
        assert changed() == set()  # the cue is still open
        raise KeyboardInterrupt
    assert (tmp_path / "keep.vtt").read_text() == "WEBVTT\n\n1\n00:00:00.000 --> 00:00:01.000\nHalf a\n\n"


def test_the_reader_of_a_pipe_is_not_left_waiting_by_a_failure(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe.srt")
    with ThreadPoolExecutor(1) as reader:
        content = reader.submit(pipe.read_bytes)
        with pytest.raises(KeyboardInterrupt), SubtitleFile(pipe):
            raise KeyboardInterrupt
        assert content.result() == b""
