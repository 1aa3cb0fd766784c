"""Global Context Modeling (section III-C)."""

import torch
from torch import Tensor, nn

from .correlation import correlation

_NEGLIGIBLE_LOGIT = -50.0
_INITIAL_GAIN = 3.0
"""Its square is a channel's affinity with itself: enough to win a softmax over 128."""


class ReleasedGCM(nn.Module):
    """As in the authors' code, on CR5, CR4 and CR3 side by side."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.delta: nn.Module = nn.Conv2d(inputs, outputs, 1, bias=False)
        self.gamma: nn.Module = nn.Conv2d(inputs, outputs, 1, bias=False)
        self.origin = nn.Conv2d(inputs, outputs, 1, bias=False)
        self.conv1 = nn.Conv1d(outputs, outputs, 1, bias=False)
        self.conv2 = nn.Conv1d(outputs, outputs, 1, bias=False)

    def forward(self, *levels: Tensor) -> Tensor:
        features = torch.cat(levels, 1)
        origin = self.origin(features)
        affinity = correlation(self.delta(features), self.gamma(features))
        return self.relate(affinity, origin.flatten(2)).reshape(origin.shape)

    def relate(self, affinity: Tensor, origin: Tensor) -> Tensor:
        # Their softmax is of the sum over pixels. Only its distance from the row's peak fits fp16.
        pixels = int(origin.shape[2])
        below_peak = affinity - affinity.amax(2, keepdim=True)
        rows = (below_peak.clamp(min=_NEGLIGIBLE_LOGIT / pixels) * pixels).softmax(2)
        relations = self.conv1(rows) + rows
        return origin + self.conv2(relations.transpose(1, 2)).relu() @ origin


class GCM(ReleasedGCM):
    """Equations 5 to 7."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        # Without BatchNorm the loudest channel wins every softmax, and G collapses to copies of it.
        self.delta = nn.Sequential(self.delta, norm := nn.BatchNorm2d(outputs))
        self.gamma = nn.Sequential(self.gamma, nn.BatchNorm2d(outputs))
        # Each channel starts out most like itself, so G starts near `origin`'s projection.
        nn.init.constant_(norm.weight, _INITIAL_GAIN)
        self.gamma.load_state_dict(self.delta.state_dict())
        nn.init.dirac_(self.conv1.weight)
        nn.init.dirac_(self.conv2.weight)

    def relate(self, affinity: Tensor, origin: Tensor) -> Tensor:
        overall = affinity.flatten(1).softmax(1).reshape(affinity.shape)
        relations = self.conv1(affinity.softmax(1)) + overall
        return self.conv2(relations).transpose(1, 2) @ origin
