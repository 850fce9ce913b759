"""Compares recordings of small models with the CPU allocator's own events in real runs."""

import collections
import contextlib
import functools
import gc
import itertools
from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
import torchvision
import transformers
from torch import nn, optim

from .as_on_cuda import Autocast, recording
from .loops import Precision, generate, image_step, lm_step
from .meta import META
from .models import build, llama, tokens, trainable, with_lora
from .shapes import Shape
from .trace_file import print_table_header, print_table_row, summarise

Run = Callable[[nn.Module, torch.device, Precision], None]


class _Case(NamedTuple):
    name: str
    make: Callable[[], nn.Module]
    run: Run
    dtype: torch.dtype = torch.float32
    autocast: bool = False


def _training(shapes: Iterable[Shape], **options: bool) -> Run:
    def run(model: nn.Module, device: torch.device, precision: Precision) -> None:
        optimizer = optim.AdamW(trainable(model), **options)
        for shape in shapes:
            lm_step(model, optimizer, [shape], precision, device)

    return run


def _decode(model: nn.Module, device: torch.device, _: Precision) -> None:
    for request in (4, 200, 6), (8, 300, 6), (2, 100, 6):
        generate(model.eval(), request, device=device)


def _train_on_images(model: nn.Module, device: torch.device, precision: Precision) -> None:
    def batch() -> tuple[torch.Tensor, torch.Tensor]:
        return torch.zeros(16, 3, 128, 128, device=device), tokens(16, device=device)

    optimizer = optim.SGD(model.parameters(), 0.1, momentum=0.9, foreach=True)
    for _ in range(3):
        image_step(model, optimizer, batch(), precision)


def _small_llama() -> nn.Module:
    return llama(hidden=256, mlp=688, layers=4, heads=4, vocab=2000)


# The next two have no dropout, because the CPU and CUDA keep different masks.
def _small_gpt2() -> nn.Module:
    config = transformers.GPT2Config(
        n_embd=256, n_layer=4, n_head=4, vocab_size=2000, attn_pdrop=0, resid_pdrop=0, embd_pdrop=0
    )
    return transformers.GPT2LMHeadModel(config)


def _small_lora() -> nn.Module:
    model = with_lora(_small_llama(), rank=8)
    for module in model.modules():
        if isinstance(module, nn.Dropout):
            module.p = 0
    return model


_train_varied = _training([(4, 200), (4, 384), (4, 130)], fused=True)
_CASES = (
    _Case("gpt2 train", _small_gpt2, _training([(4, 256)] * 3, foreach=True)),
    _Case("llama train", _small_llama, _train_varied),
    _Case("llama train bf16", _small_llama, _train_varied, torch.bfloat16),
    _Case("llama lora checkpointed", _small_lora, _train_varied),
    _Case("llama decode", _small_llama, _decode),
    _Case("resnet-18 train", torchvision.models.resnet18, _train_on_images),
    _Case("resnet-18 train autocast", torchvision.models.resnet18, _train_on_images, autocast=True),
)


def _cpu_events(case: _Case) -> list[int]:
    """Signed sizes of allocations and frees, with no dispatch mode or patch active."""
    cpu = torch.device("cpu")
    model = build(case.make, case.dtype, cpu)
    weights = [t.untyped_storage().nbytes() for t in (*model.parameters(), *model.buffers())]
    precision = functools.partial(torch.autocast, "cpu", torch.bfloat16, enabled=case.autocast)
    activities = [torch.profiler.ProfilerActivity.CPU]
    with torch.profiler.profile(activities=activities, profile_memory=True) as profile:
        case.run(model, cpu, precision)
        del model
        gc.collect()
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    return weights + [e.nbytes() for e in sorted(events, key=lambda e: e.start_ns())]


def _count_large(sizes: Iterable[int]) -> collections.Counter[int]:
    return collections.Counter(size for size in sizes if size >= 4096)


def print_comparison() -> None:
    print_table_header(
        *("case", "CPU peak", "recorded peak", "difference"),
        *("CPU allocs >= 4 KiB", "recorded", "recorded sizes also seen on CPU"),
    )
    for case in _CASES:
        events = _cpu_events(case)
        real_peak = max(itertools.accumulate(events))
        with recording() as rec:
            precision = Autocast if case.autocast else contextlib.nullcontext
            case.run(rec.load(build(case.make, case.dtype)), META, precision)
        summary = summarise(rec.rows)
        real, ours = _count_large(events), _count_large(summary.sizes)
        print_table_row(
            case.name,
            real_peak,
            summary.peak_bytes,
            f"{summary.peak_bytes / real_peak - 1:+.3%}",
            real.total(),
            ours.total(),
            f"{(real & ours).total() / ours.total():.1%}",
        )
