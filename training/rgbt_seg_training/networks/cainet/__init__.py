"""CAINet: Lv, Liu and Li, "Context-Aware Interaction Network for RGB-T Semantic Segmentation"."""

from .network import CAINet

__all__ = ["CAINet"]
