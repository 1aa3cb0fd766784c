"""Frames that were published and never arrived."""

from ..core.faults import Code, Fault, Level
from ..stream.snapshot import SensorSnapshot
from .environment import large_image_advice

_LARGE_BYTES = 256 << 10
"""Half of Fast DDS's default segment, and about Linux's default receive buffer."""
_TOO_FEW_TO_MEASURE = 6


def transport_fault(
    sensor: SensorSnapshot, topic: str, notable_share: float, is_flowing: bool
) -> Fault | None:
    """For a topic that has a publisher."""
    is_large = sensor.message_bytes > _LARGE_BYTES
    if not sensor.messages or (
        is_large and not is_flowing and sensor.messages < _TOO_FEW_TO_MEASURE
    ):
        text = (
            f"{topic} has a publisher, but {'hardly any' if sensor.messages else 'no'} frame "
            f"arrived. If the camera is streaming, its frames are lost. {large_image_advice()}"
        )
    elif (lost := sensor.lost_share()) > notable_share:
        small = "Check the driver's log, the link's bandwidth and the machine's load."
        advice = f"They are large. {large_image_advice()}" if is_large else small
        text = f"At least {lost:.0%} of the frames on {topic} are lost. {advice}"
    else:
        return None
    return Fault(Code.LOST_IN_TRANSPORT, Level.WARN, text, sensor.kind)
