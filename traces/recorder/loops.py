"""Training and inference steps on one device."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import torch
import transformers
from torch import nn
from torch.optim import Optimizer

from .as_on_cuda import Autocast
from .meta import META
from .models import tokens
from .recorder import Recorder
from .shapes import Shape

Precision = Callable[[], contextlib.AbstractContextManager[object]]
ImageBatch = tuple[torch.Tensor, torch.Tensor]


def update(optimizer: Optimizer, *, clip: bool = True) -> None:
    if clip:
        params = optimizer.param_groups[0]["params"]
        norms = torch._foreach_norm([p.grad for p in params if p.grad is not None])
        total = torch.linalg.vector_norm(torch.stack(norms))
        scale = torch.clamp(1.0 / (total + 1e-6), max=1.0)
        torch._foreach_mul_([p.grad for p in params if p.grad is not None], scale)
        del norms, total, scale
    optimizer.step()
    optimizer.zero_grad()


def lm_step(
    model: nn.Module,
    optimizer: Optimizer,
    shapes: Iterable[Shape],
    precision: Precision = contextlib.nullcontext,
    device: torch.device = META,
) -> None:
    """One optimizer step over micro-batches of (batch, length) or (batch, source, target)."""
    for shape in shapes:
        ids, labels = tokens(*shape[:2], device=device), tokens(shape[0], shape[-1], device=device)
        with precision():
            loss = model(input_ids=ids, labels=labels, use_cache=False).loss
        loss.backward()
    update(optimizer)
    loss.item()


@torch.no_grad()
def generate(
    model: nn.Module,
    request: Shape,
    leave: Mapping[int, int] | None = None,
    device: torch.device = META,
) -> torch.Tensor:
    """Prefills, then samples token by token with transformers' concatenating cache.

    `request` is (batch, prompt, new tokens). `leave` maps a token's index to the smaller batch that
    carries on from there.
    """
    batch, prompt, new_tokens = request
    cache = transformers.DynamicCache(config=model.config)
    ids = feed = tokens(batch, prompt, device=device)
    for index in range(new_tokens):
        if leave and index in leave:
            keep = tokens(leave[index], device=device)
            cache.batch_select_indices(keep)
            ids, feed = ids[keep], feed[keep]
        logits = model(
            input_ids=feed, past_key_values=cache, use_cache=True, logits_to_keep=1
        ).logits
        probs = (logits[:, -1].float() / 0.7).softmax(-1)
        feed = (probs / torch.empty_like(probs).exponential_()).argmax(-1, keepdim=True)
        ids = torch.cat([ids, feed], dim=1)
        bool((feed == 2).all())  # the stopping test waits for the device
    return ids


def prefetched(rec: Recorder, shapes: Sequence[Shape]) -> Iterator[ImageBatch]:
    """Yields (images, labels), copying the next batch on stream 1 meanwhile."""

    def copy(shape: Shape) -> ImageBatch:
        with rec.stream(1):
            return torch.empty(shape, device=META), tokens(shape[0])

    ahead = copy(shapes[0])
    for shape in [*shapes[1:], None]:
        batch, ahead = ahead, copy(shape) if shape else ahead
        for tensor in batch:
            rec.use(tensor, 0)
        yield batch


def image_step(
    model: nn.Module, optimizer: Optimizer, batch: ImageBatch, precision: Precision = Autocast
) -> torch.Tensor:
    images, labels = batch
    with precision():
        loss = nn.functional.cross_entropy(model(images), labels)
    loss.backward()
    update(optimizer, clip=False)
    return loss.detach()


@torch.no_grad()
def image_eval(model: nn.Module, batch: ImageBatch) -> None:
    images, labels = batch
    with Autocast():
        (model(images).argmax(-1) == labels).sum().item()
