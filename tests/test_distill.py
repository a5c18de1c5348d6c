"""Short distillations. They show that each kind of student trains, converts and runs, not how good it can get."""

import subprocess

import numpy as np
import pytest
from support import COMMAND, TRAIN, WEATHER, cli, error_of, error_rate, json_events, transcribe, write_wav

from edge_runtime.data import starter_phrases
from edge_runtime.store.artifact import Artifact

DECODER_STEPS = """
steps = [
    {{ do = "drop_layers", keep = {layers} }},
    {{ do = "prune_vocabulary", keep = 0.9 }},
    {{ do = "prune_heads", keep = 0.8 }},
    {{ do = "imitate", updates = {updates}, rate = {rate} }},
    {{ do = "on_policy", updates = 2, rate = 1e-5 }},
    {{ do = "quantisation_aware", updates = 2, rate = 1e-5 }},
]
"""


def recipe(folder, steps, precision="int8", batch=8):
    (folder / "recipe.toml").write_text(f'precision = "{precision}"\nmax_examples = 100\nbatch = {batch}\n{steps}')
    return ["--recipe", folder / "recipe.toml", "--out", folder / "student"]


@pytest.fixture
def text(tmp_path):
    (tmp_path / "text.txt").write_text("\r\n\r\n".join(starter_phrases()["en"]), encoding="utf-8-sig")
    return tmp_path / "text.txt"


def test_a_translators_student_resumes_learns_and_runs(tiny_marian, text, tmp_path):
    options = recipe(tmp_path, DECODER_STEPS.format(layers=0.5, updates=300, rate=3e-3))
    arguments = ["distill", tiny_marian, "--text", text, *options]
    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.PIPE, text=True) as child:
        next(line for line in child.stderr if "imitate" in line)
        child.send_signal(2)
    assert not (tmp_path / "student").exists()
    progress = cli(*arguments).stderr
    assert "resuming after 3 of 6 steps" in progress
    assert "drop_layers" not in progress
    report = Artifact.open(tmp_path / "student").manifest.report
    assert report["bytes"] < report["teacher_bytes"]
    lines = cli("translate", "--from", "en", "--to", "zh", "--mt", tmp_path / "student", stdin=text.read_bytes()).stdout
    assert len(set(lines.split()) & set(starter_phrases()["zh"])) >= 7
    assert sorted(path.name for path in tmp_path.iterdir()) == ["recipe.toml", "student", "text.txt"]


def test_a_t5_student_keeps_translating_with_fewer_heads_and_tokens(checkpoint, text, tmp_path):
    options = recipe(tmp_path, DECODER_STEPS.format(layers=0.85, updates=10, rate=1e-4).replace("0.8 ", "0.9 "))
    cli("distill", checkpoint("google-t5/t5-small"), "--text", text, "--to", "fr", *options)
    translate = ["translate", "--from", "en", "--mt", tmp_path / "student", "--to"]
    assert "maison" in cli(*translate, "fr", stdin=b"The house is small.").stdout
    assert "does not translate en>de" in error_of(*translate, "de")


def test_a_whisper_student_loads_in_run(checkpoint, speak, tmp_path):
    audio = write_wav(tmp_path / "a.wav", np.concatenate([speak(line, 1.6) for line in starter_phrases()["en"]]))
    options = recipe(tmp_path, DECODER_STEPS.format(layers=0.75, updates=30, rate=1e-4), batch=3)
    cli("distill", checkpoint("openai/whisper-tiny"), "--audio", audio, *options)
    events = json_events(cli("run", audio, "--from", "en", "--asr", tmp_path / "student", "--json").stdout)
    heard = "".join(event["text"] for event in events if event["type"] == "transcript")
    assert error_rate(" ".join(starter_phrases()["en"]), heard) < 0.3
    assert "does not know Spanish" in error_of("run", audio, "--from", "es", "--asr", tmp_path / "student")


def test_a_narrower_vocoder_is_still_understood(models, text, tmp_path):
    steps = 'steps = [{ do = "prune_channels", keep = 0.75 }, { do = "imitate", updates = 150, rate = 1e-3 }]'
    cli("distill", "en_US-ljspeech-medium", "--text", text, *recipe(tmp_path, steps, "fp32", batch=2))
    report = Artifact.open(tmp_path / "student").manifest.report
    assert report["bytes"] < report["teacher_bytes"] - 2_000_000
    cli("say", "--lang", "en", "--voice", tmp_path / "student", "--out", tmp_path / "a.wav", f"{WEATHER} {TRAIN}")
    assert error_rate(f"{WEATHER} {TRAIN}", transcribe(models, tmp_path / "a.wav")) < 0.4


def test_the_wrong_kind_of_data_is_named(tiny_marian, tmp_path):
    assert "give --text" in error_of("distill", tiny_marian, "--out", tmp_path / "student")
