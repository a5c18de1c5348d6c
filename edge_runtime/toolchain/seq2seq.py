"""T5, Marian and M2M100 checkpoints to CTranslate2, with no torch."""

import math
import re
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import sentencepiece
from ctranslate2.specs import Activation, TransformerDecoderSpec, TransformerEncoderSpec, TransformerSpec

from edge_runtime.errors import ModelError
from edge_runtime.languages import NAMES, language_code
from edge_runtime.toolchain.checkpoint import Checkpoint, Floats
from edge_runtime.translator.seq2seq import SOURCE_PIECES, TARGET_PIECES

_ACTIVATIONS = {
    "relu": Activation.RELU,
    "gelu": Activation.GELU,
    "gelu_new": Activation.GELUTanh,
    "gated-gelu": Activation.GELUTanh,
    "swish": Activation.SWISH,
    "silu": Activation.SWISH,
}
_COMPUTE_TYPES = {"int8": "int8", "fp32": "float32"}
_ALL_HEADS = 0
_T5_TASK = re.compile(r"translation_(\w+)_to_(\w+)")
# In the order of their ids, which follow those of vocab.json.
_M2M100_LANGUAGES = re.findall(
    r"\w+",
    """af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga gd gl gu ha he hi hr ht hu hy
    id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk ml mn mr ms my ne nl no ns oc or pa pl ps pt ro ru sd
    si sk sl so sq sr ss su sv sw ta th tl tn tr uk ur uz vi wo xh yi yo zh zu""",
)


def convert_seq2seq(checkpoint: Checkpoint, out: Path, precision: str, pairs: dict[str, str]) -> dict[str, Any]:
    build = {"t5": _t5, "marian": _marian, "m2m_100": _m2m100}[checkpoint.config["model_type"]]
    spec, vocabulary, pieces_file, details = build(checkpoint)
    details |= {"pairs": pairs} if pairs else {}
    if details.get("pairs") == {}:
        raise ModelError("the T5 config names no translation_xx_to_yy task in task_specific_params")
    size = len(spec.decoder.embeddings.weight)
    vocabulary = (vocabulary + [f"<unused_{index}>" for index in range(len(vocabulary), size)])[:size]
    spec.register_source_vocabulary(vocabulary)
    if kept := [token for token in checkpoint.pruning.tokens if token < size]:
        _keep_target_tokens(spec.decoder, kept)
    spec.register_target_vocabulary([vocabulary[token] for token in kept] or vocabulary)
    spec.validate()
    spec.optimize(quantization=_COMPUTE_TYPES[precision])
    spec.save(str(out))
    shutil.copyfile(_required(checkpoint, pieces_file), out / SOURCE_PIECES)
    if (checkpoint.folder / TARGET_PIECES).exists():
        shutil.copyfile(checkpoint.folder / TARGET_PIECES, out / TARGET_PIECES)
    return details


_Built = tuple[Any, list[str], str, dict[str, Any]]


def _required(checkpoint: Checkpoint, name: str) -> Path:
    if not (path := checkpoint.folder / name).exists():
        raise ModelError(f"the checkpoint has no {name}")
    return path


def _activation(name: str) -> Any:
    if name not in _ACTIVATIONS:
        raise ModelError(f"the activation {name!r} is not supported")
    return _ACTIVATIONS[name]


def _empty_spec(checkpoint: Checkpoint, layers: tuple[int, int], heads: int, head_size: int, **options: Any) -> Any:
    # The layer whose attention follows the source most closely is near the top, not at it.
    alignment = {"alignment_layer": max(0, layers[1] - 2), "alignment_heads": _ALL_HEADS}
    decoder_heads = checkpoint.pruning.decoder_heads(heads)
    decoder = TransformerDecoderSpec(layers[1], decoder_heads, head_dim=head_size, **alignment, **options)
    return TransformerSpec(TransformerEncoderSpec(layers[0], heads, **options), decoder)


def _keep_target_tokens(decoder: Any, kept: list[int]) -> None:
    decoder.embeddings.weight, decoder.projection.weight = (
        decoder.embeddings.weight[kept],
        decoder.projection.weight[kept],
    )
    if decoder.projection.has_bias():
        decoder.projection.bias = decoder.projection.bias[kept]


