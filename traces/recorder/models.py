"""Builds models from their shapes alone."""

import collections
import math
import random
from collections.abc import Callable

import peft
import torch
import transformers
from torch import nn
from torch.utils._python_dispatch import _disable_current_modes

from .meta import META
from .recorder import Recorder


def build(
    make: Callable[[], nn.Module], dtype: torch.dtype = torch.float32, device: torch.device = META
) -> nn.Module:
    """Constructs a model outside the trace; Recorder.load then allocates its weights."""
    with _disable_current_modes(), torch.device(device):
        torch.set_default_dtype(dtype)
        try:
            return make()
        finally:
            torch.set_default_dtype(torch.float32)


def tokens(*shape: int, device: torch.device = META) -> torch.Tensor:
    return torch.zeros(shape, dtype=torch.long, device=device)


def trainable(model: nn.Module) -> list[nn.Parameter]:
    return [p for p in model.parameters() if p.requires_grad]


def llama(
    *,
    hidden: int = 4096,
    mlp: int = 11008,
    layers: int = 32,
    heads: int = 32,
    kv_heads: int | None = None,
    vocab: int = 32000,
) -> nn.Module:
    """The defaults are Llama-2-7B's."""
    config = transformers.LlamaConfig(
        hidden_size=hidden,
        intermediate_size=mlp,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        num_key_value_heads=kv_heads,
        vocab_size=vocab,
        max_position_embeddings=4096,
    )
    return transformers.LlamaForCausalLM(config)


def with_lora(model: nn.Module, rank: int) -> nn.Module:
    """Adds adapters on q and v, and gradient checkpointing."""
    model.gradient_checkpointing_enable({"use_reentrant": False, "preserve_rng_state": False})
    config = peft.LoraConfig(
        r=rank, lora_alpha=2 * rank, lora_dropout=0.05, target_modules=["q_proj", "v_proj"]
    )
    return peft.get_peft_model(model, config).train()


def mixtral(rec: Recorder, rng: random.Random, *, skew: float, **shape: int) -> nn.Module:
    """`shape` is MixtralConfig's. `skew` is the spread of the experts' log-popularity."""
    model = transformers.MixtralForCausalLM(transformers.MixtralConfig(**shape))
    for layer in model.model.layers:
        layer.mlp.experts = _RoutedExperts(rec, rng, model.config, skew)
    return model


class _RoutedExperts(nn.Module):
    """One gated MLP per expert, run in a loop over seeded random token counts."""

    def __init__(
        self, rec: Recorder, rng: random.Random, config: transformers.MixtralConfig, skew: float
    ) -> None:
        super().__init__()
        self._rec, self._rng = rec, rng
        experts = range(config.num_local_experts)
        hidden, mlp = config.hidden_size, config.intermediate_size
        self.gate = nn.ModuleList(nn.Linear(hidden, mlp, bias=False) for _ in experts)
        self.up = nn.ModuleList(nn.Linear(hidden, mlp, bias=False) for _ in experts)
        self.down = nn.ModuleList(nn.Linear(mlp, hidden, bias=False) for _ in experts)
        self._popularity = [rng.gauss(0, skew) for _ in experts]

    def forward(
        self, x: torch.Tensor, top_index: torch.Tensor, top_weights: torch.Tensor
    ) -> torch.Tensor:
        counts = self._route(top_index.numel())
        out = torch.zeros_like(x)
        for expert, count in sorted(counts.items()):
            self._rec.sync()  # torch.where reads the count back
            slot, token = tokens(2, min(count, len(x)))
            h = x[token]
            h = self.down[expert](nn.functional.silu(self.gate[expert](h)) * self.up[expert](h))
            out.index_add_(0, token, (h * top_weights[token, slot, None]).to(x.dtype))
        return out

    def _route(self, choices: int) -> collections.Counter[int]:
        """Tokens per expert, from a popularity that drifts."""
        self._popularity = [p + self._rng.gauss(0, 0.08) for p in self._popularity]
        weights = [math.exp(p + self._rng.gauss(0, 0.2)) for p in self._popularity]
        return collections.Counter(self._rng.choices(range(len(weights)), weights, k=choices))
