"""The Segmenter around a real back end. A probe model shows what the network was given."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import onnx
import onnx.parser
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rgbt_seg_ros import Segmenter, UserError
from rgbt_seg_ros.core.labels import default_palette
from rgbt_seg_ros.demo.scene import CLASSES, street_scene
from rgbt_seg_ros.inference.preprocessor import Preprocessor
from rgbt_seg_ros.models.card import CARD_KEY, ModelCard
from rgbt_seg_ros.rigs.rig import Mapping
from rgbt_seg_ros.sensors.geometry import Letterbox, resize, scaling
from rgbt_seg_ros.sensors.normalise import ThermalGain, normalise_thermal

CARD = ModelCard(
    "probe", "probe", "thermal", (160, 120), CLASSES, default_palette(CLASSES), "adaptive", True
)
DEPTH_CARD = replace(CARD, modality="depth", normalisation="log_depth")
SCENE = street_scene(size=(160, 120))
PROBE = """
<ir_version: 8, opset_import: ["" : 17]>
probe (uint8[1,120,160,3] rgb, uint8[1,120,160,1] aux)
    => (uint8[1,60,80] labels, uint8[1,60,80] confidence)
<int64 first = {0}> {
    rgb_float = Cast<to = 1>(rgb)
    aux_float = Cast<to = 1>(aux)
    red = Gather<axis = 3>(rgb_float, first)
    grey = Gather<axis = 3>(aux_float, first)
    cells = Constant<value = int64[5] {1, 60, 2, 80, 2}>()
    red_cells = Reshape(red, cells)
    grey_cells = Reshape(grey, cells)
    red_means = ReduceMean<axes = [2, 4], keepdims = 0>(red_cells)
    grey_means = ReduceMean<axes = [2, 4], keepdims = 0>(grey_cells)
    labels = Cast<to = 2>(red_means)
    confidence = Cast<to = 2>(grey_means)
}
"""


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    """Its labels are the red channel and its confidence the second sensor, both at half size."""

    def make(card=CARD, **settings):
        model = onnx.parser.parse_model(PROBE)
        onnx.helper.set_model_props(model, {CARD_KEY: card.to_json()})
        path = tmp_path_factory.mktemp("probe") / "probe.onnx"
        onnx.save(model, path)
        return Segmenter(path, "onnxruntime", precision="fp32", threads=1, **settings)

    return make


def spot(size, centre=(0.3, 0.6), channels=()):
    """A soft bright spot at these shares of the width and height."""
    x, y = ((np.arange(side) + 0.5) / side - at for side, at in zip(size, centre, strict=True))
    plane = (250 * np.exp(-(x**2 + y[:, None] ** 2) / 0.008)).astype(np.uint8)
    return np.dstack([plane] * 3) if channels else plane


def centre_of(plane):
    weights = plane.astype(float) - plane.min()
    return np.array([np.average(np.indices(plane.shape)[axis], weights=weights) for axis in (1, 0)])


@pytest.mark.parametrize("size", [(160, 120), (640, 480), (1920, 1080), (333, 517), (97, 41)])
def test_masks_come_back_at_the_frames_size_with_no_shift(probe, size):
    rgb = spot(size, channels=3)
    result = probe(replace(CARD, normalisation="camera"))(rgb, spot(size))
    assert result.labels.shape == result.confidence.shape == rgb.shape[:2]
    input_pixel = max(size[0] / 160, size[1] / 120)
    for plane in (result.labels, result.confidence):
        assert plane.flags.c_contiguous
        assert centre_of(plane) == pytest.approx(
            centre_of(rgb[..., 0]), abs=0.15 * input_pixel + 0.05
        )


@given(st.tuples(st.integers(1, 8192), st.integers(1, 8192)))
def test_the_letterbox_fills_one_side_and_keeps_the_aspect(size):
    box = Letterbox.fit(size, (640, 480)).box
    assert box.width == 640 or box.height == 480
    scale = min(640 / size[0], 480 / size[1])
    assert box.size == pytest.approx((size[0] * scale, size[1] * scale), abs=1)


def test_shrinking_averages_fine_detail():
    stripes = np.tile(np.array([0, 255], np.uint8), (1080, 960))
    assert np.ptp(resize(stripes, (640, 360))) <= 1


def test_padding_and_an_absent_sensor_are_zeros(probe):
    segment, white = probe(), np.full((90, 160, 3), 255, np.uint8)
    rgb, aux = segment.inputs(white, SCENE.aux[:90])
    for image in (rgb, aux):
        assert image[15:105].all() and not image[:15].any() and not image[105:].any()
    assert not segment.inputs(white)[1].any()
    assert not segment.inputs(None, SCENE.aux)[0].any()


@pytest.mark.parametrize("aux_size", [(640, 480), (320, 240)])
def test_a_region_of_interest_is_segmented_in_place(probe, aux_size):
    segment = probe(replace(CARD, normalisation="camera"), roi=(30, 170, 320, 240))
    rgb = spot((640, 480), channels=3)
    result = segment(rgb, spot(aux_size))
    inside = np.zeros((480, 640), bool)
    inside[170:410, 30:350] = True
    assert (result.labels[~inside] == 255).all() and not result.confidence[~inside].any()
    for plane in (result.labels, result.confidence):
        assert centre_of(plane * inside) == pytest.approx(centre_of(rgb[..., 0]), abs=0.3)
    with pytest.raises(UserError, match="outside the 160x120 RGB frame"):
        segment(SCENE.rgb)


@pytest.mark.parametrize("roi", [(1, 2, 3), (0, 0, 0, 5), (-1, 0, 5, 5), (0.1, 0.1, 0.5, 0.5)])
def test_a_malformed_region_is_refused(roi):
    with pytest.raises(UserError, match="x, y, width and height"):
        Preprocessor(CARD, roi=roi)


@pytest.mark.parametrize("normalisation", ["adaptive", "camera"])
def test_outside_the_overlap_there_is_no_thermal_and_without_rgb_no_label(probe, normalisation):
    right_half = np.array([[1, 0, 320], [0, 1, 0], [0, 0, 1]]) @ scaling((160, 120), (320, 360))
    rig = Mapping((640, 360), (160, 120), right_half).rig()
    segment = probe(replace(CARD, normalisation=normalisation), rig=rig)
    thermal = np.where(SCENE.aux > np.median(SCENE.aux), SCENE.aux, 0)
    fused = segment(np.zeros((360, 640, 3), np.uint8), thermal)
    assert not fused.labels.any() and not fused.confidence[:, :320].any()
    alone = segment(None, thermal)
    assert (alone.labels[:, :320] == 255).all() and not alone.confidence[:, :320].any()
    assert not alone.labels[:, 320:].any()
    np.testing.assert_array_equal(alone.picture, segment.register(thermal, (640, 360)))


def test_depth_holes_are_unseen_only_without_rgb(probe):
    segment, depth_m = probe(DEPTH_CARD), np.full((240, 320), 2, np.float32)
    depth_m[100:140, 100:140] = np.nan
    assert (segment(np.zeros((240, 320, 3), np.uint8), depth=depth_m).labels == 0).all()
    np.testing.assert_array_equal(segment(None, depth=depth_m).labels == 255, np.isnan(depth_m))


def test_resizing_invents_no_depth():
    depth_mm = np.random.default_rng(0).choice([0, 1000, 4000], (300, 400)).astype(np.uint16)
    assert np.unique(Preprocessor(DEPTH_CARD)(None, depth_mm).aux).tolist() == [0, 84, 179]


def test_the_gain_and_the_size_can_be_given(probe):
    gain = ThermalGain(median=10, spread=300)
    assert (
        probe().inputs(SCENE.rgb, SCENE.aux, gain=gain)[1] == normalise_thermal(SCENE.aux, gain)
    ).all()
    assert probe()(None, SCENE.aux, size=(640, 480)).labels.shape == (480, 640)


def test_images_of_different_aspect_are_fused_only_when_declared_aligned(probe):
    rgb = np.zeros((720, 1280, 3), np.uint8)
    with pytest.raises(UserError, match=r"1280x720.*160x120.*rig file.*aligned"):
        probe()(rgb, SCENE.aux)
    with pytest.raises(UserError, match="driver's aligned depth"):
        probe(DEPTH_CARD)(rgb, depth=np.ones((480, 848), np.uint16))
    assert probe(DEPTH_CARD)(rgb, depth=np.full((480, 854), 2.0)).confidence.all()
    assert probe(aligned=True)(rgb, SCENE.aux).confidence.all()


def test_any_memory_layout_gives_the_same_inputs(probe):
    segment, counts = probe(), SCENE.aux.astype(np.uint16) * 20
    expected = segment.inputs(SCENE.rgb, counts)
    flipped = SCENE.rgb[..., ::-1].copy()[..., ::-1]
    with_telemetry = np.vstack([counts, np.full((2, 160), 60_000, np.uint16)])
    for thermal in (
        counts.astype(">u2"),
        np.asfortranarray(counts),
        counts[..., None],
        np.dstack([counts] * 3),
        with_telemetry,
    ):
        np.testing.assert_equal(segment.inputs(flipped, thermal), expected)


def test_a_result_outlives_later_calls_and_the_callers_buffers(probe):
    segment, rgb = probe(), SCENE.rgb.copy()
    result = segment(rgb, SCENE.aux)
    before = result.labels.copy(), result.confidence.copy(), result.overlay()
    rgb[:] = 9
    segment(rgb, SCENE.aux[::-1])
    np.testing.assert_equal((result.labels, result.confidence, result.overlay()), before)


def test_threads_can_share_one_segmenter(probe):
    segment = probe()
    with ThreadPoolExecutor(4) as pool:
        frames = (np.full((120, 160, 3), value, np.uint8) for value in range(64))
        for value, result in enumerate(pool.map(segment, frames)):
            assert (result.labels == value).all()


def test_the_overlay_tints_classes_and_leaves_the_rest(probe):
    labels = SCENE.labels.copy()
    labels[:10] = 255
    result = replace(probe()(SCENE.rgb), labels=labels)
    person, plain = labels == CLASSES.index("person"), np.isin(labels, (0, 255))
    colour = CARD.palette[CLASSES.index("person")]
    assert person.any() and (result.color()[person] == colour).all()
    assert not result.color()[plain].any()
    assert result.overlay()[person] == pytest.approx(
        (SCENE.rgb[person] + np.array(colour)) / 2, abs=1
    )
    np.testing.assert_array_equal(result.overlay()[plain], SCENE.rgb[plain])


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({}, "no image"),
        ({"rgb": SCENE.rgb / 255}, "HxWx3 uint8 array, not 120x160x3 float64"),
        ({"rgb": SCENE.rgb.transpose(2, 0, 1)}, "not 3x120x160"),
        ({"rgb": "frame.png"}, "not a str"),
        ({"rgb": SCENE.rgb[:0]}, "empty"),
        ({"rgb": np.zeros((2, 8193, 3), np.uint8)}, "8192"),
        ({"thermal": SCENE.aux.astype(int)}, "uint8, uint16 or float, not 120x160 int64"),
        ({"thermal": np.dstack([SCENE.aux, SCENE.aux // 2, SCENE.aux])}, "false-colour"),
        ({"rgb": SCENE.rgb, "depth": SCENE.aux}, "takes RGB and thermal, not depth"),
    ],
)
def test_wrong_arguments_are_named(probe, arguments, complaint):
    with pytest.raises(UserError, match=complaint):
        probe()(**arguments)


def test_one_sensor_is_refused_by_a_model_that_was_not_trained_for_it(probe):
    with pytest.raises(UserError, match="not trained to run on one sensor"):
        probe(replace(CARD, single_sensor=False))(SCENE.rgb)


def test_a_closed_segmenter_says_so(probe):
    with probe() as segment:
        segment(SCENE.rgb)
    segment.close()
    with pytest.raises(UserError, match="closed"):
        segment(SCENE.rgb)
