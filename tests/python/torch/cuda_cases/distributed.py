"""DDP and FSDP. On GPUs, start it with torchrun. The stand-in has collectives that do nothing."""

import copy
import os

import torch
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard

from .support import MIB, ON_STAND_IN, Case, needs_kernels


def train(model):
    """Every rank has the same batches, so the losses are those of one process."""
    optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.1), []
    generator = torch.Generator().manual_seed(0)
    for rows in 256, 1024, 64, 512:
        loss = model(torch.randn(rows, 512, generator=generator).cuda()).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return losses


class Distributed(Case):
    @classmethod
    def setUpClass(cls):
        if ON_STAND_IN:
            from torch.testing._internal.distributed.fake_pg import FakeStore

            dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=2)
        else:
            device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
            torch.cuda.set_device(device)
            dist.init_process_group("nccl", device_id=device)
        cls.addClassCleanup(dist.destroy_process_group)

    def assert_trains_alike(self, wrap):
        torch.manual_seed(0)
        model = torch.nn.Sequential(*(torch.nn.Linear(512, 512) for _ in range(4))).cuda()
        wrapped = wrap(copy.deepcopy(model))
        expected, losses = train(model), train(wrapped)
        if not ON_STAND_IN:
            torch.testing.assert_close(losses, expected, rtol=1e-4, atol=0)
        settled = self.allocated()
        train(wrapped)
        self.assertEqual(self.allocated(), settled)

    @needs_kernels  # it reads its buckets' order back from the device
    def test_ddp(self):
        self.assert_trains_alike(torch.nn.parallel.DistributedDataParallel)

    def test_fsdp(self):
        def shard(model):
            mesh = dist.init_device_mesh("cuda", (dist.get_world_size(),))
            for module in *model, model:
                fully_shard(module, mesh=mesh)
            return model

        self.assert_trains_alike(shard)

    @needs_kernels
    def test_a_captured_collective(self):
        source, graph = torch.ones(4 * MIB, device="cuda"), torch.cuda.CUDAGraph()
        dist.all_reduce(source.clone())
        with torch.cuda.graph(graph):
            dist.all_reduce(result := source.clone())
        graph.replay()
        self.assertEqual(result.unique().tolist(), [dist.get_world_size()])

    @needs_kernels
    def test_a_pool_of_nccls_memory(self):
        backend = dist.group.WORLD._get_backend(torch.device("cuda"))
        if not backend.supports_tensor_alloc(torch.device("cuda", torch.cuda.current_device())):
            self.skipTest("PyTorch offers NCCL's memory only where a GPU can multicast")
        pool = torch.cuda.MemPool(backend.mem_allocator)
        with torch.cuda.use_mem_pool(pool):
            earlier = torch.ones(MIB, device="cuda")
        backend.register_mem_pool(pool)
        with torch.cuda.use_mem_pool(pool):
            later = torch.ones(4 * MIB, device="cuda")
        for tensor in earlier, later:
            dist.all_reduce(tensor)
            self.assertEqual(tensor.unique().tolist(), [dist.get_world_size()])
        backend.deregister_mem_pool(pool)
