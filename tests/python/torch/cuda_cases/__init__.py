"""PyTorch's CUDA features over Forebay, for a real GPU and for the stand-in alike.

They run in a process of their own, with nothing but PyTorch: `python -m unittest cuda_cases.NAME`.
"""

import forebay.torch

forebay.torch.install()
