"""Input past a stated limit gets a quick, short refusal, in a process with little memory."""

import json
import os
import resource
import subprocess
import sys
from contextlib import contextmanager
from zipfile import ZipFile

import numpy as np
import onnx
import pytest

from rgbt_seg_ros.models.card import CARD_KEY
from rgbt_seg_ros.models.graph import metadata, set_metadata
from rgbt_seg_ros.sensors.image_files import write_image
from support.bags import RGB, THERMAL, record, walk

CAPPED_RUNS = """
import json, resource, sys, time
from rgbt_seg_ros.cli.main import build_app, main

build_app()
with open("/proc/self/statm") as pages:
    cap = int(pages.read().split()[0]) * resource.getpagesize() + (900 << 20)
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for words in json.loads(sys.argv[1]):
    sys.argv[1:], start_s = words, time.process_time()
    try:
        main()
    except SystemExit as stop:
        print(json.dumps([stop.code, time.process_time() - start_s]))
"""


@pytest.mark.slow
def test_input_past_the_limits(tmp_path, hot_model):
    def file(name, content, size=None):
        (tmp_path / name).write_bytes(content)
        os.truncate(tmp_path / name, size or len(content))  # Sparse, so it takes no room.
        return tmp_path / name

    def predict(rgb, *words):
        return ["predict", "--rgb", rgb, "--thermal", small, "--out", tmp_path / "out", *words]

    write_image(small := tmp_path / "a.png", np.zeros((12, 16), np.uint8))
    anchors = "".join(f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n}, ' * 9}]}}\n" for n in range(12))
    graph = onnx.load(hot_model[1])
    card = json.loads(metadata(graph)[CARD_KEY]) | {"input_size": [60_000, 60_000]}
    set_metadata(graph, CARD_KEY, json.dumps(card))
    with ZipFile(tmp_path / "a.engine", "w") as archive:
        archive.writestr("model.onnx", b"")
        archive.getinfo("model.onnx").file_size = 3 << 30
    many = record(
        tmp_path / "bag", [(f"/c{n}/image", np.zeros((2, 2), np.uint8), 1) for n in range(500)]
    )
    rigs = {
        "100,000 values": f"a0: &a0 {{x: 1}}\n{anchors}",
        "32 levels": "a: " + "[" * 500_000,
        "not a valid date": "a: 2024-13-45",
    }
    cases = [
        *(
            (complaint, predict(small, *hot_model, "--rig", file(f"{n}.yaml", text.encode())))
            for n, (complaint, text) in enumerate(rigs.items())
        ),
        ("over 1 MB", predict(small, *hot_model, "--rig", file("big.yaml", b"a", 6 << 30))),
        ("60000x60000", predict(small, "--model", file("card.onnx", graph.SerializeToString()))),
        ("limit for a model", predict(small, "--model", file("big.onnx", b"\x08", 6 << 30))),
        ("not a model", predict(small, "--model", file("zeros.onnx", b"", 1000 << 20))),
        ("over the limit", predict(small, "--model", tmp_path / "a.engine")),
        ("limit for an image", predict(file("big.png", small.read_bytes(), 6 << 30), *hot_model)),
        ("500 image topics", ["replay", many, "--out", tmp_path / "out", *hot_model]),
        ("/c77/image", ["replay", many, "--out", tmp_path / "out", "--rgb-topic", "/c77/imag"]),
    ]
    commands = json.dumps([list(map(str, words)) for _, words in cases])
    done = subprocess.run(
        [sys.executable, "-c", CAPPED_RUNS, commands], capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    for (complaint, _), line in zip(cases, done.stdout.splitlines(), strict=True):
        message, cpu_s = json.loads(line)
        assert complaint in message and len(message) < 800 and cpu_s < 5, (message, cpu_s)


@contextmanager
def disk_full_after(size):
    """A limit on each file's size stands in for a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["extract", "pack"])
def test_a_full_disk_is_named_and_the_command_runs_again(
    cli, hot_model, generated_dataset, tmp_path, command
):
    bag, out = record(tmp_path / "bag", walk(4, (RGB, THERMAL, None))), tmp_path / "made/out"
    words = (bag, *hot_model) if command == "extract" else ("--data", generated_dataset)
    with disk_full_after(5000):
        failed = cli(command, *words, "--out", out)
    assert f"Error: {out}: File too large." in failed.stderr
    assert not [path for path in out.parent.rglob("*") if path != out]
    assert cli(command, *words, "--out", out).returncode == 0
