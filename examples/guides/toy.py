"""The small language model that the guides' programs run. It knows nothing of Forebay.

The programs size their batches by the GPU's free memory, so they suit a GPU of any size.
"""

import torch
from torch import nn

WIDTH, VOCABULARY = 512, 8192

# These programs may end just after a backward pass. If Python exits while PyTorch's thread for such
# passes is still tidying up, the process aborts, whatever the allocator. So they do without it.
torch.autograd.set_multithreading_enabled(False)


def make_model() -> nn.Module:
    layers = nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.Linear(WIDTH, VOCABULARY)
    return nn.Sequential(*layers).cuda()


def loss_on_batch(model: nn.Module, tokens: int) -> torch.Tensor:
    inputs = torch.randn(tokens, WIDTH, device="cuda")
    targets = torch.randint(VOCABULARY, (tokens,), device="cuda")
    return nn.functional.cross_entropy(model(inputs), targets)


def peak_of_step(model: nn.Module, tokens: int) -> int:
    torch.cuda.reset_peak_memory_stats()
    loss_on_batch(model, tokens).backward()
    model.zero_grad()
    return int(torch.cuda.max_memory_allocated())


def bytes_per_token(model: nn.Module) -> int:
    """What a training step needs for each token. It leaves nothing in the cache."""
    tokens = 1024
    peak_of_step(model, tokens)  # loads the kernels, and makes cuBLAS's workspaces
    growth = peak_of_step(model, 2 * tokens) - peak_of_step(model, tokens)
    torch.cuda.empty_cache()
    return growth // tokens


def tokens_that_fill_the_gpu(model: nn.Module) -> int:
    token_bytes = bytes_per_token(model)
    free_bytes, _ = torch.cuda.mem_get_info()
    return int(free_bytes // token_bytes)
