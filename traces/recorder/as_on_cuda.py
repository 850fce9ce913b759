"""Where PyTorch picks another kernel on CUDA than on the meta device, forces CUDA's choice."""

import contextlib
import gc
from collections.abc import Iterator, Sequence
from typing import Any
from unittest import mock

import torch
from torch import nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from .recorder import Recorder


def _fused_attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> torch.Tensor:
    """Flash attention, or the memory-efficient kernel if there is a mask."""
    if attn_mask is None:
        return torch.ops.aten._scaled_dot_product_flash_attention(
            query, key, value, dropout_p, is_causal, scale=scale
        )[0]
    if attn_mask.dtype == torch.bool:
        attn_mask = torch.empty_like(attn_mask, dtype=query.dtype)
    length = attn_mask.shape[-1]
    if length % 8:
        attn_mask = functional.pad(attn_mask, (0, -length % 8))[..., :length]
    attn_mask = attn_mask.expand(*query.shape[:3], length)
    return torch.ops.aten._scaled_dot_product_efficient_attention(
        query, key, value, attn_mask, query.requires_grad, dropout_p, is_causal, scale=scale
    )[0]


def attention(*args: Any, **kwargs: Any) -> torch.Tensor:
    if torch.overrides.has_torch_function(args[:3]):  # lets Autocast see the call
        return torch.overrides.handle_torch_function(attention, args[:3], *args, **kwargs)
    return _fused_attention(*args, **kwargs)


def _fused_dropout(
    x: torch.Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> torch.Tensor:
    """CUDA keeps a one-byte mask; other devices keep a mask of the input's type."""
    return torch.native_dropout(x, p, True)[0] if training and p > 0 else x


_AUTOCAST_TYPES = {
    **dict.fromkeys(("linear", "conv2d", "attention"), torch.bfloat16),
    **dict.fromkeys(("addmm", "matmul", "__matmul__", "bmm", "baddbmm"), torch.bfloat16),
    **dict.fromkeys(("layer_norm", "group_norm", "softmax", "log_softmax"), torch.float32),
    **dict.fromkeys(("cross_entropy", "pow", "__pow__", "rsqrt"), torch.float32),
    **dict.fromkeys(("exp", "log", "sum"), torch.float32),
}


class Autocast(TorchFunctionMode):
    """CUDA's bf16 autocast rules for the operators used here; meta has no autocast."""

    def __init__(self) -> None:
        super().__init__()
        self._cast_weights: dict[int, torch.Tensor] = {}

    def __exit__(self, *exception: object) -> Any:
        self._cast_weights.clear()
        return super().__exit__(*exception)

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if dtype := _AUTOCAST_TYPES.get(getattr(func, "__name__", "")):
            args = [self._cast(arg, dtype) for arg in args]
            kwargs = {name: self._cast(arg, dtype) for name, arg in kwargs.items()}
        return func(*args, **kwargs)

    def _cast(self, x: Any, dtype: torch.dtype) -> Any:
        if not (isinstance(x, torch.Tensor) and x.is_floating_point()) or x.dtype == dtype:
            return x
        if dtype == torch.bfloat16 and isinstance(x, nn.Parameter) and x.requires_grad:
            if id(x) not in self._cast_weights:
                self._cast_weights[id(x)] = x.to(dtype)
            return self._cast_weights[id(x)]
        return x.to(dtype)


@contextlib.contextmanager
def recording() -> Iterator[Recorder]:
    """A Recorder, with CUDA's kernels in force and garbage collected only at each step."""
    gc.collect()
    gc.freeze()
    gc.disable()
    try:
        with (
            mock.patch.object(functional, "scaled_dot_product_attention", attention),
            mock.patch.object(functional, "dropout", _fused_dropout),
            mock.patch("torch.optim.adam._device_dtype_check_for_fused", lambda *_, **__: None),
            Recorder() as rec,
        ):
            yield rec
    finally:
        gc.enable()
        gc.unfreeze()
