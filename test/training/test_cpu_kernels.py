from copy import deepcopy

import pytest
import torch
from torch import nn

from rgbt_seg_training.cpu_kernels import avoid_slow_kernels


@pytest.mark.parametrize("size", [(12, 16), (11, 15)])
@pytest.mark.parametrize(
    ("kernel", "stride", "padding", "dilation"),
    [(3, 2, 1, 1), (5, 2, 2, 1), (5, 1, 2, 1), (5, 1, 4, 2), (3, 2, 0, 1), (5, 1, "same", 1)],
)
def test_depthwise_gradients_in_bf16_are_pytorchs_own(size, kernel, stride, padding, dilation):
    torch.manual_seed(0)
    plain = nn.Conv2d(8, 8, kernel, stride, padding, dilation, groups=8, bias=False)
    quick, features = deepcopy(plain), torch.randn(2, 8, *size, requires_grad=True)
    avoid_slow_kernels(quick)
    expected = plain(features)
    with torch.autocast("cpu", torch.bfloat16):
        result = quick(features.bfloat16()).float()
    gradient = torch.randn_like(expected)
    for ours, theirs in zip(
        (result, *torch.autograd.grad(result, (features, quick.weight), gradient)),
        (expected, *torch.autograd.grad(expected, (features, plain.weight), gradient)),
        strict=True,
    ):
        assert (ours - theirs).norm() < 0.01 * theirs.norm()
