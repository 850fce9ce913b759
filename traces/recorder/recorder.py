"""The dispatch mode that turns tensors' lives into trace rows."""

import contextlib
import gc
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from .meta import KernelCache, tensors_in
from .trace_file import Row

aten = torch.ops.aten


class _GradientSum(NamedTuple):
    row: int  # the index of the sum's `alloc`
    left_buffer: int | None
    storage_key: int


class Recorder(TorchDispatchMode):
    """Logs the birth and death of every meta storage. CPU tensors are host memory."""

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[Row] = []
        self.notes: list[str] = []
        self._live: dict[int, int | None] = {}  # storage key -> buffer; None if hidden
        self._last_buffer = 0
        self._stream = 0
        self._kernels = KernelCache()
        self._last_sum: _GradientSum | None = None

    def track(self, tensor: torch.Tensor, *, hidden: bool = False) -> None:
        """Logs the tensor's storage if it is new. A hidden one never appears in the trace."""
        if not tensor.is_meta:
            return
        storage = tensor.untyped_storage()
        key = storage._cdata
        if key in self._live or storage.nbytes() == 0:
            return
        # The Python object lives exactly as long as the C++ storage, also when only the autograd
        # graph holds it; `validate` checks that.
        weakref.finalize(storage, self._died, key).atexit = False
        if hidden:
            self._live[key] = None
            return
        self._last_buffer += 1
        self._live[key] = self._last_buffer
        self.rows.append(Row("alloc", self._last_buffer, storage.nbytes(), self._stream))

    def load(self, model: nn.Module) -> nn.Module:
        """Allocates weights in the order that model.to(device) would."""
        for module in model.modules():
            for tensor in (*module.parameters(recurse=False), *module.buffers(recurse=False)):
                self.track(tensor)
        return model

    def use(self, tensor: torch.Tensor, stream: int) -> None:
        self.rows.append(Row("use", self._buffer_of(tensor), stream=stream))

    def sync(self) -> None:
        self.rows.append(Row("sync"))

    def step(self) -> None:
        gc.collect()  # at a fixed point, so that recordings repeat
        self.rows.append(Row("step"))

    def note(self, **fields: str) -> None:
        self.notes += [f"{name}: {text}" for name, text in fields.items()]

    @contextlib.contextmanager
    def stream(self, stream: int) -> Iterator[None]:
        previous, self._stream = self._stream, stream
        try:
            yield
        finally:
            self._stream = previous

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if self._last_sum:
            self._fold_in_place(self._last_sum)
            self._last_sum = None
        if func is aten._local_scalar_dense.default and args[0].is_meta:
            self.sync()
            return _stand_in_value(args[0])
        out = self._kernels.run(func, args, kwargs or {})
        for tensor in tensors_in(out):
            self.track(tensor)
        if func is aten.add.Tensor and _is_gradient_sum(args[0], out):
            key = out.untyped_storage()._cdata
            self._last_sum = _GradientSum(len(self.rows) - 1, self._buffer_of(args[0]), key)
        return out

    def _buffer_of(self, tensor: torch.Tensor) -> int | None:
        return self._live.get(tensor.untyped_storage()._cdata)

    def _died(self, key: int) -> None:
        buffer = self._live.pop(key)
        if buffer is not None:
            self.rows.append(Row("free", buffer))

    def _fold_in_place(self, total: _GradientSum) -> None:
        """Gives the sum its left operand's buffer, if that operand died with it.

        Autograd sums gradients in place when it holds the only reference, but never under a
        dispatch mode.
        """
        freed = Row("free", total.left_buffer)
        alive = self._live.get(total.storage_key) == self.rows[total.row].buffer
        if alive and freed in self.rows[total.row :]:
            del self.rows[self.rows.index(freed, total.row)]
            del self.rows[total.row]
            self._live[total.storage_key] = total.left_buffer


def _stand_in_value(tensor: torch.Tensor) -> bool | float | int:
    """What `item()` answers. Models take True to mean "no padding, no packing"."""
    if tensor.dtype == torch.bool:
        return True
    return 1.0 if tensor.is_floating_point() else 1


def _is_gradient_sum(left: torch.Tensor, out: torch.Tensor) -> bool:
    in_backward = torch._C._current_graph_task_id() != -1 and not torch.is_grad_enabled()
    return (
        in_backward
        and out.is_meta
        and not left._is_view()
        and left.untyped_storage().nbytes() == out.untyped_storage().nbytes() > 0
    )
