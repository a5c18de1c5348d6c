"""Our conversions against transformers."""

import os
import pickle
import shutil

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from support import WEATHER

from edge_runtime import ModelError
from edge_runtime.data import starter_phrases
from edge_runtime.loading import open_engine
from edge_runtime.recogniser.whisper import FULL_POSITIONS, POSITION_SAMPLES, TAIL_SAMPLES, Whisper
from edge_runtime.sessions import Compute
from edge_runtime.store.catalogue import find_entry
from edge_runtime.store.install import Store
from edge_runtime.text.hypothesis import tokens_of
from edge_runtime.toolchain.checkpoint import Checkpoint
from edge_runtime.toolchain.linear import Linears
from edge_runtime.toolchain.whisper import write_graphs, write_vocabulary
from edge_runtime.translator.engine import Request


def convert(folder, tmp_path, precision):
    return open_engine(Store(tmp_path / "home").ensure(find_entry(str(folder)), precision), Compute(2))


def assert_float_graphs_match_transformers(folder, out, audio):
    source = Checkpoint(folder)
    write_graphs(source, out, Linears())
    write_vocabulary(source, out)
    ours = Whisper(out, Compute(2))
    encoded = ours.encode(
        np.pad(audio, (0, FULL_POSITIONS * POSITION_SAMPLES - TAIL_SAMPLES - len(audio))), ours.no_padding
    )
    start, tokens = ours.vocabulary.start_tokens("en", translating=False), ours.vocabulary.encode(f" {WEATHER}")
    assert tokens == transformers.AutoTokenizer.from_pretrained(folder).encode(f" {WEATHER}", add_special_tokens=False)
    extractor = transformers.WhisperFeatureExtractor(source.config["num_mel_bins"])
    features = extractor(audio, sampling_rate=16000, return_tensors="pt").input_features
    model = transformers.WhisperForConditionalGeneration.from_pretrained(folder, dtype=torch.float32)
    logits = (
        model(features, decoder_input_ids=torch.tensor([start + tokens])).logits[0, len(start) - 1 :].detach().numpy()
    )
    scores = ours.score(encoded, start, tokens)
    allowed = scores[0] > -1000
    np.testing.assert_allclose((scores - scores[:, :1])[:, allowed], (logits - logits[:, :1])[:, allowed], atol=2e-3)


def test_whisper_in_float_matches_transformers_on_the_full_window(checkpoint, speak, tmp_path):
    assert_float_graphs_match_transformers(checkpoint("openai/whisper-tiny"), tmp_path, speak(WEATHER))


def test_a_turbo_shaped_whisper_matches_too(checkpoint, speak, tmp_path):
    """128 mel bins, fewer decoder layers, half floats, and alignment heads that belong to its teacher."""
    teacher, folder = checkpoint("openai/whisper-tiny"), tmp_path / "turbo"
    config = transformers.WhisperConfig.from_pretrained(teacher, num_mel_bins=128, encoder_layers=2, decoder_layers=1)
    transformers.WhisperForConditionalGeneration(config).half().save_pretrained(folder)
    for name in ("generation_config.json", "tokenizer.json", "tokenizer_config.json"):
        shutil.copyfile(teacher / name, folder / name)
    assert_float_graphs_match_transformers(folder, tmp_path, speak(WEATHER))


def test_the_short_quantised_window_stays_near_the_full_float_one(models):
    report = models.store.ensure(find_entry("whisper-base"), "int8").manifest.report
    assert report["divergence"] < 0.02
    assert report["chrf_to_text"] > 85
    assert report["bytes"] < 0.35 * report["float_bytes"]


def test_t5_gives_the_tokens_of_transformers(checkpoint, tmp_path):
    folder = checkpoint("google-t5/t5-small")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    inputs = tokenizer(f"translate English to French: – {WEATHER}", return_tensors="pt")
    inputs["decoder_input_ids"] = torch.tensor([tokenizer.convert_tokens_to_ids(["<pad>", "▁", "–"])])
    wanted = transformers.T5ForConditionalGeneration.from_pretrained(folder).generate(**inputs, max_new_tokens=60)
    (units,) = convert(folder, tmp_path, "fp32").translate([Request(WEATHER)], "en", "fr")
    assert tokens_of(units) == tokenizer.convert_ids_to_tokens(wanted[0, 3:-1])


@pytest.fixture(scope="module")
def tiny_m2m100(tmp_path_factory):
    from tiny_models import train_m2m100

    return train_m2m100(tmp_path_factory.mktemp("m2m100"))


def in_layout(source, folder, layout):
    shutil.copytree(source, folder)
    if layout == "safetensors":
        return folder
    (folder / "model.safetensors").unlink()
    state = transformers.AutoModelForSeq2SeqLM.from_pretrained(source).state_dict()
    if layout == "shards":
        for shard in (0, 1):
            part = {name: tensor.clone() for name, tensor in list(state.items())[shard::2]}
            save_file(part, folder / f"model-0000{shard + 1}-of-00002.safetensors")
    else:
        torch.save(state, folder / "pytorch_model.bin", _use_new_zipfile_serialization=layout == "zip")
    return folder


@pytest.mark.parametrize("layout", ["safetensors", "shards", "zip", "legacy"])
@pytest.mark.parametrize(("family", "target"), [("tiny_marian", "zh"), ("tiny_m2m100", "de")])
def test_translators_give_the_tokens_of_transformers_from_every_layout(request, tmp_path, family, target, layout):
    source, lines = request.getfixturevalue(family), [*starter_phrases()["en"], "Thank you for the new plan."]
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    forced = {"forced_bos_token_id": tokenizer.get_lang_id(target)} if family == "tiny_m2m100" else {}
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(source)
    outputs = [model.generate(**tokenizer(line, return_tensors="pt"), max_new_tokens=60, **forced)[0] for line in lines]
    ours = convert(in_layout(source, tmp_path / "source", layout), tmp_path, "fp32")
    translated = ours.translate(list(map(Request, lines)), "en", target)
    assert list(map(tokens_of, translated)) == [
        tokenizer.convert_ids_to_tokens(ids[1 + len(forced) : -1]) for ids in outputs
    ]


def test_a_pickle_is_never_run(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "config.json").write_text("{}")
    for save in (torch.save, lambda state, path: path.write_bytes(pickle.dumps(state))):
        save({"weight": MakesAFolder()}, tmp_path / "pytorch_model.bin")
        with pytest.raises(ModelError, match="mkdir"):
            Checkpoint(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_translator_that_talks_nonsense_is_not_installed(tiny_marian, tmp_path):
    folder = shutil.copytree(tiny_marian, tmp_path / "source")
    weights = load_file(folder / "model.safetensors")
    save_file(
        {name: t.flip(0) if "fc1" in name or "v_proj" in name else t for name, t in weights.items()},
        folder / "model.safetensors",
    )
    with pytest.raises(ModelError, match="failed its check"):
        convert(folder, tmp_path, "int8")
    assert Store(tmp_path / "home").installed() == []


def test_an_unsupported_architecture_is_named(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(ModelError, match="'bert' is not supported"):
        convert(tmp_path, tmp_path, "int8")
