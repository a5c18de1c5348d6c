import hashlib
import json
import shutil
import signal
import subprocess

import numpy as np
import pytest
from support import COMMAND, TRAIN, WEATHER, cli, error_of, saved, silence, write_wav

from edge_runtime import InputError, Interpreter, Models, Transcript
from edge_runtime.cli.main import main
from edge_runtime.cli.resume import Journal
from edge_runtime.cli.resume_key import Job
from edge_runtime.store.artifact import Artifact

SENTENCES = [Transcript("en", f" Number {at}.", 2.0 * at, 2.0 * at + 1, at, True, confidence=at / 8) for at in range(6)]
CAPTIONS = ["--from", "en", "--asr", "whisper-base"]
# What release 0.1.0 took its key from, for CAPTIONS.
SETTINGS_1 = (
    "Settings(source='en', targets=(), asr='whisper-base', mt=(), voices=(), latency='balanced', profile=None, "
    "speak=True, source_text=False, glossaries=(), phrasebooks=(), encoding=None, remember=False, cloud=None, "
    "speakers=False, strict=True)"
)


def interrupted_run(folder, pieces, key="key"):
    with Journal(folder / ".out.srt.resume", {2: key}, ["transcript"]) as journal:
        for piece in pieces:
            journal.write(piece)
    return journal


def test_an_interruption_while_the_earlier_text_is_repeated_loses_none_of_it(tmp_path):
    interrupted_run(tmp_path, SENTENCES[:4])
    for repeated in (0, 1, 3):
        assert interrupted_run(tmp_path, SENTENCES[:repeated]).earlier == SENTENCES[:3]
    assert interrupted_run(tmp_path, SENTENCES).earlier == SENTENCES[:3]
    journal = interrupted_run(tmp_path, [])
    assert (journal.earlier, journal.start_s) == (SENTENCES[:5], 9.5)
    assert list(tmp_path.glob(".*")) == [journal.path] and journal.path.stat().st_mode & 0o077 == 0


def test_another_jobs_note_is_not_used_and_a_newer_format_is_refused(tmp_path):
    interrupted_run(tmp_path, SENTENCES)
    journal = interrupted_run(tmp_path, [], key="other")
    assert journal.earlier == [] and journal.describe_start().startswith("starting afresh")
    journal.path.write_text('{"version": 3}\n')
    with pytest.raises(InputError, match="upgrade"):
        interrupted_run(tmp_path, [])


def test_the_key_follows_the_contents_of_weights_phrasebooks_and_glossaries(own_home, tmp_path):
    talk = write_wav(tmp_path / "talk.wav", silence(1))
    glossary = saved(tmp_path / "terms.csv", "en,de\ntrain,Zug")
    phrasebook = saved(tmp_path / "phrases.csv", "en,de\nThank you.,Danke.")
    translator = shutil.copytree(own_home / "models/t5-small-int8", tmp_path / "translator")
    options = {"asr": "whisper-base", "mt": translator, "speak": False, "glossary": glossary, "phrasebook": phrasebook}
    models = Models(own_home)

    def key():
        with Interpreter("en", "de", remember=True, models=models, **options) as interpreter:
            own = Job(interpreter, talk, None, None, ["de"]).keys()[2]
            interpreter.translate([TRAIN])  # what a run learns must not change its key
            return own

    keys = [key()]
    assert key() == keys[0]
    saved(tmp_path / "terms.csv", "en,de\ntrain,Bahn")
    keys.append(key())
    saved(tmp_path / "phrases.csv", "en,de\nThank you.,Vielen Dank.")
    keys.append(key())
    assert main(["cache", "import", saved(tmp_path / "more.csv", "en,de\nHello.,Servus.")]) == 0
    keys.append(key())
    artifact = Artifact.open(translator, verify=False)
    (translator / "more-weights.bin").write_bytes(b"1")
    artifact.seal()
    models = Models(own_home)
    keys.append(key())
    assert len(set(keys)) == 5


def test_a_note_from_the_first_release_is_named_without_the_option_and_used_with_it(speak, tmp_path):
    first = speak(WEATHER, 2)
    talk = write_wav(tmp_path / "talk.wav", np.concatenate([first, speak(TRAIN)])).resolve()
    job = f"({str(talk)!r}, {talk.stat().st_size}, {talk.stat().st_mtime_ns}, ({SETTINGS_1}, None, ''), ['transcript'])"
    second_s = len(first) / 16000
    piece = {"type": "transcript", "lang": "en"}
    lines = [
        {"version": 1, "job": hashlib.sha256(job.encode()).hexdigest()},
        piece | {"text": "From the note.", "start": 0.2, "end": second_s - 2, "sentence": 0, "final": True},
        piece | {"text": " My", "start": second_s, "end": second_s + 0.3, "sentence": 1, "final": False},
    ]
    saved(tmp_path / ".en.srt.resume", "".join(f"{json.dumps(line)}\n" for line in lines))
    command = ["run", talk, *CAPTIONS, "--subtitles", tmp_path / "en.srt"]
    plain = cli(*command)
    assert "weather" in plain.stdout and "with --resume, or remove it" in plain.stderr
    resumed = cli(*command, "--resume")
    assert resumed.stdout.splitlines() == ["From the note.", TRAIN] and "an earlier release" in resumed.stderr
    assert not list(tmp_path.glob(".*"))


def test_without_the_option_a_killed_run_leaves_nothing_hidden(speak, tmp_path):
    talk = write_wav(tmp_path / "talk.wav", np.tile(speak(TRAIN, 1.7), 30))
    command = [*COMMAND, "run", talk, *CAPTIONS, "--subtitles", tmp_path / "en.srt"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        for _ in range(3):
            child.stdout.readline()
        child.send_signal(signal.SIGKILL)
    assert {path.name for path in tmp_path.iterdir()} == {"talk.wav", "en.srt"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--from en --subtitles a.srt", "a file as the input"),
        ("- --from en --subtitles a.srt", "a file as the input"),
        ("talk.wav --from en --trace a.json", "a file to write"),
        ("talk.wav --from auto --subtitles a.srt", "one language"),
        ("talk.wav --from en --subtitles a.srt --speakers", "--speakers"),
        ("talk.wav --from en --to de --out a.wav --realtime {endpoint}", "--realtime"),
    ],
)
def test_it_is_refused_where_it_cannot_apply(hub, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    write_wav(tmp_path / "talk.wav", silence(1))
    assert cause in error_of("run", *arguments.format(endpoint=hub.url.replace("http", "ws")).split(), "--resume")
    assert hub.requests == []
