"""Rig files and the warp that follows from them, checked against OpenCV's camera models."""

import cv2
import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from rgbt_seg_ros.core.errors import UserError
from rgbt_seg_ros.rigs.rig import Mapping
from rgbt_seg_ros.rigs.rig_files import load_rig, mapping_text
from rgbt_seg_ros.rigs.warping import warp
from rgbt_seg_ros.sensors.geometry import Box, pixel_grid, scaling

RGB_TO_AUX = np.eye(4)
RGB_TO_AUX[:3, :3] = cv2.Rodrigues(np.array([0.02, -0.03, 0.01]))[0]
RGB_TO_AUX[:3, 3] = 0.12, -0.02, 0.01
HOMOGRAPHY = {
    "rgb_size": [640, 480],
    "aux_size": [320, 240],
    "homography": np.diag([2, 2, 1]).tolist(),
}


def camera(size, focal, model, coefficients, **others):
    return {
        "camera_model": "pinhole",
        "intrinsics": [focal, focal + 2, size[0] / 2 + 5, size[1] / 2 - 4],
        "distortion_model": model,
        "distortion_coeffs": coefficients,
        "resolution": list(size),
        **others,
    }


RGB = camera((1280, 720), 900, "radtan", [-0.15, 0.08, 0.002, -0.001])
AUX = camera((640, 512), 520, "radtan", [-0.43, 0.18, 0.001, 0.0005], T_cn_cnm1=RGB_TO_AUX.tolist())
FISHEYE = AUX | {"distortion_model": "equidistant", "distortion_coeffs": [0.05, -0.02, 0.01, 0.0]}


def matrix(cam):
    fx, fy, cx, cy = cam["intrinsics"]
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1.0]])


def seen_by(cam, points, raw=True):
    fisheye = raw and cam["distortion_model"] == "equidistant"
    project = cv2.fisheye.projectPoints if fisheye else cv2.projectPoints
    lens = np.array(cam["distortion_coeffs"], float) * raw
    return project(points[None].copy(), np.zeros(3), np.zeros(3), matrix(cam), lens)[0].reshape(
        -1, 2
    )


def wall(distance_m, rgb_to_aux=RGB_TO_AUX):
    """Points on a wall, in the RGB camera's frame and in the second camera's."""
    points = (
        np.array([(x, y, 1.0) for x in (-0.7, -0.2, 0, 0.7) for y in (-0.4, 0, 0.4)]) * distance_m
    )
    return points, points @ rgb_to_aux[:3, :3].T + rgb_to_aux[:3, 3]


@pytest.fixture
def load(tmp_path):
    def write_and_load(fields):
        (tmp_path / "rig.yaml").write_text(yaml.safe_dump(fields))
        return load_rig(tmp_path / "rig.yaml")

    return write_and_load


@pytest.mark.parametrize("aux", [AUX, FISHEYE], ids=["radtan", "equidistant"])
@pytest.mark.parametrize("rgb_image", ["raw", "rectified"])
@pytest.mark.parametrize("distance_m", [2, 30])
def test_a_camchain_is_exact_at_its_working_distance(load, aux, rgb_image, distance_m):
    rig = load({"cam0": RGB, "cam1": aux, "rgb_image": rgb_image, "working_distance_m": distance_m})
    in_rgb, in_aux = wall(distance_m)
    found = rig.project(seen_by(RGB, in_rgb, rgb_image == "raw"))
    np.testing.assert_allclose(found, seen_by(aux, in_aux), atol=0.01)


