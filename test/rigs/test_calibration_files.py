"""One rig, as each tool would save it. OpenCV's own projection gives the right answer."""

import cv2
import numpy as np
import pytest
import yaml

from rgbt_seg_ros.core.errors import UserError
from rgbt_seg_ros.rigs.rig_files import load_rig

K = np.array([[500.0, 0, 322], [0, 502, 236], [0, 0, 1]])
D = [-0.2, 0.05, 0.001, -0.002, 0.01, 0.1, 0.02, 0.01, 0.004, -0.001, 0.003, 0.002, 0.02, -0.03]
TURN, SHIFT = np.array([0.02, -0.03, 0.01]), np.array([0.12, -0.02, 0.01])
ANGLE = np.linalg.norm(TURN)
X, Y, Z, W = [*(TURN / ANGLE * np.sin(ANGLE / 2)).tolist(), float(np.cos(ANGLE / 2))]
POSE = np.vstack([np.c_[cv2.Rodrigues(TURN)[0], SHIFT], (0, 0, 0, 1)])
FROM_IMU = np.vstack([np.c_[cv2.Rodrigues(np.array([1.0, 1.2, -1]))[0], (4, 0, 1)], (0, 0, 0, 1)])
XYZ = dict(zip("xyz", SHIFT.tolist(), strict=True))
WALL = np.array([(x, y, 10.0) for x in (-5, 0, 5) for y in (-4, 0, 4)])
KALIBR = {
    "intrinsics": [500, 502, 322, 236],
    "resolution": [640, 480],
    "distortion_model": "radtan",
    "distortion_coeffs": D[:4],
}
FILES = "rgb_camera_info: c.{0}\naux_camera_info: c.{0}\nrgb_image: raw\naux_image: raw\n"


def assert_right(folder, text, count=4, name="rig.yaml", to_pixels=lambda pixels: pixels):
    if text:
        (folder / name).write_text(text)
    rgb, aux = (
        to_pixels(cv2.projectPoints(WALL, turn, shift, K, np.array(D[:count]))[0][:, 0])
        for turn, shift in ((0 * TURN, 0 * SHIFT), (TURN, SHIFT))
    )
    np.testing.assert_allclose(load_rig(folder / name).project(rgb), aux, atol=0.02)


def posed(pose, suffix="yaml", key="rgb_to_aux"):
    return FILES.format(suffix) + yaml.safe_dump({key: pose})


def opencv_file(path, **values):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    for key, value in ({"image_width": 640, "image_height": 480} | values).items():
        storage.write(key, value)
    storage.release()


def echoed(frame="colour", spell=str.lower, **others):
    fields = {"header": {"stamp": {"sec": 1}, "frame_id": frame}, "height": 480, "width": 640}
    fields |= {"distortion_model": "plumb_bob", spell("d"): D[:4], spell("k"): K.ravel().tolist()}
    fields |= {"binning_x": 0, "roi": {"x_offset": 0, "width": 0, "do_rectify": False}}
    return 2 * (yaml.safe_dump(fields | others) + "---\n") + "header:\n  stamp: {sec"


@pytest.mark.parametrize("first_line", ["", "%YAML:1.0 # a remark\n\n", "%YAML:1.0\n---\n"])
@pytest.mark.parametrize("key", ["T_cam_imu", "T_imu_cam", "T_BS"])
def test_camchains_of_visual_inertial_stacks(tmp_path, first_line, key):
    poses = [p if key == "T_cam_imu" else np.linalg.inv(p) for p in (FROM_IMU, POSE @ FROM_IMU)]
    chain = {
        f"cam{n}": KALIBR | {key: poses[n].tolist(), "rostopic": topic, "timeshift_cam_imu": 0.1}
        for n, topic in enumerate(["/color/image", "/cam1/image_raw"])
    }
    others = {"T_imu_body": np.eye(4).tolist(), "imu0": {"rate": 200}, "camera_name": "front"}
    assert_right(tmp_path, first_line + yaml.safe_dump(chain | others))


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
@pytest.mark.parametrize("count", [4, 5, 8, 12, 14])
def test_opencv_files_with_every_length_of_distortion(tmp_path, suffix, count):
    lens = np.array([D[:count]])
    opencv_file(tmp_path / f"c.{suffix}", camera_matrix=K, distortion_coefficients=lens, rms=0.2)
    opencv_file(tmp_path / f"pose.{suffix}", R=POSE[:3, :3], T=SHIFT[:, None])
    assert_right(tmp_path, posed(f"pose.{suffix}", suffix), count)


