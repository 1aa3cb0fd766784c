"""One training step, as a Lightning module."""

from copy import deepcopy
from typing import Any

import torch
from lightning.pytorch import LightningModule
from torch import Tensor
from torch.utils.data import DataLoader

from .cpu_kernels import avoid_slow_kernels
from .data import Crops, StepBatches, network_inputs
from .hints import HintLoss, write_hints
from .int8 import round_kernels, simulate_int8
from .losses import Criterion, distillation
from .networks.base import Network
from .recipe import Recipe
from .schedule import Schedule


class Learner(LightningModule):
    def __init__(
        self,
        network: Network,
        teacher: Network | None,
        crops: Crops,
        recipe: Recipe,
        schedule: Schedule,
    ) -> None:
        super().__init__()
        self.network, self.teacher = network.train(), teacher
        self.crops, self.recipe, self.schedule = crops, recipe, schedule
        self.averaged = deepcopy(network).eval().requires_grad_(False)
        """A running mean of the weights: what is validated and saved."""
        self.criterion = Criterion(recipe.loss, torch.from_numpy(crops.class_pixels).float())
        self.hint_loss = HintLoss(network) if recipe.hint_teacher else None
        self.in_int8, self.prepare_data_per_node = False, False
        if teacher is not None:
            teacher.requires_grad_(False)
        avoid_slow_kernels(network)
        self.to(memory_format=torch.channels_last)

    def prepare_data(self) -> None:
        """Lightning calls this in the first process, while the others wait."""
        teacher, path = self.recipe.hint_teacher, self.crops.hints_path
        if teacher and path and not path.exists():
            device, precision = self.trainer.strategy.root_device, self.trainer.precision_plugin
            with precision.forward_context():
                write_hints(teacher, self.crops.samples, self.recipe.input_size, device, path)

    def train_dataloader(self) -> DataLoader:
        workers = self.recipe.workers
        if workers is None:
            workers = 4 if self.device.type == "cuda" else 0
        self.crops.cache_bytes //= max(1, workers)
        trainer = self.trainer
        batches = StepBatches(
            self.global_step, self.recipe.batch_size, trainer.global_rank, trainer.world_size
        )
        pinned = self.device.type == "cuda"
        return DataLoader(self.crops, batch_sampler=batches, num_workers=workers, pin_memory=pinned)

    def on_train_batch_start(self, *_: Any) -> None:
        first = self.schedule.float_steps
        if self.global_step == first:
            round_kernels(self.averaged)
            self.network.load_state_dict(self.averaged.state_dict())
        # A run may also resume past the first step.
        if self.global_step >= first and not self.in_int8:
            simulate_int8(self.network)
            self.in_int8 = True

    def training_step(self, batch: dict[str, Tensor], _: int) -> Tensor:
        rgb, aux = network_inputs(batch["rgb"], batch["aux"])
        alive = batch["alive"][:, :, None, None]
        stage = self.schedule.stage(self.global_step)
        if self.global_step >= self.recipe.balance_until * self.schedule.steps:
            # Weighted classes are learnt sooner, but are then predicted too readily.
            self.criterion.class_weights.fill_(1)
        terms, logits = self.network.losses(
            rgb * alive[:, :1], aux * alive[:, 1:], batch["labels"], self.criterion, stage
        )
        if self.hint_loss:
            terms["hints"] = self.recipe.hint_weight * self.hint_loss(batch["hints"])
        if self.recipe.teacher:
            # Teachers see both sensors. The network's own average has nothing to add to a crop
            # that already has both.
            taught = ~alive.flatten(1).all(1) | (self.teacher is not None)
            terms["teacher"] = logits.new_zeros((), dtype=torch.float32)
            if taught.any():
                with torch.no_grad():
                    lesson = (self.teacher or self.averaged)(rgb[taught], aux[taught])
                weight = self.recipe.teacher_weight * taught.float().mean()
                terms["teacher"] = weight * distillation(logits[taught], lesson)
        loss = torch.stack([term.float() for term in terms.values()]).sum()
        self.log_dict({f"loss/{name}": term for name, term in terms.items()})
        self.log("loss", loss, prog_bar=True)
        return loss

    @torch.no_grad()
    def on_train_batch_end(self, *_: Any) -> None:
        step = self.global_step
        span = step - self.schedule.float_steps if self.in_int8 else self.recipe.average * step
        pull = 1 / max(1.0, span)
        means, latest = self.averaged.state_dict(), self.network.state_dict()
        for name, mean in means.items():
            if mean.is_floating_point():
                mean.lerp_(latest[name], pull)

    def configure_optimizers(self) -> Any:
        recipe = self.recipe
        groups: dict[tuple[bool, bool], list[Tensor]] = {}
        for name, parameter in self.named_parameters():
            if parameter.requires_grad:
                groups.setdefault(("encoder." in name, parameter.ndim > 1), []).append(parameter)
        settings = [
            {
                "params": parameters,
                "lr": recipe.learning_rate * (recipe.encoder_rate if in_encoder else 1),
                "weight_decay": recipe.weight_decay if decays else 0,
            }
            for (in_encoder, decays), parameters in groups.items()
        ]
        optimizer = {
            "adamw": lambda: torch.optim.AdamW(settings, fused=True),
            "adam": lambda: torch.optim.Adam(settings, fused=True),
            "sgd": lambda: torch.optim.SGD(settings, momentum=0.9, fused=True),
        }[recipe.optimizer]()
        rates = torch.optim.lr_scheduler.LambdaLR(optimizer, self.schedule.rate)
        return [optimizer], [{"scheduler": rates, "interval": "step"}]
