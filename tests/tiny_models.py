"""Small models with the architecture and files of published ones, trained until they know the starter phrasebook."""

import io
import json

import sentencepiece
import tokenizers
import torch
import transformers

from edge_runtime.data import starter_phrases

SIZES = {
    "d_model": 64,
    "encoder_layers": 2,
    "decoder_layers": 2,
    "encoder_attention_heads": 4,
    "decoder_attention_heads": 4,
    "encoder_ffn_dim": 128,
    "decoder_ffn_dim": 128,
    "max_position_embeddings": 512,
    "dropout": 0.0,
    "attention_dropout": 0.0,
    "encoder_layerdrop": 0.0,
    "decoder_layerdrop": 0.0,
    "scale_embedding": True,
}


def _train_pieces(path, lines):
    model = io.BytesIO()
    options = {"vocab_size": 300, "hard_vocab_limit": False, "character_coverage": 1.0, "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(lines), model_writer=model, **options)
    path.write_bytes(model.getvalue())
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return [pieces.id_to_piece(number) for number in range(3, len(pieces))]


def _train(model, batch, folder, tokenizer, frozen_row=None):
    batch["labels"][batch["labels"] == tokenizer.pad_token_id] = -100
    optimiser = torch.optim.Adam(model.parameters(), 3e-3)
    for _ in range(200):
        optimiser.zero_grad()
        model(**batch).loss.backward()
        if frozen_row is not None:
            model.get_input_embeddings().weight.grad[frozen_row] = 0
        optimiser.step()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def train_marian(folder):
    """English into Chinese, picked by a target token as in opus-mt-en-zh."""
    torch.manual_seed(0)
    phrases = starter_phrases()
    pieces = _train_pieces(folder / "source.spm", phrases["en"]) + _train_pieces(folder / "target.spm", phrases["zh"])
    vocabulary = ["</s>", "<unk>", ">>cmn_Hans<<", *dict.fromkeys(pieces), "<pad>"]
    (folder / "vocab.json").write_text(json.dumps({piece: number for number, piece in enumerate(vocabulary)}))
    files = (str(folder / name) for name in ("source.spm", "target.spm", "vocab.json"))
    tokenizer = transformers.MarianTokenizer(*files, source_lang="en", target_lang="zh")
    pad = len(vocabulary) - 1
    ids = {"pad_token_id": pad, "decoder_start_token_id": pad, "eos_token_id": 0, "forced_eos_token_id": 0}
    config = transformers.MarianConfig(vocab_size=len(vocabulary), activation_function="swish", **SIZES, **ids)
    model = transformers.MarianMTModel(config)
    model.final_logits_bias.normal_(std=0.3)
    sources = phrases["en"] + [f">>cmn_Hans<< {line}" for line in phrases["en"]]
    batch = tokenizer(sources, text_target=phrases["zh"] * 2, padding=True, return_tensors="pt")
    return _train(model, batch, folder, tokenizer, frozen_row=pad)


def train_m2m100(folder):
    """English into German."""
    torch.manual_seed(0)
    phrases = starter_phrases()
    pieces = _train_pieces(folder / "sentencepiece.bpe.model", phrases["en"] + phrases["de"])
    vocabulary = ["<s>", "<pad>", "</s>", "<unk>", *pieces]
    (folder / "vocab.json").write_text(json.dumps({piece: number for number, piece in enumerate(vocabulary)}))
    files = (str(folder / name) for name in ("vocab.json", "sentencepiece.bpe.model"))
    tokenizer = transformers.M2M100Tokenizer(*files, src_lang="en", tgt_lang="de")
    model = transformers.M2M100ForConditionalGeneration(
        transformers.M2M100Config(vocab_size=len(vocabulary) + 108, **SIZES)
    )
    batch = tokenizer(phrases["en"], text_target=phrases["de"], padding=True, return_tensors="pt")
    return _train(model, batch, folder, tokenizer)


def train_bart(folder):
    """English into German, in an architecture that we have no converter for."""
    torch.manual_seed(0)
    phrases, pieces = starter_phrases(), tokenizers.ByteLevelBPETokenizer()
    pieces.train_from_iterator(
        phrases["en"] + phrases["de"], 400, special_tokens=["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    )
    tokenizer = transformers.BartTokenizerFast(*pieces.save_model(str(folder)))
    model = transformers.BartForConditionalGeneration(transformers.BartConfig(vocab_size=len(tokenizer), **SIZES))
    batch = tokenizer(phrases["en"], text_target=phrases["de"], padding=True, return_tensors="pt")
    return _train(model, batch, folder, tokenizer)
