"""Real engines from the real TensorRT-RTX, which builds them with no GPU."""

import onnx
import pytest
import torch

from rgbt_seg_ros import Segmenter
from rgbt_seg_ros.backends.tensorrt import gpu_present
from rgbt_seg_ros.backends.tensorrt.build import build_engine
from rgbt_seg_ros.backends.tensorrt.library import load_library
from rgbt_seg_ros.bags.writer import BagWriter
from rgbt_seg_ros.core.errors import UserError
from rgbt_seg_ros.export.finish import finish_model
from rgbt_seg_ros.models.engine_file import read_engine
from rgbt_seg_ros.models.guard import stored_guard
from rgbt_seg_ros.models.model import load_model, shipped_models
from rgbt_seg_ros.models.precision import PRECISIONS, with_precision
from rgbt_seg_ros.models.ranges import stored_ranges
from rgbt_seg_training.export import trace
from rgbt_seg_training.networks import NETWORKS
from support.backends import CARD, exact_runner, frames, write_model
from support.networks import SMALL, from_recipe

pytestmark = pytest.mark.slow

SIZE = (96, 64)


@pytest.fixture(scope="module", params=sorted({*NETWORKS, *SMALL} - {"teacher"}))
def exported(request):
    network, pairs = from_recipe(*SMALL[request.param]), frames(2, SIZE)
    # Modules that start as the identity would be folded away, and so would go untested.
    for parameter in network.parameters():
        if not parameter.any():
            torch.nn.init.normal_(parameter, std=0.1)
    rgb, aux = (
        torch.stack([torch.tensor(x) for x in side]).float() for side in zip(*pairs, strict=True)
    )
    torch.optim.swa_utils.update_bn([rgb.permute(0, 3, 1, 2)], _WithAux(network, aux[:, None]))
    return finish_model(trace(network, SIZE), CARD, pairs)


class _WithAux(torch.nn.Module):
    def __init__(self, network, aux):
        super().__init__()
        self.network, self.aux = network, aux

    def forward(self, rgb):
        return self.network(rgb, self.aux)


@pytest.mark.parametrize("precision", PRECISIONS)
def test_every_network_builds_in_every_precision(exported, precision):
    engine = build_engine(load_library(has_gpu=False), exported, precision, gpu=None)
    assert len(engine.plan) > exported.ByteSize() / 8


@pytest.mark.parametrize("name", shipped_models())
def test_a_shipped_model_builds_and_its_graphs_pass_the_guard(name, cli, tmp_path):
    out = tmp_path / "model.engine"
    assert cli("build-engine", name, "--out", out).returncode == 0
    assert read_engine(out).precision == "fp16" and load_model(out).card == load_model(name).card
    graph = load_model(out).graph()
    # int8 may reorder the near ties among indoor's 40 classes, and the guard then turns to fp16.
    for precision in ("fp16", "int8") if name == "street" else ("fp16",):
        run = exact_runner(with_precision(graph, precision, "strongly typed"))
        assert stored_guard(graph).fault(run, precision) is None


@pytest.fixture
def tiny(tmp_path):
    return write_model(tmp_path / "tiny.onnx", calibrated=False)


def test_int8_is_calibrated_on_a_dataset(cli, tiny, tmp_path, generated_dataset):
    words = "build-engine", tiny, "--out", tmp_path / "out", "--precision", "int8"
    assert "no int8 scales" in cli(*words).stderr
    assert cli(*words, "--data", generated_dataset).returncode == 0
    assert stored_ranges(load_model(tmp_path / "out").graph())["planes"].means.all()


def test_int8_is_calibrated_on_a_bag(cli, tiny, tmp_path):
    with BagWriter(tmp_path / "bag") as bag:
        for index, (rgb, thermal) in enumerate(frames(), 1):
            bag.write_image("/rgb/image", rgb // 255 + 40, index * 10**8)
            bag.write_image("/thermal/image", thermal // 255 + 50, index * 10**8)
    words = "--out", tmp_path / "out", "--precision", "int8", "--data", tmp_path / "bag"
    assert cli("build-engine", tiny, *words).returncode == 0
    means = stored_ranges(load_model(tmp_path / "out").graph())["planes"].means
    # The fourth frame stands in for a failed RGB camera.
    assert means.tolist() == pytest.approx([30, 30, 30, 50], abs=0.1)


def test_mistakes_give_one_message_and_overwrite_nothing(cli, tiny, tmp_path):
    before, out = tiny.read_bytes(), tmp_path / "out"
    for words, message in [
        ((tiny, "--out", tiny), "already exists"),
        ((tiny, "--out", tmp_path, "--overwrite"), "is a folder"),
        ((tiny, "--out", out, "--precision", "fp8"), "Use fp16, fp32 or int8"),
        ((tiny, "--out", out, "--data", tmp_path), "needs --precision int8"),
        ((tmp_path / "absent", "--out", out), "No model file"),
    ]:
        result = cli("build-engine", *words)
        assert result.returncode == 1 and message in result.stderr
    assert tiny.read_bytes() == before and not out.exists()


def test_a_damaged_engine_file_gives_one_message(cli, tiny, tmp_path):
    cli("build-engine", tiny, "--out", out := tmp_path / "out")
    out.write_bytes(out.read_bytes()[:-100])
    with pytest.raises(UserError, match="is damaged"):
        load_model(out)


def test_the_parsers_reason_is_passed_on(tiny):
    graph = onnx.load(tiny)
    next(node for node in graph.graph.node if node.op_type == "Relu").op_type = "Invented"
    with pytest.raises(UserError, match=r"could not read the model in fp32: \w+"):
        build_engine(load_library(has_gpu=False), graph, "fp32", gpu=None)


@pytest.mark.skipif(gpu_present(), reason="there is a GPU")
def test_asking_for_tensorrt_with_no_gpu_stops_with_the_cause(tiny):
    with pytest.raises(UserError, match="no GPU; use backend:=auto"):
        Segmenter(tiny, "tensorrt")
