"""The progress bar."""

import sys
from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import ProgressBar
from tqdm import tqdm


class StepBar(ProgressBar):
    """A run is one endless epoch, so the bar counts steps to show the time left."""

    _hidden = False

    def disable(self) -> None:
        self._hidden = True

    def on_train_start(self, trainer: Trainer, _: Any) -> None:
        self._bar = tqdm(
            desc="Training",
            total=trainer.max_steps,
            initial=trainer.global_step,
            unit="step",
            mininterval=0.2 if sys.stderr.isatty() else 10,
            disable=self._hidden,
        )

    def on_train_batch_end(self, trainer: Trainer, learner: Any, *_: Any) -> None:
        self._bar.total = learner.schedule.steps
        self._bar.set_postfix(trainer.progress_bar_metrics, refresh=False)
        self._bar.update()

    def on_train_end(self, *_: Any) -> None:
        self._bar.close()
