"""From a recipe and datasets to a run folder."""

import logging
import os
import time
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Trainer, seed_everything
from lightning.pytorch.callbacks import LearningRateMonitor
from lightning.pytorch.loggers import TensorBoardLogger
from torch.utils.data import default_collate

from rgbt_seg_ros.core.allocator import keep_freed_memory
from rgbt_seg_ros.core.errors import UserError, unknown_name
from rgbt_seg_ros.core.labels import model_palette
from rgbt_seg_ros.core.modalities import MODALITIES
from rgbt_seg_ros.datasets import Dataset, open_dataset
from rgbt_seg_ros.demo import scene
from rgbt_seg_ros.models.card import ModelCard
from rgbt_seg_ros.sensors.normalise import BY_CONTRAST, BY_SPREAD

from .checkpoint import BEST, Checkpoint, load_checkpoint, take_weights
from .data import Crops, FeatureCrops
from .deadline import Deadline
from .features import best_device, has_bf16
from .frames import GENERATED, Entry, TrainingFrames, entries_of, generated_dataset, split
from .hints import HINTS, write_hints
from .label_sets import LabelSets, named_classes
from .labeller import Labeller
from .learner import Learner
from .networks import build_network
from .networks.base import Network, NetworkSpec, network_inputs
from .networks.thinning import silence_filters
from .progress import StepBar
from .recipe import Recipe
from .retention import Retention, unseen_classes
from .run_folder import check_run_folder, describe_run, run_recipe
from .schedule import Schedule
from .validation import RESUME_STATE, Validation

_THINNING_CROPS = 48

logger = logging.getLogger(__name__)


def train_run(recipe: Recipe, data: Sequence[Path], run: Path, resume: bool = False) -> None:
    """The first of `data` also validates."""
    started_s, datasets = time.monotonic(), [open_dataset(path) for path in data]
    for dataset in (each for each in datasets if each.has_aux and each.modality != recipe.modality):
        raise UserError(
            f"The recipe is for {recipe.modality}, but {dataset.root} holds {dataset.modality}. "
            f"To train on it all the same, pass modality={dataset.modality}."
        )
    if recipe.freeze_stems == "auto":
        begun = run_recipe(run) if resume else None
        frozen = begun.freeze_stems if begun else not torch.cuda.is_available()
        recipe = replace(recipe, freeze_stems=frozen)
    processes = int(os.environ.get("WORLD_SIZE", 1))
    if recipe.batch_size % processes:
        raise UserError(f"batch_size={recipe.batch_size} cannot be split {processes} ways.")
    first_process = os.environ.get("RANK", "0") == "0"
    if first_process:
        check_run_folder(run, recipe, data, resume)
    keep_freed_memory(trim_threshold_bytes=2000 << 20)
    seed_everything(recipe.seed, verbose=False)

    entries = [e for n, each in enumerate(datasets) for e in entries_of(each, recipe, n == 0)]
    held_out = [] if recipe.train_on_validation else split(datasets[0], False)[1]
    datasets[0].count_pixels(held_out)
    resume_from = run / RESUME_STATE if resume and (run / RESUME_STATE).exists() else None
    schedule = Schedule(recipe, len(entries))
    network, card = _network_and_card(recipe, datasets, run, len(entries), resume_from is None)
    teacher = _teacher(recipe, card)
    labels_first = bool(teacher and teacher.network.takes_features)
    if _takes_generated_scenes(recipe, card.classes):
        datasets.append(scenes := generated_dataset())
        entries += [Entry(scenes, sample) for sample in scenes.samples("train")]
    labeller = Labeller(teacher) if teacher and labels_first else None
    sets = LabelSets(card.classes, datasets)
    frames = TrainingFrames(entries, card, sets, recipe.cache_mb, labeller)
    frames.read_all()
    if first_process:
        describe_run(run, recipe, data)
    crops = _crops(frames, recipe, network, run)
    if recipe.stem_filters:
        batch = default_collate([crops[number] for number in range(_THINNING_CROPS)])
        pixels = network_inputs(batch["rgb"], batch["aux"])
        for stem, kept, seen in zip(network.stems(), recipe.stem_filters, pixels, strict=False):
            silence_filters(stem, kept, seen)
    distils_from = teacher.network if teacher and (recipe.soft_labels or not labels_first) else None
    retention = _retention(recipe, network, frames, resume_from)
    learner = Learner(network, distils_from, crops, recipe, schedule, retention)

    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    # Lightning's advice on workers, evaluation-mode teachers and resuming does not apply here.
    warnings.filterwarnings("ignore", module="lightning")
    end_s = started_s + 60 * (recipe.max_minutes or 0)
    deadline = [Deadline(schedule, end_s)] if recipe.max_minutes else []
    devices = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    trainer = Trainer(
        max_steps=schedule.steps,
        devices=devices,
        num_nodes=processes // devices,
        strategy="ddp_find_unused_parameters_true" if processes > 1 else "auto",
        use_distributed_sampler=False,
        precision=_precision(recipe),
        logger=TensorBoardLogger(run, name="", version="tensorboard", default_hp_metric=False),
        log_every_n_steps=10,
        callbacks=[
            *deadline,
            StepBar(),
            LearningRateMonitor(),
            Validation(datasets[0], held_out, card, run, schedule),
        ],
        enable_checkpointing=False,
        enable_model_summary=False,
    )
    trainer.fit(learner, ckpt_path=resume_from, weights_only=True)
    if first_process:
        logger.info("Saved %s.", run / BEST)


