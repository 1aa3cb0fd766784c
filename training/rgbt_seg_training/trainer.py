"""From a recipe and a dataset to a run folder."""

import logging
import os
import warnings
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Trainer, seed_everything
from lightning.pytorch.callbacks import LearningRateMonitor
from lightning.pytorch.loggers import TensorBoardLogger

from rgbt_seg_ros.core.allocator import keep_freed_memory
from rgbt_seg_ros.core.errors import UserError, unknown_name
from rgbt_seg_ros.core.modalities import MODALITIES
from rgbt_seg_ros.datasets import Dataset, open_dataset
from rgbt_seg_ros.models.card import ModelCard

from .checkpoint import BEST, load_checkpoint, take_weights
from .data import Crops, generated_share
from .hints import HINTS
from .learner import Learner
from .networks import build_network
from .networks.base import Network, NetworkSpec
from .progress import StepBar
from .recipe import Recipe
from .run_folder import check_run_folder, describe_run
from .schedule import Schedule
from .validation import RESUME_STATE, Validation

logger = logging.getLogger(__name__)


def train_run(recipe: Recipe, data: Path, run: Path, resume: bool = False) -> None:
    dataset = open_dataset(data)
    if dataset.modality != recipe.modality:
        raise UserError(
            f"The recipe is for {recipe.modality}, but {data} holds {dataset.modality}. "
            f"To train on it all the same, pass modality={dataset.modality}."
        )
    processes = int(os.environ.get("WORLD_SIZE", 1))
    if recipe.batch_size % processes:
        raise UserError(f"batch_size={recipe.batch_size} cannot be split {processes} ways.")
    first_process = os.environ.get("RANK", "0") == "0"
    if first_process:
        check_run_folder(run, recipe, data, resume)
    keep_freed_memory(trim_threshold_bytes=2000 << 20)
    seed_everything(recipe.seed, verbose=False)

    train, held_out = dataset.training_splits()
    counts = dataset.count_pixels([*train, *held_out])
    if recipe.train_on_validation:
        train, held_out = [*train, *held_out], []
    resume_from = run / RESUME_STATE if resume and (run / RESUME_STATE).exists() else None
    network, card = _network_and_card(recipe, dataset, run, len(train), resume_from is None)
    schedule = Schedule(recipe, len(train))
    hints = run / HINTS if recipe.hint_teacher else None
    crops = Crops(dataset, train, counts[: len(train)], recipe, card, hints)
    learner = Learner(network, _teacher(recipe, card), crops, recipe, schedule)
    if first_process:
        describe_run(run, recipe, data)

    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    # Lightning's advice on workers, evaluation-mode teachers and resuming does not apply here.
    warnings.filterwarnings("ignore", module="lightning")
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
        callbacks=[StepBar(), LearningRateMonitor(), Validation(held_out, card, run)],
        enable_checkpointing=False,
        enable_model_summary=False,
    )
    trainer.fit(learner, ckpt_path=resume_from, weights_only=True)
    if first_process:
        logger.info("Saved %s. Next: rgbt-seg export %s --out %s.onnx", run / BEST, run, card.name)


def _network_and_card(
    recipe: Recipe, dataset: Dataset, run: Path, frames: int, fresh: bool
) -> tuple[Network, ModelCard]:
    classes = dataset.classes
    spec = NetworkSpec(recipe.network, recipe.backbone, recipe.modality, classes, recipe.options)
    network = build_network(spec, pretrained=recipe.pretrained and not recipe.init and fresh)
    for stage in recipe.stages:
        if stage not in network.stages:
            raise unknown_name(f"stage of {recipe.network}", stage, network.stages)
    if recipe.pretrained or recipe.init:
        network.freeze_for_fine_tuning()
    origin = f"{frames} frames of {recipe.credit or dataset.root.resolve().name}"
    if generated_share(recipe, classes):
        origin += "; also generated street scenes like the demo's"
    normalisation: Any = MODALITIES[recipe.modality].normalisation
    terms = recipe.terms
    if recipe.init:
        parent = load_checkpoint(recipe.init)
        take_weights(parent.network, network)
        origin += f"; fine-tuned from {parent.card.name} ({parent.card.training_data})"
        normalisation, terms = parent.card.normalisation, terms or parent.card.terms
    return network, ModelCard(
        name=run.resolve().name,
        network=f"{recipe.network} on {recipe.backbone}",
        modality=recipe.modality,
        input_size=recipe.input_size,
        classes=classes,
        palette=dataset.palette,
        normalisation=normalisation,
        single_sensor=recipe.augment.sensor_dropout > 0,
        training_data=origin,
        terms=terms,
    )


def _teacher(recipe: Recipe, card: ModelCard) -> Network | None:
    if recipe.teacher in (None, "self"):
        return None
    teacher = load_checkpoint(str(recipe.teacher))
    if (teacher.card.classes, teacher.card.normalisation) != (card.classes, card.normalisation):
        raise UserError(f"The teacher {recipe.teacher} has other classes or another normalisation.")
    return teacher.network


def _precision(recipe: Recipe) -> Any:
    if recipe.precision != "auto":
        return recipe.precision
    if torch.cuda.is_available():
        return "bf16-mixed" if torch.cuda.is_bf16_supported(False) else "16-mixed"
    return "bf16-mixed" if torch.cpu._is_avx512_bf16_supported() else "32-true"