def test_opencvs_stereo_file(tmp_path):
    lens, pose = np.array([D[:5]]), {"R": POSE[:3, :3], "T": SHIFT[:, None]}
    opencv_file(tmp_path / "s.yml", M1=K, D1=lens, M2=K, D2=lens, **pose, rgb_camera="cam0")
    assert_right(tmp_path, None, 5, "s.yml")


@pytest.mark.parametrize(
    "pose",
    [
        {"translation": XYZ, "rotation": {"w": W, "x": X, "y": Y, "z": Z}},
        {"translation": SHIFT.tolist(), "quaternion": [-X, -Y, -Z, -W]},
        {"position": XYZ, "orientation": [X, Y, Z, W]},
        {"translation": SHIFT.tolist(), "rotation": POSE[:3, :3].tolist()},
        {"t": SHIFT.tolist(), "rvec": TURN.tolist()},
        {"xyz": SHIFT.tolist(), "rpy": np.radians(cv2.RQDecomp3x3(POSE[:3, :3])[0]).tolist()},
        XYZ | {"qx": X, "qy": Y, "qz": Z, "qw": W},
        [*SHIFT.tolist(), X, Y, Z, W],
        POSE[:3].tolist(),
    ],
)
@pytest.mark.parametrize("spell", [str.lower, str.upper])
def test_echoed_camera_info_with_any_form_of_pose(tmp_path, pose, spell):
    (tmp_path / "c.yaml").write_text(echoed(spell=spell))
    assert_right(tmp_path, posed(pose))


def test_a_pose_the_other_way_round(tmp_path):
    (tmp_path / "c.yaml").write_text(echoed())
    back = np.linalg.inv(POSE)
    assert_right(tmp_path, posed(back.tolist(), key="aux_to_rgb"))
    (tmp_path / "heat.yaml").write_text(echoed("heat"))
    transform = {"translation": back[:3, 3].tolist(), "rotation": [-X, -Y, -Z, W]}
    tf = {"header": {"frame_id": "colour"}, "child_frame_id": "heat", "transform": transform}
    assert_right(tmp_path, posed(tf).replace("aux_camera_info: c", "aux_camera_info: heat"))


def test_binning_and_roi_apply(tmp_path):
    roi = {"x_offset": 40, "y_offset": 20, "width": 400, "height": 300}
    (tmp_path / "c.yaml").write_text(echoed(binning_x=2, binning_y=2, roi=roi))
    assert_right(tmp_path, posed(POSE.tolist()), to_pixels=lambda p: (p - (39.5, 19.5)) / 2 - 0.5)
    assert load_rig(tmp_path / "rig.yaml").rgb_size == (200, 150)


def test_vins_fusions_files(tmp_path):
    camera = {"model_type": "PINHOLE", "image_width": 640, "image_height": 480}
    camera["projection_parameters"] = {"fx": 500, "fy": 502, "cx": 322, "cy": 236}
    camera["distortion_parameters"] = dict(zip(["k1", "k2", "p1", "p2"], D, strict=False))
    (tmp_path / "c.yaml").write_text("%YAML:1.0\n---\n" + yaml.safe_dump(camera))
    poses = {f"body_T_cam{n}": np.linalg.inv(p @ FROM_IMU) for n, p in enumerate([np.eye(4), POSE])}
    names = {"cam0_calib": "c.yaml", "cam1_calib": "c.yaml", "image1_topic": "/boson/image"}
    opencv_file(tmp_path / "rig.yaml", **poses, **names)
    assert_right(tmp_path, None)


@pytest.mark.parametrize(
    ("pose", "complaint"),
    [
        ({"translation": XYZ, "rotation": [W, X, Y, Z]}, "order is x, y, z, w"),
        ({"translation": XYZ, "rotation": [0, 0, 0, 0]}, "length 1"),
        ({"translation": XYZ, "rotation": [0, 0, 0.1]}, "under 'rpy'"),
        ({"rotation": [X, Y, Z, W]}, "'translation' is missing"),
        ({"translation": [120, 0, 0], "rotation": [X, Y, Z, W]}, "in metres"),
        (None, "'rgb_to_aux' is missing"),
    ],
)
def test_a_faulty_pose_is_refused_with_its_cause(tmp_path, pose, complaint):
    (tmp_path / "c.yaml").write_text(echoed())
    with pytest.raises(UserError, match=complaint):
        assert_right(tmp_path, posed(pose))


@pytest.mark.parametrize("text", ["<a>", "<?xml version='1.0'?><opencv_storage><a>", "<a>" * 9999])
def test_broken_xml_is_refused(tmp_path, text):
    with pytest.raises(UserError, match="XML"):
        assert_right(tmp_path, text, name="rig.xml")
