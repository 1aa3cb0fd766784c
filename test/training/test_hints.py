import numpy as np
import pytest
import torch
from numpy.random import default_rng

from rgbt_seg_ros import UserError
from rgbt_seg_ros.datasets import Frame
from rgbt_seg_training import augment
from rgbt_seg_training.checkpoint import load_checkpoint
from rgbt_seg_training.features import FeatureCache
from rgbt_seg_training.hints import CHANNELS, HintLoss
from rgbt_seg_training.recipe import Augmentation, load_recipe
from rgbt_seg_training.trainer import train_run
from support.networks import SMALL as NETWORKS
from support.networks import batch, from_recipe
from support.training import SMALL


def ramp_crop(seed):
    """Of a frame whose red and green, and whose two hints, are each place's coordinates."""
    x, y = np.meshgrid(np.arange(256), np.arange(192))
    rgb = np.dstack([x, y, x]).astype(np.uint8)
    hints = rgb[..., :2].reshape(12, 16, 16, 16, 2).mean((1, 3))
    frame = Frame(rgb, rgb[..., 0].copy(), np.ones((192, 256), np.uint8))
    how = Augmentation(roll_degrees=10)
    return augment.crop(frame, hints, (96, 64), None, how, default_rng(seed))


@pytest.mark.parametrize("seed", range(12))
def test_hints_move_with_the_pixels(seed):
    crop = ramp_crop(seed)
    shown = crop.rgb[..., :2].reshape(4, 16, 6, 16, 2).mean((1, 3))
    inside = ((shown > 16) & (shown < (240, 176))).all(2)
    inside &= (crop.labels == 1).reshape(4, 16, 6, 16).all((1, 3))
    assert inside.any()
    np.testing.assert_allclose(crop.hints.transpose(1, 2, 0)[inside], shown[inside], atol=0.6)


def test_pasted_pixels_bring_their_share_of_hints():
    donor, onto = ramp_crop(0), ramp_crop(1)
    donor.labels[:], onto.labels[:], onto.aux[:] = 0, 0, 1
    donor.labels[:16, :24] = 2
    expected = onto.hints.copy()
    expected[:, 0, 0] = donor.hints[:, 0, 0]
    expected[:, 0, 1] = (donor.hints[:, 0, 1] + onto.hints[:, 0, 1]) / 2
    augment.paste(donor, donor.labels == 2, onto)
    np.testing.assert_allclose(onto.hints, expected, atol=1e-3)


def test_hints_teach_the_network_and_stay_out_of_its_checkpoint(
    teacher_double, generated_dataset, tmp_path
):
    words = [*SMALL, "max_steps=3", "crop_size=[90,70]", "augment.generated_scenes=0.3"]
    for weight in "02":
        recipe = load_recipe(
            "street", [*words, f"hint_teacher={teacher_double}", f"hint_weight={weight}"]
        )
        train_run(recipe, [generated_dataset], tmp_path / weight)
    untaught, taught = (torch.load(tmp_path / run / "resume.ckpt")["state_dict"] for run in "02")
    for name in ("network.refine.2.0.weight", "hint_loss.head.1.weight"):
        assert not torch.allclose(untaught[name], taught[name])
    hints = np.load(tmp_path / "2" / "hints.npy")
    assert hints.shape[1:] == (7, 10, 128) and hints[:6].any() and not hints[6:].any()
    bare = from_recipe("street").state_dict()
    assert load_checkpoint(tmp_path / "2").network.state_dict().keys() == bare.keys()


@pytest.mark.parametrize(
    ("name", "message"),
    [("vit_small_patch14_dino2", "vit_small_patch14_dinov2"), ("resnet18", "not a vision trans")],
)
def test_a_wrong_teacher_is_named(name, message, teacher_double, tmp_path):
    with pytest.raises(UserError, match=message):
        FeatureCache(name).path(np.zeros((64, 64), np.uint8), (4, 4))


@pytest.mark.parametrize("name", ["cainet", "cfanet"])
def test_the_papers_networks_take_hints(name):
    network = from_recipe(*NETWORKS[name])
    loss = HintLoss(network, CHANNELS)
    network(*batch(64, 96)[:2])
    assert 0 < loss(torch.randn(2, 128, 4, 6)) < 2
