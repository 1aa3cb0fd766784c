"""One training step, as a Lightning module."""

from collections.abc import Callable
from copy import deepcopy
from functools import cache, cached_property
from typing import Any

import cv2
import torch
from lightning.pytorch import LightningModule
from torch import Tensor
from torch.utils.data import DataLoader

from rgbt_seg_ros.core.class_names import person_among

from .cpu_kernels import avoid_slow_kernels
from .data import Crops, StepBatches
from .features import FeatureCache
from .hints import CHANNELS, HintLoss, live_hints
from .int8 import round_kernels, simulate_int8
from .losses import Criterion, distillation
from .networks.base import Network, network_inputs
from .networks.layers import transformer_width
from .recipe import Recipe
from .retention import Retention
from .schedule import Schedule


def _one_thread(worker: int) -> None:
    cv2.setNumThreads(0)


class Learner(LightningModule):
    def __init__(
        self,
        network: Network,
        teacher: Network | None,
        crops: Crops,
        recipe: Recipe,
        schedule: Schedule,
        retention: Retention | None = None,
    ) -> None:
        super().__init__()
        self.network, self.teacher = network.train(), teacher
        self.crops, self.recipe, self.schedule = crops, recipe, schedule
        self.averaged = deepcopy(network).eval().requires_grad_(False)
        """A running mean of the weights: what is validated and saved."""
        pixels, allowed = torch.tensor(1e6 * crops.class_shares), crops.frames.sets.allowed()
        person = person_among(network.spec.classes)
        self.criterion = Criterion(recipe.loss, pixels.float(), torch.from_numpy(allowed), person)
        self.hint_loss: HintLoss | None = None
        if hinting := recipe.hint_teacher:
            width = transformer_width(hinting) if recipe.crop_features else CHANNELS
            self.hint_loss = HintLoss(network, width)
        self._backbone = cache(FeatureCache)
        """By name. They are no submodules, so that checkpoints do not hold them."""
        self.in_int8, self.retention = False, retention
        if retention:
            retention.hold(network)
        if teacher is not None:
            teacher.requires_grad_(False)
        avoid_slow_kernels(network)
        self.to(memory_format=torch.channels_last)

    def train_dataloader(self) -> DataLoader:
        workers = self.recipe.workers
        if workers is None:
            workers = 4 if self.device.type == "cuda" else 0
        trainer = self.trainer
        batches = StepBatches(
            self.global_step, self.recipe.batch_size, trainer.global_rank, trainer.world_size
        )
        pinned = self.device.type == "cuda"
        return DataLoader(
            self.crops,
            batch_sampler=batches,
            num_workers=workers,
            pin_memory=pinned,
            worker_init_fn=_one_thread,
        )

    def on_train_batch_start(self, *_: Any) -> None:
        first = self.schedule.float_steps
        if self.global_step == first:
            round_kernels(self.averaged)
            self.network.load_state_dict(self.averaged.state_dict())
        # A run may also resume past the first step.
        if self.global_step >= first and not self.in_int8:
            self.network.freeze_for_fine_tuning()
            simulate_int8(self.network)
            self.in_int8 = True

    def training_step(self, batch: dict[str, Tensor], _: int) -> Tensor:
        rgb, aux = network_inputs(batch["rgb"], batch["aux"])
        alive = batch["alive"][:, :, None, None]
        stage = self.schedule.stage(self.global_step)
        if self.global_step >= self.recipe.balance_until * self.schedule.steps:
            # Weighted classes are learnt sooner, but are then predicted too readily.
            self.criterion.class_weights.fill_(1)

        @cache
        def features(backbone: str) -> Tensor:
            if "features" in batch:
                return batch["features"].permute(0, 3, 1, 2)
            return self._backbone(backbone).of_crops(rgb, aux)

        recipe, takes_features = self.recipe, self.network.takes_features
        frozen = (features(recipe.backbone), batch["alive"]) if takes_features else ()
        seen, labels = (rgb * alive[:, :1], aux * alive[:, 1:]), batch["labels"]
        terms, logits = self.network.losses(*seen, labels, self.criterion, stage, *frozen)
        if self.retention:
            terms["retention"] = self.retention(*seen, logits, labels, len(self.criterion.sets))
        if self.hint_loss:
            live = recipe.crop_features
            hints = live_hints(features(recipe.hint_teacher)) if live else batch["hints"]
            terms["hints"] = recipe.hint_weight * self.hint_loss(hints)
        if self.teacher or recipe.teacher == "self":
            terms["teacher"] = self._distillation(rgb, aux, batch["alive"], logits, features)
        loss = torch.stack([term.float() for term in terms.values()]).sum()
        self.log_dict({f"loss/{name}": term for name, term in terms.items()})
        self.log("loss", loss, prog_bar=True)
        return loss

    def _distillation(
        self,
        rgb: Tensor,
        aux: Tensor,
        alive: Tensor,
        logits: Tensor,
        features: Callable[[str], Tensor],
    ) -> Tensor:
        """Teachers see every sensor that a crop has."""
        teacher, has_aux = self.teacher or self.averaged, aux.flatten(1).any(1)
        taught: Tensor | slice = slice(None)
        if self.teacher is None:
            # A network's own average has nothing to add to a crop that already has both, unless
            # it is a teacher, whose lesson is more than its answer.
            taught = (has_aux & (~alive.all(1) | teacher.takes_features)).nonzero()[:, 0]
            if not len(taught):
                return logits.new_zeros((), dtype=torch.float32)
        inputs = [rgb, aux]
        if teacher.takes_features:
            inputs.append(features(teacher.spec.backbone))
            inputs.append(torch.stack([torch.ones_like(has_aux), has_aux], 1))
        with torch.no_grad():
            lesson = teacher.lesson(*(each[taught] for each in inputs))
        share = len(lesson) / len(logits)
        return self.recipe.teacher_weight * share * distillation(logits[taught], lesson)

    @torch.no_grad()
    def on_train_batch_end(self, *_: Any) -> None:
        step = self.global_step
        span = step - self.schedule.float_steps if self.in_int8 else self.recipe.average * step
        pull = 1 / max(1.0, span)
        means, latest = self._weights
        torch._foreach_lerp_(means, latest, pull)

    @cached_property
    def _weights(self) -> list[list[Tensor]]:
        """The average's and the network's, once they are on their device."""
        states = self.averaged.state_dict(), self.network.state_dict()
        return [[each for each in state.values() if each.is_floating_point()] for state in states]

    def configure_optimizers(self) -> Any:
        recipe = self.recipe
        groups: dict[tuple[bool, bool, float], list[Tensor]] = {}
        for name, parameter in self.named_parameters():
            if parameter.requires_grad:
                rate = self.retention.rate(name.removeprefix("network.")) if self.retention else 1
                # Decay would wear away whatever the frames do not renew.
                decays = parameter.ndim > 1 and not self.retention
                groups.setdefault(("encoder." in name, decays, rate), []).append(parameter)
        settings = [
            {
                "params": parameters,
                "lr": recipe.learning_rate * rate * (recipe.encoder_rate if in_encoder else 1),
                "weight_decay": recipe.weight_decay if decays else 0,
            }
            for (in_encoder, decays, rate), parameters in groups.items()
        ]
        optimizer = {
            "adamw": lambda: torch.optim.AdamW(settings, fused=True),
            "adam": lambda: torch.optim.Adam(settings, fused=True),
            "sgd": lambda: torch.optim.SGD(settings, momentum=0.9, fused=True),
        }[recipe.optimizer]()
        rates = torch.optim.lr_scheduler.LambdaLR(optimizer, self.schedule.rate)
        return [optimizer], [{"scheduler": rates, "interval": "step"}]
