"""Choose, label, fine-tune, export, compare. Each step keeps its result, so a run resumes."""

import json
import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from rgbt_seg_ros.core.errors import UserError
from rgbt_seg_ros.core.files import atomic_path, draft_folder, holds_files
from rgbt_seg_ros.core.labels import NO_LABEL
from rgbt_seg_ros.core.modalities import MODALITIES
from rgbt_seg_ros.core.progress import Progress, quietly
from rgbt_seg_ros.datasets import Dataset, open_dataset
from rgbt_seg_ros.datasets.writing import describe, written_pairs
from rgbt_seg_ros.sensors.image_files import write_image
from rgbt_seg_ros.tools.replay.options import BagOptions

from ..checkpoint import BEST, Checkpoint, checkpoint_path, load_checkpoint
from ..export import Exported, export_run
from ..labeller import Labeller
from ..losses import LossWeights
from ..recipe import Augmentation, Recipe, changed
from ..shipped import SHIPPED, shipped_teacher
from ..trainer import train_run
from . import sources
from .lessons import as_training_set, lesson
from .report import compare

logger = logging.getLogger(__name__)

_STARTED_WITH = "started_with.json"
_TUNED_SHARE = 0.6
"""Of each weight. The way back to the parent restores more of the old cameras than it costs."""


@dataclass(frozen=True)
class Adapted:
    model: Exported
    report: Path
    before_miou: float
    after_miou: float
    """Agreement with the teacher on the held-out frames."""


def adapt(
    source: Path,
    out: Path,
    options: BagOptions | None = None,
    *,
    model: str | None = None,
    teacher: str | None = None,
    count: int = 100,
    overrides: Sequence[str] = (),
    progress: Progress = quietly,
) -> Adapted:
    """`model` and `teacher` are checkpoints. The work is kept in a folder beside `out`."""
    options, work = options or BagOptions(), out.with_name(f"{out.stem}.adapt")
    model = model or MODALITIES[sources.modality_of(source, options)].default_model
    parent = load_checkpoint(model)
    teacher_path, labeller = _teacher(teacher, parent)
    recipe = changed(_recipe(model, parent), overrides)
    frames, lessons, run = work / "frames", work / "lessons", work / "run"
    started_with = {"source": source.resolve(), "model": model, "teacher": teacher_path}
    _claim(work, frames, started_with | {"count": count} | asdict(options))

    before = _as_model_file(model, work)
    if not frames.is_dir():
        with draft_folder(work, frames) as draft:
            if folder := sources.image_folder(source):
                sources.from_folder(folder, options, parent.card, count, draft, progress)
            else:
                running = replace(options, parameters={**options.parameters, "model": before})
                sources.from_bag(source, running, count, draft, progress)
            describe(draft, parent.card, "The masks are model-labelled by a teacher.")
            draft.rename(frames)
    as_training_set(frames, lessons, parent.card)
    _label(frames, lessons, labeller, parent, progress)
    dataset = open_dataset(frames)
    _refuse_one_class(dataset)
    train_run(recipe, [lessons], run, resume=True)
    origin = f"{len(dataset.samples('train'))} frames of {source.resolve().name}"
    _blended(parent, load_checkpoint(run), out.stem, origin).save(work / BEST)
    exported = export_run(str(work), out, data=[frames], model_labelled=True)
    page = work / "report.html"
    return Adapted(exported, page, *compare(before, out, dataset, page))


def _teacher(name: str | None, parent: Checkpoint) -> tuple[Path, Labeller]:
    card = parent.card
    if parent.network.takes_features:
        raise UserError(f"{card.name} is a teacher. Give it as --teacher, not as --model.")
    path = checkpoint_path(name) if name else shipped_teacher(card)
    if path is None:
        raise UserError(
            f"No teacher is shipped for the classes of '{card.name}'. Train one on labelled frames "
            f"with `rgbt-seg train teacher modality={card.modality}`, and pass it as --teacher RUN."
        )
    teacher = load_checkpoint(path)
    if not teacher.network.takes_features:
        raise UserError(f"{name} is no teacher. `rgbt-seg train teacher` makes one.")
    if (teacher.card.modality, teacher.card.classes) != (card.modality, card.classes):
        raise UserError(f"The teacher {name} has other sensors or classes than '{card.name}'.")
    return path.resolve(), Labeller(teacher)


