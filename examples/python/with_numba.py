"""Numba's device arrays from Forebay."""

import numpy as np
from numba import cuda

import forebay.numba

forebay.numba.install()

values = np.arange(1_000_000)
with forebay.tag("samples"):
    samples = cuda.to_device(values)
print((samples.copy_to_host() == values).all())

print(forebay.Pool.default().tags()["samples"])
