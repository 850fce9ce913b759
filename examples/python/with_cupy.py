"""CuPy's device and pinned memory from Forebay."""

import cupy
import cupyx

import forebay.cupy

forebay.cupy.install()

staging = cupyx.zeros_pinned((1000, 1000), "float32")
with cupy.cuda.Stream(non_blocking=True), forebay.tag("images"):
    images = cupy.asarray(staging)
    print((images.get() == staging).all())

print(forebay.Pool.default().tags()["images"])
