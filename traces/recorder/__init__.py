"""Records GPU-scale allocation traces from real model code, without a GPU.

Models run on PyTorch's meta device: shapes, no data. A dispatch mode logs every new storage, and a
finalizer logs its death. A tensor's life is thus its variable's life, so a refactoring that keeps a
name bound for longer changes the traces. Record again and compare after one.

as_on_cuda.py forces CUDA's choice of kernel for attention, dropout, autocast and the optimizers. To
add a workload, write a function like those in held_out.py, and list it in that file's ALL.
"""

import os

# Models are built from configurations; nothing is to be downloaded.
os.environ.setdefault("HF_HUB_OFFLINE", "1")
