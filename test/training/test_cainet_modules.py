"""CAINet's modules, targets and losses against slow transcriptions of their definitions."""

from math import log

import cv2
import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from rgbt_seg_training.networks.aspp import ASPP
from rgbt_seg_training.networks.cainet import losses, targets
from rgbt_seg_training.networks.cainet.arlm import ARLM
from rgbt_seg_training.networks.cainet.cacr import CACR, ReleasedCACR
from rgbt_seg_training.networks.cainet.da import DA, ReleasedDA
from rgbt_seg_training.networks.cainet.encoder import DilatedDepthwise, Encoder
from rgbt_seg_training.networks.cainet.gcm import GCM, ReleasedGCM
from support.networks import features, pixels, project, scrambled, slide, slide_each


def outer_sum(rows, columns):
    return sum(torch.outer(a, b) for a, b in zip(rows.T, columns.T, strict=True))


def conv_bn(block, planes, dilation=1):
    return block[1](slide(block[0].weight, planes, dilation)[None])[0]


def channel_attention(da, planes):
    wide = project(da.widen, planes.flatten(1))
    peaks = wide.max(1, keepdim=True).values
    return wide * project(da.excite, project(da.squeeze, peaks).relu()).sigmoid()


def test_cacr_is_equations_1_to_4_at_the_papers_size():
    cacr, rgb, aux = scrambled(CACR(8)), features(4, 30, 40), features(4, 30, 40)
    x = torch.cat([pixels(rgb), pixels(aux)])
    t1, t2 = project(cacr.t1, x), project(cacr.t2, x)
    similarity = outer_sum(t1, t2) / (8 * 4)
    reasoned = project(cacr.fc2, (project(cacr.fc1, similarity) + similarity).relu().T).relu()
    assert_close(pixels(cacr(rgb, aux)), x + project(cacr.restore, reasoned @ t1))


def test_released_cacr_reads_its_result_without_a_transpose():
    cacr, rgb, aux = scrambled(ReleasedCACR(16)), features(8), features(8)
    x = torch.cat([pixels(rgb), pixels(aux)])
    t1, t2 = project(cacr.t1, x), project(cacr.t2, x)
    assert (len(t1), len(t2)) == (4, 8)
    similarity = outer_sum(t1, t2) / 12
    reasoned = project(cacr.fc2, (project(cacr.fc1, similarity).relu() + similarity).T).relu()
    pixel_by_pixel = torch.cat([reasoned @ pixel for pixel in t1.T])
    assert_close(pixels(cacr(rgb, aux)), x + project(cacr.restore, pixel_by_pixel.view(8, 12)))


def test_gcm_is_equations_5_to_7():
    gcm, levels = scrambled(GCM(6, 5)), [features(2) for _ in range(3)]
    x = torch.cat([pixels(level) for level in levels])
    delta, gamma = (conv_bn(p, torch.cat(levels, 1)[0]).flatten(1) for p in (gcm.delta, gcm.gamma))
    a = (outer_sum(delta, gamma) / 12).exp()
    relations = project(gcm.conv1, a / a.sum(0)) + a / a.sum()
    expected = project(gcm.origin, x).T @ project(gcm.conv2, relations)
    assert_close(pixels(gcm(*levels)), expected.T)


def test_a_new_gcm_keeps_channels_apart_when_one_is_loud():
    torch.manual_seed(0)
    image = torch.randn(2, 64, 12, 16)
    image[:, 0] += 100
    assert torch.linalg.matrix_rank(pixels(GCM(64, 16)(image)), rtol=1e-4) == 16


def test_released_gcm_has_a_row_softmax_and_a_residual():
    gcm, image = scrambled(ReleasedGCM(6, 5)), features(6)
    x = pixels(image)
    a = outer_sum(project(gcm.delta, x), project(gcm.gamma, x)).exp()
    rows = a / a.sum(1, keepdim=True)
    mixing = project(gcm.conv2, (rows + project(gcm.conv1, rows)).T).relu()
    assert_close(pixels(gcm(image)), project(gcm.origin, x) + mixing @ project(gcm.origin, x))


@pytest.mark.parametrize("kind", [CACR, ReleasedCACR, GCM, ReleasedGCM])
def test_sums_over_pixels_fit_fp16(kind):
    module = scrambled(kind(8, 4) if issubclass(kind, ReleasedGCM) else kind(8))
    halves = [2 + features(4, 120, 160) for _ in range(2)]
    expected = module(*halves)
    result = module.half()(*(half.half() for half in halves))
    assert (result - expected).norm() < 0.02 * expected.norm()


