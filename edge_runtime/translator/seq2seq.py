"""T5, Marian and M2M100 on CTranslate2."""

import atexit
import math
import re
import time
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from typing import Any
from weakref import WeakSet

import ctranslate2
import numpy as np
import sentencepiece

from edge_runtime.errors import ModelError
from edge_runtime.languages import spoken
from edge_runtime.profiles import usable_cpus
from edge_runtime.sessions import Compute
from edge_runtime.store.artifact import Artifact
from edge_runtime.store.catalogue import pair_prefix
from edge_runtime.text.hypothesis import Unit, make_units
from edge_runtime.text.units import count_words, is_unspaced
from edge_runtime.translator.engine import CUT, EncoderDecoder, Request, most_tokens, openings

SOURCE_PIECES, TARGET_PIECES = "source.spm", "target.spm"  # only Marian has the second
_SPACE, _END, _UNKNOWN = "▁", "</s>", "<unk>"
_BATCH_SENTENCES, _MAX_LIVE_WORKERS = 32, 4
_MAX_TOKENS = 500  # most models have 512 positions
_SMALL_MODELS_MAX_TOKENS = 250  # and some 256, which their artifacts do not say
# T5 has no token for these, though common words need them. Each is known by what stands around it.
_LACKING_LETTERS = {
    "de": {"Ö": r"[▁-]\?(?:ff|st(?!h)|l(?!t)|ko|rt)", "Ä": r"[▁-]\?(?:nd|r|u|h|lt|gy|th|sth|ng|m|qu|pf)"},
    "fr": {"œ": r"\?(?:u[vfrd]|il)", "À": r"^\?▁[\w]"},
}
_EXIT_PATIENCE_S = 1
_callbacks: WeakSet[Any] = WeakSet()


@atexit.register
def _await_callbacks() -> None:
    """CTranslate2's thread drops a callback after the call has returned. If Python is ending by then, it aborts."""
    deadline_s = time.monotonic() + _EXIT_PATIENCE_S
    while _callbacks and time.monotonic() < deadline_s:
        time.sleep(0.001)


def _workers_and_threads_each(compute: Compute) -> tuple[int, int]:
    """Workers share the weights. A batch for each is fastest, and live, no language should wait for another's."""
    if compute.device != "cpu":
        return 1, compute.threads
    if compute.is_batch:
        return compute.threads, 1
    return min(_MAX_LIVE_WORKERS, max(1, usable_cpus() // compute.threads)), compute.threads


class Seq2Seq(EncoderDecoder):
    def __init__(self, artifact: Artifact, compute: Compute) -> None:
        super().__init__(artifact.manifest.details)
        workers, threads = _workers_and_threads_each(compute)
        try:
            self._model = ctranslate2.Translator(
                str(artifact.folder),
                compute.device,
                compute_type="default" if compute.device == "cpu" else "auto",
                inter_threads=workers,
                intra_threads=threads,
            )
            self._pieces = sentencepiece.SentencePieceProcessor(model_file=str(artifact.folder / SOURCE_PIECES))
            target = artifact.folder / TARGET_PIECES
            has_own = target.exists()
            self._target_pieces = sentencepiece.SentencePieceProcessor(str(target)) if has_own else self._pieces
        except (RuntimeError, OSError, ValueError) as error:
            raise ModelError(f"cannot load {artifact.folder}: {error}") from error

    def translate(
        self, requests: Sequence[Request], source: str, target: str, *, aligned: bool = False
    ) -> list[list[Unit[str]]]:
        if not requests:
            return []
        source_lead, target_lead = self._leads(source, target)
        sources: list[list[str]] = [
            self._pieces.encode(_capitalised(r.text), out_type=str)[:_MAX_TOKENS] for r in requests
        ]
        prefixes = [[*target_lead, *request.prefix] for request in requests]
        log_probabilities: dict[int, dict[int, float]] = defaultdict(dict)

        def on_token(step: Any) -> bool:
            log_probabilities[step.batch_id][step.step] = step.log_prob
            return False

        _callbacks.add(on_token)
        most = max(_most_tokens(len(pieces), len(prefix)) for prefix, pieces in zip(prefixes, sources, strict=True))
        results = self._model.translate_batch(
            [[*source_lead, *pieces, _END] for pieces in sources],
            prefixes if any(prefixes) else None,
            beam_size=1,
            max_batch_size=_BATCH_SENTENCES,
            max_decoding_length=most,
            min_decoding_length=len(target_lead) + 1,
            return_attention=aligned,
            return_scores=True,
            callback=on_token,
        )
        translations = []
        for index, (result, pieces, prefix) in enumerate(zip(results, sources, prefixes, strict=True)):
            tokens = result.hypotheses[0]
            positions = [0.0] * len(tokens)
            if aligned and pieces and tokens:
                attention = np.array(result.attention[0])[:, len(source_lead) : len(source_lead) + len(pieces)]
                words = _words_so_far(pieces)
                positions = [words[column] for column in attention.argmax(axis=1)]
            probabilities = [math.exp(log_probabilities[index].get(step, 0)) for step in range(len(tokens))]
            _, units = make_units(tokens, self._spell(tokens, pieces, target), positions, probabilities, len(prefix))
            has_ended = len(tokens) < most and len(pieces) < _MAX_TOKENS
            translations.append(units if has_ended else [*units, CUT])
        return translations

    def target_tokens(self, text: str) -> list[str]:
        return list(self._target_pieces.encode(text, out_type=str))

    def _leads(self, source: str, target: str) -> tuple[list[str], list[str]]:
        """The tokens that select the pair: before the source, and before the target."""
        if self._language_tokens:
            return [self._language_tokens[spoken(source)]], [self._language_tokens[spoken(target)]]
        prefix = pair_prefix(self._pairs, source, target) or ""
        if prefix.startswith(">>"):
            return [prefix.strip()], []
        before_source, before_target = openings(prefix)
        return self._pieces.encode(before_source, out_type=str), self.target_tokens(before_target)

    def _spell(self, tokens: Sequence[str], source: Sequence[str], lang: str) -> list[str]:
        """Characters that the model lacks come back as unknown tokens. Those of names are copied over in order."""
        unknown = (piece for piece in source if self._pieces.piece_to_id(piece) == self._pieces.unk_id())

        def letter(at: int) -> str:
            around = "".join([*tokens[max(0, at - 1) : at], "?", *tokens[at + 1 : at + 3]])
            guesses = (letter for letter, place in _LACKING_LETTERS.get(lang, {}).items() if re.search(place, around))
            return next(guesses, None) or next(unknown, "")

        return [(letter(at) if token == _UNKNOWN else token).replace(_SPACE, " ") for at, token in enumerate(tokens)]


def _most_tokens(source_tokens: int, prefix_tokens: int) -> int:
    """Running past a model's positions is an error, so only a long source may go beyond those of a small model."""
    needed = max(3 * source_tokens, prefix_tokens) + 10
    generous = min(most_tokens(source_tokens), _SMALL_MODELS_MAX_TOKENS)
    return min(max(needed, generous), _MAX_TOKENS)


def _capitalised(text: str) -> str:
    """Given a sentence that begins in lower case, as a recogniser may write it, T5 can make up another altogether."""
    return text[0].upper() + text[1:] if text.partition(" ")[0].strip(",").replace("'", "").islower() else text


def _words_so_far(pieces: Sequence[str]) -> list[float]:
    return list(accumulate(count_words(piece) if is_unspaced(piece[-1]) else piece[0] == _SPACE for piece in pieces))
