"""The attention kernels against the formula in float64: on a GPU, or else in Triton's interpreter."""

import os

import numpy as np
import pytest
import torch

from tolmach.core import dropout
from tolmach.core.attention import attend, hiding
from tolmach.core.layout import Extent, Layout

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
if DEVICE == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"
flash = pytest.importorskip("tolmach.core.flash", reason="needs Triton", exc_type=ModuleNotFoundError)


def layout_of(lengths):
    return Layout.of(torch.tensor(lengths, device=DEVICE), Extent.of(np.array(lengths)))


@pytest.mark.parametrize(
    ("kind", "size", "rate"), [("self", 64, 0.2), ("causal", 24, 0.2), ("cross", 8, 0.2), ("self", 64, 0.0)]
)
def test_the_kernels_give_attention_and_its_gradient(kind, size, rate):
    torch.manual_seed(0)
    queries = layout_of([70, 1, 64, 0])
    keys = layout_of([3, 129, 1, 0]) if kind == "cross" else queries
    shapes = [(135, 1), (133, 2)] if kind == "cross" else [(135, 3)]
    parts = [torch.randn(*shape, 2, size, device=DEVICE).half().requires_grad_() for shape in shapes]
    lots = [dropout.lots((2, 135), DEVICE), dropout.lots((len(keys.row),), DEVICE)]
    found, _ = flash.attention(parts, lots, flash.Tiled.of(queries, keys, None, False).rows, kind == "causal", rate)

    q, k, v = (part.double().transpose(0, 1) for joined in parts for part in joined.unbind(1))
    seen = (queries.row[:, None] == keys.row) & ((queries.place[:, None] >= keys.place) | (kind != "causal"))
    kept = (lots[0][..., None] ^ lots[1]) * dropout.MIXER >= dropout.threshold(rate)
    weights = (q @ k.mT / size**0.5).masked_fill(~seen, -torch.inf).softmax(2) * kept / (1 - rate)
    expected, pull = (weights @ v).transpose(0, 1).half(), torch.randn_like(found)
    torch.testing.assert_close(found, expected, atol=5e-3, rtol=5e-3)
    gradients = (torch.autograd.grad(mixed, parts, pull) for mixed in (found, expected))
    torch.testing.assert_close(*gradients, atol=1e-2, rtol=1e-2)


@pytest.mark.parametrize(("count", "masks", "size"), [(5, 5, 64), (20, 1, 24)])
def test_a_searchs_kernel_is_as_exact_as_fp32_and_reads_no_hidden_key(count, masks, size):
    torch.manual_seed(0)
    queries, store = torch.randn(2, count, 3, size, device=DEVICE), torch.randn(2, 2, 3, 160, size, device=DEVICE)
    places = torch.arange(110, device=DEVICE)
    visible = (torch.rand(2, 1, masks, 110, device=DEVICE) < 0.2) & (places // 32 != 1) | (places == 0)
    keys, values = store[:, :, :, :110]
    expected = attend(queries.transpose(1, 2).double(), keys.double(), values.double(), hiding(visible, torch.float64))
    values.masked_fill_(~visible.any(2)[..., None], torch.nan)
    found = flash.recall(queries, keys, values, hiding(visible, torch.float32))
    torch.testing.assert_close(found, expected.transpose(1, 2).float(), atol=1e-5, rtol=0)