@pytest.mark.parametrize("kind", [CACR, GCM])
def test_a_larger_view_of_the_same_texture_changes_nothing(kind):
    module = scrambled(kind(8, 4) if kind is GCM else kind(8))
    crops = features(4), features(4)
    tiled = module(*(crop.repeat(1, 1, 2, 2) for crop in crops))
    assert_close(tiled, module(*crops).repeat(1, 1, 2, 2))


def test_da_is_equation_8():
    da, rgb, aux = scrambled(DA(3, 32)), features(3), features(3)
    depthwise = slide_each(da.combine[0].weight, torch.cat([rgb[0], aux[0]]))
    combined = conv_bn(da.combine[1], depthwise).relu()
    salience = slide(da.spatial.weight, aux.max(1).values)
    expected = channel_attention(da, combined * (combined + salience).sigmoid() + aux[0])
    assert_close(pixels(da(rgb, aux)), expected)


def test_released_da_adds_a_one_channel_map():
    da, rgb, aux = scrambled(ReleasedDA(3, 32)), features(3), features(3)
    salience = slide(da.spatial.weight, aux.max(1).values)
    expected = channel_attention(da, rgb[0] * (rgb[0] + salience).sigmoid() + salience)
    assert_close(pixels(da(rgb, aux)), expected)


@pytest.mark.parametrize("corners", [False, True])
def test_arlm_gives_a_product_and_a_sum(corners):
    arlm = scrambled(ARLM(8, 3, 2, corners))
    skip, *coarse = features(8, 6, 6), features(3, 3, 3), features(2, 3, 3)
    product, total = (
        functional.interpolate(x, scale_factor=2, mode="bilinear", align_corners=corners)[0]
        for x in coarse
    )
    joined = torch.cat([skip[0], product, total])
    branches = [conv_bn(arlm.branches[i], joined, 2**i).clamp(0, 6) for i in range(3)]
    merged = conv_bn(arlm.merge, torch.cat(branches)).clamp(0, 6)
    h = conv_bn(arlm.guide, total).clamp(0, 6)
    assert (merged * h).any()
    assert_close(arlm(skip, *coarse), ((merged * h)[None], (merged * h + h)[None]))


def test_aspp_joins_four_scales_and_the_image_mean():
    aspp, image = scrambled(ASPP(2, 16)), features(2, 2, 20)
    rates = zip(aspp.branches, (1, 6, 12, 18), strict=True)
    scales = [conv_bn(branch, image[0], rate).relu() for branch, rate in rates]
    overall = project(aspp.image[1], pixels(image).mean(1, keepdim=True)).relu()
    joined = torch.cat([*scales, overall[:, :, None].expand(4, 2, 20)])
    assert_close(aspp(image)[0], conv_bn(aspp.merge, joined).relu())


def test_encoder_has_the_papers_shapes():
    encoder = Encoder("mobilenetv2_100", False, (0.5,) * 3, (0.2,) * 3)
    shapes = [tuple(level.shape[1:]) for level in encoder(torch.rand(1, 1, 32, 64))]
    assert shapes == [(24, 8, 16), (32, 4, 8), (64, 2, 4), (96, 2, 4), (160, 2, 4)]
    assert [stage[-1].conv_dw.dilation[0] for stage in encoder.stages] == [1, 1, 1, 2, 4]


@pytest.mark.parametrize("size", [(8, 12), (7, 12)])
def test_dilated_depthwise_trains_as_it_infers(size):
    layer = scrambled(DilatedDepthwise(torch.nn.Conv2d(3, 3, 3, groups=3), 4))
    images = torch.cat([features(3, *size), features(3, *size)])
    expected = functional.conv2d(images, layer.weight, padding=4, dilation=4, groups=3)
    assert_close(layer.train()(images), expected)


@pytest.fixture
def labels():
    """Two touching objects, a speck, and an ignored strip."""
    image = np.zeros((48, 64), np.uint8)
    image[12:36, 8:20], image[12:36, 20:32], image[2, 50], image[:, 60:] = 1, 2, 2, 255
    return torch.from_numpy(image)[None]


