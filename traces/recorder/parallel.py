"""The memory traffic of one rank in sharded and pipelined training."""

import collections
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from .meta import META, tensors_in
from .models import tokens
from .recorder import Recorder
from .shapes import Shape


class Sharding:
    """FSDP, emulated with hooks. Each layer is a unit, and the other weights are the last one.

    The model's own weights stand for views into the gathered buffers, and are left out of the
    trace. Stream 1 gathers, one unit ahead; stream 2 reduces, in fp32.
    """

    def __init__(self, rec: Recorder, model: nn.Module, world: int) -> None:
        self._rec, self._world = rec, world
        self._gathered: dict[int, torch.Tensor] = {}
        layers = model.model.layers
        self._units = [list(layer.parameters()) for layer in layers]
        in_layers = {id(p) for unit in self._units for p in unit}
        self._units.append([p for p in model.parameters() if id(p) not in in_layers])
        self._gradients_due = [len(unit) for unit in self._units]

        for p in model.parameters():
            rec.track(p, hidden=True)
        rec.load(model)
        self.shards = [
            nn.Parameter(torch.empty(-(-sum(p.numel() for p in unit) // world), device=META))
            for unit in self._units
        ]

        model.register_forward_pre_hook(lambda *_: self._enter(len(layers), prefetch=0))
        for i, layer in enumerate(layers):
            layer.register_forward_pre_hook(lambda *_, i=i: self._enter(i, prefetch=i + 1))
            layer.register_forward_hook(lambda _m, _a, out, i=i: self._after_forward(i, out))
        for i, unit in enumerate(self._units):
            for p in unit:
                p.register_post_accumulate_grad_hook(lambda _, i=i: self._got_gradient(i))

    def _gather(self, unit: int) -> None:
        if unit >= 0 and unit not in self._gathered:
            with self._rec.stream(1):
                shard = self.shards[unit].detach()
                self._gathered[unit] = shard.to(torch.bfloat16).repeat(self._world)

    def _enter(self, unit: int, prefetch: int) -> None:
        self._gather(unit)
        self._rec.use(self._gathered[unit], 0)
        self._gather(prefetch)

    def _after_forward(self, unit: int, out: Any) -> None:
        del self._gathered[unit]
        next(tensors_in(out)).register_hook(lambda _: self._enter(unit, prefetch=unit - 1))

    def _got_gradient(self, unit: int) -> None:
        self._gradients_due[unit] -= 1
        if self._gradients_due[unit]:
            return
        self._gradients_due[unit] = len(self._units[unit])
        del self._gathered[unit]
        shard = self.shards[unit]
        flat = torch.empty(shard.numel() * self._world, device=META)
        for p in self._units[unit]:
            p.grad = None
        self._rec.use(flat, 2)
        with self._rec.stream(2):
            reduced = torch.empty_like(shard)
        if shard.grad is None:
            self._rec.use(reduced, 0)
            shard.grad = reduced


def pipeline_step(
    rec: Recorder, chunks: nn.ModuleList, shapes: Sequence[Shape], *, stages: int, rank: int
) -> None:
    """An interleaved 1F1B schedule over micro-batches of `shapes`. Stream 1 sends and receives."""
    total = len(shapes) * len(chunks)
    in_flight: list[collections.deque[tuple[torch.Tensor, torch.Tensor]]] = [
        collections.deque() for _ in chunks
    ]

    def transferred(tensor: torch.Tensor) -> torch.Tensor:
        rec.use(tensor, 1)
        return tensor

    def forward(k: int) -> None:
        index = k // stages % len(chunks)
        shape = shapes[k // (stages * len(chunks)) * stages + k % stages]
        chunk = chunks[index]
        x = torch.empty(*shape, chunk.config.hidden_size, dtype=torch.bfloat16, device=META)
        transferred(x).requires_grad_()
        if hasattr(chunk, "lm_head"):
            y = chunk(inputs_embeds=x, labels=tokens(*shape), use_cache=False).loss
        else:
            y = transferred(chunk(inputs_embeds=x, use_cache=False).last_hidden_state)
        in_flight[index].append((x, y))

    def backward(k: int) -> None:
        x, y = in_flight[-1 - k // stages % len(chunks)].popleft()
        y.backward(transferred(torch.empty_like(y)) if y.dim() else None)
        transferred(x.grad)

    ahead = min(total, 2 * (stages - rank - 1) + (len(chunks) - 1) * stages)
    for k in range(total + ahead):
        if k < total:
            forward(k)
        if k >= ahead:
            backward(k - ahead)
