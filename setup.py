from pathlib import Path

from setuptools import find_packages, setup

NAME = "rgbt_seg_ros"


def shared(folder: str) -> tuple[str, list[str]]:
    files = sorted(str(path) for path in Path(folder).glob("*") if path.is_file())
    return f"share/{NAME}/{folder}", files


setup(
    name=NAME,
    version="0.2.0",
    description="Real-time RGB-thermal and RGB-depth semantic segmentation for ROS 2",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=[f"{NAME}*"]) + find_packages("training"),
    package_dir={"rgbt_seg_training": "training/rgbt_seg_training"},
    package_data={"": ["py.typed", "*.onnx", "checkpoints/*", "recipes/*", "*.j2", "*.css"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        shared("launch"),
        shared("config"),
        shared("config/nav2"),
    ],
    install_requires=[
        "jinja2>=3.0",
        "mcap>=1.1",
        "ml-dtypes!=0.7.0",  # onnx imports it, and that version takes most of a second to load.
        "numpy>=1.21",
        "onnx>=1.16",
        "onnxruntime>=1.18",
        "opencv-python-headless>=4.5",
        "openvino>=2025.0; platform_machine == 'x86_64'",
        "pillow>=9",
        "pyyaml>=5.4",
        "rich>=13",
        "rosbags>=0.11.9,<0.12",
        "typer>=0.16",
    ],
    extras_require={
        "ros": [
            "ros-rclpy[fastrtps]==7.1.6",
            "ros-sensor-msgs==5.3.*",
            "ros-diagnostic-msgs==5.3.*",
        ],
        "tensorrt": ["tensorrt-rtx>=1.2", "cuda-bindings>=12.8"],
        "video": ["av>=14"],
        "train": [
            "h5py",
            "lightning>=2.6",
            "pydantic>=2",
            "safetensors",
            "scipy",
            "tensorboard",
            "timm>=1.0.10",
            "torch>=2.6",
            "torchvision",
            "tqdm",
        ],
        "test": ["hypothesis", "pytest"],
        "dev": [
            "av>=14",
            "hypothesis",
            "import-linter",
            "mypy",
            "pytest",
            "pytest-xdist",
            "ruff",
            "setuptools>=70.1",
            "types-PyYAML",
        ],
    },
    entry_points={
        "console_scripts": [
            f"rgbt-seg = {NAME}.cli.main:main",
            f"segmentation_node = {NAME}.node.main:main",
        ],
        "rgbt_seg.benchmarks": ["pytorch = rgbt_seg_training.baselines:measure"],
        "rgbt_seg.commands": ["training = rgbt_seg_training.cli:commands"],
    },
)