@pytest.mark.parametrize(
    ("topics", "keys"),
    [
        (["/boson/image", "/stereo/right", "/front/image"], {"rgb_camera": "cam2"}),
        (["/a", "/b", "/c"], {"rgb_camera": "cam2", "aux_camera": "cam0"}),
    ],
)
def test_any_two_cameras_of_a_chain_can_be_used(load, topics, keys):
    first = np.eye(4)
    first[:3] = np.c_[cv2.Rodrigues(np.array([0, 0.3, 0.1]))[0], (0.3, 0, 0)]
    steps = [np.eye(4), first, np.linalg.inv(first @ RGB_TO_AUX)]
    chain = {
        f"cam{index}": cam | {"rostopic": topics[index], "T_cn_cnm1": steps[index].tolist()}
        for index, cam in enumerate([AUX, RGB, RGB])
    }
    in_rgb, in_aux = wall(10)
    found = load(chain | keys).project(seen_by(RGB, in_rgb))
    np.testing.assert_allclose(found, seen_by(AUX, in_aux), atol=0.01)


@pytest.mark.parametrize("image", ["raw", "rectified"])
def test_camera_info_files_give_the_same_mapping(load, tmp_path, image):
    rational = AUX | {"distortion_coeffs": [0.3, 0.1, 0.001, 0.002, 0.01, 0.6, 0.05, 0.02]}
    turn, pixels = cv2.Rodrigues(np.array([0.01, 0.02, 0]))[0], []
    cameras = [("rgb", RGB, "plumb_bob"), ("aux", rational, "rational_polynomial")]
    for (role, cam, model), points in zip(cameras, wall(10), strict=True):
        rectified = cam | {"intrinsics": [400, 400, 330, 250]}
        info = {
            "image_width": cam["resolution"][0],
            "image_height": cam["resolution"][1],
            "camera_matrix": {"rows": 3, "cols": 3, "data": matrix(cam).ravel().tolist()},
            "distortion_model": model,
            "distortion_coefficients": {"data": cam["distortion_coeffs"]},
            "rectification_matrix": {"data": turn.ravel().tolist()},
            "projection_matrix": {"data": (matrix(rectified) @ np.eye(3, 4)).ravel().tolist()},
        }
        (tmp_path / f"{role}.yaml").write_text(yaml.safe_dump(info))
        raw = image == "raw"
        pixels.append(seen_by(cam, points) if raw else seen_by(rectified, points @ turn.T, False))
    fields = {"rgb_camera_info": "rgb.yaml", "aux_camera_info": "aux.yaml"}
    fields |= {"rgb_to_aux": RGB_TO_AUX.tolist(), "aux_image": image}
    with pytest.raises(UserError, match=r"'rgb_image' is missing. Choose from: raw, rectified"):
        load(fields)
    np.testing.assert_allclose(
        load(fields | {"rgb_image": image}).project(pixels[0]), pixels[1], atol=0.01
    )


def test_a_lens_model_that_turns_back_leaves_no_ghost(load):
    wide = camera((1280, 720), 300, "radtan", [0, 0, 0, 0])
    rig = load(
        {
            "cam0": wide,
            "cam1": AUX
            | {"intrinsics": [900, 900, 320, 256], "distortion_coeffs": [-0.4, 0, 0, 0]},
        }
    )
    seen = warp(np.full((512, 640), 200, np.uint8), rig, Box(0, 0, 1280, 720), (640, 360))
    assert set(np.unique(seen)) == {0, 200}
    assert cv2.connectedComponents(seen)[0] == 2
    assert cv2.boundingRect(seen)[2] < 140


@pytest.mark.parametrize(
    ("region", "size"), [(Box(0, 0, 1280, 720), (640, 360)), (Box(300, 100, 501, 333), (500, 331))]
)
def test_the_warp_samples_where_the_rig_says(load, region, size):
    rig = load({"cam0": RGB, "cam1": AUX})
    expected = rig.project(pixel_grid(region.size, size) + np.array(region[:2]))
    inside = ((expected > 1) & (expected < (638, 510))).all(axis=-1)
    coordinates = pixel_grid((640, 512), (640, 512)).astype(np.float32)
    assert inside.mean() > 0.5
    assert np.abs(warp(coordinates, rig, region, size) - expected)[inside].max() < 0.15