def _recipe(model: str, parent: Checkpoint) -> Recipe:
    spec, card = parent.network.spec, parent.card
    return Recipe(
        spec.network,
        spec.backbone,
        spec.modality,
        spec.options,
        init=model,
        retain=True,
        classes=card.classes,
        depth_range_m=card.depth_range_m,
        input_size=card.input_size,
        crop_size=(256, 192),
        max_steps=800,
        batch_size=8,
        learning_rate=0.003,
        encoder_rate=0.15,
        average=0.2,
        loss=LossWeights(dice=0.5, class_balance=0.3, people=45),
        augment=Augmentation(
            zoom=(0.6, 1.3),
            rare_class_crops=0.7,
            copy_paste=0.4,
            crowds=0.2,
            other_cameras=0.2,
            harsh_conditions=0.15,
            sensor_dropout=0.1 * card.single_sensor,
            generated_scenes=0.05,
        ),
        # The held-out frames are not among the lessons, so they choose no checkpoint.
        train_on_validation=True,
        validate_every=50,
    )


def _claim(work: Path, frames: Path, started_with: dict[str, object]) -> None:
    """Refuses a folder that is not ours, or whose frames were chosen or labelled otherwise."""
    path, text = work / _STARTED_WITH, json.dumps(started_with, default=str, indent=1)
    if not path.is_file() and work.exists() and (not work.is_dir() or holds_files(work)):
        raise UserError(f"{work} is in the way. Move it, or choose another --out.")
    if frames.is_dir():
        before, now = json.loads(path.read_text(encoding="utf-8")), json.loads(text)
        if differing := [key for key in now if now[key] != before.get(key)]:
            raise UserError(
                f"{work} was started with other values for: {', '.join(differing)}. "
                "Delete it, or choose another --out."
            )
        logger.info("Resuming the work in %s.", work)
    with atomic_path(path) as draft:
        draft.write_text(text, encoding="utf-8")


def _as_model_file(model: str, work: Path) -> str:
    if checkpoint_path(model) == SHIPPED / f"{model}.safetensors":
        return model
    # By its file, so that the datasets of a run are not read.
    export_run(str(checkpoint_path(model)), path := work / "before.onnx")
    return str(path)


def _label(
    frames: Path, lessons: Path, labeller: Labeller, model: Checkpoint, progress: Progress
) -> None:
    card = model.card
    pairs = written_pairs(frames, card.modality)
    wanted = ((split / "labels" / f"{name}.png", read) for split, name, read in pairs)
    todo = [(path, read) for path, read in wanted if not path.exists()]
    if todo:
        logger.info("The teacher labels %d frames. On a CPU, each takes seconds.", len(todo))
    for path, read in progress(todo, len(todo), "Labelling"):
        labels = lesson(labeller, model, read())
        if path.parent.parent.name == "train":
            write_image(lessons / path.relative_to(frames), labels)
        with atomic_path(path) as draft:
            write_image(draft, np.where(labels < len(card.classes), labels, NO_LABEL))


def _refuse_one_class(frames: Dataset) -> None:
    for split in frames.splits:
        if np.count_nonzero(frames.count_pixels(frames.samples(split)).sum(0)) < 2:
            raise UserError(
                f"The teacher is sure of fewer than two classes in {frames.root / split}. "
                "Record scenes that show what the model is for."
            )


def _blended(parent: Checkpoint, tuned: Checkpoint, name: str, origin: str) -> Checkpoint:
    pairs = zip(tuned.network.parameters(), parent.network.parameters(), strict=True)
    for weights, before in pairs:
        weights.data.lerp_(before.data, 1 - _TUNED_SHARE)
    card = replace(
        tuned.card,
        name=name,
        palette=parent.card.palette,
        confidence_temperature=parent.card.confidence_temperature,
        training_data=f"{origin}, model-labelled by a teacher; "
        f"adapted from {parent.card.name} ({parent.card.training_data})",
    )
    return replace(tuned, card=card)
