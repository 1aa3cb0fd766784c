"""What the runtime must do without: a network, torch, ROS and the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

SEGMENT = """
import os, sys

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto", "urllib.Request",
                 "os.fork", "subprocess.Popen"):
        print(event, arguments, file=sys.stderr)
        os._exit(9)

sys.addaudithook(refuse)
import rgbt_seg_ros
from rgbt_seg_ros.demo.scene import street_scene

frame = street_scene()
labels = rgbt_seg_ros.Segmenter(backend=sys.argv[1])(frame.rgb, frame.aux).labels
assert (labels == frame.labels)[frame.labels == 2].mean() > 0.7
assert not {"torch", "rclpy", "openvino_telemetry"} & set(sys.modules)
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
# Native code escapes the audit hook, but not the process's table of descriptors.
held = [entry for entry in os.scandir("/proc/self/fd") if int(entry.name) > 2]
assert not [entry for entry in held if entry.is_symlink() and os.path.exists(entry)
            and os.readlink(entry).startswith("socket:")]
assert sys.argv[1] != "openvino" or callable(sys.modules["openvino"].convert_model)
print(rgbt_seg_ros.__file__)
"""


@pytest.fixture(scope="module")
def unpacked_wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    leave = shutil.ignore_patterns(".*", "runs", "out", "build", "install", "*.egg-info")
    source = shutil.copytree(ROOT, folder / "source", ignore=leave)
    build = "from setuptools.build_meta import build_wheel; build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["openvino", "onnxruntime"])
def test_the_wheel_segments_with_no_network_torch_or_ros(backend, unpacked_wheel, tmp_path):
    # OpenVINO's telemetry keeps quiet in CI, which would hide it from this test.
    environment = {k: v for k, v in os.environ.items() if k not in ("CI", "ORT_DISABLE_TELEMETRY")}
    environment |= {"PYTHONPATH": str(unpacked_wheel), "HOME": str(tmp_path)}
    command = [sys.executable, "-c", SEGMENT, backend]
    printed = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    assert printed.startswith(str(unpacked_wheel))
    assert not list(tmp_path.iterdir())


def test_the_shipped_weights_stay_under_50_mb(unpacked_wheel):
    weights = [*unpacked_wheel.rglob("*.onnx"), *unpacked_wheel.rglob("*.safetensors")]
    assert {path.stem for path in weights} == {
        "indoor",
        "street",
        "teacher-indoor",
        "teacher-street",
    }
    assert sum(path.stat().st_size for path in weights) < 50e6


def test_help_loads_nothing_slow():
    check = (
        "import sys; from rgbt_seg_ros.cli.main import build_app; build_app(); "
        "print({'numpy', 'cv2', 'onnx', 'torch', 'rclpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "set()\n"
