import numpy as np
import pytest
import torch
from torch.nn import functional

from rgbt_seg_ros import UserError
from rgbt_seg_training.losses import Criterion, LossWeights, class_cover
from rgbt_seg_training.recipe import load_recipe, shipped_recipes
from rgbt_seg_training.schedule import Schedule


@pytest.mark.parametrize("name", sorted(shipped_recipes()))
def test_a_saved_recipe_reads_back_the_same(name, tmp_path):
    recipe = load_recipe(name, ["learning_rate=1e-4", "augment.flip=0"])
    assert (recipe.learning_rate, recipe.augment.flip) == (1e-4, 0)
    (tmp_path / "saved.yaml").write_text(recipe.to_yaml())
    assert load_recipe(str(tmp_path / "saved.yaml")) == recipe


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("max_step=3", "Did you mean 'max_steps'"),
        ("augment.flp=0", "Did you mean 'augment.flip'"),
        ("batch_size=0", "batch_size: Input should be greater than 0"),
        ("batch_size", "KEY=VALUE"),
        ("backbone.x=1", "not a group"),
        ("stages={}", "stages"),
    ],
)
def test_a_wrong_override_is_named(override, message):
    with pytest.raises(UserError, match=message):
        load_recipe("street", [override])


def test_each_stage_gets_its_share_and_its_own_decay():
    recipe = load_recipe("street", ["max_steps=100", "stages={rgb: 1, all: 3}", "warmup=0"])
    schedule = Schedule(recipe, frames=10)
    assert [schedule.stage(step) for step in range(100)] == ["rgb"] * 25 + ["all"] * 75
    assert schedule.rate(0) == schedule.rate(25) == 1
    assert schedule.rate(24) < 0.1


def test_int8_steps_follow_a_schedule_that_they_leave_as_it_was():
    plain, tuned = (
        Schedule(load_recipe("street", ["max_steps=100", f"int8_tuning={share}"]), frames=10)
        for share in (0, 0.2)
    )
    assert (plain.steps, tuned.steps) == (100, 120)
    assert all(plain.rate(step) == tuned.rate(step) for step in range(101))
    assert 0 < tuned.rate(119) < tuned.rate(105) < 0.25


def test_cover_is_the_pooled_one_hot_without_ignored_pixels():
    labels = torch.from_numpy(np.random.default_rng(0).choice([0, 1, 2, 255], (2, 16, 24)))
    one_hot = torch.stack([labels == index for index in range(3)], 1).float()
    cover = class_cover(labels.byte(), torch.zeros(2, 3, 4, 6))
    assert torch.allclose(cover, functional.avg_pool2d(one_hot, 4))


def test_at_full_resolution_the_loss_is_weighted_cross_entropy():
    torch.manual_seed(0)
    logits, labels = torch.randn(2, 3, 8, 8), torch.randint(3, (2, 8, 8))
    labels[0, 0] = 255
    criterion = Criterion(LossWeights(class_balance=1), torch.tensor([90.0, 10.0, 0.0]))
    expected = functional.cross_entropy(logits, labels, criterion.class_weights, ignore_index=255)
    assert torch.allclose(criterion(logits, labels.byte()), expected)


def test_a_batch_with_nothing_labelled_costs_nothing():
    criterion = Criterion(LossWeights(dice=1), torch.ones(3))
    assert criterion(torch.ones(1, 3, 2, 2), torch.full((1, 8, 8), 255).byte()) == 0
