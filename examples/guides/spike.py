"""Trains on batches of which one is too long for the GPU. See docs/guides/spike.md."""

import torch
import toy

import forebay

model = toy.make_model()
full = toy.tokens_that_fill_the_gpu(model)

for percent in (50, 110, 50):
    toy.loss_on_batch(model, tokens=full * percent // 100).backward()
    torch.cuda.synchronize()  # so that the figures below are those of a finished step

    stats = forebay.stats()
    now, peak = stats["overflow_bytes"] >> 20, stats["peak_overflow_bytes"] >> 20
    print(f"after a batch of {percent}%: {now} MiB on the host, {peak} MiB at the peak", flush=True)
