"""CFANet's modules against slow transcriptions of their definitions, and its ablations."""

from itertools import product

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from rgbt_seg_training.networks.cfanet.afcfm import AFCFM, MAX_KEYS_A_SIDE, Alignment
from rgbt_seg_training.networks.cfanet.bfem import BFEM
from rgbt_seg_training.networks.cfanet.criss_cross import CrissCrossAttention
from rgbt_seg_training.networks.cfanet.dfem import DFEM
from rgbt_seg_training.networks.cfanet.frh import FRH
from rgbt_seg_training.networks.cfanet.scm import SCM
from support.networks import (
    batch,
    features,
    from_recipe,
    module_names,
    pixels,
    project,
    scrambled,
    slide,
    slide_each,
)

SMALL = ("backbone=test_resnet", "options.widths=[8,8,16,16]")


def criss_cross(attention, planes):
    layers = attention.query, attention.key, attention.value
    q, k, v = (project(layer, planes.flatten(1)).unflatten(1, planes.shape[1:]) for layer in layers)
    places = list(product(*map(range, planes.shape[1:])))
    result = planes.clone()
    for y, x in places:
        cross = [(i, j) for i, j in places if i == y or j == x]
        energies = torch.stack([q[:, y, x] @ k[:, i, j] for i, j in cross]) / len(q) ** 0.5
        for weight, (i, j) in zip(energies.softmax(0), cross, strict=True):
            result[:, y, x] += attention.gain * weight * v[:, i, j]
    return result


def halved(planes):
    return slide_each(planes.new_ones(len(planes), 1, 3, 3) / 9, planes)[:, ::2, ::2]


def along_channels(kernel, vector):
    return slide(kernel[None, None, None], vector[None, None])[0, 0, :, None, None]


def test_criss_cross_attends_to_a_row_and_a_column():
    attention, image = scrambled(CrissCrossAttention(16)), features(16)
    assert_close(attention(image)[0], criss_cross(attention, image[0]))


def test_bfem_is_three_dense_steps_and_two_attentions():
    bfem, image = scrambled(BFEM(3, 8, 5)), features(3, 5, 6)
    earlier = [bfem.narrow(image)[0]]
    for step, rate, length in zip(bfem.steps, (1, 2, 3), (3, 4, 5), strict=True):
        assert step.tall.kernel_size == step.wide.kernel_size[::-1] == (length, 1)
        x = sum(earlier)
        asymmetric = slide(step.wide.weight, slide(step.tall.weight, x))
        both = slide(step.dilated.weight, x, rate) + asymmetric
        earlier.append(step.norm(both[None])[0].relu())
    context = criss_cross(bfem.attention, criss_cross(bfem.attention, halved(sum(earlier))))
    assert_close(bfem(image), bfem.hand_over(context[None]))


def test_dfem_sums_four_gated_copies():
    dfem, image = scrambled(DFEM(6, 5)), features(6)
    x, gated = image[0], []
    for index, pool in enumerate((torch.amax, torch.mean)):
        spatial = slide(dfem.spatial.weight[index, None], pool(x, 0)[None])
        channel = along_channels(dfem.channel.weight[index, 0], pool(x, (1, 2)))
        gated.append(x * (spatial + dfem.spatial.bias[index]).sigmoid())
        gated.append(x * (channel + dfem.channel.bias[index]).sigmoid())
    assert_close(dfem(image), dfem.hand_over(halved(sum(gated))[None]))


def test_afcfm_aligns_weighs_and_sums():
    afcfm, rgb, aux = scrambled(AFCFM(8, heads=2, pool=2)), features(8, 4, 6), features(8, 4, 6)

    def align(layer, own, other):
        pooled = other[0].view(8, 2, 2, 3, 2).mean((2, 4)).flatten(1)
        q = project(layer.query, pixels(own))
        k, v = project(layer.key, pooled), project(layer.value, pooled)
        heads = [v[h] @ (k[h].T @ q[h] / 4**0.5).softmax(0) for h in (slice(4), slice(4, 8))]
        return own[0] + project(layer.out, torch.cat(heads)).view(8, 4, 6)

    def weigh(layer, x):
        for_max, for_mean = layer.channel.weight[0]
        channel = along_channels(for_max, x.amax((1, 2))) + along_channels(for_mean, x.mean((1, 2)))
        x = x * channel.sigmoid()
        return x * slide(layer.spatial.weight, torch.stack([x.amax(0), x.mean(0)])).sigmoid()

    expected = weigh(afcfm.weigh_rgb, align(afcfm.align_rgb, rgb, aux))
    expected += weigh(afcfm.weigh_aux, align(afcfm.align_aux, aux, rgb))
    assert_close(afcfm(rgb, aux)[0], expected)


