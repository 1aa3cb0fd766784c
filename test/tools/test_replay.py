import json
import re
import shutil
import signal
import tracemalloc
from html.parser import HTMLParser

import cv2
import numpy as np
import pytest
from rosbags.highlevel import AnyReader

from rgbt_seg_ros.bags.writer import BagWriter, stored_image
from rgbt_seg_ros.sensors.image_files import read_labels, write_image
from rgbt_seg_ros.tools.replay.writer import ReplayWriter
from support.bags import RGB, THERMAL, TRUTH, masks_in, record, stamp, truth_picture, walk
from support.streams import thermal_picture, write_hot_spot_model


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    return record(tmp_path_factory.mktemp("bags") / "walk", walk())


def counts(done, *keys):
    return tuple(done.summary[key] for key in keys or ("pairs", "single_sensor", "skipped"))


def without(topics, indices):
    return (m for m in walk() if m[0] not in topics or m[2] not in map(stamp, indices))


@pytest.mark.slow
def test_a_replay_writes_its_outputs_and_is_the_same_every_time(replay, bag, tmp_path):
    words = "--labels", "--video", "--keep", "/rgb/*", "--keep", "segmentation/confidence"
    first, second, out = replay(bag, *words), replay(bag, *words, out="again"), tmp_path / "out"
    assert first.returncode == 0 and counts(first) == (20, 0, 0)
    assert counts(first, "frames", "miou", "warnings") == (20, 100, [])
    assert first.summary == second.summary == json.loads((out / "summary.json").read_text())
    assert (out / "bag/bag.mcap").read_bytes() == (tmp_path / "again/bag/bag.mcap").read_bytes()
    with AnyReader([out / "bag"]) as reader:
        written = {name: topic.msgcount for name, topic in reader.topics.items()}
    assert written == dict.fromkeys([RGB, "/segmentation/confidence", "/segmentation/mask"], 20)
    assert np.array_equal(masks_in(out / "bag")[stamp(7)], truth_picture(7))
    assert np.array_equal(read_labels(out / f"labels/{stamp(7)}.png"), truth_picture(7))
    assert cv2.VideoCapture(str(out / "overlay.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 20


@pytest.mark.slow
def test_neither_results_nor_the_input_are_overwritten(replay, bag, tmp_path):
    replay(bag, "--labels")
    assert "already exists" in replay(bag).stderr
    assert "would change" in replay(tmp_path / "out/bag", "--overwrite").stderr
    assert "would change" in replay(bag, out=bag / "results").stderr
    assert replay(bag, "--overwrite").returncode == 0 and not (tmp_path / "out/labels").exists()


def test_a_window_scores_only_its_own_labels(replay, bag):
    done = replay(bag, "--start", 0.5, "--end", 1.2)
    assert counts(done, "pairs", "frames", "miou") == (7, 7, 100)
    assert "within the bag's 1.900 s" in replay(bag, "--start", 5, out="late").stderr


def test_a_dead_sensor_and_broken_messages(replay, tmp_path):
    with BagWriter(tmp_path / "bag") as writer:
        for topic, image, stamp_ns in without([THERMAL], range(10, 20)):
            message = stored_image(image, stamp_ns, "camera")
            if (topic, stamp_ns) == (RGB, stamp(4)):
                message.data = message.data[:100]
            writer.write(topic, message, stamp_ns)
    done = replay(tmp_path / "bag")
    assert counts(done) == (9, 10, 1) and counts(done, "labelled_without_mask") == (1,)
    assert "thermal stream has stopped" in done.stderr and "is truncated" in done.stderr
    page = (tmp_path / "out/report.html").read_text()
    assert "<td>No thermal</td><td>0.90</td><td>1.00</td>" in page and "<td>RGB alone</td>" in page


def test_labelled_frames_with_no_mask_are_misses(replay, tmp_path):
    done = replay(record(tmp_path / "bag", without([RGB, THERMAL], [5, 6, 7, 18, 19])))
    assert counts(done, "pairs", "frames", "labelled_without_mask", "miou") == (15, 20, 5, 75)
    assert "wholly missed: 5" in done.stderr
    assert f"stamp {stamp(18)}" in (tmp_path / "out/report.html").read_text()


def test_labels_between_the_masks_of_a_slower_camera_are_counted_apart(replay, tmp_path):
    messages = [m for m in walk(28, hz=30) if m[0] != THERMAL]
    messages += list(walk(28, (None, THERMAL, None), hz=30))[::3]
    done = replay(record(tmp_path / "bag", messages))
    assert counts(done, "frames", "labelled_between_masks", "miou") == (10, 18, 100)
    assert "not scored: 18" in done.stderr


def test_labels_recorded_late_and_out_of_order(replay, tmp_path):
    labels = [(TRUTH, truth_picture(n), stamp(n), "c", stamp(900 - n)) for n in (3, 11)]
    done = replay(record(tmp_path / "bag", [*walk(topics=(RGB, THERMAL, None)), *labels]))
    assert counts(done, "pairs", "frames", "miou") == (20, 2, 100)


@pytest.mark.slow
def test_a_faulty_label_is_counted_and_only_faulty_labels_fail_the_run(replay, tmp_path):
    small = [(TRUTH, truth_picture(3)[::2, ::2].copy(), stamp(3))]
    done = replay(record(tmp_path / "a", [*without([TRUTH], [3]), *small]))
    assert done.returncode == 0 and counts(done, "frames", "labels_unusable") == (19, 1)
    done = replay(record(tmp_path / "b", [*without([TRUTH], range(20)), *small]), out="none")
    assert done.returncode == 1 and "labels are 80x60" in done.stderr


def test_a_folder_of_labels_named_by_stamp(replay, bag, tmp_path):
    for name, index in {stamp(2): 2, "1000.5": 5, "1001_000000000": 10, "gt_1001.10": 11}.items():
        write_image(tmp_path / f"truth/{name}.png", truth_picture(index))
    assert counts(replay(bag, "--truth-dir", tmp_path / "truth"), "frames", "miou") == (4, 100)
    write_image(tmp_path / "truth/best.png", truth_picture(0))
    assert "best.png" in replay(bag, "--truth-dir", tmp_path / "truth", out="b").stderr


def test_masks_that_a_live_node_recorded(replay, tmp_path):
    masks = [("/segmentation/mask", 0 * truth_picture(n), stamp(n)) for n in range(19)]
    for name, cameras in {"a": (RGB, THERMAL), "b": (None, None)}.items():
        path = record(tmp_path / f"bag_{name}", [*walk(topics=(*cameras, TRUTH)), *masks])
        done = replay(path, "--mask-topic", "/segmentation/mask", out=name)
        assert counts(done, "masks", "frames", "labelled_without_mask") == (19, 20, 1)
        assert done.summary["iou"]["person"] == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "code"),
    [
        (("--min-miou", 89, "--min-iou", "person=89"), 0),
        (("--min-miou", 91), 3),
        (("--min-iou", "person=91"), 3),
        (("--min-iou", "car=1"), 3),
        (("--min-iou", "persn=50"), 1),
        (("--min-miou", 0.5), 1),
        (("--min-miou", 50, "--truth-topic", "none"), 1),
    ],
)
def test_thresholds_set_the_exit_code(replay, tmp_path, words, code):
    assert (
        replay(record(tmp_path / "bag", without([RGB, THERMAL], [5, 6])), *words).returncode == code
    )


