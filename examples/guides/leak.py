"""Trains with a leak, until the GPU is full. See docs/guides/leak.md.

Usage: python leak.py [--fixed]
"""

import sys

import torch
import toy

model = toy.make_model()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
full = toy.tokens_that_fill_the_gpu(model)
history = []

for _ in range(20):
    optimizer.zero_grad()
    toy.loss_on_batch(model, tokens=full // 2).backward()
    optimizer.step()

    validation_loss = toy.loss_on_batch(model, tokens=full // 10)
    history.append(validation_loss.item() if "--fixed" in sys.argv else validation_loss)

print(f"finished {len(history)} steps")
