"""What is wrong with the streams, in words that name the cause and the fix."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum

from ..models.card import ModelCard
from ..pairing import OTHER, SECOND, Sensor
from ..settings import Settings
from .pictures import Camera
from .selector import Selector

_UNSTAMPED = "has zero or constant stamps, so it cannot be paired: fix its driver"


class Level(IntEnum):
    """As in DiagnosticStatus."""

    OK = 0
    WARN = 1
    ERROR = 2


@dataclass(frozen=True)
class Problem:
    level: Level
    text: str


def stream_problems(
    selector: Selector,
    cameras: Mapping[Sensor, Camera],
    settings: Settings,
    card: ModelCard,
    exposure: str | None,
    now_ns: int,
) -> list[Problem]:
    """`exposure` is that of the last RGB picture."""
    causes = {s: cause_of_loss(selector, s, cameras[s], settings, now_ns) for s in OTHER}
    lost = [sensor for sensor in OTHER if causes[sensor]]
    found = [Problem(Level.WARN, f"The {cameras[s].name} stream {causes[s]}.") for s in lost]
    if causes["rgb"] == _UNSTAMPED and selector.is_stalled("aux", now_ns):
        lost = ["aux"] if not cameras["rgb"].fault else lost
    if len(lost) == 2:
        found.append(Problem(Level.ERROR, "Both sensors are gone: no masks are published."))
    elif lost and not card.single_sensor:
        text = f"The model '{card.name}' was not trained for one sensor: no masks are published."
        found.append(Problem(Level.ERROR, text))
    elif lost == ["rgb"] and not cameras["rgb"].decoded:
        text = "The RGB camera's geometry has never been seen: no masks are published."
        found.append(Problem(Level.ERROR, text))
    elif lost == ["aux"] and exposure:
        text = f"Only RGB is left, and it is {exposure}: do not trust the masks."
        found.append(Problem(Level.ERROR, text))
    elif lost:
        found.append(Problem(Level.WARN, f"Running on {cameras[OTHER[lost[0]]].name} alone."))
    if warning := different_frames(selector, settings):
        found.append(Problem(Level.WARN, warning))
    return found


def cause_of_loss(
    selector: Selector, sensor: Sensor, camera: Camera, settings: Settings, now_ns: int
) -> str | None:
    """What follows "The thermal stream", or None if the stream is well."""
    intake, liveness = selector.intakes[sensor], selector.liveness
    pulse = liveness.pulses[sensor]
    if intake.arrival_ns is None:
        return "has sent nothing"
    if selector.is_stalled(sensor, now_ns) or (pulse.loss == "silent" and not pulse.good_frames):
        if now_ns - intake.arrival_ns > selector.stall_ns(sensor) or not intake.ignored:
            return "has stopped"
        return {
            "repeat": camera.fault
            or "is frozen: its frames are identical (for a simulator, set skip_repeats to false)",
            "stamp": _UNSTAMPED,
            "broken": f"cannot be decoded: {camera.error.rstrip('.')}",
        }[intake.ignored]
    if camera.fault or not pulse.loss:
        return camera.fault
    if pulse.good_frames > 1 or pulse.loss == "silent":
        return "is recovering"
    offset_s = (liveness.offset_ns() or 0) / SECOND
    fix = f"set time_offset to {settings.time_offset + offset_s:.3f}"
    return {
        "late": f"is {abs(offset_s):.3f} s late, past max_age: speed it up or raise max_age, "
        f"or if that is a clock offset, {fix}",
        "clock": f"is on another clock, with an offset of {-offset_s:+.3f} s from RGB: "
        f"synchronise the clocks, or {fix}",
        "unpaired": "has no frames near enough in time to pair: check its stamps",
    }[pulse.loss]


def different_frames(selector: Selector, settings: Settings) -> str | None:
    """A warning if the cameras name different frames and nothing says how they relate."""
    names = [t.newest.message.header.frame_id for t in selector.pairer.tracks.values() if t.newest]
    if len(set(names)) < 2 or settings.rig or settings.aligned:
        return None
    return (
        f"The images have different frame_ids ('{names[0]}' and '{names[1]}') and there is no rig "
        "file. Make one with `rgbt-seg calibrate`, or set aligned if they show the same view."
    )
