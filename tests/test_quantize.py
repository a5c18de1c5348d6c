"""`quantize`, as a user runs it."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from llama_cpp import Llama
from support import TRAIN, WEATHER, cli, error_of, error_rate, transcribe, words, write_wav

from edge_runtime.data import starter_phrases
from edge_runtime.loading import open_engine
from edge_runtime.sessions import Compute
from edge_runtime.store.artifact import Artifact
from edge_runtime.text.hypothesis import text_of, tokens_of
from edge_runtime.toolchain import llama
from edge_runtime.toolchain.checkpoint import Checkpoint
from edge_runtime.toolchain.gates import divergences
from edge_runtime.translator.engine import Request

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def quantize(model, out, *options):
    assert "passed its check" in cli("quantize", model, "--out", out, *options).stdout
    return Artifact.open(out)


def test_whisper_in_int4_calibrated_on_the_users_audio_runs(checkpoint, speak, tmp_path):
    (tmp_path / "audio").mkdir()
    write_wav(tmp_path / "audio/a.WAV", np.concatenate([speak(line, 1.6) for line in starter_phrases()["en"]]))
    out = quantize(
        checkpoint("openai/whisper-tiny"), tmp_path / "out", "--precision", "int4", "--audio", tmp_path / "audio"
    )
    assert out.manifest.recipe["layers"][-1]["bits"] == 4
    assert out.manifest.report["bytes"] < 0.28 * out.manifest.report["float_bytes"]
    talk = write_wav(tmp_path / "talk.wav", speak(WEATHER))
    assert error_rate(WEATHER, cli("run", talk, "--from", "en", "--asr", out.folder).stdout) < 0.15


def test_a_smaller_voice_is_as_well_understood(models, tmp_path):
    out = quantize("en_US-ljspeech-medium", tmp_path / "out", "--precision", "int8")
    assert out.manifest.report["bytes"] < 0.35 * out.manifest.report["float_bytes"]
    assert (out.manifest.licence, len(out.manifest.revision)) == ("public domain", 40)
    cli("say", "--lang", "en", "--voice", out.folder, "--out", tmp_path / "a.wav", f"{WEATHER} {TRAIN}")
    assert error_rate(f"{WEATHER} {TRAIN}", transcribe(models, tmp_path / "a.wav")) < 0.1


def test_optimum_is_the_float_reference_and_a_failed_gate_keeps_what_was_there(tiny_marian, tmp_path):
    out = quantize(tiny_marian, tmp_path / "out")
    assert (out.manifest.report["float_engine"], out.manifest.report["chrf_to_float"]) == ("optimum", 100)
    (tmp_path / "strict.toml").write_text("[gate]\nmin_chrf_to_float = 101")
    assert "failed its check" in error_of(
        "quantize", tiny_marian, "--out", out.folder, "--recipe", tmp_path / "strict.toml"
    )
    assert Artifact.open(out.folder) == out


def test_a_folder_of_other_files_is_never_replaced(tiny_marian, tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    assert "new or empty folder" in error_of("quantize", tiny_marian, "--out", tmp_path)
    assert "only for fp32, int8" in error_of("quantize", tiny_marian, "--precision", "int4", "--out", tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


@pytest.mark.parametrize("precision", ["int8", "int4"])
def test_another_architecture_goes_through_optimum(tiny_bart, tmp_path, precision):
    out, phrases = quantize(tiny_bart, tmp_path / "out", "--precision", precision), starter_phrases()
    translator = open_engine(out, Compute(1))
    (units,) = translator.translate([Request(phrases["en"][1])], "en", "de")
    assert text_of(units) == f" {phrases['de'][1]}"
    (rest,) = translator.translate([Request(phrases["en"][1], tuple(tokens_of(units[:3])))], "en", "de")
    assert text_of(rest) == text_of(units[3:])


def assert_gguf_matches_transformers(folder, path):
    llama.write_float_gguf(Checkpoint(folder), path)
    text = f"{WEATHER} Größe: 12345 元"
    tokens = Llama(str(path), verbose=False, vocab_only=True).tokenize(text.encode())
    assert tokens == transformers.AutoTokenizer.from_pretrained(folder).encode(text)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    wanted = model(torch.tensor([tokens])).logits[0].log_softmax(-1).detach().numpy()
    assert max(divergences(wanted, llama.log_probabilities(path, text))) < 2e-3


def test_a_llama_checkpoint_in_gguf_matches_transformers(checkpoint, tmp_path):
    assert_gguf_matches_transformers(checkpoint(SMOL), tmp_path / "model.gguf")


LLAMA3_ROPE = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("Llama", {"rope_scaling": LLAMA3_ROPE | {"original_max_position_embeddings": 64}}),
        ("Mistral", {}),
        ("Qwen2", {}),
        ("Qwen3", {"head_dim": 32}),
    ],
)
def test_the_rest_of_the_family_matches_too(checkpoint, tmp_path, family, options):
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}
    config = getattr(transformers, f"{family}Config")(
        vocab_size=49152, num_key_value_heads=2, initializer_range=0.2, max_position_embeddings=512, **sizes, **options
    )
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path)
    for name in ("tokenizer.json", "tokenizer_config.json", "vocab.json", "merges.txt"):
        shutil.copyfile(checkpoint(SMOL) / name, tmp_path / name)
    assert_gguf_matches_transformers(tmp_path, tmp_path / "model.gguf")


def test_a_chat_model_is_quantised_requantised_and_asked(smol, tmp_path):
    """It is too small to translate: this shows the machinery."""
    narrow = quantize(smol.folder / "model.gguf", tmp_path / "q4", "--precision", "int4")
    assert narrow.size_bytes() < 0.8 * smol.size_bytes()
    assert narrow.manifest.details["chat"][1] == "<|im_end|>\n<|im_start|>assistant\n"
    llm = open_engine(narrow, Compute(2))
    (units,) = llm.translate([Request(TRAIN)], "en", "fr")
    (rest,) = llm.translate([Request(TRAIN, tuple(tokens_of(units[:2])))], "en", "fr")
    assert words(text_of(rest))[:3] == words(text_of(units[2:]))[:3] != []
    assert json.loads((narrow.folder / "manifest.json").read_bytes())["format"] == 1
