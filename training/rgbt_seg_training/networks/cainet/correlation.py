"""The channel-by-channel product that CACR and GCM start from."""

from torch import Tensor


def correlation(rows: Tensor, columns: Tensor) -> Tensor:
    """BxRxHxW and BxCxHxW to BxRxC: each pair of channels' product, averaged over the pixels."""
    rows, columns = rows.flatten(2), columns.flatten(2)
    # Dividing after the sum would overflow fp16.
    scale = int(rows.shape[2]) ** -0.5
    return (rows * scale) @ (columns * scale).transpose(1, 2)