def test_afcfm_keys_do_not_grow_with_the_image():
    alignment, image, seen = scrambled(Alignment(2, 1, pool=1)), features(2, 60, 100), []
    alignment.key.register_forward_hook(lambda _, __, keys: seen.extend(keys.shape[2:]))
    alignment(image, image)
    assert max(seen) <= MAX_KEYS_A_SIDE


@pytest.mark.parametrize("gated", [True, False])
def test_scm_shuffles_and_gates_the_skip(gated):
    scm, decoded, skip = scrambled(SCM(2, gated)), features(8, 2, 3), features(2, 4, 6)
    shuffled = torch.empty_like(skip)
    for c, y, x in product(range(2), range(4), range(6)):
        shuffled[0, c, y, x] = decoded[0, 4 * c + 2 * (y % 2) + x % 2, y // 2, x // 2]
    both = torch.cat([pixels(shuffled), pixels(skip)])
    gate = project(scm.gate, both).sigmoid() if gated else 1
    assert_close(pixels(scm(decoded, skip)), pixels(shuffled) + gate * pixels(skip))


def test_frh_sums_two_gated_paths_and_a_residual():
    frh, first, last = scrambled(FRH(8)), features(8), features(8)
    joined = frh.join(torch.cat([first, last], 1))
    x = pixels(joined)
    spatial = project(frh.spatial[1], slide_each(frh.spatial[0].weight, joined[0]).flatten(1))
    quarter = project(frh.channel[1], x.mean(1, keepdim=True)).relu()
    assert len(quarter) == 2
    expected = x * spatial.sigmoid() + x * project(frh.channel[3], quarter).sigmoid() + x
    assert_close(pixels(frh(first, last)), expected)


@pytest.mark.parametrize("interaction", [True, False])
def test_only_the_interaction_takes_depth_into_the_rgb_branch(interaction):
    network = from_recipe("cfanet-nyuv2", *SMALL, f"options.interaction={interaction}")
    rgb, aux, _ = batch()
    seen = []
    scrambled(network.aux_modules).float()
    network.rgb_encoder[3].register_forward_hook(lambda _, __, output: seen.append(output))
    network.eval()(rgb, aux), network(rgb, 255 - aux)
    assert torch.equal(*seen) != interaction


@pytest.mark.parametrize(
    ("overrides", "modules"),
    [
        ("", "BFEM DFEM AFCFM FRH"),
        ("rgb_module=none depth_module=none", "AFCFM FRH"),
        ("depth_module=bfem", "BFEM AFCFM FRH"),
        ("rgb_module=aspp", "ASPP DFEM AFCFM FRH"),
        ("depth_module=aspp", "BFEM ASPP AFCFM FRH"),
        ("afcfm=false", "BFEM DFEM FRH"),
        ("scm=false", "BFEM DFEM AFCFM FRH"),
        ("frh=false", "BFEM DFEM AFCFM"),
    ],
)
def test_section_4_5_is_overrides(overrides, modules):
    network = from_recipe("cfanet-nyuv2", *SMALL, *(f"options.{o}" for o in overrides.split()))
    assert module_names(network) & {"BFEM", "DFEM", "ASPP", "AFCFM", "FRH"} == {*modules.split()}
    assert (network.scm[0].gate is None) == ("scm" in overrides)
    rgb, aux, labels = batch()
    functional.cross_entropy(network(rgb, aux), labels[:, ::4, ::4].long()).backward()
    assert all(parameter.grad is not None for parameter in network.parameters())


@pytest.mark.parametrize("backbone", ["resnet18", "resnet34", "resnet50", "resnet101", "vgg16"])
def test_table_4s_backbones_fit_at_an_odd_size(backbone):
    with torch.device("meta"):
        network = from_recipe("cfanet-nyuv2", f"backbone={backbone}").eval()
        assert network(torch.empty(1, 3, 60, 92), torch.empty(1, 1, 60, 92)).shape == (1, 3, 15, 23)
