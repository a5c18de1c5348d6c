"""Llama-family checkpoints to GGUF, and any GGUF to a narrower one."""

import ctypes
import json
import os
import shutil
from pathlib import Path
from typing import Any

import gguf
import llama_cpp
import numpy as np
from llama_cpp.llama_chat_format import Jinja2ChatFormatter

from edge_runtime.errors import ModelError
from edge_runtime.profiles import usable_cpus
from edge_runtime.toolchain.checkpoint import Checkpoint, Floats

_ARCHITECTURES = {"llama": "llama", "mistral": "llama", "qwen2": "qwen2", "qwen3": "qwen3"}
_PLACEHOLDER = "\ue000"
_TURN_ENDS = ("<|im_end|>", "<|eot_id|>", "<|end|>", "<end_of_turn>")


def _open(path: Path, **options: Any) -> Any:
    try:
        return llama_cpp.Llama(str(path), n_threads=usable_cpus(), verbose=False, **options)
    except ValueError as error:
        raise ModelError(f"llama.cpp cannot load {path}") from error


def write_float_gguf(checkpoint: Checkpoint, path: Path) -> None:
    config, architecture = checkpoint.config, _ARCHITECTURES[checkpoint.config["model_type"]]
    heads = config["num_attention_heads"]
    kv_heads, head_size = (
        config.get("num_key_value_heads", heads),
        config.get("head_dim") or config["hidden_size"] // heads,
    )
    rope = {"rope_theta": config.get("rope_theta", 10000.0)} | (
        config.get("rope_parameters") or config.get("rope_scaling") or {}
    )
    writer = gguf.GGUFWriter(path, architecture, use_temp_file=True)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(kv_heads)
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base(rope["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    _add_vocabulary(writer, checkpoint)
    if (kind := rope.get("rope_type", rope.get("type", "default"))) == "llama3":
        writer.add_tensor("rope_freqs.weight", _llama3_rope_factors(rope, head_size))
    elif kind != "default":
        raise ModelError(f"{kind} scaling of positions is not supported")
    known = next(key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    names = gguf.get_tensor_name_map(known, config["num_hidden_layers"])
    for name in (name for name in checkpoint if not name.endswith("inv_freq")):
        if (ours := names.get_name(name, try_suffixes=(".weight", ".bias"))) is None:
            raise ModelError(f"the tensor {name} has no place in a {architecture} model")
        tensor = checkpoint[name]
        if architecture == "llama" and (count := {"q_proj": heads, "k_proj": kv_heads}.get(name.split(".")[-2])):
            # transformers rotates the two halves of a head; llama.cpp's llama rotates neighbours.
            tensor = tensor.reshape(count, 2, head_size // 2, -1).swapaxes(1, 2).reshape(tensor.shape)
        writer.add_tensor(ours, tensor.astype(np.float16) if tensor.ndim == 2 else tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _llama3_rope_factors(rope: dict[str, Any], head_size: int) -> Floats:
    """Slow rotations are slowed by `factor`, fast ones are left, and those between are blended."""
    turns = rope["original_max_position_embeddings"] / (
        2 * np.pi * rope["rope_theta"] ** (np.arange(0, head_size, 2) / head_size)
    )
    fast = ((turns - rope["low_freq_factor"]) / (rope["high_freq_factor"] - rope["low_freq_factor"])).clip(0, 1)
    return np.asarray(1 / ((1 - fast) / rope["factor"] + fast), np.float32)


def _add_vocabulary(writer: Any, checkpoint: Checkpoint) -> None:
    tokenizer, kinds = checkpoint.read_json("tokenizer.json"), gguf.TokenType
    model, splitter = tokenizer["model"], json.dumps(tokenizer.get("pre_tokenizer"))
    entries = {number: (token, kinds.NORMAL) for token, number in model["vocab"].items()}
    if by_pieces := model.get("byte_fallback"):
        entries |= {
            n: (token, kinds.BYTE) for n, (token, _) in entries.items() if token[:3] == "<0x" and len(token) == 6
        }
    for added in tokenizer["added_tokens"]:
        entries[added["id"]] = (added["content"], kinds.CONTROL if added["special"] else kinds.USER_DEFINED)
    size = checkpoint.config["vocab_size"]
    tokens, types = zip(*(entries.get(n, (f"[PAD{n}]", kinds.UNUSED)) for n in range(size)), strict=True)
    writer.add_tokenizer_model("llama" if by_pieces else "gpt2")
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    if by_pieces:  # SentencePiece's BPE merges in the order of its ids
        writer.add_token_scores([-float(number) for number in range(size)])
    else:
        marks = {"Digits": "smollm", "p{N}{1,3}": "llama-bpe", "p{N}|": "qwen2"}
        writer.add_tokenizer_pre(next((name for mark, name in marks.items() if mark in splitter), "gpt-2"))
    gguf.SpecialVocab(checkpoint.folder, load_merges=not by_pieces, n_vocab=size).add_to_gguf(writer, quiet=True)


def requantise(source: Path, out: Path, file_type: str) -> bool:
    """Whether anything had to change."""
    wanted = gguf.LlamaFileType[f"MOSTLY_{file_type}"]
    if _open(source, vocab_only=True).metadata.get("general.file_type") == str(wanted.value):
        shutil.copyfile(source, out)
        return False
    parameters = llama_cpp.llama_model_quantize_default_params()
    parameters.ftype, parameters.nthread, parameters.allow_requantize = wanted.value, usable_cpus(), True
    if llama_cpp.llama_model_quantize(os.fsencode(source), os.fsencode(out), ctypes.byref(parameters)):
        raise ModelError(f"llama.cpp could not quantise it to {file_type}")
    return True


def chat_frame(path: Path) -> tuple[list[str], list[str]]:
    """What the model's own template puts before and after a question, and the tokens that end an answer."""
    model = _open(path, vocab_only=True)
    if not (template := model.metadata.get("tokenizer.chat_template")):
        raise ModelError("it has no chat template, so it cannot be asked to translate")
    start, end = (
        model.detokenize([n], special=True).decode() if n >= 0 else "" for n in (model.token_bos(), model.token_eos())
    )
    formatter = Jinja2ChatFormatter(template, end, start)
    prompt = formatter(messages=[{"role": "user", "content": _PLACEHOLDER}], enable_thinking=False).prompt
    return prompt.split(_PLACEHOLDER, 1), [end, *_TURN_ENDS]


def log_probabilities(path: Path, text: str) -> Floats:
    model = _open(path, n_ctx=512, logits_all=True)
    tokens = model.tokenize(text.encode())[:512]
    model.eval(tokens)
    logits = model.scores[: len(tokens)] - model.scores[: len(tokens)].max(axis=1, keepdims=True)
    return np.asarray(logits - np.log(np.exp(logits).sum(axis=1, keepdims=True)))