@pytest.mark.slow
def test_the_nodes_config_file(replay, tmp_path):
    shifted = [(t, image, at - 10**10 * (t == THERMAL), "c", at) for t, image, at in walk()]
    path, config = record(tmp_path / "bag", shifted), tmp_path / "node.yaml"
    assert "set time_offset to 10.000" in replay(path, out="plain").stderr
    config.write_text("/**:\n  ros__parameters:\n    time_offset: 10.0\n")
    assert counts(replay(path, "--config", config)) == (20, 0, 0)
    config.write_text("/**:\n  ros__parameters:\n    sync: approximate\n")
    assert "message_filters" in replay(path, "--config", config, out="filters").stderr


def test_cameras_that_need_a_rig_file_fail_the_run(replay, tmp_path):
    square = [(THERMAL, thermal_picture(n, (100, 100)), stamp(n)) for n in range(20)]
    done = replay(record(tmp_path / "bag", [*walk(topics=(RGB, None, None)), *square]))
    assert done.returncode == 1 and counts(done) == (0, 20, 0) and "rig file" in done.stderr


def test_cameras_are_found_or_listed(replay, tmp_path):
    path = record(
        tmp_path / "a", [*walk(5, ("/left", "/boson", None)), *walk(5, ("/right", None, None))]
    )
    assert re.search(r"--rgb-topic:\n  /left .*\n  /right ", replay(path).stderr)
    assert counts(replay(path, "--rgb-topic", "/right")) == (5, 0, 0)
    alone = replay(record(tmp_path / "b", walk(20, (RGB, None, None))), out="alone")
    assert counts(alone) == (0, 20, 0) and "thermal stream has sent nothing" in alone.stderr


