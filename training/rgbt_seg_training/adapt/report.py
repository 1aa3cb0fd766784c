"""Before and after, on the frames that were held out."""

from collections.abc import Sequence
from pathlib import Path

from rgbt_seg_ros.datasets import Dataset
from rgbt_seg_ros.evaluation.report import write_report
from rgbt_seg_ros.evaluation.tally import MaskSource, Tally
from rgbt_seg_ros.inference.segmenter import Segmenter
from rgbt_seg_ros.tools.evaluate import score_samples

NOT_ACCURACY = (
    "These scores are agreement with a teacher, not accuracy: the labels are model-labelled, and "
    "the teacher's mistakes count as right. To measure accuracy, label some frames."
)


def compare(before: str | Path, after: Path, frames: Dataset, page: Path) -> Sequence[float]:
    """Writes the page, and gives the two models' mIoU against the teacher."""
    held_out = frames.samples("test")
    with Segmenter(before) as old, Segmenter(after) as new:
        sources = [MaskSource("after", new.card, new), MaskSource("before", old.card, old)]
        tally = Tally(sources, frames.classes, frames.palette, frames.modality)
        for _ in score_samples(frames, held_out, tally):
            pass
        facts = {
            "Adapted from": old.card.name,
            "Frames": f"{len(frames.samples('train'))} trained on, {len(held_out)} held out",
        }
        title = f"{new.card.name}: agreement with a teacher"
        write_report(page, title, tally, facts, warnings=[NOT_ACCURACY])
    return [model.matrix.scores().miou for model in reversed(tally.models)]
