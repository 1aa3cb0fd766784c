"""Which stage a step belongs to, and its learning rate."""

from dataclasses import dataclass
from math import ceil

from .recipe import Recipe

_INT8_RATE, _INT8_WARMUP = 0.25, 0.1


@dataclass
class Schedule:
    """Each stage warms up and then decays to zero by itself, as do the int8 steps after them."""

    recipe: Recipe
    frames: int
    shortened_to: int | None = None
    """The float steps that `patience` or `max_minutes` leave. The int8 steps still follow them."""

    @property
    def steps(self) -> int:
        return self.float_steps + round(self.recipe.int8_tuning * self.float_steps)

    @property
    def float_steps(self) -> int:
        return self.shortened_to or self.planned_steps

    @property
    def planned_steps(self) -> int:
        recipe = self.recipe
        return recipe.max_steps or ceil(recipe.epochs * self.frames / recipe.batch_size)

    def stage(self, step: int) -> str:
        return self._place(step)[0]

    def in_last_stage(self, step: int) -> bool:
        return self.stage(step) == list(self.recipe.stages)[-1]

    def rate(self, step: int) -> float:
        """As a share of the recipe's learning rate."""
        if step >= self.float_steps:
            tuned = (step - self.float_steps) / max(1, self.steps - self.float_steps)
            return _INT8_RATE * min(tuned / _INT8_WARMUP, 1 - tuned)
        _, done, length = self._place(step)
        warming = min(1.0, (done + 1) / max(1.0, self.recipe.warmup * length))
        return warming * max(0.0, 1 - done / length) ** self.recipe.decay_power

    def _place(self, step: int) -> tuple[str, int, int]:
        """The stage, the steps done in it, and its length. The last takes what rounding leaves."""
        *earlier, last = self.recipe.stages
        start, total = 0, sum(self.recipe.stages.values())
        for name in earlier:
            length = int(self.float_steps * self.recipe.stages[name] / total)
            if step < start + length:
                return name, step - start, length
            start += length
        return last, step - start, self.float_steps - start
