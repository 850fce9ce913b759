"""A Forebay buffer as an array, with no copy. CuPy and PyTorch have a from_dlpack too."""

import numpy as np

import forebay

with forebay.Pool("example", "host") as pool:
    with forebay.Buffer(pool, 4096) as buffer:
        array = np.from_dlpack(buffer).view(np.float32)

    array[:] = 1  # the array keeps the block
    print(array.sum(), pool.stats()["live_blocks"])
    del array
    print(pool.stats()["live_blocks"])