def _retention(
    recipe: Recipe, network: Network, frames: TrainingFrames, resume_from: Path | None
) -> Retention | None:
    if not (recipe.init and recipe.retain) or network.takes_features:
        return None
    # A resumed run goes on as it began.
    state = torch.load(resume_from, "cpu", mmap=True)["state_dict"] if resume_from else None
    if state and not any(name.startswith("retention.") for name in state):
        return None
    parent, classes = load_checkpoint(recipe.init).network, network.spec.classes
    if dropped := [name for name in parent.spec.classes if name not in classes]:
        logger.warning(
            "The new model will not have these classes of %s: %s. To keep them, list them in "
            "classes=[...] with your own.",
            recipe.init,
            ", ".join(dropped),
        )
    real = [entry.dataset.root != GENERATED for entry in frames.entries]
    unseen = unseen_classes(parent, classes, frames.counts[real].sum(0))
    if unseen:
        logger.info(
            "No label shows %s. They are held as %s knows them, but may still slip.",
            ", ".join(unseen),
            recipe.init,
        )
    is_needed = bool(unseen) or (recipe.retain is True and len(dropped) < len(parent.spec.classes))
    return Retention(parent, classes, unseen) if is_needed else None


def _takes_generated_scenes(recipe: Recipe, classes: tuple[str, ...]) -> bool:
    return bool(recipe.augment.generated_scenes) and classes == scene.CLASSES


def _crops(frames: TrainingFrames, recipe: Recipe, network: Network, run: Path) -> Crops:
    if recipe.crop_features:
        return Crops(frames, recipe)
    if network.takes_features:
        crops = FeatureCrops(frames, recipe)
        crops.files = frames.feature_files(recipe.backbone, for_teacher=True)
        return crops
    if not recipe.hint_teacher:
        return Crops(frames, recipe)
    files = frames.feature_files(recipe.hint_teacher, for_teacher=False)
    write_hints([each[0] if each else None for each in files], recipe.input_size, run / HINTS)
    return Crops(frames, recipe, run / HINTS)


def _network_and_card(
    recipe: Recipe, datasets: Sequence[Dataset], run: Path, frames: int, fresh: bool
) -> tuple[Network, ModelCard]:
    parent = load_checkpoint(recipe.init) if recipe.init else None
    classes = recipe.classes or named_classes(datasets) or (parent.card.classes if parent else ())
    if len(classes) < 2:
        raise UserError("The datasets name no classes. Give classes=[...], or init=MODEL.")
    spec = NetworkSpec(recipe.network, recipe.backbone, recipe.modality, classes, recipe.options)
    network = build_network(spec, pretrained=recipe.pretrained and not recipe.init and fresh)
    for stage in recipe.stages:
        if stage not in network.stages:
            raise unknown_name(f"stage of {recipe.network}", stage, network.stages)
    if recipe.freeze_stems and (recipe.pretrained or recipe.init):
        network.freeze_for_fine_tuning()
    names = ", ".join(dataset.root.absolute().name for dataset in datasets)
    origin = f"{frames} frames of {recipe.credit or names}"
    if _takes_generated_scenes(recipe, classes):
        origin += "; also generated street scenes like the demo's"
    if recipe.teacher not in (None, "self"):
        origin += "; partly model-labelled by a teacher"
    card = ModelCard(
        name=run.resolve().name,
        network=f"{recipe.network} on {recipe.backbone}",
        modality=recipe.modality,
        input_size=recipe.input_size,
        classes=classes,
        palette=datasets[0].palette if classes == datasets[0].classes else model_palette(classes),
        normalisation=MODALITIES[recipe.modality].normalisation,
        single_sensor=recipe.augment.sensor_dropout > 0,
        training_data=origin,
        terms=recipe.terms,
        thermal_curve={"spread": BY_SPREAD, "contrast": BY_CONTRAST}[recipe.thermal_scale],
        depth_range_m=recipe.depth_range_m,
    )
    if parent is None:
        return network, card
    take_weights(parent.network, network)
    return network, replace(
        card,
        normalisation=parent.card.normalisation,
        thermal_curve=parent.card.thermal_curve,
        training_data=f"{origin}; fine-tuned from {parent.card.name} ({parent.card.training_data})",
        terms=recipe.terms or parent.card.terms,
    )


def _teacher(recipe: Recipe, card: ModelCard) -> Checkpoint | None:
    if recipe.teacher in (None, "self"):
        return None
    teacher = load_checkpoint(str(recipe.teacher))
    theirs, ours = (
        (c.normalisation, c.thermal_curve if c.modality == "thermal" else c.depth_range_m)
        for c in (teacher.card, card)
    )
    # One that labels whole frames normalises them for itself.
    sees_crops = recipe.soft_labels or not teacher.network.takes_features
    if teacher.card.classes != card.classes or (theirs != ours and sees_crops):
        raise UserError(f"The teacher {recipe.teacher} has other classes or another normalisation.")
    return teacher


def _precision(recipe: Recipe) -> Any:
    if recipe.precision != "auto":
        return recipe.precision
    device = best_device()
    return "bf16-mixed" if has_bf16(device) else "16-mixed" if device.type == "cuda" else "32-true"