def after_writes(monkeypatch, count, action):
    write, calls = ReplayWriter.write, iter(range(1, 1000))

    def counted(*arguments):
        write(*arguments)
        if next(calls) == count:
            action()

    monkeypatch.setattr(ReplayWriter, "write", counted)


@pytest.mark.slow
@pytest.mark.parametrize("cause", ["interrupted", "disk is full"])
def test_a_run_that_is_cut_short_leaves_a_readable_result(replay, tmp_path, monkeypatch, cause):
    path, full = record(tmp_path / "bag", walk(60)), shutil.disk_usage(tmp_path)._replace(free=0)
    if cause == "interrupted":
        after_writes(monkeypatch, 5, lambda: signal.raise_signal(signal.SIGINT))
    else:
        after_writes(
            monkeypatch, 5, lambda: monkeypatch.setattr("shutil.disk_usage", lambda _: full)
        )
    done = replay(path, "--video")
    pairs, frames, miou, complete = counts(done, "pairs", "frames", "miou", "complete")
    assert done.returncode == (130 if cause == "interrupted" else 1)
    assert 5 <= pairs == frames < 60 and miou == 100 and not complete
    with AnyReader([tmp_path / "out/bag"]) as reader:
        assert len(list(reader.messages())) == pairs
    assert cause in (tmp_path / "out/report.html").read_text()


@pytest.mark.slow
def test_two_models_side_by_side_and_names_stay_text(replay, tmp_path):
    hostile = "<img src=x onerror=alert(1)>"
    classes = ("unlabeled", hostile, "person", "road")
    first = write_hot_spot_model(tmp_path / "hot.onnx", classes=classes, terms=hostile)
    rival = write_hot_spot_model(tmp_path / f"{hostile}.onnx", classes=classes, single_sensor=False)
    messages = [(f"{topic}/{hostile}", *rest) for topic, *rest in without([THERMAL], range(10, 20))]
    done = replay(record(tmp_path / "<b>bag", messages), "--model", rival)
    assert [(m["model"], m["miou"]) for m in done.summary["models"]] == [
        (first.stem, 100),
        (hostile, 50),
    ]
    assert len(masks_in(tmp_path / "out/bag", "/segmentation_2/mask")) == 10

    parser, attributes, texts = HTMLParser(), [], []
    parser.handle_starttag = lambda _, found: attributes.extend(found)
    parser.handle_data = texts.append
    parser.feed((tmp_path / "out/report.html").read_text())
    sources = [value for name, value in attributes if name in ("src", "href")]
    assert sources and all(source.startswith("data:image/jpeg") for source in sources)
    assert "onerror" not in dict(attributes) and {"<b>bag", f"{RGB}/{hostile}", hostile} <= set(
        texts
    )


@pytest.mark.slow
def test_memory_does_not_grow_with_the_bag(replay, bag, tmp_path):
    peaks = []
    replay(bag, out="warm")
    for frames in (25, 250):
        path = record(tmp_path / f"bag{frames}", walk(frames))
        tracemalloc.start()
        assert replay(path, out=f"out{frames}").summary["pairs"] == frames
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    frame_bytes = sum(message[1].nbytes for message in walk(1))
    assert peaks[1] - peaks[0] < 0.1 * 225 * frame_bytes


@pytest.mark.parametrize("name", ["street", "indoor"])
def test_real_packed_splits_score_as_evaluate_does(cli, real_data, tmp_path, name):
    data = "--data", real_data / name, "--split", "test"
    cli("pack", *data, "--out", tmp_path / "bag")
    replayed = json.loads(
        cli("replay", tmp_path / "bag", "--out", tmp_path / "out", "--json").stdout
    )
    evaluated = json.loads(cli("evaluate", *data, "--json").stdout)
    assert replayed["pairs"] == replayed["frames"] == evaluated["frames"]
    assert replayed["miou"] == pytest.approx(evaluated["miou"], abs=0.3)
