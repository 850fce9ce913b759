"""What can go wrong before PyTorch has the allocator."""


class ShimError(RuntimeError):
    """The shim for this PyTorch cannot be built or loaded. The message says what to do."""
