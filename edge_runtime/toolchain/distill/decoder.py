"""The decoder of a transformers model as a thing to prune and train. The encoder and embeddings stay as they are."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from edge_runtime.toolchain.pruning import Pruning

_ATTENTIONS = ("SelfAttention", "EncDecAttention", "self_attn", "encoder_attn")
_MAX_INT8 = 127


class _AsDeployed(nn.Module):
    """A weight as the artifact will hold it: without its pruned heads, and if `rounded`, in eight bits a row."""

    def __init__(self) -> None:
        super().__init__()
        self.columns: Tensor | None = None
        self.rounded = False

    def forward(self, weight: Tensor) -> Tensor:
        weight = weight if self.columns is None else weight * self.columns
        if not self.rounded:
            return weight
        scale = weight.abs().amax(dim=1, keepdim=True).clamp(min=1e-8) / _MAX_INT8
        return weight + ((weight / scale).round() * scale - weight).detach()  # gradients pass the rounding by


class Decoder(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.config = model.config
        self.stack = copy.deepcopy(model.get_decoder())
        self._name = next(name for name, module in model.named_modules() if module is model.get_decoder())
        self._list_name = "block" if hasattr(self.stack, "block") else "layers"
        self.layers = list(range(len(getattr(self.stack, self._list_name))))  # their numbers in the teacher
        self._all_layers = list(getattr(self.stack, self._list_name))
        self.head_count: int = self.config.num_attention_heads
        self.pruning = Pruning(head_size=getattr(self.config, "d_kv", 0) or self.config.d_model // self.head_count)
        is_scaled = self.config.model_type == "t5" and self.config.tie_word_embeddings
        self._table = model.get_output_embeddings().weight.detach() * self.config.d_model ** (-0.5 * is_scaled)
        self._bias = getattr(model, "final_logits_bias", torch.zeros_like(self._table[:, 0])).ravel()
        self.keep_tokens(range(len(self._table)))
        for name, parameter in self.stack.named_parameters():
            parameter.requires_grad_("embed_" not in name)
        for linear in [module for module in self.stack.modules() if isinstance(module, nn.Linear)]:
            parametrize.register_parametrization(linear, "weight", _AsDeployed())
        self.eval()

    def keep_layers(self, layers: Sequence[int]) -> None:
        self.layers = list(layers)
        setattr(self.stack, self._list_name, nn.ModuleList(self._all_layers[number] for number in layers))
        for position, number in enumerate(layers):
            for module in self._all_layers[number].modules():
                if hasattr(module, "layer_idx"):
                    module.layer_idx = position

    def keep_tokens(self, tokens: Sequence[int]) -> None:
        self.tokens = torch.tensor(list(tokens), device=self._table.device)
        self.pruning.tokens = list(tokens) if len(tokens) < len(self._table) else []
        self._kept_table, self._kept_bias = self._table[self.tokens], self._bias[self.tokens]

    def attention_outputs(self) -> dict[str, Any]:
        """The output projection of each attention that may lose heads. Whisper's cross-attention times its words."""
        kinds = ("self_attn",) if self.config.model_type == "whisper" else _ATTENTIONS
        modules = {name: m for name, m in self.stack.named_modules(prefix=self._name) if name.endswith(kinds)}
        return {name: getattr(module, "o", None) or module.out_proj for name, module in modules.items()}

    def keep_heads(self, heads: dict[str, list[int]]) -> None:
        self.pruning.heads = heads
        for name, kept in heads.items():
            mask = torch.tensor([float(head in kept) for head in range(self.head_count)], device=self._table.device)
            deployed = self.attention_outputs()[name].parametrizations.weight[0]
            deployed.columns = mask.repeat_interleave(self.pruning.head_size)

    def round_weights(self, rounded: bool) -> None:
        for module in self.modules():
            if isinstance(module, _AsDeployed):
                module.rounded = rounded

    def hidden(
        self, tokens: Tensor, memory: Tensor, mask: Tensor, cache: Any = None, *, use_cache: bool = False
    ) -> Any:
        masks = {} if self.config.model_type == "whisper" else {"encoder_attention_mask": mask}
        return self.stack(tokens, encoder_hidden_states=memory, past_key_values=cache, use_cache=use_cache, **masks)

    def log_probabilities(self, hidden: Tensor) -> Tensor:
        """Over the kept tokens."""
        return nn.functional.linear(hidden, self._kept_table, self._kept_bias).float().log_softmax(dim=-1)

    @torch.no_grad()
    def generate(self, start: Tensor, memory: Tensor, mask: Tensor, max_tokens: int, *, sample: bool) -> list[Tensor]:
        """For each example, `start` and what follows it, up to and with the end token."""
        written, cache, ended = [start], None, torch.zeros(len(start), dtype=torch.bool, device=start.device)
        with parametrize.cached():
            while len(written) <= max_tokens and not ended.all():
                output = self.hidden(written[-1], memory, mask, cache, use_cache=True)
                scores, cache = self.log_probabilities(output.last_hidden_state[:, -1]), output.past_key_values
                written.append(self.tokens[scores.exp().multinomial(1) if sample else scores.argmax(-1, keepdim=True)])
                ended |= written[-1][:, 0] == self.config.eos_token_id
        rows = torch.cat(written, dim=1).cpu()
        after_end = (rows[:, start.shape[1] :] == self.config.eos_token_id).cumsum(dim=1) > 0
        return [row[: len(row) - int(flags.sum()) + 1] for row, flags in zip(rows, after_end, strict=True)]

    def install_in(self, model: Any) -> None:
        """Put the trained layers in place of the teacher's, ready to be saved as a checkpoint."""
        self.round_weights(False)
        for linear in [module for module in self.stack.modules() if parametrize.is_parametrized(module)]:
            parametrize.remove_parametrizations(linear, "weight")
        setattr(model.get_decoder(), self._list_name, getattr(self.stack, self._list_name))
        model.get_decoder().load_state_dict(self.stack.state_dict())
        setattr(
            model.config, "num_decoder_layers" if self._list_name == "block" else "decoder_layers", len(self.layers)
        )
        if heads := getattr(model.generation_config, "alignment_heads", None):
            kept = [[self.layers.index(layer), head] for layer, head in heads if layer in self.layers]
            model.generation_config.alignment_heads = kept
