"""Trains on batches that get longer. See docs/guides/fit.md.

Usage: python fit.py [PERCENT]    the share of the GPU that the last batch needs; the default is 90
"""

import sys

import toy

last = int(sys.argv[1]) if len(sys.argv) > 1 else 90
model = toy.make_model()
full = toy.tokens_that_fill_the_gpu(model)

for percent in (70, 80, last):
    toy.loss_on_batch(model, tokens=full * percent // 100).backward()
    print(f"trained on a batch that needs {percent}% of the GPU", flush=True)
