"""A fault: a stable code for a robot, a level, and a text for a person.

`docs/faults.md` lists the codes. Logic never reads the text.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, IntEnum, auto


class Level(IntEnum):
    """As in DiagnosticStatus."""

    OK = 0
    WARN = 1
    ERROR = 2


class Code(Enum):
    # Of one camera, whose kind goes in front: `thermal_frozen`.
    NO_PUBLISHER = auto()
    NO_DATA = auto()
    STOPPED = auto()
    FROZEN = auto()
    UNSTAMPED = auto()
    UNDECODABLE = auto()
    BLANK = auto()
    LATE = auto()
    OTHER_CLOCK = auto()
    UNPAIRED = auto()
    UNREGISTERED = auto()
    UNCONFIRMED = auto()
    MISALIGNED = auto()
    WRONG_STREAM = auto()
    SPARSE = auto()
    OUT_OF_RANGE = auto()
    TWO_PUBLISHERS = auto()
    RECOVERING = auto()
    LOST_IN_TRANSPORT = auto()
    BADLY_EXPOSED = auto()

    # Of the pair.
    ONE_SENSOR = auto()
    INTERMITTENT = auto()
    BURSTS = auto()
    NO_MASKS = auto()
    CALIBRATING = auto()
    RIG_REPLACED = auto()
    CLOCK_OFFSET = auto()

    # Of the scan and the cloud, while someone listens to them.
    NO_CAMERA_INFO = auto()
    NO_POSE = auto()
    NO_GROUND = auto()
    NO_DRIVABLE_CLASS = auto()
    BLIND_SCAN = auto()

    # Of the node.
    OVERLOADED = auto()
    SLOW_BACKEND = auto()
    BACKEND_FAILED = auto()
    NODE_PAUSED = auto()
    LOADING = auto()
    INACTIVE = auto()
    TRANSITION_FAILED = auto()
    UNKNOWN_PARAMETER = auto()
    QOS_MISMATCH = auto()


@dataclass(frozen=True)
class Fault:
    kind: Code
    level: Level
    text: str
    camera: str = ""
    """rgb, thermal or depth, for a fault of one camera."""

    @classmethod
    def from_code(cls, code: str, level: Level, text: str) -> "Fault":
        camera, _, rest = code.partition("_")
        if code.upper() in Code.__members__:
            return cls(Code[code.upper()], level, text)
        return cls(Code[rest.upper()], level, text, camera)

    @property
    def code(self) -> str:
        return f"{self.camera}_{self.kind.name.lower()}".lstrip("_")


def worst_first(faults: Iterable[Fault]) -> list[Fault]:
    return sorted(faults, key=lambda fault: -fault.level)


def joined_codes(faults: Iterable[Fault]) -> str:
    return ",".join(dict.fromkeys(fault.code for fault in faults))
