import csv
import json
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rgbt_seg_ros.datasets import open_dataset
from rgbt_seg_ros.datasets.writing import stored_size, write_pair
from rgbt_seg_ros.sensors.image_files import read_labels, read_thermal, write_image
from rgbt_seg_ros.tools.extract import Candidate, choose
from support.bags import RGB, THERMAL, record, stamp, walk
from support.streams import PERSON, thermal_picture


@given(st.lists(st.floats(0, 100), min_size=1, max_size=200), st.integers(1, 30), st.floats(0.1, 3))
def test_chosen_frames_are_ranked_spaced_and_never_straddle(confidences, count, spacing_s):
    candidates = [Candidate(value, index / 4, index) for index, value in enumerate(confidences)]
    chosen = choose(candidates, count, spacing_s)
    assert 1 <= len(chosen) <= count and list(chosen) == sorted(chosen)
    for first, second in combinations(chosen, 2):
        least_s = spacing_s if chosen[first] == chosen[second] else 2 * spacing_s
        assert abs(first.time_s - second.time_s) >= least_s - 1e-9


def test_the_least_confident_frames_are_taken():
    doubtful = {20: 10, 21: 11, 50: 30, 95: 20}
    candidates = [Candidate(doubtful.get(n, 90), n, n) for n in range(100)]
    chosen = {frame.stamp_ns: split for frame, split in choose(candidates, 3, 2).items()}
    assert list(chosen.items()) == [(20, "train"), (95, "val"), (50, "train")]


@pytest.mark.slow
def test_an_extracted_mask_is_truth_only_once_it_is_corrected(cli, replay, hot_model, tmp_path):
    bag, root = record(tmp_path / "bag", walk(60, (RGB, THERMAL, None))), tmp_path / "set"
    assert (
        cli("extract", bag, "--out", root, "--count", 5, "--spacing", 0.5, *hot_model).returncode
        == 0
    )
    rows = list(csv.DictReader((root / "frames.csv").read_text().splitlines()))
    assert [row["split"] for row in rows] == ["train"] * 4 + ["val"]
    evaluate = "evaluate", "--data", root, "--split", "train", "--json", *hot_model
    assert "model-labelled and uncorrected" in cli(*evaluate).stderr
    assert "uncorrected" in replay(bag, "--truth-dir", root / "train/labels").stderr

    saved_again, corrected, accepted, _ = sorted((root / "train/labels").iterdir())
    saved_again.write_bytes(saved_again.read_bytes() + b"\0")
    write_image(corrected, np.roll(read_labels(corrected), 2, axis=1))
    (root / "train/model_labelled" / accepted.name).unlink()
    samples = open_dataset(root).samples("train")
    assert [sample.name for sample in samples] == [corrected.stem, accepted.stem]
    assert samples[1].read().aux.dtype == np.uint16 and PERSON in samples[1].read().labels
    assert json.loads(cli(*evaluate).stdout)["frames"] == 2
    assert replay(bag, "--truth-dir", root / "train/labels").summary["frames"] == 2
    assert "already exists" in cli("extract", bag, "--out", root, *hot_model).stderr


def test_extracted_thermal_is_registered_and_marks_what_it_did_not_see(cli, hot_model, tmp_path):
    thermal = [(THERMAL, thermal_picture(n, (60, 60), (10, 20, 4, 4)), stamp(n)) for n in range(5)]
    bag, rig = (
        record(tmp_path / "bag", [*walk(5, (RGB, None, None)), *thermal]),
        tmp_path / "r.yaml",
    )
    rig.write_text(
        "rgb_size: [160, 120]\naux_size: [60, 60]\nhomography: [[1,0,80],[0,1,40],[0,0,1]]"
    )
    done = cli("extract", bag, "--out", tmp_path / "set", "--rig", rig, *hot_model)
    assert "too few frames" in done.stderr
    (registered,) = map(read_thermal, (tmp_path / "set/train/thermal").iterdir())
    assert registered.shape == (120, 160) and np.isnan(registered[:, :79]).all()
    assert registered[62, 92] > 9000 > registered[50, 92] >= 7000


def test_registered_thermal_is_small_on_disk_and_reads_back_exactly(tmp_path):
    size = stored_size((1920, 1080), (640, 512), (640, 480))
    counts = np.random.default_rng(0).integers(7000, 7200, size[::-1]).astype(np.float32)
    counts[:, :100] = np.nan
    write_pair(tmp_path, "a", np.zeros((9, 16, 3), np.uint8), counts, "thermal")
    assert size == (640, 360) and (tmp_path / "thermal/a.tiff").stat().st_size < 4e5
    np.testing.assert_equal(read_thermal(tmp_path / "thermal/a.tiff"), counts)
