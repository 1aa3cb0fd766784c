"""CAINet as a whole: its stages, its ablations and the authors' checkpoints."""

import pytest
import torch

from rgbt_seg_ros.core.errors import UserError
from rgbt_seg_training.checkpoint import load_checkpoint
from rgbt_seg_training.losses import Criterion, LossWeights
from rgbt_seg_training.networks.cainet.release import TRAINING_ONLY, released_name
from support.networks import batch, from_recipe, module_names

DECODER, TARGET = {"rgb", "aux", "global"}, {"p1", "p2", "p3", "p4"}
ATTENTION = {"attention1", "attention2"}
EVERYTHING = DECODER | TARGET | ATTENTION | {"binary", "boundary"}


def small(*overrides, **settings):
    return from_recipe("cainet-mfnet", "backbone=mobilenetv2_035", *overrides, **settings)


def terms_of(network, stage="all"):
    return network.losses(*batch(), Criterion(LossWeights(), torch.ones(3)), stage)[0]


def taught(network, terms):
    sum(terms.values()).backward()
    return {name.split(".")[0] for name, p in network.named_parameters() if p.grad is not None}


def test_each_stage_adds_its_losses_and_modules():
    network = small()
    branches = {"rgb_encoder", "aux_encoder", "rgb_decoder", "aux_decoder"}
    for stage, names, modules in (
        ("branches", {"rgb", "aux"}, branches),
        ("gcm", DECODER, branches | {"cacr", "gcm", "global_decoder"}),
        ("all", EVERYTHING, {name for name, _ in network.named_children()}),
    ):
        terms = terms_of(network, stage)
        assert (set(terms), taught(network, terms)) == (names, modules)


def test_prediction_runs_no_training_only_head():
    network = small()
    used = taught(network, {"logits": network(*batch()[:2]).sum()})
    assert {name for name, _ in network.named_children()} - used == set(TRAINING_ONLY)


def test_without_a_background_class_only_the_boundary_stays():
    terms = terms_of(small(classes=("wall", "floor", "bed")))
    assert set(terms) == DECODER | TARGET | {"boundary"}


@pytest.mark.parametrize(
    ("override", "modules"),
    [
        ("arlm=false", "ASPP"),
        ("da=false", "ASPP ARLM CACR GCM"),
        ("cacr=false", "ASPP ARLM DA GCM"),
        ("gcm=false", "ASPP ARLM DA CACR"),
    ],
)
def test_table_iv_is_overrides(override, modules):
    network = small(f"options.{override}")
    assert module_names(network) & {"ASPP", "ARLM", "DA", "CACR", "GCM"} == {*modules.split()}
    assert set(terms_of(network)) == (EVERYTHING if "ARLM" in modules else DECODER)
    assert network.eval()(*batch()[:2]).shape[:2] == (2, 3)


@pytest.mark.parametrize(
    ("supervision", "names", "predictor"),
    [
        ("[decoder]", DECODER, "global_decoder"),
        ("[target]", TARGET, "head"),
        ("[decoder,target,attention,binary]", EVERYTHING - {"boundary"}, "head"),
    ],
)
def test_table_v_is_overrides(supervision, names, predictor):
    network = small(f"options.supervision={supervision}")
    assert set(terms_of(network)) == names
    assert predictor in taught(network, {"logits": network(*batch()[:2]).sum()})


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("options.supervision=[boundary]", "needs 'decoder'"),
        ("options.carc=false", "options.cacr"),
        ("backbone=resnet18", "needs a MobileNetV2"),
    ],
)
def test_impossible_networks_are_refused(override, message):
    with pytest.raises(UserError, match=message):
        small(override)


@pytest.fixture(scope="module")
def release():
    """A stand-in for the authors' file: random weights under their names."""
    network = from_recipe("cainet-pst900", "options.variant=release", classes=tuple("abcde"))
    for cacr in network.cacr:
        cacr.restore.reset_parameters()
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    network(*batch()[:2])
    ours = {k: v for k, v in network.state_dict().items() if not k.startswith(TRAINING_ONLY)}
    return network.eval(), {released_name(name): tensor for name, tensor in ours.items()}


def test_release_has_the_authors_names_and_size(release):
    network, weights = release
    for name, shape in {
        "mobile_dep.features.0.0.weight": (32, 3, 3, 3),
        "mobile_rgb.features.14.conv.2.weight": (160, 576, 1, 1),
        "Glore5.theta.weight": (80, 320, 1, 1),
        "Glore3.conv_2.weight": (128, 64, 1, 1),
        "lfe1.tp.weight": (64, 24, 1, 1),
        "arm4.dilation_conv3.conv.weight": (192, 640, 3, 3),
        "arm2.high_out.conv.weight": (64, 128, 1, 1),
    }.items():
        assert weights[name].shape == shape
    used = (p for name, p in network.named_parameters() if not name.startswith(TRAINING_ONLY))
    assert round(sum(p.numel() for p in used) / 1e6, 2) == 9.46


def test_import_makes_a_run_with_the_same_logits(release, cli, tmp_path):
    network, weights = release
    torch.save(weights | {"mobile_rgb.classifier.1.bias": torch.ones(1000)}, tmp_path / "model.pth")
    words = ("import-cainet", tmp_path / "model.pth", "--out", tmp_path / "run")
    assert cli(*words).returncode == 0
    assert "already exists" in cli(*words).stderr

    run, images = load_checkpoint(tmp_path / "run"), batch()[:2]
    card = run.card
    assert (card.normalisation, card.input_size) == ("camera", (1280, 720))
    assert card.classes[-1] == "survivor"
    assert torch.equal(run.network(*images), network(*images))
    for cacr in run.network.cacr:
        torch.nn.init.zeros_(cacr.restore.weight)
    assert not torch.allclose(run.network(*images), network(*images), rtol=1e-4, atol=1e-4)


class NotWeights:
    pass


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "Cannot read"),
        (b"<html>Too many downloads</html>", "damaged"),
        ({"model": NotWeights()}, "more than plain weights"),
        ([1, 2], "not a model.pth"),
        ({"classifier_Z1.2.bias": torch.ones(7)}, "7 classes"),
        ({"classifier_Z1.2.bias": torch.ones(9)}, "features.0.0.weight is missing"),
    ],
)
def test_import_names_what_is_wrong_with_a_file(cli, tmp_path, content, message):
    path = tmp_path / "model.pth"
    if isinstance(content, bytes):
        path.write_bytes(content)
    elif content:
        torch.save(content, path)
    result = cli("import-cainet", path, "--out", tmp_path / "run")
    assert result.returncode != 0 and message in result.stderr
    assert not (tmp_path / "run").exists()