def _set_linear(spec: Any, checkpoint: Checkpoint, *names: str) -> None:
    spec.weight = np.concatenate([checkpoint[f"{name}.weight"] for name in names])
    if f"{names[0]}.bias" in checkpoint:
        spec.bias = np.concatenate([checkpoint[f"{name}.bias"] for name in names])


def _set_norm(spec: Any, checkpoint: Checkpoint, name: str) -> None:
    spec.gamma = checkpoint[f"{name}.weight"]
    if f"{name}.bias" in checkpoint:
        spec.beta = checkpoint[f"{name}.bias"]


def _set_attention(spec: Any, checkpoint: Checkpoint, name: str, parts: tuple[str, ...], norm: str) -> None:
    query, key, value, output = (f"{name}.{part}" for part in parts)
    groups = [(query, key, value), (output,)] if len(spec.linear) == 2 else [(query,), (key, value), (output,)]
    for linear, group in zip(spec.linear, groups, strict=True):
        _set_linear(linear, checkpoint, *group)
    _set_norm(spec.layer_norm, checkpoint, norm)


def _set_embeddings(spec: Any, embeddings: Floats, projection: Floats, scale: float | bool) -> None:
    spec.encoder.embeddings[0].weight = spec.decoder.embeddings.weight = embeddings
    spec.decoder.projection.weight = projection
    spec.encoder.scale_embeddings = spec.decoder.scale_embeddings = scale


