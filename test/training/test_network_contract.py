"""What the trainer and the exporter rely on, for every registered network."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from rgbt_seg_ros.backends.onnxruntime import OnnxRuntimeBackend
from rgbt_seg_training.export import Deployed, trace
from rgbt_seg_training.losses import Criterion, LossWeights
from rgbt_seg_training.networks import NETWORKS
from rgbt_seg_training.recipe import load_recipe, shipped_recipes
from support.networks import SMALL, batch, from_recipe

CRITERION = Criterion(LossWeights(), torch.ones(3))


@pytest.fixture(scope="module", params=sorted({*NETWORKS, *SMALL} - {"teacher"}))
def trained(request):
    """A network after a few steps on one batch, and its losses at each."""
    network, history = from_recipe(*SMALL[request.param]), []
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    optimizer = torch.optim.Adam(network.parameters(), 1e-3)
    for _ in range(5):
        optimizer.step()
        optimizer.zero_grad()
        loss = sum(network.losses(*batch(64, 96), CRITERION, network.stages[-1])[0].values())
        loss.backward()
        history.append(loss.item())
    return network.eval(), history


def test_the_loss_falls_and_reaches_every_weight(trained):
    network, history = trained
    assert history[-1] < history[0]
    assert not [name for name, p in network.named_parameters() if p.grad is None]


@torch.no_grad()
def test_training_and_inference_give_the_same_logits(trained):
    network, (rgb, aux, labels) = trained[0], batch(64, 96)
    _, logits = network.losses(rgb, aux, labels, CRITERION, network.stages[-1])
    assert torch.equal(logits, network(rgb, aux))


@torch.no_grad()
def test_both_sensors_matter_at_a_size_that_no_stride_divides(trained):
    network, (rgb, aux, _) = trained[0], batch(70, 90)
    logits = network(rgb, aux)
    assert logits.shape[:2] == (2, 3) and logits.isfinite().all()
    assert not torch.allclose(logits, network(255 - rgb, aux))
    assert not torch.allclose(logits, network(rgb, 255 - aux))


@pytest.mark.parametrize("label", [0, 255])
@torch.no_grad()
def test_every_stage_survives_bf16_and_empty_labels(trained, label):
    network, (rgb, aux, labels) = trained[0], batch()
    for stage in network.stages:
        with torch.autocast("cpu", torch.bfloat16):
            terms, _ = network.losses(rgb, aux, labels.fill_(label), CRITERION, stage)
        assert terms and all(term.isfinite() for term in terms.values())


@torch.no_grad()
def test_the_onnx_graph_agrees(trained):
    network = trained[0]
    images = [image[:1].byte().permute(0, 2, 3, 1).contiguous() for image in batch(80, 96)[:2]]
    backend = OnnxRuntimeBackend(SimpleNamespace(graph=lambda: trace(network, (96, 80))))
    results = backend.run(images[0][0].numpy(), images[1][0, :, :, 0].numpy())
    for result, expected in zip(results, Deployed(network)(*images), strict=True):
        assert np.mean(result == expected.numpy()) > 0.98


@pytest.mark.parametrize("name", sorted(shipped_recipes()))
def test_shipped_recipes_build(name):
    with torch.device("meta"):
        network = from_recipe(name)
    assert set(load_recipe(name).stages) <= set(network.stages)
