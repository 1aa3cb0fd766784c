"""Criss-cross attention (Huang et al., ICCV 2019), as BFEM uses it."""

import torch
from torch import Tensor, nn

_MASKED = -1e4
"""Finite in fp16."""


class CrissCrossAttention(nn.Module):
    """Each pixel attends to its own row and column. Two passes reach the whole image."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.query = nn.Conv2d(channels, channels // 8, 1)
        self.key = nn.Conv2d(channels, channels // 8, 1)
        self.value = nn.Conv2d(channels, channels, 1)
        self.gain = nn.Parameter(torch.zeros(1))

    def forward(self, features: Tensor) -> Tensor:
        height, width = features.shape[2:]
        projections = (self.query(features), self.key(features), self.value(features))
        query, key, value = (projection.permute(0, 2, 3, 1) for projection in projections)
        query = query * self.query.out_channels**-0.5
        in_row = query @ key.transpose(2, 3)
        in_column = query.transpose(1, 2) @ key.permute(0, 2, 3, 1)
        # A pixel lies in both its row and its column, and counts once.
        index = torch.arange(height, device=features.device)
        in_column = in_column + (index[:, None] == index).to(in_column.dtype) * _MASKED
        weights = torch.cat([in_row, in_column.transpose(1, 2)], 3).softmax(3)
        from_row = weights[..., :width] @ value
        from_column = weights[..., width:].transpose(1, 2) @ value.transpose(1, 2)
        gathered = (from_row + from_column.transpose(1, 2)).permute(0, 3, 1, 2)
        return features + self.gain.to(gathered.dtype) * gathered
