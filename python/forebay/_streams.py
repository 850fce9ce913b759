"""How a caller names a stream."""

from typing import Protocol, TypeAlias

from forebay import _native

CUDA_LEGACY_STREAM = 1
CUDA_PER_THREAD_STREAM = 2


class CudaStream(Protocol):
    """The stream protocol of cuda.core, which CuPy, PyTorch, Numba and RMM follow."""

    def __cuda_stream__(self) -> tuple[int, int]: ...


# An integer is the device's own handle, and None is its default stream.
Stream: TypeAlias = CudaStream | int | None


def handle_of(stream: Stream) -> int:
    if stream is None:
        return 0
    if isinstance(stream, int):
        return _native.unsigned("a stream's handle", stream)
    if not hasattr(stream, "__cuda_stream__"):
        raise TypeError(
            f"a stream is None, a handle or an object with __cuda_stream__, not {stream!r}"
        )
    return int(stream.__cuda_stream__()[1])
