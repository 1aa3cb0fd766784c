"""CFANet: Wu, Wang and Xu, J. Imaging 11(6):177, 2025."""

from .network import CFANet

__all__ = ["CFANet"]
