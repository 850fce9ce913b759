"""Streams, pinned memory and devices."""

import ctypes
import os
import unittest

import torch

from .support import MIB, ON_STAND_IN, Case, delayed, empty, filled, take_findings, tidy, values

SIZE = 4 * MIB


class Streams(Case):
    def copy_on_a_late_stream(self, stream, *, record):
        """The source is freed, and its memory asked for again, before the copy has run."""
        source, copy, other = filled(SIZE, 1), empty(SIZE), filled(SIZE, 2)
        with delayed(stream):
            with torch.cuda.stream(stream):
                copy.copy_(source)
            if record:
                source.record_stream(stream)
            del source
            _successor = other.clone()
            torch.cuda.current_stream().synchronize()
        stream.synchronize()
        return values(copy)

    def test_record_stream(self):
        self.assertEqual(self.copy_on_a_late_stream(torch.cuda.Stream(), record=True), {1})

    def test_control_without_record_stream(self):
        self.assertEqual(self.copy_on_a_late_stream(torch.cuda.Stream(), record=False), {2})
        self.assertEqual("early reuse" in take_findings(), ON_STAND_IN)

    def test_an_external_stream_may_die_before_its_tensors(self):
        driver, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
        self.assertEqual(driver.cuStreamCreateWithPriority(ctypes.byref(handle), 1, 0), 0)
        stream = torch.cuda.ExternalStream(handle.value)
        self.assertEqual(self.copy_on_a_late_stream(stream, record=True), {1})
        with torch.cuda.stream(stream):
            tensor = filled(SIZE, 3)
        self.assertEqual(driver.cuStreamDestroy_v2(handle), 0)
        del tensor
        tidy()
        self.assertEqual(self.reserved(), 0)


class Pinned(Case):
    def test_it_is_reused_only_after_its_copy(self):
        stream, copy = torch.cuda.Stream(), empty(SIZE // 2)
        torch._C._host_emptyCache()
        torch.empty(4 * SIZE, dtype=torch.uint8, pin_memory=True)  # pinning may wait for the GPU
        torch.cuda.synchronize()
        source = filled(SIZE, 1, "cpu").pin_memory()
        self.assertTrue(source.is_pinned())
        with delayed(stream):
            with torch.cuda.stream(stream):
                copy.copy_(source[SIZE // 2 :], non_blocking=True)
            del source
            _successors = [filled(SIZE, 2, "cpu").pin_memory() for _ in range(4)]
        stream.synchronize()
        self.assertEqual(values(copy), {1})

    def test_it_is_counted_and_not_rounded_to_a_power_of_two(self):
        torch._C._host_emptyCache()
        before = torch.cuda.host_memory_stats()["allocated_bytes.current"]
        tensor = torch.empty(9 * MIB, dtype=torch.uint8, pin_memory=True)
        self.assertEqual(
            torch.cuda.host_memory_stats()["allocated_bytes.current"] - before, 9 * MIB
        )
        del tensor
        torch._C._host_emptyCache()
        self.assertEqual(torch.cuda.host_memory_stats()["allocated_bytes.current"], before)

    def test_growing_requests_do_not_pile_up(self):
        torch.cuda.reset_peak_host_memory_stats()
        for size in range(MIB, 129 * MIB, MIB):
            torch.empty(size, dtype=torch.uint8, pin_memory=True)
        self.assertLess(torch.cuda.host_memory_stats()["allocated_bytes.current"], 800 * MIB)
        torch._C._host_emptyCache()

    def test_a_data_loader_with_workers(self):
        samples = torch.arange(32, dtype=torch.uint8)
        loader = torch.utils.data.DataLoader(samples, 4, num_workers=1, pin_memory=True)
        batches = [batch.cuda(non_blocking=True) for batch in loader if batch.is_pinned()]
        self.assertEqual(torch.cat([batch.cpu() for batch in batches]).tolist(), samples.tolist())

    @unittest.skipUnless(hasattr(torch.cuda, "HostMemPool"), "this PyTorch has no HostMemPool")
    def test_a_host_mem_pool(self):
        pool = torch.cuda.HostMemPool()
        with torch.cuda.use_mem_pool(pool):
            self.assertEqual(pool.use_count(), 2)
            source = filled(SIZE, 5, "cpu").pin_memory()
        self.assertEqual(values(source.cuda(non_blocking=True)), {5})


@unittest.skipIf(torch.cuda.device_count() < 2, "it needs two GPUs")
class Devices(Case):
    def test_each_has_its_own_statistics(self):
        _tensor = empty(SIZE, "cuda:1")
        self.assertEqual((self.allocated(), torch.cuda.memory_allocated(1)), (0, SIZE))
        self.assertEqual(torch.cuda.current_device(), 0)

    def test_copies_both_ways(self):
        if ON_STAND_IN:
            has_path = "FOREBAY_STAND_IN_NO_PEERS" not in os.environ
            self.assertEqual(torch.cuda.can_device_access_peer(0, 1), has_path)
        self.assertEqual(values(filled(SIZE, 4).to("cuda:1").to("cuda:0")), {4})

    def test_record_stream_of_another_device(self):
        stream, tensor = torch.cuda.Stream(1), empty(SIZE)
        address = tensor.data_ptr()
        with delayed(stream):
            tensor.record_stream(stream)
            del tensor
            self.assertNotEqual(empty(SIZE).data_ptr(), address)
        stream.synchronize()