def test_binary_and_attention_targets(labels):
    assert targets.binary_map(labels)[0, 20, [2, 10, 25, 62]].tolist() == [0, 1, 1, 255]
    attention = targets.attention_map(labels)[0]
    assert attention[24, 20] > 0.99 and 0.1 < attention[24, 36] < 0.9
    assert attention[2, 50] < 0.01 and attention[24, 62] == 0


def test_boundary_targets(labels):
    objects = targets.object_boundary(labels)[0, 24].numpy()
    classes = targets.class_boundary(labels)[0, 24].numpy()
    assert np.flatnonzero(objects == 1) == pytest.approx([7.5, 31.5], abs=0.5)
    assert np.flatnonzero(classes == 1) == pytest.approx([7.5, 19.5, 31.5], abs=0.5)
    assert (objects[59:] == 255).all() and (classes[59:] == 255).all()


@pytest.mark.parametrize("seed", range(4))
def test_targets_are_what_opencv_makes_of_any_shapes(seed):
    noise = np.random.default_rng(seed).random((5 + 9 * seed, 7 + 9 * seed), np.float32)
    objects = (cv2.resize(noise, (64, 48), interpolation=cv2.INTER_CUBIC) > 0.45).astype(np.uint8)
    labels = torch.from_numpy(3 * objects)[None]
    edges = cv2.Canny(255 * objects, 100, 200) > 0
    np.testing.assert_array_equal(targets.object_boundary(labels)[0], edges)
    widened = cv2.dilate(cv2.erode(objects, np.ones((3, 3))), np.ones((9, 9))).astype(np.float32)
    blurred = cv2.GaussianBlur(widened, (0, 0), 4, borderType=cv2.BORDER_REPLICATE)
    np.testing.assert_allclose(targets.attention_map(labels)[0], blurred, atol=1e-5)


def cells(values):
    """Labels whose 4x4 cells have these values."""
    return values.repeat_interleave(4, 1).repeat_interleave(4, 2).byte()


def test_attention_loss_is_equation_9_on_labelled_cells():
    torch.manual_seed(0)
    logits, target, labels = torch.randn(1, 1, 4, 5), torch.rand(1, 4, 5), torch.zeros(1, 4, 5)
    labels[:, :, 4] = 255
    a, q = logits.sigmoid()[0, 0, :, :4].numpy().ravel(), target[0, :, :4].numpy().ravel()
    expected = np.mean((a - q) ** 2) - np.corrcoef(a, q)[0, 1]
    assert losses.attention_loss(logits, target, labels).item() == pytest.approx(expected, abs=1e-4)


def test_lovasz_is_the_extension_of_the_jaccard_loss():
    torch.manual_seed(0)
    logits, ids = torch.randn(2, 4, 3, 3), torch.randint(3, (2, 3, 3))
    ids[0, 0] = 255
    known = [tuple(at) for at in (ids != 255).nonzero().tolist()]
    expected = 0.0
    for c in range(3):
        truth = {at for at in known if ids[at] == c}
        errors = {at: abs((at in truth) - logits.softmax(1)[:, c][at].item()) for at in known}
        wrong, before = set(), 0.0
        for at in sorted(known, key=errors.get, reverse=True):
            wrong.add(at)
            jaccard_loss = len(wrong) / len(truth | wrong)
            expected += errors[at] * (jaccard_loss - before) / 3
            before = jaccard_loss
    assert losses.lovasz_softmax(logits, cells(ids)).item() == pytest.approx(expected, abs=1e-5)


def test_binary_loss_is_equation_12():
    torch.manual_seed(0)
    logits, target = torch.randn(1, 2, 1, 5), torch.tensor([[[0, 0, 0, 1, 255]]])
    p = (logits[0, 1, 0] - logits[0, 0, 0]).sigmoid()
    w0, w1 = 1 / log(1.02 + 0.75), 1 / log(1.02 + 0.25)
    expected = -(w0 * (1 - p[:3]).log().sum() + w1 * p[3].log()) / (3 * w0 + w1)
    assert_close(losses.binary_loss(logits, cells(target)), expected)


def test_decoder_loss_is_plain_cross_entropy():
    torch.manual_seed(0)
    logits, ids = torch.randn(2, 3, 2, 2), torch.randint(3, (2, 2, 2))
    assert_close(losses.decoder_loss(logits, cells(ids)), functional.cross_entropy(logits, ids))
