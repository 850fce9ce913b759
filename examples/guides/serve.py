"""A server that sleeps while a trainer has the GPU. See docs/guides/serve.md."""

import torch
import toy

import forebay.torch

forebay.torch.install()

trainee = toy.make_model()
full = toy.tokens_that_fill_the_gpu(trainee)
free_bytes, _ = torch.cuda.mem_get_info()

weights, kv_cache = forebay.Pool("weights"), forebay.Pool("kv_cache")
with kv_cache.use():
    cache = torch.empty(free_bytes * 60 // 100, dtype=torch.uint8, device="cuda")
with weights.use(), torch.no_grad():
    model = toy.make_model()
    request = torch.randn(16, toy.WIDTH, device="cuda")
    model(request)  # libraries set themselves up at their first call, which a capture cannot hold
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        answer = model(request)


def serve() -> torch.Tensor:
    graph.replay()
    return answer.cpu()


def train() -> None:
    try:
        toy.loss_on_batch(trainee, tokens=full * 70 // 100).backward()
        print("the trainer took a step")
    except torch.OutOfMemoryError:
        print("the trainer ran out of memory")


def show(state: str) -> None:
    held = weights.stats()["reserved_bytes"] + kv_cache.stats()["reserved_bytes"]
    print(f"{state}, the server holds {held >> 20} MiB")


first_answer = serve()
saved = [each.detach().cpu() for each in model.parameters()]
show("awake")
train()

with weights.asleep(), kv_cache.asleep(keep_contents=False):
    show("asleep")
    train()

show("awake again")
intact = all(map(torch.equal, saved, (each.cpu() for each in model.parameters())))
print("the weights are intact:", intact)
print("the graph gives the same answer:", serve().allclose(first_answer, equal_nan=True))
