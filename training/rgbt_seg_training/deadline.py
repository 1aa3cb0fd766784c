"""Shortens a run's schedule so that it ends in time, with its learning rate decayed."""

import time
from collections import deque
from typing import Any

from lightning.pytorch import Callback, Trainer

from .schedule import Schedule

_EVERY_STEPS = 20
_INT8_STEP_COST = 3
"""In float steps."""


class Deadline(Callback):
    def __init__(self, schedule: Schedule, end_s: float) -> None:
        """`end_s` is on `time.monotonic`'s clock."""
        self._schedule, self._end_s = schedule, end_s
        self._times_s: deque[float] = deque(maxlen=15)

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        step, schedule = trainer.global_step, self._schedule
        if step % _EVERY_STEPS or step >= schedule.float_steps:
            return
        self._times_s.append(now_s := time.monotonic())
        if timed := _EVERY_STEPS * (len(self._times_s) - 1):
            affordable = step + (self._end_s - now_s) * timed / (now_s - self._times_s[0])
            steps = int(affordable / (1 + _INT8_STEP_COST * schedule.recipe.int8_tuning))
            steps = min(max(steps, step + 1), schedule.planned_steps)
            schedule.shortened_to = trainer.strategy.broadcast(steps)
