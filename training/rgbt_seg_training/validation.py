"""Scores the averaged network as training goes, and keeps the run's checkpoints."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Callback, Trainer
from torch import Tensor

from rgbt_seg_ros.core.errors import UserError
from rgbt_seg_ros.core.files import atomic_path
from rgbt_seg_ros.datasets import Dataset, Frame, Sample
from rgbt_seg_ros.evaluation.metrics import Scores
from rgbt_seg_ros.evaluation.tally import Mask, MaskSource, Observation, Tally
from rgbt_seg_ros.inference.segmentation import overlay
from rgbt_seg_ros.models.card import ModelCard

from .checkpoint import BEST, Checkpoint
from .frames import fit_frame
from .labeller import Labeller, best_labels
from .learner import Learner
from .networks.base import Network, network_inputs
from .schedule import Schedule

RESUME_STATE = "resume.ckpt"
_PICTURES = 4

logger = logging.getLogger(__name__)


@torch.no_grad()
def predict_logits(network: Network, frame: Frame) -> Tensor:
    """Classes x rows x columns, for a frame from `fit_frame`."""
    device = next(network.parameters()).device
    rgb, aux = (torch.tensor(plane[None], device=device) for plane in (frame.rgb, frame.aux))
    return network(*network_inputs(rgb, aux))[0].float()


class Validation(Callback):
    """With no samples, and before the last stage, the newest weights count as the best."""

    def __init__(
        self,
        dataset: Dataset,
        samples: Sequence[Sample],
        card: ModelCard,
        run: Path,
        schedule: Schedule,
    ) -> None:
        self.samples = samples if dataset.annotation == "masks" else ()
        self.dataset, self.card, self.run, self.schedule = dataset, card, run, schedule
        self.best_miou, self.rounds_since_best, self.is_tuning = -1.0, 0, False

    def state_dict(self) -> dict[str, Any]:
        kept = {name: vars(self)[name] for name in ("best_miou", "rounds_since_best", "is_tuning")}
        return kept | {"shortened_to": self.schedule.shortened_to}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.schedule.shortened_to = state_dict.pop("shortened_to", None)
        vars(self).update(state_dict)

    def on_train_batch_end(self, trainer: Trainer, learner: Any, *_: Any) -> None:
        step, recipe, schedule = trainer.global_step, learner.recipe, self.schedule
        if step % recipe.validate_every and step < schedule.steps:
            return
        if step > schedule.float_steps and not self.is_tuning:
            # Weights that were tuned for int8 compete only with each other.
            self.best_miou, self.is_tuning = -1.0, True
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
            if self.rounds_since_best == recipe.patience and not self.is_tuning:
                schedule.shortened_to = step
        else:
            self._save_best(trainer, learner, {})
        trainer.should_stop |= step >= schedule.steps
        self._save_resume_state(trainer)

    def _score(self, trainer: Trainer, learner: Learner) -> Scores:
        # Each process takes its share of the frames, with none repeated to even the shares out,
        # and all use the first one's batch statistics: the score is that of the saved file.
        if trainer.world_size > 1:
            for buffer in learner.averaged.buffers():
                torch.distributed.broadcast(buffer, 0)
        dataset, network = self.dataset, learner.averaged
        source = MaskSource(self.card.name, self.card)
        tally = Tally(
            [source], dataset.classes, dataset.palette, dataset.modality, False, dataset.stands_for
        )
        matrix = tally.models[0].matrix
        teacher = Labeller(Checkpoint(network, self.card)) if network.takes_features else None
        for sample in self.samples[trainer.global_rank :: trainer.world_size]:
            frame = fit_frame(original := sample.read(), self.card, dataset.has_aux)
            with trainer.precision_plugin.forward_context():
                if teacher:
                    scores = teacher.probabilities(original, aux=dataset.has_aux)
                else:
                    scores = predict_logits(network, frame)
            labels = best_labels(scores, frame.labels)
            tally.add(Observation(sample.name, [Mask(labels)], truth=frame.labels))
            if trainer.is_global_zero and matrix.frames <= _PICTURES:
                self._show(trainer, f"frames/{matrix.frames}", frame, labels)
        counts = torch.from_numpy(matrix.counts).to(learner.device)
        matrix.counts = trainer.strategy.reduce(counts, reduce_op="sum").cpu().numpy()
        return matrix.scores()

    def _show(self, trainer: Any, tag: str, frame: Frame, labels: np.ndarray) -> None:
        shown = (frame.labels, self.dataset), (labels, self.card)
        pictures = [overlay(frame.rgb, ids, own.classes, own.palette) for ids, own in shown]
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
