"""The pasted crowds, and the loss that singles people out."""

import numpy as np
import pytest
import torch

from rgbt_seg_ros.datasets import Frame
from rgbt_seg_ros.demo.scene import CLASSES
from rgbt_seg_training.augment import Crop
from rgbt_seg_training.crowds import add_crowd, figures_in
from rgbt_seg_training.losses import Criterion, LossWeights

PERSON, ROAD, SKY = map(CLASSES.index, ("person", "road", "sky"))
BOTH = np.array([True, True])


def donor():
    labels = np.zeros((100, 100), np.uint8)
    labels[10:70, 18:22] = labels[25:50, 10:30] = PERSON
    labels[10:70, 50:70] = PERSON  # A box, which has no outline to learn.
    labels[80:90, 5:8] = PERSON
    return Frame(np.full((100, 100, 3), 200, np.uint8), 50 + 60 * labels, labels)


def empty_street():
    labels = np.full((256, 320), SKY, np.uint8)
    labels[128:] = ROAD
    rgb, aux = np.full((256, 320, 3), 60, np.uint8), np.full((256, 320), 90, np.uint8)
    rgb[:, :40] = aux[:, :40] = 0
    return Crop(rgb, aux, labels, np.ones((1, 16, 20), np.float32))


def test_only_upright_outlines_are_cut_out():
    assert [figure.cover.shape for figure in figures_in(donor(), PERSON)] == [(60, 20)]


def test_people_stand_on_the_ground_and_show_to_some_sensor():
    figures, warmer = list(figures_in(donor(), PERSON)), []
    for seed in range(30):
        add_crowd(crop := empty_street(), figures, CLASSES, BOTH, np.random.default_rng(seed))
        people = crop.labels == PERSON
        assert not (people[:, :40].any() or crop.aux[:, :40].any() or crop.rgb[:, :40].any())
        assert not crop.hints[0][people[8::16, 8::16]].any()
        if people.any():
            assert np.flatnonzero(people.any(1)).max() > 50
            warmer.append(crop.aux[people].mean() > 93)
    assert len(warmer) > 20
    assert np.mean(warmer) > 0.7


def test_with_rgb_alone_everyone_is_visible_in_it():
    figures, alive = list(figures_in(donor(), PERSON)), np.array([True, False])
    for seed in range(20):
        add_crowd(crop := empty_street(), figures, CLASSES, alive, np.random.default_rng(seed))
        assert (crop.rgb[crop.labels == PERSON] > 62).all()


@pytest.mark.parametrize(("label", "likelihood"), [(1, 0.5), (0, 0.5), (3, 0.5), (4, 1), (255, 1)])
def test_the_people_loss_counts_each_label_that_says_yes_or_no(label, likelihood):
    allowed = torch.cat([torch.eye(3), torch.tensor([[1.0, 0, 1], [1, 1, 0]])]).bool()
    criterion = Criterion(LossWeights(cross_entropy=0, people=2), torch.ones(3), allowed, person=1)
    logits = torch.tensor([0.2, 0.5, 0.3]).log().view(1, 3, 1, 1)
    loss = criterion(logits, torch.full((1, 4, 4), label).byte())
    assert loss.item() == pytest.approx(-2 * np.log(likelihood), abs=1e-5)


def test_the_people_loss_needs_no_sets():
    criterion = Criterion(LossWeights(cross_entropy=0, people=1), torch.ones(4), person=2)
    loss = criterion(torch.zeros(1, 4, 1, 1), torch.zeros(1, 4, 4).byte())
    assert loss.item() == pytest.approx(-np.log(0.75))


def test_a_missed_distant_person_costs_far_more_a_pixel_than_a_near_one():
    criterion = Criterion(LossWeights(cross_entropy=0, people=1), torch.ones(2), person=1)
    nobody = torch.tensor([9.0, 0]).view(1, 2, 1, 1).expand(1, 2, 40, 40)

    def cost_a_pixel(height, width):
        labels = torch.zeros(1, 160, 160, dtype=torch.uint8)
        labels[:, 20 : 20 + height, 40 : 40 + width] = 1
        return criterion(nobody, labels) / (height * width)

    assert cost_a_pixel(16, 8) > 4 * cost_a_pixel(120, 48)
