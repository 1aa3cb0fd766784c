"""`rgbt-seg calibrate`, on thermal frames that were warped by a known amount."""

from functools import cache

import cv2
import numpy as np
import pytest

from rgbt_seg_ros.bags.writer import BagWriter
from rgbt_seg_ros.core.errors import UserError
from rgbt_seg_ros.datasets import open_dataset
from rgbt_seg_ros.demo.scene import street_scene
from rgbt_seg_ros.rigs.calibration.estimate import UnsureError, estimate
from rgbt_seg_ros.rigs.calibration.greys import gather
from rgbt_seg_ros.rigs.rig import Mapping
from rgbt_seg_ros.rigs.rig_files import load_rig
from rgbt_seg_ros.sensors.geometry import pixel_grid, scaling

SIZE = (640, 480)


def known(scale, roll_degrees=0, shift=(0, 0), distortion=0.0, aux_size=SIZE):
    matrix = np.vstack([cv2.getRotationMatrix2D((319.5, 239.5), roll_degrees, scale), (0, 0, 1)])
    matrix[:2, 2] += np.multiply(shift, SIZE)
    return Mapping(SIZE, aux_size, matrix @ scaling(aux_size, SIZE), distortion)


TRUTH = known(0.8, 2, (0.1, -0.05), aux_size=(320, 240))


@cache
def scenes():
    return [street_scene(seed=seed) for seed in range(12)]


def filmed(frames, truth):
    where = truth.to_rgb(pixel_grid(truth.aux_size, truth.aux_size)).astype(np.float32)
    return [(frame.rgb, cv2.remap(frame.aux, where, None, cv2.INTER_LINEAR)) for frame in frames]


def mean_error_px(rig, truth):
    """In RGB pixels, over the overlap."""
    grid = pixel_grid(SIZE, (32, 24)).reshape(-1, 2)
    in_aux = truth.to_aux(grid)
    grid = grid[((in_aux >= 0) & (in_aux < truth.aux_size)).all(axis=1)]
    return np.linalg.norm(truth.to_rgb(rig.project(grid)) - grid, axis=1).mean()


def clicked(truth):
    """Four matched points, each a little off."""
    in_aux = pixel_grid(truth.aux_size, (2, 2)).reshape(-1, 2)
    return np.hstack([truth.to_rgb(in_aux) + np.array([(2, 1), (1, -1), (2, 2), (0, 1)]), in_aux])


def record(path, pairs, late_ns=0):
    with BagWriter(path) as bag:
        for index, (rgb, aux) in enumerate(pairs):
            stamp_ns = 10**9 + index * 10**8
            bag.write_image("/rgb/image", rgb, stamp_ns)
            bag.write_image("/thermal/image", aux, stamp_ns + late_ns, log_time_ns=stamp_ns)
    return path


@pytest.mark.slow
@pytest.mark.parametrize(
    ("truth", "model"),
    [
        (known(0.6, -3, (-0.15, 0.15), aux_size=(160, 120)), "scale, roll and shift"),
        (known(1.2, 3, (0.15, 0.1)), "scale, roll and shift"),
        (known(0.9, 1, distortion=-0.25), "homography and lens distortion"),
    ],
)
def test_a_known_warp_is_found_with_the_simplest_model(truth, model):
    found = estimate(gather(filmed(scenes(), truth), "thermal"))
    error_px = mean_error_px(found.fit.mapping.rig(), truth)
    print(f"{found.fit.model}: {error_px:.2f} px")
    assert found.fit.model == model
    assert error_px < 1


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["other scenes", "upside down", "parked", "repeats"])
def test_without_shared_edges_it_is_unsure(fault):
    rgb, aux = zip(*filmed(scenes(), TRUTH), strict=True)
    noise = np.random.default_rng(0).integers(0, 3, (12, *aux[0].shape), np.uint8)
    pairs = {
        "other scenes": zip(rgb, aux[::-1], strict=True),
        "upside down": zip(rgb, [image[::-1, ::-1].copy() for image in aux], strict=True),
        "parked": [(rgb[0], cv2.add(aux[0], grain)) for grain in noise],
        "repeats": [(rgb[0], aux[0]), (rgb[1], aux[1])] * 10,
    }[fault]
    with pytest.raises(UnsureError):
        estimate(gather(pairs, "thermal"))


