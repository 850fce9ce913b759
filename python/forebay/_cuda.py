"""What the adapters for CUDA libraries share."""

from functools import cache

from forebay import Kind, Pool, UnavailableError, backends


def device_count() -> int:
    """Raises if there is no GPU, so that install() fails, and not some later allocation."""
    cuda = next(backend for backend in backends() if backend.name == "cuda")
    if not cuda.available:
        raise UnavailableError(f"cuda is unavailable: {cuda.reason}")
    return len(cuda.devices)


@cache
def default_pool(index: int, kind: Kind = "device") -> Pool:
    return Pool.default(f"cuda:{index}", kind=kind)
