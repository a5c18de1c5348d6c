"""Exports a seq2seq checkpoint to ONNX with optimum, and quantises it."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import onnx

from edge_runtime.errors import ModelError
from edge_runtime.extras import require
from edge_runtime.languages import NAMES

_MBART_CODE = re.compile(r"([a-z]{2})_[A-Z]{2}")
_NLLB_CODES = dict(
    pair.split(":")
    for pair in re.findall(
        r"\S+",
        """ar:arb_Arab bg:bul_Cyrl bn:ben_Beng ca:cat_Latn cs:ces_Latn da:dan_Latn de:deu_Latn el:ell_Grek en:eng_Latn
        es:spa_Latn fa:pes_Arab fi:fin_Latn fr:fra_Latn he:heb_Hebr hi:hin_Deva hu:hun_Latn id:ind_Latn it:ita_Latn
        ja:jpn_Jpan ko:kor_Hang nl:nld_Latn no:nob_Latn pl:pol_Latn pt:por_Latn ro:ron_Latn ru:rus_Cyrl sk:slk_Latn
        sv:swe_Latn sw:swh_Latn th:tha_Thai tr:tur_Latn uk:ukr_Cyrl ur:urd_Arab vi:vie_Latn zh:zho_Hans""",
    )
)


def _keep_partials_unbound() -> None:
    """optimum's config classes hold partials. From Python 3.14 on, those would be called as methods, with `self`."""
    from optimum.exporters.onnx import model_configs

    for config in vars(model_configs).values():
        if isinstance(config, type) and isinstance(factory := vars(config).get("NORMALIZED_CONFIG_CLASS"), partial):
            config.NORMALIZED_CONFIG_CLASS = staticmethod(factory)  # type: ignore[attr-defined]


def export_float(source: Path, out: Path) -> dict[str, Any]:
    require("toolchain")
    from optimum.onnxruntime import ORTModelForSeq2SeqLM
    from transformers import AutoTokenizer

    _keep_partials_unbound()
    try:
        tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        ORTModelForSeq2SeqLM.from_pretrained(source, export=True, trust_remote_code=False).save_pretrained(out)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise ModelError(f"optimum cannot export it: {error}") from error
    tokenizer.save_pretrained(out)
    special = set(tokenizer.all_special_tokens)
    tokens = {match.group(1): match.group() for match in map(_MBART_CODE.fullmatch, special) if match}
    tokens |= {lang: token for lang, token in _NLLB_CODES.items() if token in special}
    return {"language_tokens": {lang: token for lang, token in tokens.items() if lang in NAMES}} if tokens else {}


def quantise_exported(float_folder: Path, out: Path, bits: int, block: int) -> None:
    """Matrices in blocks, which is exact on every CPU, and embeddings a byte a weight."""
    from onnxruntime.quantization import QuantType, quantize_dynamic
    from onnxruntime.quantization.matmul_nbits_quantizer import DefaultWeightOnlyQuantConfig, MatMulNBitsQuantizer

    for path in float_folder.iterdir():
        if path.suffix == ".onnx":
            quantize_dynamic(path, out / path.name, op_types_to_quantize=["Gather"], weight_type=QuantType.QUInt8)
            config = DefaultWeightOnlyQuantConfig(block, is_symmetric=True, accuracy_level=4, bits=bits)
            quantiser = MatMulNBitsQuantizer(onnx.load(out / path.name), bits=bits, algo_config=config)
            quantiser.process()
            onnx.save(quantiser.model.model, out / path.name)
        elif path.suffix != ".onnx_data":
            (out / path.name).write_bytes(path.read_bytes())
