"""The adaptive feature complementary fusion module (section 3.3, formulas 4 to 6)."""

from torch import Tensor, nn
from torch.nn import functional

from .pooling import pool_channels, pool_pixels

MAX_KEYS_A_SIDE = 24
"""Past this, pooling widens with the image, so that memory grows only as the pixel count does."""


class Alignment(nn.Module):
    """One sensor's features, plus what multi-head attention finds for them in the other's."""

    def __init__(self, width: int, heads: int, pool: int) -> None:
        super().__init__()
        self.heads, self.pool = heads, pool
        self.query, self.key, self.value, self.out = (nn.Conv2d(width, width, 1) for _ in range(4))
        for parameter in self.out.parameters():
            nn.init.zeros_(parameter)

    def forward(self, own: Tensor, other: Tensor) -> Tensor:
        window = [max(self.pool, -(-int(side) // MAX_KEYS_A_SIDE)) for side in other.shape[2:]]
        pooled = functional.avg_pool2d(other, window)
        query, key, value = (
            projection.flatten(2).transpose(1, 2).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for projection in (self.query(own), self.key(pooled), self.value(pooled))
        )
        found = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2)
        return own + self.out(found.reshape(-1, *own.shape[2:], own.shape[1]).permute(0, 3, 1, 2))


class Weighting(nn.Module):
    """CBAM, with a 1-D convolution for its channel attention."""

    def __init__(self) -> None:
        super().__init__()
        self.channel = nn.Conv1d(2, 1, 5, padding=2, bias=False)
        self.spatial = nn.Conv2d(2, 1, 7, padding=3, bias=False)
        nn.init.zeros_(self.channel.weight)
        nn.init.zeros_(self.spatial.weight)

    def forward(self, features: Tensor) -> Tensor:
        features = features * self.channel(pool_pixels(features)).sigmoid()[:, 0, :, None, None]
        return features * self.spatial(pool_channels(features)).sigmoid()


class AFCFM(nn.Module):
    def __init__(self, width: int, heads: int, pool: int) -> None:
        super().__init__()
        self.align_rgb, self.align_aux = (Alignment(width, heads, pool) for _ in range(2))
        self.weigh_rgb, self.weigh_aux = Weighting(), Weighting()

    def forward(self, rgb: Tensor, aux: Tensor) -> Tensor:
        return self.weigh_rgb(self.align_rgb(rgb, aux)) + self.weigh_aux(self.align_aux(aux, rgb))