def test_edges_refine_the_users_points():
    found = estimate(gather(filmed(scenes(), TRUTH), "thermal"), clicked(TRUTH))
    assert mean_error_px(found.fit.mapping.rig(), TRUTH) < 0.5


@pytest.mark.parametrize(
    ("points", "complaint"),
    [
        (clicked(TRUTH)[:2], "at least 3 points"),
        (clicked(TRUTH)[:, [2, 3, 0, 1]], "outside the images"),
        (clicked(TRUTH) / 20, "too close together"),
        (clicked(TRUTH) + np.outer((0, 0, 1, 0), (60, 0, 0, 0)), "points disagree: point 3"),
    ],
)
def test_faulty_points_are_refused(points, complaint):
    with pytest.raises(UserError, match=complaint):
        estimate(gather(filmed(scenes()[:1], TRUTH), "thermal"), points)


@pytest.mark.slow
def test_the_command_writes_a_rig_and_a_picture_and_keeps_them(cli, tmp_path):
    counts = [(rgb, aux.astype(np.uint16) * 9 + 7000) for rgb, aux in filmed(scenes(), TRUTH)]
    bag, out = record(tmp_path / "bag", counts), tmp_path / "rig.yaml"
    run = cli("calibrate", bag, "--out", out)
    assert run.returncode == 0, run.stderr
    assert "Residual: 0." in run.stdout and "Residual: 0." in out.read_text()
    assert mean_error_px(load_rig(out), TRUTH) < 1
    assert cv2.imread(str(tmp_path / "rig.png")).shape[1] == 2 * 640
    assert "already exists" in cli("calibrate", bag, "--out", out).stderr


def test_when_unsure_the_command_writes_nothing_until_it_is_given_points(cli, tmp_path):
    bag, out = record(tmp_path / "bag", filmed(scenes()[:2], TRUTH)), tmp_path / "out" / "rig.yaml"
    run = cli("calibrate", bag, "--out", out)
    assert run.returncode == 1 and "no rig was written" in run.stderr and "--point" in run.stderr
    assert not out.parent.exists()
    assert "four numbers" in cli("calibrate", bag, "--out", out, "--point", "1,2").stderr
    points = [f"--point={','.join(map(str, point))}" for point in clicked(TRUTH)]
    assert "your 4 points alone" in cli("calibrate", bag, "--out", out, *points).stdout
    assert mean_error_px(load_rig(out), TRUTH) < 2


def test_a_camera_on_another_clock_needs_its_offset(cli, tmp_path):
    bag = record(tmp_path / "bag", filmed(scenes()[:2], TRUTH), late_ns=5 * 10**9)
    command = "calibrate", bag, "--out", tmp_path / "rig.yaml"
    assert "give --time-offset" in cli(*command).stderr
    assert "has 2 different frames" in cli(*command, "--time-offset", -5).stderr


def test_a_palette_is_named_as_the_cause(cli, tmp_path):
    frame = scenes()[0]
    bag = record(tmp_path / "bag", [(frame.rgb, cv2.applyColorMap(frame.aux, cv2.COLORMAP_JET))])
    assert "false-colour" in cli("calibrate", bag, "--out", tmp_path / "rig.yaml").stderr


@pytest.mark.parametrize("tenths", range(6, 13))
def test_real_street_frames_are_registered_within_four_pixels(real_data, tenths):
    signs = np.random.default_rng(tenths).choice([-1, 1], 3)
    truth = known(tenths / 10, 3.0 * signs[0], 0.15 * signs[1:])
    frames = [sample.read() for sample in open_dataset(real_data / "street").samples("val")[::4]]
    found = estimate(gather(filmed(frames, truth), "thermal"))
    error_px = mean_error_px(found.fit.mapping.rig(), truth)
    print(f"scale {tenths / 10}: {error_px:.1f} px from {len(frames)} frames")
    assert error_px < 4


def test_real_depth_is_registered_too(real_data):
    samples = open_dataset(real_data / "indoor").samples("train")[::40]
    truth = known(0.9, 1, (0.03, 0))
    found = estimate(gather(filmed([sample.read() for sample in samples], truth), "depth"))
    error_px = mean_error_px(found.fit.mapping.rig(), truth)
    print(f"depth: {error_px:.1f} px from {len(samples)} frames")
    assert error_px < 2
