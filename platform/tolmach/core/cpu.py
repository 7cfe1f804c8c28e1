"""Keep a CPU busy with arithmetic: the faster of torch's two matrix libraries, and memory that stays mapped."""

import contextlib
import copy
import ctypes
import functools
import platform
from collections.abc import Iterator
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

Module = TypeVar("Module", bound=nn.Module)

_NARROWEST = 256  # oneDNN compiles a kernel for each new shape, which costs a narrower model more than it saves
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's numbers for these settings
_KERNELS_KEPT = "128"
_PRODUCTS: Any = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]


def uses_onednn() -> bool:
    return _PRODUCTS.fp32_precision == "bf16"


@contextlib.contextmanager
def onednn(wanted: bool) -> Iterator[None]:
    """torch gives fp32 products to oneDNN only if they may be rounded to bf16, which without AMX they never are."""
    before, _PRODUCTS.fp32_precision = _PRODUCTS.fp32_precision, "bf16" if wanted else "none"
    try:
        yield
    finally:
        _PRODUCTS.fp32_precision = before


@functools.cache
def _gains_from_onednn() -> bool:
    """torch's usual MKL leaves AVX-512 unused on AMD's processors, and so takes twice as long."""
    capabilities = torch.cpu.get_capabilities()
    if "AMD" not in capabilities.get("cpu_name", "") or not capabilities.get("avx512_bw"):
        return False
    fine = torch.full((256, 256), 1 + 2**-20)
    with onednn(True), torch.autocast("cpu", enabled=False):
        return (fine @ torch.eye(256)).equal(fine)  # should a later oneDNN round after all


def gains(device: torch.device, width: int) -> bool:
    """Whether a model's fp32 products are faster through oneDNN."""
    return device.type == "cpu" and width >= _NARROWEST and _gains_from_onednn()


def fast_products(device: torch.device, width: int = _NARROWEST) -> contextlib.AbstractContextManager[None]:
    """Within this, a model's fp32 products take the fastest way that keeps all their digits.

    `width` is the model's, if shapes vary from call to call.
    """
    return onednn(True) if gains(device, width) else contextlib.nullcontext()


class _Arranged(nn.Module):
    """A linear layer whose weights lie in the order in which oneDNN reads them."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self._weights = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach()), layer.bias

    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(x, *self._weights, "none", [], "")


def for_few_rows(module: Module, width: int) -> Module:
    """`module`, or a faster twin that cannot learn. With few rows, arranging the weights is most of a product."""
    first = next(module.parameters())
    if first.dtype != torch.float32 or not gains(first.device, width):
        return module
    kept: dict[int, object] = {id(parameter): parameter for parameter in module.parameters()}
    return copy.deepcopy(module, kept | {id(m): _Arranged(m) for m in module.modules() if isinstance(m, nn.Linear)})


def keep_memory() -> None:
    """glibc returns a pass's tensors to the system, and pays for their pages again in the next pass."""
    if platform.libc_ver()[0] == "glibc":
        for setting in (_TRIM_THRESHOLD, _MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(setting, 2**31 - 1)


def environment(width: int) -> dict[str, str]:
    """For a process that will train a model of this width.

    In any arena but glibc's first, `keep_memory` misses the large tensors. And most kernels in oneDNN's two caches
    serve one batch's shape alone, while they lie scattered through gigabytes of the heap.
    """
    caches = ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY") if width >= _NARROWEST else ()
    return {"MALLOC_ARENA_MAX": "1"} | dict.fromkeys(caches, _KERNELS_KEPT)