def test_a_finer_second_image_is_averaged():
    rig = Mapping((640, 480), (2560, 1920), scaling((2560, 1920), (640, 480))).rig()
    stripes = np.tile(np.array([1, 201, 201, 1], np.uint8), (1920, 640))
    assert np.abs(warp(stripes, rig, Box(0, 0, 640, 480), (640, 480)) - 101.0).max() <= 1


@given(st.floats(-0.4, 0.2), st.floats(-1e-4, 1e-4), st.sampled_from([1, -3]))
def test_a_mapping_survives_its_file(tmp_path_factory, distortion, tilt, scale):
    homography = scale * np.array([[2, 0.1, 300], [-0.1, 2, 20], [tilt, 0, 1]])
    mapping = Mapping((1920, 1080), (640, 512), homography, distortion)
    path = tmp_path_factory.mktemp("rig") / "rig.yaml"
    path.write_text(mapping_text(mapping))
    pixels = pixel_grid((640, 512), (9, 9))
    np.testing.assert_allclose(load_rig(path).project(mapping.to_rgb(pixels)), pixels, atol=0.01)


def test_another_size_is_refused(load):
    with pytest.raises(
        UserError, match="thermal image is 640x512, but the rig file is for 320x240"
    ):
        load(HOMOGRAPHY).check_sizes((640, 480), (640, 512), "thermal")


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"colour": 1}, "must hold 'homography', 'rgb_camera_info' or Kalibr's 'cam0'"),
        (HOMOGRAPHY | {"homography": [1, 2, 3]}, "9 number"),
        (HOMOGRAPHY | {"homography": [0] * 9}, "cannot be inverted"),
        (HOMOGRAPHY | {"homography": [1, 0, 900, 0, 1, 0, 0, 0, 1]}, "do not overlap"),
        (HOMOGRAPHY | {"rgb_size": "640x480"}, "'rgb_size' must hold only numbers"),
        (HOMOGRAPHY | {"aux_size": None}, "'aux_size' is missing"),
        (HOMOGRAPHY | {"aux_distortion": float("nan")}, "finite"),
        ({"cam0": RGB}, "at least two cameras"),
        ({"cam0": RGB, "cam1": AUX, "working_distance": 5}, "Did you mean 'working_distance_m'"),
        ({"cam0": RGB, "cam1": AUX, "working_distance_m": 0}, "above zero"),
        (
            {"cam0": RGB, "cam1": AUX | {"distortion_model": "fov"}},
            "Unknown distortion_model 'fov'",
        ),
        ({"cam0": RGB, "cam1": AUX | {"camera_model": "omni"}}, "Unknown camera_model 'omni'"),
        ({"cam0": RGB, "cam1": AUX | {"distortion_coeffs": [0.1]}}, "takes 4 or 5 numbers"),
        ({"cam0": RGB, "cam1": AUX | {"T_cn_cnm1": RGB_TO_AUX.T.tolist()}}, "must be a rotation"),
        (
            {"cam0": RGB, "cam1": AUX | {"T_cn_cnm1": (np.eye(4) + 120 * np.eye(4, k=3)).tolist()}},
            "in metres",
        ),
        ({"cam0": RGB, "cam1": AUX | {"resolution": [1280, 720]}}, "which camera is which"),
    ],
)
def test_a_faulty_rig_file_is_refused_with_its_cause(load, fields, complaint):
    with pytest.raises(UserError, match=f"rig.yaml.*{complaint}"):
        load(fields)


def test_a_real_camchain_loads_as_kalibr_wrote_it(real_data):
    path = real_data / "rig" / "kalibr_color_thermal.yaml"
    chain = yaml.safe_load(path.read_text())
    in_rgb, in_aux = wall(10, np.array(chain["cam1"]["T_cn_cnm1"]))
    found = load_rig(path).project(seen_by(chain["cam0"], in_rgb))
    np.testing.assert_allclose(found, seen_by(chain["cam1"], in_aux), atol=0.01)
