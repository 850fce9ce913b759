"""Runs operators on PyTorch's meta device, remembering their results' layouts."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import torch

META = torch.device("meta")


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from tensors_in(item)


def _signature(value: Any) -> tuple[Any, ...]:
    """Everything about an operator's argument that a meta kernel can see."""
    if isinstance(value, torch.Tensor):
        return (value.shape, value.stride(), value.dtype, value.is_meta)
    if isinstance(value, list | tuple):
        return tuple(map(_signature, value))
    return (type(value), value)


def _is_fresh(result: Any, args: Sequence[Any]) -> bool:
    """Whether the result is a dense meta tensor that shares no argument's storage."""
    if not (isinstance(result, torch.Tensor) and result.is_meta):
        return False
    storage = result.untyped_storage()
    return storage.nbytes() == result.numel() * result.element_size() and all(
        storage is not arg.untyped_storage() for arg in tensors_in(args)
    )


class _FreshResults(NamedTuple):
    container: type | None  # list or tuple; None for a lone tensor
    signatures: list[tuple[Any, ...] | None]

    def make(self) -> Any:
        tensors = [
            s and torch.empty_strided(s[0], s[1], dtype=s[2], device=META) for s in self.signatures
        ]
        return self.container(tensors) if self.container else tensors[0]


class KernelCache:
    """Many meta kernels are slow Python, and a model repeats the same few calls."""

    def __init__(self) -> None:
        self._in_place: set[Hashable] = set()
        self._fresh: dict[Hashable, _FreshResults] = {}

    def run(self, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if func.is_view:
            return func(*args, **kwargs)
        name = func._schema.name
        if name.startswith(("aten::_foreach_", "aten::_fused_adam")) and name.endswith("_"):
            return None if args[0][0].is_meta else func(*args, **kwargs)

        signatures = _signature(args)
        key = (func, signatures, tuple(kwargs), _signature(tuple(kwargs.values())))
        if known := self._fresh.get(key):
            return known.make()
        if key in self._in_place:
            return args[0]

        out = func(*args, **kwargs)
        container = type(out) if type(out) in (list, tuple) else None
        results = out if container else [out]
        if args and out is args[0]:
            if out.is_meta and _signature(out) == signatures[0]:
                self._in_place.add(key)
        elif out is not None and all(t is None or _is_fresh(t, args) for t in results):
            layouts = [None if t is None else _signature(t) for t in results]
            self._fresh[key] = _FreshResults(container, layouts)
        return out
