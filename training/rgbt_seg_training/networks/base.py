"""What the trainer and the exporter ask of every network."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor, nn

from rgbt_seg_ros.core.errors import UserError
from rgbt_seg_ros.core.modalities import Modality

from ..losses import Criterion


@dataclass(frozen=True)
class NetworkSpec:
    """All that it takes to build a network again; checkpoints store it."""

    network: str
    backbone: str
    modality: Modality
    classes: tuple[str, ...]
    options: dict[str, Any]


def network_inputs(rgb: Tensor, aux: Tensor) -> tuple[Tensor, Tensor]:
    """uint8 NxHxWx3 and NxHxW as a network takes them, channels-last in memory."""
    return rgb.float().permute(0, 3, 1, 2), aux.float().unsqueeze(3).permute(0, 3, 1, 2)


class Network(nn.Module, ABC):
    """A segmentation network for two sensors.

    Pretrained layers live under attributes whose names end in `encoder`; recipes can give those
    their own learning rate.
    """

    Options: ClassVar[type]
    """A frozen dataclass of what a recipe may set under `options`."""
    stages: ClassVar[tuple[str, ...]] = ("all",)
    """The names that a recipe's `stages` may use."""
    takes_features: ClassVar[bool] = False
    """Whether `forward` also takes a frozen backbone's features, and which sensors are alive."""

    def __init__(self, spec: NetworkSpec, options: Any, pretrained: bool) -> None:
        super().__init__()
        self.spec, self.options = spec, options

    @abstractmethod
    def forward(self, rgb: Tensor, aux: Tensor, *frozen: Tensor) -> Tensor:
        """Float Nx3xHxW and Nx1xHxW in 0..255, to logits at the network's own stride."""

    def losses(
        self,
        rgb: Tensor,
        aux: Tensor,
        labels: Tensor,
        criterion: Criterion,
        stage: str,
        *frozen: Tensor,
    ) -> tuple[dict[str, Tensor], Tensor]:
        """The named terms that sum to the training loss, and the logits of the main head."""
        logits = self(rgb, aux, *frozen)
        return {"segmentation": criterion(logits, labels)}, logits

    def lesson(self, rgb: Tensor, aux: Tensor, *frozen: Tensor) -> Tensor:
        """The logits that this network teaches, from both sensors."""
        return self(rgb, aux, *frozen)

    def hinted_layer(self) -> tuple[nn.Module, int]:
        """The layer at stride 16 whose output learns a `hint_teacher`'s features, and its width."""
        raise UserError(f"network={self.spec.network} takes no hint_teacher.")

    def stems(self) -> list[nn.Module]:
        """From each sensor's pixels to stride 4, in a network where those can be thinned."""
        return []

    def freeze_for_fine_tuning(self) -> None:
        """Called when training starts from learnt weights, for a network that keeps some fixed."""
