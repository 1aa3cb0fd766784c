"""Scores the averaged network as training goes, and keeps the run's checkpoints."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Callback, Trainer
from torch.nn import functional

from rgbt_seg_ros.core.errors import UserError
from rgbt_seg_ros.core.files import atomic_path
from rgbt_seg_ros.datasets import Frame, Sample
from rgbt_seg_ros.evaluation.metrics import ConfusionMatrix, Scores
from rgbt_seg_ros.inference.segmentation import overlay
from rgbt_seg_ros.models.card import ModelCard

from .checkpoint import BEST, Checkpoint
from .data import fit_frame, network_inputs
from .learner import Learner
from .networks.base import Network

RESUME_STATE = "resume.ckpt"
_PICTURES = 4

logger = logging.getLogger(__name__)


@torch.no_grad()
def predict_labels(network: Network, frame: Frame) -> np.ndarray:
    """For a frame from `fit_frame`."""
    device = next(network.parameters()).device
    rgb, aux = (torch.from_numpy(plane[None]).to(device) for plane in (frame.rgb, frame.aux))
    logits = network(*network_inputs(rgb, aux)).float()
    logits = functional.interpolate(logits, frame.labels.shape, mode="bilinear")
    return logits.max(1).indices[0].byte().cpu().numpy()


class Validation(Callback):
    """With no samples, and before the last stage, the newest weights count as the best."""

    def __init__(self, samples: Sequence[Sample], card: ModelCard, run: Path) -> None:
        self.samples, self.card, self.run = samples, card, run
        self.best_miou, self.rounds_since_best = -1.0, 0

    def state_dict(self) -> dict[str, Any]:
        return {"best_miou": self.best_miou, "rounds_since_best": self.rounds_since_best}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)

    def on_train_batch_end(self, trainer: Trainer, learner: Any, *_: Any) -> None:
        step, recipe = trainer.global_step, learner.recipe
        if step % recipe.validate_every and step != trainer.max_steps:
            return
        if not all(weights.isfinite().all() for weights in learner.averaged.parameters()):
            raise UserError(f"Training diverged by step {step}. Lower learning_rate.")
        if self.samples and learner.schedule.in_last_stage(step - 1):
            scores = self._score(trainer, learner)
            learner.log("val/miou", scores.miou, prog_bar=True, logger=False)
            # Straight to the board: Lightning would keep only every tenth step's.
            by_class = {f"iou/{k}": v for k, v in scores.iou.items() if v is not None}
            learner.logger.log_metrics({"val/miou": scores.miou} | by_class, step)
            if trainer.is_global_zero:
                logger.info("Step %d: validation mIoU %.2f", step, scores.miou)
            if scores.miou > self.best_miou:
                self.best_miou, self.rounds_since_best = scores.miou, 0
                self._save_best(trainer, learner, {"val_miou": round(scores.miou, 2)})
            else:
                self.rounds_since_best += 1
            trainer.should_stop |= self.rounds_since_best == recipe.patience
        else:
            self._save_best(trainer, learner, {})
        self._save_resume_state(trainer)

    def _score(self, trainer: Trainer, learner: Learner) -> Scores:
        # Each process takes its share of the frames, with none repeated to even the shares out,
        # and all use the first one's batch statistics: the score is that of the saved file.
        if trainer.world_size > 1:
            for buffer in learner.averaged.buffers():
                torch.distributed.broadcast(buffer, 0)
        matrix = ConfusionMatrix(self.card.classes)
        for sample in self.samples[trainer.global_rank :: trainer.world_size]:
            frame = fit_frame(sample.read(), self.card)
            with trainer.precision_plugin.forward_context():
                labels = predict_labels(learner.averaged, frame)
            matrix.add(frame.labels, labels)
            if trainer.is_global_zero and matrix.frames <= _PICTURES:
                self._show(trainer, f"frames/{matrix.frames}", frame, labels)
        counts = torch.from_numpy(matrix.counts).to(learner.device)
        matrix.counts = trainer.strategy.reduce(counts, reduce_op="sum").cpu().numpy()
        return matrix.scores()

    def _show(self, trainer: Any, tag: str, frame: Frame, labels: np.ndarray) -> None:
        card = self.card
        pictures = [
            overlay(frame.rgb, ids, card.classes, card.palette) for ids in (frame.labels, labels)
        ]
        board = trainer.logger.experiment
        board.add_image(tag, np.hstack(pictures), trainer.global_step, dataformats="HWC")

    def _save_best(self, trainer: Trainer, learner: Learner, scores: dict[str, float]) -> None:
        if trainer.is_global_zero:
            Checkpoint(learner.averaged, replace(self.card, scores=scores)).save(self.run / BEST)

    def _save_resume_state(self, trainer: Trainer) -> None:
        # Every process has to take part, though only the first one writes.
        if trainer.is_global_zero:
            with atomic_path(self.run / RESUME_STATE) as draft:
                trainer.save_checkpoint(draft, weights_only=False)
        else:
            trainer.save_checkpoint(self.run / RESUME_STATE, weights_only=False)
