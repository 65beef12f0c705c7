"""Decide whether the kernels may access tensors through their addresses."""

from collections.abc import Callable, Container, Hashable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch._C._dynamo.guards import TensorGuards
from torch.compiler import is_dynamo_compiling

_MAX_CACHE_SIZE = 512
_TENSOR_TYPES = (torch.Tensor, torch.nn.Parameter)
_get_address = torch.Tensor.data_ptr
is_function_mode_enabled = torch._C._is_torch_function_mode_enabled
increment_versions = torch._C._increment_version


def _get_thread_dispatch_keys() -> tuple[Any, Any]:
    """These change under autocast, inference mode, dispatch modes and `torch.func` transforms."""
    return torch._C._dispatch_tls_local_include_set(), torch._C._dispatch_tls_local_exclude_set()


_DEFAULT_THREAD_KEYS = _get_thread_dispatch_keys()
_DENSE_CPU_KEYS = torch._C._dispatch_keys(torch.empty(0))


def _is_dense(value: Any, dtypes: Container[Any]) -> bool:
    return bool(
        type(value) in _TENSOR_TYPES
        and value.dtype in dtypes
        and torch._C._dispatch_keys(value) == _DENSE_CPU_KEYS
        and value.is_contiguous()
        and value.numel()
    )


class LayoutCache[Layout]:
    """Caches what `build_layout` derives from the metadata of a sequence of tensors.

    One native guard checks each tensor's type, dtype, device, shape, strides and `requires_grad`,
    and the thread's dispatch state. The cache holds no tensor, so a key only has to be a good hint.

    Args:
        build_layout: Receives the tensors, all contiguous on the CPU, and the key. Returns
            None if their shapes are unsupported.
        dtypes: The supported dtypes.
    """

    def __init__(
        self,
        build_layout: Callable[[Sequence[Any], Any], Layout | None],
        dtypes: Container[Any] = (torch.float32,),
    ) -> None:
        self._dtypes = dtypes
        self._build_layout = build_layout
        self._entries: dict[Hashable, tuple[Callable[..., bool], Layout | None]] = {}

    def get_layout(self, tensors: Sequence[Any], key: Hashable) -> Layout | None:
        """Return the layout of `tensors`, or None if PyTorch must handle them."""
        if is_dynamo_compiling() or is_function_mode_enabled():
            return None
        entry = self._entries.get((key, len(tensors)))
        if entry and entry[0](*tensors):
            return entry[1]
        if not all(_is_dense(tensor, self._dtypes) for tensor in tensors):
            return None
        if _get_thread_dispatch_keys() != _DEFAULT_THREAD_KEYS:
            return None
        check = TensorGuards(*tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None).check
        # The guard rejects a tensor that occurs twice.
        layout = self._build_layout(tensors, key) if check(*tensors) else None
        if len(self._entries) >= _MAX_CACHE_SIZE:
            self._entries.clear()
        self._entries[key, len(tensors)] = check, layout
        return layout


def get_addresses(tensors: Sequence[Any]) -> NDArray[np.int64]:
    return np.fromiter(map(_get_address, tensors), np.int64, len(tensors))


def get_sizes(tensors: Sequence[Any]) -> NDArray[np.int64]:
    return np.array([tensor.numel() for tensor in tensors], np.int64)


def have_equal_shapes(first: Sequence[Any], second: Sequence[Any]) -> bool:
    return [tensor.shape for tensor in first] == [tensor.shape for tensor in second]
