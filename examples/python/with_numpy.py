"""NumPy's arrays in Forebay's host memory."""

import numpy as np

import forebay.numpy

forebay.numpy.install()

matrix = np.ones((1000, 1000))
product = matrix @ matrix

stats = forebay.stats("host")
print(f"{stats['live_blocks']} arrays, {stats['live_bytes'] / 1e6:.0f} MB")
