"""The scan: right where the geometry is known, and never open where it is in doubt."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rgbt_seg_ros.consumers.scan import BEARINGS, Scanner
from rgbt_seg_ros.consumers.scan_picture import FREE, OBSTACLE, draw_scan
from rgbt_seg_ros.consumers.view import View
from rgbt_seg_ros.core.errors import UserError
from rgbt_seg_ros.demo import scene
from rgbt_seg_ros.demo.scene import CLASSES
from rgbt_seg_ros.rigs.lens import Camera
from support.worlds import LENSES, beam, pose, render

VIEW = View(LENSES["rectified"], pose())
AHEAD = beam(1, 0)
ROW_AT_5_M = 182


@pytest.fixture(scope="module")
def scanner():
    return Scanner(VIEW, CLASSES)


def true_ranges(seed):
    """To the kerbs and to what stands in the street; NaN at an outline, where either is right."""
    half_widths = {"car": (0.85, 0.92), "cone": (0.18, 0.21), "person": (0.15, 0.42)}
    with np.errstate(divide="ignore"):
        ranges = 3.8 / np.abs(np.sin(BEARINGS))
    for name, x, y in scene.street_layout(seed):
        if name in half_widths:
            solid, outline = half_widths[name]
            aside, to_it = np.abs(x * np.tan(BEARINGS) - y), x / np.cos(BEARINGS)
            nearer = (to_it > 0) & ~(to_it > ranges)
            ranges[nearer & (aside < outline + 0.006 * x)] = np.nan
            ranges[nearer & (aside < solid)] = to_it[nearer & (aside < solid)]
    return ranges


def test_ranges_in_the_generated_street_match_its_geometry():
    """Prints the figures of docs/figures.md."""
    scanner, errors = Scanner(View(scene.street_camera(), scene.CAMERA_POSE), CLASSES), []
    for seed in range(20):
        labels, truth = scene.street_scene(seed).labels, true_ranges(seed)
        scan = scanner(labels, np.full_like(labels, 255))
        near = (truth <= 15) & (scan.seen_from < truth)
        errors += (100 * (scan.ranges[near] / truth[near] - 1)).tolist()
    sizes = np.abs(errors)
    print(f"{len(errors)} beams: mean {sizes.mean():.1f}%, p99 {np.percentile(sizes, 99):.1f}%;")
    print(f"{(sizes > 5).sum()} are over 5%, and the worst is {max(errors, key=abs):+.0f}%.")
    assert len(errors) > 1000
    assert np.percentile(sizes, 99) < 2


@pytest.mark.slow
@settings(max_examples=12)
@given(
    lens=st.sampled_from(sorted(LENSES)),
    offset=st.tuples(st.floats(-0.4, 0.4), st.floats(-0.4, 0.4)),
    yaw=st.sampled_from([0, 90, 180, -90]),
    down=st.floats(5, 20),
    roll=st.sampled_from([0, 4, 90, 180]),
    ground=st.floats(-0.5, 0.1),
)
def test_any_lens_and_mounting_give_the_same_range(lens, offset, yaw, down, roll, ground):
    view = View(LENSES[lens], pose(*offset, 1.2 + ground, yaw, down, roll), ground)
    x, y = 5 * np.cos(np.radians(yaw)), 5 * np.sin(np.radians(yaw))
    frame = render(view, ("fence", (x - 0.5, y - 0.5, 0), (x + 0.5, y + 0.5, 1)))
    scanner = Scanner(view, CLASSES)
    for scan in (scanner(*frame[:2]), scanner(*frame)):
        assert scan.ranges[beam(x, y)] == pytest.approx(4.5, rel=0.03)
        assert np.isnan(scan.ranges[beam(-x, -y)])


def test_an_empty_road_is_open_where_it_is_seen(scanner):
    for scan in (scanner(*render(VIEW)[:2]), scanner(*render(VIEW))):
        assert np.isposinf(scan.ranges[np.abs(BEARINGS) < np.radians(31)]).all()
        assert np.isnan(scan.ranges[np.abs(BEARINGS) > np.radians(33)]).all()


def test_the_range_ends_where_pitch_would_add_half(scanner):
    pitched = 1.2 / np.tan(np.arctan(1.2 / scanner.range_max) - np.radians(1) - 1 / 250)
    assert pitched / scanner.range_max == pytest.approx(1.5, abs=0.02)


def test_the_edge_of_a_downward_view_is_no_obstacle():
    view = View(LENSES["barrel"], pose(down=45))
    scan = Scanner(view, CLASSES)(*render(view)[:2])
    assert not np.isfinite(scan.ranges).any()
    assert np.isposinf(scan.ranges[AHEAD - 20 : AHEAD + 20]).all()
    assert 3 < scan.range_max < 4


@pytest.mark.parametrize(
    ("name", "sure"), [("unlabeled", 255), ("sidewalk", 255), ("road", 140), (None, 0)]
)
def test_unknown_unsure_and_unseen_ground_stop_it(scanner, name, sure):
    labels, confidence, _ = render(VIEW)
    patch = np.s_[ROW_AT_5_M - 4 : ROW_AT_5_M + 1, 150:170]
    labels[patch], confidence[patch] = CLASSES.index(name) if name else 255, sure
    assert scanner(labels, confidence).ranges[AHEAD] == pytest.approx(5, rel=0.02)


@pytest.mark.parametrize("unseen", [np.s_[:], np.s_[:ROW_AT_5_M], np.s_[160:]])
def test_a_bearing_that_is_largely_unseen_is_not_open(scanner, unseen):
    labels, confidence, _ = render(VIEW)
    labels[unseen] = 255
    assert np.isnan(scanner(labels, confidence).ranges).all()


def test_the_seam_between_two_drivable_classes_is_passed(scanner):
    labels, confidence, _ = render(VIEW, ("bump", (5, -9, 0), (5.6, 9, 0.001)))
    confidence[ROW_AT_5_M - 1 : ROW_AT_5_M + 2] = 120
    assert np.isposinf(scanner(labels, confidence).ranges[AHEAD])
    only_road = Scanner(VIEW, CLASSES, ["road"])
    assert only_road(labels, confidence).ranges[AHEAD] == pytest.approx(5, rel=0.03)


def test_the_road_under_a_car_is_not_free(scanner):
    wheels = [("car", (6, y, 0), (6.1, y + 0.25, 0.4)) for y in (-0.85, 0.6)]
    labels, confidence, _ = render(VIEW, ("car", (6, -0.9, 0.3), (6.1, 0.9, 1.5)), *wheels)
    across = scanner(labels, confidence).ranges[beam(6, -0.85) : beam(6, 0.85)]
    assert across == pytest.approx(6, rel=0.03)


@pytest.mark.parametrize("name", ["car", "road"])
def test_the_bonnet_is_neither_obstacle_nor_road(name):
    view = View(VIEW.camera, VIEW.pose, bonnet=0.2)
    labels, confidence, depth = render(view, (name, (0.2, -1, 0.5), (1.3, 1, 0.8)))
    scanner = Scanner(view, CLASSES)
    for scan in (scanner(labels, confidence), scanner(labels, confidence, depth)):
        assert not np.isfinite(scan.ranges).any()
        assert np.isposinf(scan.ranges[AHEAD])
        assert scan.seen_from[AHEAD] == pytest.approx(4.35, rel=0.02)


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        pytest.param((3, -0.5, 0.7), (4, 0.5, 0.74), 3, id="a table top called floor"),
        pytest.param((4, -0.5, 0), (4.4, 0.5, 0.2), 4, id="a low box"),
        pytest.param((0.6, -0.5, 1), (0.7, 0.5, 1.1), 0.6, id="nearer than any ground in view"),
        pytest.param((5, -2, 2.1), (5.2, 2, 3), np.inf, id="a lintel"),
    ],
)
def test_with_depth_what_rises_is_an_obstacle_whatever_its_class(scanner, low, high, expected):
    labels, confidence, metres = render(VIEW, ("road", low, high))
    millimetres = np.where(metres < 65, metres * 1000, 0).astype(np.uint16)
    for depth in (metres, millimetres, millimetres.repeat(2, axis=0).repeat(2, axis=1)):
        assert scanner(labels, confidence, depth).ranges[AHEAD] == pytest.approx(expected, rel=0.03)


def test_with_depth_a_drop_stops_it(scanner):
    frame = render(VIEW, ("road", (0, -9, -1), (4, 9, 0)), floor=-0.4)
    assert scanner(*frame).ranges[AHEAD] == pytest.approx(4, rel=0.02)


def test_a_hole_in_depth_is_passed_only_if_its_class_is_very_sure(scanner):
    labels, confidence, depth = render(VIEW)
    depth[ROW_AT_5_M - 9 : ROW_AT_5_M + 1] = np.nan
    assert np.isposinf(scanner(labels, confidence, depth).ranges[AHEAD])
    assert scanner(labels, confidence - 50, depth).ranges[AHEAD] == pytest.approx(5, rel=0.02)


@pytest.mark.parametrize(
    ("view", "classes", "drivable", "words"),
    [
        ({"pose": None}, CLASSES, (), "pose in base_frame is not known"),
        ({"camera": Camera((320, 240), np.zeros((3, 3)))}, CLASSES, (), "not calibrated"),
        ({"pose": pose() * np.nan}, CLASSES, (), "not a number"),
        ({"pose": pose(z=0)}, CLASSES, (), "0.00 m above the ground"),
        ({"pose": pose(down=-90)}, CLASSES, (), "optical frame"),
        ({"pose": pose(), "bonnet": 80}, CLASSES, (), "share of the image's height"),
        ({"pose": pose()}, CLASSES, ["raod"], "Did you mean 'road'"),
        ({"pose": pose()}, CLASSES[:9], (), "Set drivable"),
    ],
)
def test_a_set_up_that_can_give_no_scan_says_why(view, classes, drivable, words):
    with pytest.raises(UserError, match=words):
        Scanner(View(**{"camera": VIEW.camera} | view), classes, drivable)


def test_an_image_of_another_size_is_refused(scanner):
    with pytest.raises(UserError, match="640x480, but its CameraInfo describes 320x240"):
        scanner(*np.zeros((2, 480, 640), np.uint8))


def test_the_picture_has_ahead_up_and_left_on_the_left(scanner):
    labels, confidence, _ = render(VIEW, ("fence", (12, 2, 0), (13, 3, 1)))
    picture = draw_scan(scanner(labels, confidence), (400, 300))
    rows, columns = np.nonzero((picture == OBSTACLE).all(axis=-1))
    assert picture.shape == (300, 400, 3)
    assert rows.max() < 150
    assert columns.max() < 200
    assert (picture == FREE).all(axis=-1).mean() > 0.1
    blind = draw_scan(scanner(np.full_like(labels, 255), confidence))
    assert not (blind == FREE).all(axis=-1).any()
