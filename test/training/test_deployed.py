"""What export changes in a network for speed, without changing its answer."""

import pytest
import torch
from torch.nn import functional

from rgbt_seg_ros.demo.scene import street_scene
from rgbt_seg_training.export import Deployed, doubled_labels
from rgbt_seg_training.networks import build_network
from rgbt_seg_training.networks.base import NetworkSpec, network_inputs
from rgbt_seg_training.networks.thinning import silence_filters


def network_and_pixels(backbone):
    torch.manual_seed(0)
    network = build_network(NetworkSpec("realtime", backbone, "thermal", tuple("abc"), {}))
    frame = street_scene(size=(96, 64))
    return network.eval(), (torch.tensor(frame.rgb[None]), torch.tensor(frame.aux[None]))


def test_doubled_labels_place_straight_edges_as_a_bilinear_resize_does():
    down, across, level = torch.randn((3, 17, 1, 1), generator=torch.Generator().manual_seed(0))
    logits = down * torch.arange(-6, 6)[:, None] + across * torch.arange(-8, 8) + 5 * level
    enlarged = functional.interpolate(logits[None], scale_factor=2, mode="bilinear")[0]
    assert torch.equal(doubled_labels(logits).long()[:, 1:-1], enlarged.argmax(0)[:, 1:-1])


@pytest.mark.parametrize("side", [0, -1])
def test_a_class_at_one_side_does_not_reach_the_other(side):
    logits = torch.zeros(2, 4, 6)
    logits[0], logits[1, :, side] = 1, 100
    labels = doubled_labels(logits)
    assert (labels[:, side].min(), labels[:, -1 - side].max()) == (1, 0)


@torch.no_grad()
def test_redundant_filters_are_silenced_at_no_cost_and_removed_for_export():
    network, pixels = network_and_pixels("mobilenetv4_conv_small")
    first, inputs = network.aux_encoder[0][0], network_inputs(*pixels)
    first.weight[16:] = 2 * first.weight[:16]
    before = network.stems()[1](inputs[1])
    silence_filters(network.stems()[1], 16, inputs[1])
    assert torch.allclose(network.stems()[1](inputs[1]), before, atol=1e-3)
    deployed = Deployed(network).network
    assert (len(deployed.aux_encoder[0][0].weight), len(first.weight)) == (16, 32)
    assert torch.allclose(deployed(*inputs), network(*inputs), atol=1e-4)


@pytest.mark.parametrize("backbone", ["mobilenetv3_large_100", "resnet18"])
def test_a_stem_that_needs_all_its_channels_keeps_them(backbone):
    network, pixels = network_and_pixels(backbone)
    before = network(*(inputs := network_inputs(*pixels)))
    silence_filters(network.stems()[1], 8, inputs[1])
    assert torch.equal(Deployed(network).network(*inputs), before)
