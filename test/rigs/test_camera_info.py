"""Rigs from CameraInfo and TF, and depth's reprojection through them."""

import numpy as np
import pytest

from rgbt_seg_ros.rigs.camera_info import Intrinsics, info_topic
from rgbt_seg_ros.rigs.rig import Rig
from rgbt_seg_ros.rigs.transforms import StaticTransforms
from rgbt_seg_ros.rigs.warping import registered
from support.scenes import SIZE, camera_info, tf_message

LEVEL, OPTICAL = (0, 0, 0, 1), (-0.5, 0.5, -0.5, 0.5)


def camera(size=SIZE, topic="/a/image_raw", **info):
    return Intrinsics.from_message(camera_info("a", **info), topic).camera(size)


def test_a_chain_runs_through_shared_ancestors_and_survives_a_loop():
    mount = [("base", "mast", (1, 0, 2), LEVEL), ("mast", "rgb", (0, 0, 0), OPTICAL)]
    other = [("/base", "lwir", (1, 0.1, 2), OPTICAL), ("x", "y", (0, 0, 0), LEVEL)]
    broken = [("y", "x", (0, 0, 0), LEVEL), ("base", "bad", (0, 0, 0), (0, 0, 0, 0))]
    tree = StaticTransforms().with_message(tf_message(*mount))
    tree = tree.with_message(tf_message(*other, *broken))
    np.testing.assert_allclose(tree.lookup("lwir", "rgb") @ (0, 0, 5, 1), (0.1, 0, 5, 1), atol=1e-9)
    np.testing.assert_allclose(tree.lookup("base", "rgb") @ (0, 0, 5, 1), (6, 0, 2, 1), atol=1e-9)
    assert tree.lookup("x", "rgb") is None and tree.lookup("bad", "rgb") is None


def test_camera_info_describes_raw_rectified_binned_and_cropped_images():
    ray, lens = np.array([[0.4, 0.0]]), {"d": (-0.2, 0, 0, 0, 0), "rectified_focal": 250}
    assert camera(**lens).pixels(ray)[0, 0] == pytest.approx(159.5 + 120 * (1 - 0.2 * 0.16))
    assert camera(topic="/a/image_rect", **lens).pixels(ray)[0, 0] == pytest.approx(259.5)
    assert camera((160, 120)).pixels(ray)[0, 0] == pytest.approx(79.5 + 60)
    assert camera((100, 50), roi=(100, 0, 200, 100)).pixels(ray)[0, 0] == pytest.approx(89.5)
    assert camera((320, 180)) is None
    assert Intrinsics.from_message(camera_info("a", focal=0), "/a/image_raw") is None
    for transport in ("compressedDepth", "ffmpeg", "foxglove", "theora"):
        assert info_topic(f"/a/image_raw/{transport}") == "/a/camera_info"


@pytest.mark.parametrize("baseline_m", [0.1, -0.1])
@pytest.mark.parametrize(("dtype", "unit"), [(np.uint16, 1000), (np.float32, 1)])
def test_depth_moves_by_its_own_parallax_and_hides_what_is_behind(baseline_m, dtype, unit):
    """The depth camera has half the resolution, so a plain scatter would be full of holes."""
    rgb_to_aux = np.eye(4)
    rgb_to_aux[0, 3] = -baseline_m
    rig = Rig.from_cameras(camera(), camera((160, 120)), rgb_to_aux, 10)
    depth = np.full((120, 160), 6 * unit, dtype)
    depth[40:80, 60:100] = unit
    row = registered(depth, rig, SIZE, is_depth=True)[120] / unit
    near, shift = np.flatnonzero(row == 1), round(300 * baseline_m)
    assert (near[0], near[-1], near.size) == (120 + shift, 199 + shift, 80)
    assert set(row) == {0, 1, 6}
    assert np.count_nonzero(row[10:-10] == 0) == 25  # What the box hides from the depth camera.


def test_a_slanted_wall_has_no_cracks():
    rgb_to_aux = np.eye(4)
    rgb_to_aux[:3, 3] = -0.1, 0.03, 0.02
    rig = Rig.from_cameras(camera(), camera(focal=200), rgb_to_aux, 10)
    depth = np.tile(1 / np.linspace(0.2, 2, 320, dtype=np.float32), (240, 1))
    row = (moved := registered(depth, rig, SIZE, is_depth=True))[120]
    assert moved.all() and (np.diff(row) <= 0).all()


def test_a_binned_camera_keeps_its_rig():
    rig = Rig.from_cameras(camera(), camera(focal=200), np.eye(4), 10)
    binned = rig.fitted((160, 120), (640, 480), "thermal")
    np.testing.assert_allclose(binned.project(np.array([[109.5, 59.5]])), [[399.5, 239.5]])
    assert binned is rig.fitted((160, 120), (640, 480), "thermal")
