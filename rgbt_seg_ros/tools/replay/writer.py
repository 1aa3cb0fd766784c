"""What a replay writes as it goes: the bag of masks, and on request label images and a video."""

import errno
import shutil
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import count
from pathlib import Path

from ...bags import Bag, Record
from ...bags.writer import BagWriter, refuse_unless_bag
from ...core.errors import UserError, unknown_name
from ...core.files import atomic_path, refuse_overwrite
from ...sensors.image_files import write_image
from ...sensors.video import Video
from ...stream.outputs import LABEL_INFO, OF_A_MASK, TOPICS
from .frames import ReplayFrame
from .outputs import ReplayOutputs

BAG, REPORT, SUMMARY, LABELS, VIDEO = "bag", "report.html", "summary.json", "labels", "overlay.mp4"

_PREFIX = "/segmentation/"
_RESERVE_BYTES = 4 << 20
"""Room for the bag's index, the end of the video and the report."""


def check_place(out: Path, inputs: Sequence[Path], overwrite: bool) -> None:
    """Stops before any work if results would replace earlier ones, or touch an input."""
    if out.exists() and not out.is_dir():
        raise UserError(f"--out names a folder, and {out} is a file.")
    for given in (path.resolve() for path in inputs):
        for target in _targets(out.resolve()):
            inside_bag = (given / "metadata.yaml").is_file() and target.is_relative_to(given)
            if given.is_relative_to(target.resolve()) or inside_bag:
                raise UserError(f"Writing to {out} would change {given}. Choose another place.")
    for target in _targets(out):
        refuse_overwrite(target, overwrite)
    refuse_unless_bag(out / BAG)
    if any((out / LABELS).glob("*")) and not (out / SUMMARY).exists():
        raise UserError(f"{out / LABELS} is not from a replay, so it will not be replaced.")


def choose_topics(
    bag: Bag, patterns: Sequence[str], runs_model: bool = True
) -> tuple[set[str], list[str]]:
    """Of the topics that `patterns` name: the outputs to make, and the topics to copy."""
    outputs = {_PREFIX + topic for topic in (*(TOPICS if runs_model else OF_A_MASK), LABEL_INFO)}
    made, copied = {f"{_PREFIX}mask"}, set[str]()
    for pattern in (f"/{pattern.lstrip('/')}" for pattern in patterns):
        matches = {topic for topic in bag.topics if fnmatchcase(f"/{topic.lstrip('/')}", pattern)}
        # '*' means the recording, and not eleven outputs as well.
        ours = {t for t in outputs if pattern.startswith(_PREFIX) and fnmatchcase(t, pattern)}
        if not (ours or matches) and pattern.removeprefix(_PREFIX) in TOPICS:
            raise UserError(f"With --mask-topic no model runs, so {pattern} cannot be made.")
        if not (ours or matches):
            raise unknown_name("topic", pattern, {*bag.topics, *outputs})
        made, copied = made | ours, copied | matches
    return {topic.removeprefix(_PREFIX) for topic in made} - {"mask"}, sorted(copied - made)


class ReplayWriter:
    """The first model's masks go to /segmentation/mask, the second's to /segmentation_2/mask."""

    def __init__(
        self,
        out: Path,
        outputs: ReplayOutputs,
        labels: bool = False,
        video_hz: float | None = None,
    ) -> None:
        for target in _targets(out):
            if target.is_dir() and not target.is_symlink():
                shutil.rmtree(target)
            target.unlink(missing_ok=True)
        self._out, self._outputs, self._labels = out, outputs, labels
        self._bag = BagWriter(out / BAG)
        self._video = Video(out / VIDEO, video_hz) if video_hz else None

    def copy(self, record: Record) -> None:
        self._bag.copy(record)

    def write(self, item: ReplayFrame) -> None:
        header, first = (item.stamp_ns, item.frame_id, item.log_time_ns), item.masks[0]
        assert first
        for number, mask in enumerate(item.masks, 1):
            if mask:
                topic = f"/segmentation{f'_{number}' if number > 1 else ''}/mask"
                self._bag.write_image(topic, mask.labels, *header)
        for topic, message in self._outputs.messages(item):
            self._bag.write(_PREFIX + topic, message, item.log_time_ns, topic == LABEL_INFO)
        if self._labels:
            write_image(_unused(self._out / LABELS, item.stamp_ns), first.labels)
        if self._video:
            self._video.add(self._outputs.segmentation(item).overlay())

    def check_room(self) -> None:
        if shutil.disk_usage(self._out).free < _RESERVE_BYTES:
            raise OSError(errno.ENOSPC, "The disk is full")

    def close(self) -> None:
        if self._video:
            self._video.close()
        self._bag.close()


def write_found_rig(out: Path, text: str) -> Path:
    """Never over another rig: an earlier run's may have become the user's own."""
    paths = (out / f"rig_found{f'_{number}' if number > 1 else ''}.yaml" for number in count(1))
    path = next(p for p in paths if not p.exists() or p.read_bytes() == text.encode())
    if not path.exists():
        with atomic_path(path) as draft:
            draft.write_text(text)
    return path


def _targets(out: Path) -> list[Path]:
    return [out / name for name in (BAG, REPORT, SUMMARY, LABELS, VIDEO)]


def _unused(folder: Path, stamp_ns: int) -> Path:
    """A bag that loops has each stamp more than once."""
    path, copy = folder / f"{stamp_ns}.png", 1
    while path.exists():
        copy += 1
        path = folder / f"{stamp_ns}-{copy}.png"
    return path
