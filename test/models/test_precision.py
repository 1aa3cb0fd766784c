"""The fp16 and int8 graphs, run on the CPU."""

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from onnx import numpy_helper

from rgbt_seg_ros.core.errors import UserError
from rgbt_seg_ros.datasets import open_dataset
from rgbt_seg_ros.evaluation.metrics import ConfusionMatrix
from rgbt_seg_ros.export.finish import finish_model
from rgbt_seg_ros.inference.preprocessor import Preprocessor
from rgbt_seg_ros.models.graph import copy_of, set_metadata
from rgbt_seg_ros.models.guard import stored_guard
from rgbt_seg_ros.models.half import LARGE_KEY, to_fp16
from rgbt_seg_ros.models.model import load_model
from rgbt_seg_ros.models.precision import with_precision
from rgbt_seg_ros.models.quantise import _mean_response, _round_kernel
from rgbt_seg_ros.models.ranges import stored_ranges
from support.backends import CARD, POOLED_SUM, exact_runner, frames, raw_graph

LARGE_PRODUCT = "large = Mul(features, huge) root = Sqrt(large) middle = Div(root, full)"


@pytest.mark.parametrize("middle", [POOLED_SUM, LARGE_PRODUCT], ids=["sum", "product"])
def test_what_would_overflow_fp16_stays_in_fp32(middle):
    graph = finish_model(raw_graph(middle), CARD, frames())
    guard = stored_guard(graph)
    assert guard.fault(exact_runner(with_precision(graph, "fp16")), "fp16") is None

    int8 = with_precision(graph, "int8", "strongly typed")
    assert guard.fault(exact_runner(int8), "int8") is None

    casts = {node.name for node in graph.graph.node if node.op_type == "Cast"}
    assert guard.fault(exact_runner(to_fp16(graph, casts)), "fp16")


def test_a_sum_stays_in_fp32_although_no_frame_made_it_large():
    graph = finish_model(raw_graph(), CARD, [])
    set_metadata(graph, LARGE_KEY, "[]")
    assert stored_guard(graph).fault(exact_runner(with_precision(graph, "fp16")), "fp16") is None


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_a_conversion_is_valid_onnx_and_leaves_the_original_alone(precision):
    graph = finish_model(raw_graph(), CARD, frames())
    original = copy_of(graph)
    onnx.checker.check_model(with_precision(graph, precision), full_check=True)
    assert graph == original


def test_tensorrts_int8_has_zero_points_of_0_and_float_scales_and_biases():
    graph = with_precision(finish_model(raw_graph(), CARD, frames()), "int8", "weakly typed").graph
    weights = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    steps = [node.input[1:] for node in graph.node if node.op_type == "QuantizeLinear"]
    assert len(steps) == 4
    for scale, zero in steps:
        assert weights[scale].dtype == np.float32 and (weights[scale] > 0).all()
        assert weights[zero].dtype == np.int8 and not weights[zero].any()
    assert {weights[n.input[2]].dtype.name for n in graph.node if n.op_type == "Conv"} == {
        "float32"
    }


def test_without_vnni_no_two_products_can_overflow_16_bits():
    graph = with_precision(finish_model(raw_graph(), CARD, frames()), "int8", "cpu without vnni")
    weights = {each.name: numpy_helper.to_array(each) for each in graph.graph.initializer}
    kernels = [name for name in weights if name.endswith("/kernel")]
    levels = [np.abs(weights[k]).max((1, 2, 3)) / weights[f"{k}/scale"] for k in kernels]
    assert len(levels) == 2 and 2 * 255 * np.concatenate(levels).max() < 1 << 15


def test_dark_calibration_frames_do_not_clip_the_cameras_pixels():
    graph = finish_model(raw_graph(), CARD, [(rgb // 8, aux // 8) for rgb, aux in frames()])
    assert stored_ranges(graph)["planes"].high == 255


def test_a_depthwise_convolution_on_the_first_layers_output_stays_in_float():
    raw = raw_graph("middle = Conv<group=8>(features, each)")
    raw.graph.initializer.append(numpy_helper.from_array(np.full((8, 1, 1, 1), 2, "f"), "each"))
    assert set(stored_ranges(finish_model(raw, CARD, frames()))) == {"planes", "middle"}


def test_int8_without_scales_says_how_to_get_them():
    with pytest.raises(UserError, match="--data"):
        with_precision(finish_model(raw_graph(), CARD, []), "int8")


@given(st.integers(0, 999), st.sampled_from([1, 2, 6]), st.sampled_from([1, 3, 5]))
def test_rounding_errors_cancel_and_the_bias_takes_the_rest(seed, groups, side):
    rng = np.random.default_rng(seed)
    kernel, means = rng.normal(size=(12, 6 // groups, side, side)), rng.normal(size=6)
    levels, scales = _round_kernel(kernel, 1e-9)
    error = kernel / scales - levels
    assert np.abs(error).max() < 1 and np.abs(error.sum((2, 3))).max() < 0.501
    image = torch.tensor(means).view(1, 6, 1, 1).expand(1, 6, side, side)
    expected = torch.conv2d(image, torch.tensor(kernel), groups=groups).flatten()
    assert np.allclose(_mean_response(kernel, means), expected)


def test_fp16_and_int8_keep_the_score_on_real_frames(real_data):
    model = load_model("street")
    graph, prepare = model.graph(), Preprocessor(model.card)
    forms = {
        "fp32": graph,
        "fp16": with_precision(graph, "fp16"),
        "int8": with_precision(graph, "int8", "strongly typed"),
        "int8 for CPUs": with_precision(graph, "int8"),
    }
    runs = {
        name: (exact_runner(form), ConfusionMatrix(model.card.classes))
        for name, form in forms.items()
    }
    dataset = open_dataset(real_data / "street")
    for sample in dataset.samples("test"):
        frame = sample.read()
        inputs = prepare(frame.rgb, frame.aux)
        for run, matrix in runs.values():
            labels = run(inputs.rgb, inputs.aux)[0]
            labels = labels * (labels < len(dataset.classes))  # the scene is MFNet's background
            matrix.add(frame.labels, inputs.letterbox.to_frame(labels, 255))
    miou = {name: matrix.scores().miou for name, (_, matrix) in runs.items()}
    assert abs(miou["fp16"] - miou["fp32"]) <= 0.2
    assert abs(miou["int8"] - miou["fp32"]) <= 1.0
    assert abs(miou["int8 for CPUs"] - miou["fp32"]) <= 1.0
