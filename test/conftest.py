import json
import os
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

from rgbt_seg_ros.node.environment import stay_on_this_machine
from support.streams import write_hot_spot_model

settings.register_profile("quick", max_examples=50, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

os.environ["HF_HUB_OFFLINE"] = "1"
stay_on_this_machine()

_NEED_EXTRAS = [
    "training/*",
    "backends/test_tensorrt_*",
    "*/test_backend_contract.py",
    "*/test_precision.py",
    "*/test_datasets.py",
]
collect_ignore_glob = [] if find_spec("torch") and find_spec("cuda") else _NEED_EXTRAS


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds street/, indoor/ and the other real recordings."""
    folder = os.environ.get("RGBT_SEG_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("RGBT_SEG_DATA does not name a folder of real data")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def generated_dataset(tmp_path_factory):
    """Generated street scenes in the project's own layout: 6 train, 3 val and 4 test frames."""
    from rgbt_seg_ros.demo.scene import CLASSES, street_scene
    from rgbt_seg_ros.sensors.image_files import write_image

    root = tmp_path_factory.mktemp("generated")
    (root / "dataset.yaml").write_text(f"modality: thermal\nclasses: {list(CLASSES)}\n")
    for split, seeds in {"train": range(6), "val": range(6, 9), "test": range(9, 13)}.items():
        for seed in seeds:
            frame = street_scene(seed=seed)
            planes = {"rgb": frame.rgb, "thermal": frame.aux, "labels": frame.labels}
            for folder, image in planes.items():
                write_image(root / split / folder / f"{seed:04}.png", image)
    return root


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs `rgbt-seg` in this process; gives its exit code, stdout and stderr."""
    from subprocess import CompletedProcess

    from rgbt_seg_ros.cli.main import main

    def run(*words):
        monkeypatch.setattr("sys.argv", ["rgbt-seg", *map(str, words)])
        with pytest.raises(SystemExit) as stopped:
            main()
        out, err = capsys.readouterr()
        code = stopped.value.code
        if isinstance(code, str):
            code, err = 1, err + code
        return CompletedProcess(words, code or 0, out, err)

    return run


@pytest.fixture(scope="session")
def hot_spot(tmp_path_factory):
    """The settings that run that model."""
    model = write_hot_spot_model(tmp_path_factory.mktemp("model") / "hot.onnx")
    return {"model": str(model), "backend": "onnxruntime", "threads": 1}


@pytest.fixture
def hot_model(tmp_path):
    """The options that run the test double."""
    return "--model", write_hot_spot_model(tmp_path / "hot.onnx"), "--backend", "onnxruntime"


@pytest.fixture
def replay(cli, hot_model, tmp_path):
    """Replays into `out`. The result has the parsed JSON as `summary`."""

    def run(bag, *words, out="out"):
        done = cli("replay", bag, "--out", tmp_path / out, "--json", *hot_model, *words)
        done.summary = json.loads(done.stdout) if done.stdout else None
        return done

    return run


@pytest.fixture
def bench():
    from support.node import open_bench

    with open_bench() as opened:
        yield opened


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items, config):
    """Markers follow from what a test uses, so that none can be forgotten."""
    for item in items:
        folder, fixtures = item.path.parent.name, set(item.fixturenames)
        uses = {
            "ros": bool(fixtures & {"bench", "shared", "running"}),
            "train": folder == "training",
            "real_data": "real_data" in fixtures,
        }
        for marker in (marker for marker, used in uses.items() if used):
            item.add_marker(marker)
        if config.pluginmanager.hasplugin("xdist"):
            # Nodes take turns, and a file's fixtures are made once.
            group = "ros" if item.get_closest_marker("ros") else item.path.stem
            item.add_marker(pytest.mark.xdist_group(group))
