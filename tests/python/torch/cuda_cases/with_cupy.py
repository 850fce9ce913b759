"""PyTorch and CuPy in one process. It needs a real GPU."""

import cupy
import torch

import forebay.cupy

from .support import MIB, Case, allow, empty, filled, values

forebay.cupy.install()


class WithCupy(Case):
    def test_each_gets_what_the_other_has_freed(self):
        allow(1100 * MIB)
        for value in range(3):
            self.assertEqual(values(filled(1024 * MIB, value)), {value})
            array = cupy.full(1024 * MIB, value, cupy.uint8)
            self.assertRaises(torch.OutOfMemoryError, empty, 1024 * MIB)
            self.assertEqual(values(torch.from_dlpack(array)), {value})
            del array
