"""Tensors in other processes."""

import ctypes
import os

import torch

from .support import MIB, Case, allow, empty, filled, take_findings, values

SIZE = 4 * MIB


def read_and_overwrite(connection):
    while (message := connection.recv()) is not None:
        tensor, view, drops_in_a_capture = message
        seen = values(tensor), view.data_ptr() - tensor.data_ptr()
        tensor.copy_(filled(len(tensor), 99, "cpu"))
        del message, view
        if drops_in_a_capture:
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, capture_error_mode="relaxed"):
                empty(1).fill_(1)
                with torch.cuda.stream(torch.cuda.Stream()):  # PyTorch waits for this one
                    tensor = None
        del tensor
        connection.send((*seen, take_findings()))


def read_by_legacy_handle(connection):
    torch.cuda.synchronize()  # which makes a context current
    handle, offset = connection.recv()
    driver, base, byte = ctypes.CDLL("libcuda.so.1"), ctypes.c_uint64(), ctypes.c_uint8()
    driver.cuIpcOpenMemHandle_v2(ctypes.byref(base), IpcHandle.from_buffer_copy(handle), 1)
    address = ctypes.c_uint64(base.value + offset)
    driver.cuMemcpyDtoHAsync_v2(ctypes.byref(byte), address, ctypes.c_size_t(1), None)
    torch.cuda.synchronize()
    connection.send(byte.value)


class IpcHandle(ctypes.Structure):
    _fields_ = (("reserved", ctypes.c_ubyte * 64),)


class WithPartner(Case):
    def start(self, target):
        context = torch.multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        partner = context.Process(target=target, args=(theirs,), daemon=True)
        partner.start()
        theirs.close()
        return ours, partner


class Sharing(WithPartner):
    def test_both_sides_see_the_same_memory(self):
        connection, partner = self.start(read_and_overwrite)
        for size in 100, SIZE:
            neighbour, tensor = filled(size, 1), filled(size, 2)
            connection.send((tensor, tensor[10:], False))
            self.assertEqual(connection.recv(), ({2}, 10, ""))
            self.assertEqual((values(neighbour), values(tensor)), ({1}, {99}))

        # The sender lets go first, and gets the memory back when it is short of it. PyTorch's own
        # way to close a legacy handle waits for the GPU, which a capture forbids.
        tensor = filled(64 * MIB, 3)
        connection.send((tensor, tensor[10:], "chunks" not in os.getenv("FOREBAY_CONF", "")))
        del tensor
        self.assertEqual(connection.recv(), ({3}, 10, ""))
        allow(MIB)
        empty(64 * MIB)
        connection.send(None)
        partner.join()
        self.assertEqual(partner.exitcode, 0)


class LegacyIpc(WithPartner):
    """Needs backing=chunks. Serving engines make these calls on their graphs' tensors."""

    def test_the_driver_opens_a_tensor_of_a_graph(self):
        connection, partner = self.start(read_by_legacy_handle)
        source, graph = filled(1000, 5), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            _neighbour, tensor = empty(1000), source.clone()
        graph.replay()
        torch.cuda.synchronize()

        (segment,) = torch.cuda.memory_snapshot(graph.pool())
        handle, base = IpcHandle(), ctypes.c_uint64(segment["address"])
        self.assertEqual(
            ctypes.CDLL("libcuda.so.1").cuIpcGetMemHandle(ctypes.byref(handle), base), 0
        )
        connection.send((bytes(handle), tensor.data_ptr() - base.value))
        self.assertEqual(connection.recv(), 5)
        partner.join()
