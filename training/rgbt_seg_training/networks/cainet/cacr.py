"""Context-Aware Complementary Reasoning (section III-B)."""

import torch
from torch import Tensor, nn

from .correlation import correlation

PAPER_PIXELS = 40 * 30
"""Equation 2 sums over this many pixels. Scaling other sizes to it lets crops teach full frames."""


class CACR(nn.Module):
    """Equations 1 to 4, on the two sensors' features side by side: `channels` in all."""

    n_divisor = 1

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.n, self.m = channels // self.n_divisor, channels // 2
        self.t1 = nn.Conv2d(channels, self.n, 1, bias=False)
        self.t2 = nn.Conv2d(channels, self.m, 1, bias=False)
        self.fc1 = nn.Conv1d(self.n, self.n, 1, bias=False)
        self.fc2 = nn.Conv1d(self.m, self.m, 1, bias=False)
        self.restore = nn.Conv2d(self.m, channels, 1, bias=False)
        nn.init.zeros_(self.restore.weight)

    def forward(self, rgb: Tensor, aux: Tensor) -> Tensor:
        pair = torch.cat([rgb, aux], 1)
        t1 = self.t1(pair)
        reasoned = self.reason(t1.flatten(2), correlation(t1, self.t2(pair)))
        return pair + self.restore(reasoned.reshape(-1, self.m, *pair.shape[2:]))

    def reason(self, t1: Tensor, similarity: Tensor) -> Tensor:
        similarity = similarity * (PAPER_PIXELS / (self.n * self.m))
        along_n = (self.fc1(similarity) + similarity).relu()
        return self.fc2(along_n.transpose(1, 2)).relu() @ t1


class ReleasedCACR(CACR):
    """As in the authors' code."""

    n_divisor = 4

    def reason(self, t1: Tensor, similarity: Tensor) -> Tensor:
        along_n = self.fc1(similarity).relu() + similarity
        along_m = self.fc2(along_n.transpose(1, 2)).relu()
        # Pixels by channels, then read as channels by pixels: their weights learnt that shuffle.
        return t1.transpose(1, 2) @ along_m.transpose(1, 2)