def _t5(checkpoint: Checkpoint) -> _Built:
    config = checkpoint.config
    feed_forward = config.get("feed_forward_proj", "relu")
    layers = (config["num_layers"], config.get("num_decoder_layers") or config["num_layers"])
    spec = _empty_spec(
        checkpoint,
        layers,
        config["num_heads"],
        config["d_kv"],
        activation=_activation(feed_forward),
        ffn_glu=feed_forward.startswith("gated"),
        relative_attention_bias=True,
        rms_norm=True,
    )
    embeddings = checkpoint.first("shared.weight", "encoder.embed_tokens.weight")
    _set_embeddings(spec, embeddings, checkpoint.first("lm_head.weight", "shared.weight"), False)
    if config.get("scale_decoder_outputs", config.get("tie_word_embeddings", True)):
        spec.decoder.scale_outputs = config["d_model"] ** -0.5
    for side, stack in (("encoder", spec.encoder), ("decoder", spec.decoder)):
        _set_norm(stack.layer_norm, checkpoint, f"{side}.final_layer_norm")
        position_bias = checkpoint[f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias.weight"]
        for index, layer in enumerate(stack.layer):
            block = f"{side}.block.{index}.layer"
            attentions = {"0.SelfAttention": layer.self_attention}
            attentions |= {"1.EncDecAttention": layer.attention} if side == "decoder" else {}
            for name, attention in attentions.items():
                _set_attention(attention, checkpoint, f"{block}.{name}", tuple("qkvo"), f"{block}.{name[0]}.layer_norm")
                attention.queries_scale = 1.0
            layer.self_attention.relative_attention_bias = position_bias
            distance = config.get("relative_attention_max_distance", 128)
            layer.self_attention.relative_attention_max_distance = np.int32(distance)
            dense = f"{block}.{len(attentions)}.DenseReluDense"
            _set_norm(layer.ffn.layer_norm, checkpoint, f"{block}.{len(attentions)}.layer_norm")
            _set_linear(layer.ffn.linear_1, checkpoint, f"{dense}.wo")
            if feed_forward.startswith("gated"):
                _set_linear(layer.ffn.linear_0, checkpoint, f"{dense}.wi_0")
                _set_linear(layer.ffn.linear_0_noact, checkpoint, f"{dense}.wi_1")
            else:
                _set_linear(layer.ffn.linear_0, checkpoint, f"{dense}.wi")
    spec.config.bos_token = spec.config.decoder_start_token = "<pad>"
    pieces = sentencepiece.SentencePieceProcessor(model_file=str(_required(checkpoint, "spiece.model")))
    tasks = config.get("task_specific_params") or {}
    pairs = {
        ">".join(map(language_code, match.groups())): task["prefix"]
        for name, task in tasks.items()
        if (match := _T5_TASK.fullmatch(name))
    }
    return spec, pieces.id_to_piece(list(range(len(pieces)))), "spiece.model", {"pairs": pairs}


def _bart_like(checkpoint: Checkpoint, embeddings: Floats, positions: Floats, *, pre_norm: bool) -> Any:
    config = checkpoint.config
    layers, heads = (config["encoder_layers"], config["decoder_layers"]), config["encoder_attention_heads"]
    activation = _activation(config["activation_function"])
    spec = _empty_spec(checkpoint, layers, heads, config["d_model"] // heads, pre_norm=pre_norm, activation=activation)
    projection = checkpoint["lm_head.weight"][: len(embeddings)] if "lm_head.weight" in checkpoint else embeddings
    _set_embeddings(spec, embeddings, projection, math.sqrt(config["d_model"]) if config["scale_embedding"] else 1.0)
    parts = ("q_proj", "k_proj", "v_proj", "out_proj")
    for side, stack in (("encoder", spec.encoder), ("decoder", spec.decoder)):
        stack.position_encodings.encodings = positions
        if pre_norm:
            _set_norm(stack.layer_norm, checkpoint, f"model.{side}.layer_norm")
        for index, layer in enumerate(stack.layer):
            block = f"model.{side}.layers.{index}"
            attentions = {"self_attn": layer.self_attention}
            attentions |= {"encoder_attn": layer.attention} if side == "decoder" else {}
            for name, attention in attentions.items():
                _set_attention(attention, checkpoint, f"{block}.{name}", parts, f"{block}.{name}_layer_norm")
            _set_linear(layer.ffn.linear_0, checkpoint, f"{block}.fc1")
            _set_linear(layer.ffn.linear_1, checkpoint, f"{block}.fc2")
            _set_norm(layer.ffn.layer_norm, checkpoint, f"{block}.final_layer_norm")
    spec.config.decoder_start_token = "</s>"
    return spec


def _sinusoids(positions: np.ndarray, exponents: np.ndarray) -> Floats:
    angles = positions[:, None] / 10000.0**exponents
    return np.concatenate([np.sin(angles), np.cos(angles)], axis=1).astype(np.float32)


def _shared_vocabulary(checkpoint: Checkpoint) -> tuple[Floats, list[str]]:
    ids = checkpoint.read_json("vocab.json")
    embeddings = checkpoint.first("model.shared.weight", "model.encoder.embed_tokens.weight", "lm_head.weight")
    return embeddings, sorted(ids, key=ids.__getitem__)


def _marian(checkpoint: Checkpoint) -> _Built:
    config = checkpoint.config
    if not config.get("share_encoder_decoder_embeddings", True):
        raise ModelError("Marian models with two vocabularies are not supported")
    embeddings, vocabulary = _shared_vocabulary(checkpoint)
    # Marian starts from a zero embedding. The final <pad> was added to stand for it, and must never be generated.
    size = len(embeddings) - (vocabulary[-1] == "<pad>")
    half = config["d_model"] // 2
    positions = _sinusoids(np.arange(config["max_position_embeddings"]), np.arange(half) / half)
    spec = _bart_like(checkpoint, embeddings[:size], positions, pre_norm=False)
    spec.decoder.start_from_zero_embedding = True
    if "final_logits_bias" in checkpoint:
        spec.decoder.projection.bias = checkpoint["final_logits_bias"].ravel()[:size]
    tokenizer = checkpoint.read_json("tokenizer_config.json", required=False)
    pair = [tokenizer.get("source_lang"), tokenizer.get("target_lang")]
    details = {"pairs": {"{}>{}".format(*pair): ""}} if all(lang in NAMES for lang in pair) else {}
    return spec, vocabulary, "source.spm", details


def _m2m100(checkpoint: Checkpoint) -> _Built:
    config = checkpoint.config
    embeddings, vocabulary = _shared_vocabulary(checkpoint)
    half, first_position = config["d_model"] // 2, config["pad_token_id"] + 1
    positions = _sinusoids(first_position + np.arange(config["max_position_embeddings"]), np.arange(half) / (half - 1))
    spec = _bart_like(checkpoint, embeddings, positions, pre_norm=True)
    tokens = {code: f"__{code}__" for code in _M2M100_LANGUAGES}
    ours = {language_code(code): token for code, token in tokens.items() if code in NAMES or code == "jv"}
    return spec, vocabulary + list(tokens.values()), "sentencepiece.bpe.model", {"language_tokens": ours}
