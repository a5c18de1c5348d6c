"""A student with a shallower, narrower decoder, taught on what its teacher makes of unlabelled audio or text."""

import json
import math
import random
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypedDict

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from edge_runtime.errors import ModelError
from edge_runtime.toolchain.distill.decoder import Decoder
from edge_runtime.toolchain.distill.training import DEVICE, Step, save_whole
from edge_runtime.toolchain.job import Tell
from edge_runtime.toolchain.pruning import PRUNING

_TOP_TOKENS = 24  # of the teacher's distribution, kept so that imitating it needs no teacher
_MAX_TOKENS = 120
_PROBE_BATCHES = 3
_NEIGHBOURHOOD_BATCHES = 6


class Example(TypedDict):
    memory: Tensor  # the encoder's output
    tokens: Tensor  # the start tokens, and the teacher's answer
    top_tokens: Tensor
    top_probabilities: Tensor


def _padded(rows: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    mask = pad_sequence([torch.ones(len(row), dtype=torch.bool) for row in rows], batch_first=True)
    return pad_sequence(list(rows), batch_first=True).to(DEVICE), mask.to(DEVICE)


def _bfloat16_is_faster() -> bool:
    """It is several times faster where the processor has it, and many times slower where it is emulated."""
    times_s = []
    for dtype in (torch.bfloat16, torch.float32):
        matrix = torch.ones(512, 512, dtype=dtype, device=DEVICE)
        float((matrix @ matrix).sum())
        start_s = time.perf_counter()
        float((matrix @ matrix @ matrix @ matrix).sum())
        times_s.append(time.perf_counter() - start_s)
    return times_s[0] < times_s[1]


class ShallowStudent:
    """`start` holds the first tokens of the decoder, and `reserved` tokens are never pruned."""

    def __init__(self, model: Any, start: list[int], reserved: set[int], batch_size: int) -> None:
        self._model, self._start, self._reserved, self._batch_size = model.to(DEVICE), start, reserved, batch_size
        self._teacher, self._student = Decoder(model).requires_grad_(False), Decoder(model)
        self.module: torch.nn.Module = self._student
        self._examples: list[Example] = []
        self._fast_arithmetic = torch.autocast(DEVICE, torch.bfloat16, enabled=_bfloat16_is_faster())

    def study_teacher(self, batches: Sequence[Callable[[], Any]], work: Path, tell: Tell) -> None:
        told_s = -math.inf
        for number, batch in enumerate(batches):
            path = work / f"examples-{number}.pt"
            if not path.exists():
                save_whole(list(self._label(batch())), path)
                if time.monotonic() - told_s > 10:
                    told_s = time.monotonic()
                    tell(f"the teacher is labelling batch {number + 1} of {len(batches)}")
            self._examples += torch.load(path, weights_only=True)
        self._examples.sort(key=lambda example: len(example["tokens"]))

    @torch.no_grad()
    def _label(self, inputs: Any) -> Iterator[Example]:
        with self._fast_arithmetic:
            memory = self._model.get_encoder()(**inputs.to(DEVICE)).last_hidden_state
            mask = inputs.get("attention_mask", torch.ones(memory.shape[:2], device=DEVICE)).bool()
            answers = self._generate(self._teacher, memory, mask, sample=False)
            top = self._scores(self._teacher, answers, memory, mask).exp().topk(_TOP_TOKENS)
        lengths = [len(answer) - len(self._start) for answer in answers]
        tops = (torch.split(values.cpu(), lengths) for values in (top.indices.int(), top.values.half()))
        for states, is_real, tokens, top_tokens, probabilities in zip(memory, mask, answers, *tops, strict=True):
            if tokens[-1] == self._model.config.eos_token_id:  # else the teacher looped
                yield Example(
                    memory=states[is_real].bfloat16().cpu(),
                    tokens=tokens.clone(),
                    top_tokens=top_tokens.clone(),
                    top_probabilities=probabilities.clone(),
                )

    def _generate(self, decoder: Decoder, memory: Tensor, mask: Tensor, *, sample: bool) -> list[Tensor]:
        start = torch.tensor([self._start] * len(memory), device=DEVICE)
        return decoder.generate(start, memory, mask, min(_MAX_TOKENS, 2 * memory.shape[1] + 4), sample=sample)

    def _scores(self, decoder: Decoder, answers: Sequence[Tensor], memory: Tensor, mask: Tensor) -> Tensor:
        """One row of log-probabilities for each token of each answer."""
        tokens, is_real = _padded([answer[:-1] for answer in answers])
        is_real[:, : len(self._start) - 1] = False
        return decoder.log_probabilities(decoder.hidden(tokens, memory, mask).last_hidden_state[is_real])

    def loss(self, step: Step, generator: random.Random) -> Tensor:
        if step["do"] not in ("imitate", "on_policy", "quantisation_aware"):
            raise ModelError(f"the recipe has an unknown training step {step['do']!r}")
        if not self._examples:
            raise ModelError("the teacher finished none of the examples")
        self._student.round_weights(step["do"] == "quantisation_aware")
        # Examples of like length pad least; longer ones are drawn more often, as they teach more.
        weights = [len(example["tokens"]) for example in self._examples]
        centre, reach = (
            generator.choices(range(len(weights)), weights)[0],
            _NEIGHBOURHOOD_BATCHES * self._batch_size // 2,
        )
        near = self._examples[max(0, centre - reach) : centre + reach]
        batch = generator.sample(near, min(self._batch_size, len(near)))
        memory, mask = _padded([example["memory"].float() for example in batch])
        with self._fast_arithmetic:
            return (
                self._reverse_divergence(memory, mask)
                if step["do"] == "on_policy"
                else self._imitation(batch, memory, mask)
            )

    def _imitation(self, batch: Sequence[Example], memory: Tensor, mask: Tensor) -> Tensor:
        """Cross-entropy with the teacher's distribution, along the teacher's answer."""
        scores = self._scores(self._student, [example["tokens"] for example in batch], memory, mask)
        columns = torch.full((self._model.config.vocab_size,), -1, device=DEVICE)
        columns[self._student.tokens] = torch.arange(len(self._student.tokens), device=DEVICE)
        wanted = columns[torch.cat([example["top_tokens"] for example in batch]).to(DEVICE)]
        weights = torch.cat([example["top_probabilities"].float() for example in batch]).to(DEVICE) * (wanted >= 0)
        return -(weights * scores.gather(1, wanted.clamp(min=0))).sum(dim=1).mean()

    def _reverse_divergence(self, memory: Tensor, mask: Tensor) -> Tensor:
        """KL(student ‖ teacher) along the student's own samples, so that it learns to recover from its own slips."""
        answers = self._generate(self._student, memory, mask, sample=True)
        torch.clear_autocast_cache()  # it holds the weights as they were cast without gradients
        scores = self._scores(self._student, answers, memory, mask)
        wanted = self._scores(self._teacher, answers, memory, mask)[:, self._student.tokens]
        return (scores.exp() * (scores - wanted)).sum(dim=1).mean()

    def prune(self, step: Step) -> None:
        prunings = {
            "drop_layers": self._drop_layers,
            "prune_vocabulary": self._prune_vocabulary,
            "prune_heads": self._prune_heads,
        }
        if step["do"] not in prunings:
            raise ModelError(f"the recipe has an unknown pruning step {step['do']!r}")
        prunings[step["do"]](step["keep"])

    def _probe_loss(self) -> Tensor:
        return torch.stack([self.loss({"do": "imitate"}, random.Random(n)) for n in range(_PROBE_BATCHES)]).mean()

    @torch.no_grad()
    def _drop_layers(self, keep: float) -> None:
        """One at a time, the layer that is missed least. The first stays: in T5 it holds the positions."""
        if self._student.pruning.heads:
            raise ModelError("the recipe must drop layers before it prunes heads")

        def loss_with(layers: list[int]) -> float:
            self._student.keep_layers(layers)
            return float(self._probe_loss())

        layers = self._student.layers
        for _ in range(len(layers) - max(1, round(keep * len(layers)))):
            layers = min(([n for n in layers if n != dropped] for dropped in layers[1:]), key=loss_with)
        self._student.keep_layers(layers)

    def _prune_vocabulary(self, keep: float) -> None:
        """By the probability that the teacher gave each token, so that near misses stay too. Ties go to common ones."""
        size = self._model.config.vocab_size
        mass = torch.linspace(1e-6, 0, size)
        for example in self._examples:
            mass.index_add_(0, example["top_tokens"].ravel(), example["top_probabilities"].ravel().float())
        self._student.keep_tokens(
            sorted({*mass.topk(round(keep * size)).indices.tolist(), *self._reserved, *self._start})
        )

    def _prune_heads(self, keep: float) -> None:
        """By how much the loss would change without each head, to first order."""
        student, count = self._student, self._student.head_count
        student.zero_grad()
        torch.autograd.backward(self._probe_loss())
        importance = {}
        for name, linear in student.attention_outputs().items():
            weight = linear.parametrizations.weight.original
            importance[name] = (weight * weight.grad).sum(dim=0).abs().reshape(count, -1).sum(dim=1)
        if tied := [name for name in importance if name.endswith("SelfAttention")]:  # T5's layers share a bias a head
            importance |= dict.fromkeys(tied, sum(importance[name] for name in tied))
        kept = max(1, round(keep * count))
        student.keep_heads({name: sorted(scores.topk(kept).indices.tolist()) for name, scores in importance.items()})

    def shape(self) -> dict[str, Any]:
        return {
            "layers": self._student.layers,
            "tokens": self._student.tokens.tolist(),
            "heads": self._student.pruning.heads,
        }

    def reshape(self, shape: dict[str, Any]) -> None:
        self._student.keep_layers(shape["layers"])
        self._student.keep_tokens(shape["tokens"])
        self._student.keep_heads(shape["heads"])

    def save(self, teacher: Path, out: Path) -> Path:
        shutil.copytree(
            teacher, out, ignore=shutil.ignore_patterns("*.safetensors*", "*.bin*", "*.h5", "*.msgpack", ".*")
        )
        self._student.install_in(self._model)
        self._model.save_pretrained(out)
        (out / PRUNING).write_text(json.dumps(asdict(self._student.pruning)), encoding="utf-8")
        return out
