"""Each kind of sensor fault, through the real node on real topics."""

import signal
import struct
import sys
from functools import cache

import cv2
import numpy as np
import pytest

from rgbt_seg_ros.core.units import MS, SECOND
from rgbt_seg_ros.demo.scene import CLASSES, street_scene
from rgbt_seg_ros.node.messages import header, image_message, values_of
from rgbt_seg_ros.sensors.messages import stamp_ns_of
from support.node import ERROR, OK, WARN, open_bench, pixels_of, warm
from support.streams import PERSON, START_NS, rgb_picture, thermal_picture, write_hot_spot_model

# isort: split
from sensor_msgs.msg import CompressedImage


@pytest.fixture(scope="module")
def shared(hot_spot):
    with open_bench() as opened:
        opened.start(**hot_spot).both_cameras()
        yield opened


@pytest.fixture
def rig(shared, monkeypatch):
    """A node that is fusing, and has to fuse again by itself once the test's faults are undone."""
    shared.masks_from("rgb+thermal")
    yield shared
    monkeypatch.undo()
    shared.masks_from("rgb+thermal")


def with_engine(body):
    """The node, with a statement put in front of every inference after the warm-up."""
    script = f"""
import ctypes, itertools, time
from rgbt_seg_ros.backends.onnxruntime import OnnxRuntimeBackend
from rgbt_seg_ros.backends.tensorrt.cuda import GpuError
from rgbt_seg_ros.node.main import main
real, calls = OnnxRuntimeBackend.run, itertools.count()
def run(*arguments):
    if next(calls):
        {body}
    return real(*arguments)
OnnxRuntimeBackend.run = run
main()"""
    return sys.executable, "-c", script


@pytest.mark.parametrize(
    ("attribute", "value", "cause"),
    [
        ("draw", None, "has stopped"),
        ("draw", lambda _: warm(0), "is frozen"),
        ("draw", lambda index: np.full((120, 160), 7000 + index, np.uint16), "is blank"),
        ("draw", lambda index: rgb_picture(index, person=(0, 0, 80, 80)), "false-colour"),
        ("clock_ns", None, "zero or constant stamps"),
        ("clock_ns", 37 * SECOND, "another clock"),
        ("clock_ns", -500 * MS, "late, past max_age"),
    ],
)
def test_rgb_carries_on_without_thermal(rig, monkeypatch, attribute, value, cause):
    monkeypatch.setattr(rig.cameras[1], attribute, value)
    rig.diagnosis(WARN, cause)
    assert not pixels_of(rig.masks_from("rgb")[-1]).any()


def test_thermal_carries_on_in_the_rgb_frame(rig, monkeypatch):
    monkeypatch.setattr(rig.cameras[1], "frame_id", "boson")
    rig.diagnosis(WARN, "not yet shown that they line up")
    monkeypatch.setattr(rig.cameras[0], "draw", None)
    mask = rig.masks_from("thermal")[-1]
    assert (mask.header.frame_id, pixels_of(mask)[45, 45]) == ("camera", PERSON)


def test_dark_rgb_alone_and_then_no_sensor_are_errors(rig, monkeypatch):
    monkeypatch.setattr(rig.cameras[1], "draw", None)
    monkeypatch.setattr(rig.cameras[0], "draw", lambda index: rgb_picture(index) // 3 - 18)
    rig.diagnosis(ERROR, "Only RGB is left, and it is dark")
    assert rig.heard["status"][-1].status[0].level == ERROR
    rig.cameras[0].draw = None
    rig.diagnosis(ERROR, "Both sensors are gone")


def test_a_size_may_change_but_other_aspects_are_never_fused(rig, monkeypatch):
    monkeypatch.setattr(rig.cameras[0], "draw", lambda index: rgb_picture(index, (320, 240)))
    rig.until(lambda: rig.masks_from("rgb+thermal", 1)[-1].width == 320)
    rig.cameras[0].draw = lambda index: rgb_picture(index, (320, 180))
    rig.diagnosis(ERROR, "rig file")
    assert rig.masks_from("rgb")[-1].height == 180


def test_a_looping_bag_keeps_fusing(rig):
    before = stamp_ns_of(rig.heard["mask"][-1])
    for camera in rig.cameras:
        camera.clock_ns -= 300 * SECOND
    rig.until(lambda: stamp_ns_of(rig.masks_from("rgb+thermal", 1)[-1]) < before - 100 * SECOND)


def test_broken_messages_are_counted_and_hardly_logged(rig):
    skipped = int(rig.diagnosis(OK)["skipped"])
    logged = rig.log.count("unusable RGB")
    for length in range(0, 2000, 100):
        cut = image_message(rgb_picture(0), header(0))
        del cut.data[length:]
        rig.cameras[0].publisher.publish(cut)
        rig.masks_from("rgb+thermal", 1)
    assert int(rig.diagnosis(OK)["skipped"]) == skipped + 20
    assert 1 <= rig.log.count("unusable RGB") - logged < 10


def test_a_model_that_needs_both_sensors_publishes_nothing_from_one(bench, tmp_path):
    model = write_hot_spot_model(
        tmp_path / "depth.onnx", single_sensor=False, modality="depth", normalisation="log_depth"
    )

    def compressed_depth(index):
        png = cv2.imencode(".png", thermal_picture(index))[1].tobytes()
        data = struct.pack("<iff", 0, 0, 0) + png
        return CompressedImage(format="16UC1; compressedDepth png", data=data)

    bench.start(model=model, backend="onnxruntime").camera("rgb/image", rgb_picture)
    bench.diagnosis(ERROR, "not trained for one sensor")
    assert not bench.heard["mask"]
    bench.camera("depth/image/compressedDepth", compressed_depth, CompressedImage)
    bench.masks_from("rgb+depth")


def test_under_overload_old_frames_are_dropped(bench, hot_spot):
    bench.start(command=with_engine("time.sleep(0.25)"), **hot_spot).both_cameras()
    stamps = [stamp_ns_of(mask) for mask in bench.masks_from("rgb+thermal", 8)]
    assert int(bench.diagnosis(WARN, "Inference is slower")["dropped"]) > 8
    # A queue would work through the frames one by one, and fall ever further behind.
    assert np.median(np.diff(stamps)) > 1.5 * SECOND / 30


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("raise GpuError('the GPU fell off the bus')", "the GPU fell off the bus"),
        ("time.sleep(999)", "Inference hangs"),
        ("time.sleep(1.1); ctypes.PyDLL(None).sleep(999)", "has hung"),
    ],
    ids=["dies", "hangs", "hangs holding the GIL"],
)
def test_when_inference_fails_the_node_exits(bench, hot_spot, monkeypatch, fault, words):
    # With the shipped profile, the hardest exit would leave 64 MB of shared memory behind.
    monkeypatch.setenv("FASTDDS_BUILTIN_TRANSPORTS", "DEFAULT")
    bench.start(command=with_engine(fault), **hot_spot, inference_timeout=2).both_cameras()
    assert bench.exit_code() == (-signal.SIGKILL if words == "has hung" else 1)
    assert words in bench.log


def test_a_pause_of_the_node_is_blamed_on_neither_the_cameras_nor_inference(bench, hot_spot):
    bench.start(command=with_engine("time.sleep(0.03)"), **hot_spot, inference_timeout=2)
    bench.both_cameras()
    bench.masks_from("rgb+thermal")
    bench.process.send_signal(signal.SIGSTOP)
    bench.play(8)
    logged = len(bench.log)
    bench.process.send_signal(signal.SIGCONT)
    assert bench.diagnosis(WARN, "node itself")["faults"] == "node_paused"
    bench.masks_from("rgb+thermal")
    assert "stream" not in bench.log[logged:] and "hang" not in bench.log


def test_frames_that_are_lost_in_transport_are_named_with_the_fix(bench, hot_spot):
    bench.start(**hot_spot).camera("thermal/image", warm)
    rgb = bench.camera("rgb/image", lambda index: rgb_picture(index, (640, 480)))
    send = rgb.publisher.publish
    rgb.publisher.publish = lambda image: rgb.index % 7 < 2 and send(image)
    values = bench.diagnosis(WARN, "They are large. Fast DDS's default shared-memory segment")
    assert "rgb_lost_in_transport" in values["faults"]


@pytest.mark.parametrize("sync", ["approximate", "exact"])
def test_message_filters_pairs_when_asked(bench, hot_spot, sync):
    pytest.importorskip("message_filters")
    rgb, thermal = bench.start(**hot_spot, sync=sync, time_offset=-3).both_cameras()
    skew_ms = 5 if sync == "approximate" else 0
    thermal.clock_ns = 3 * SECOND + skew_ms * MS
    bench.masks_from("rgb+thermal")
    skews = {values_of(status.status[0])["skew_ms"] for status in bench.heard["status"]}
    assert skews & {f"{skew_ms}.00", "-28.33"}
    for camera in (rgb, thermal):
        camera.clock_ns -= 300 * SECOND
    bench.until(lambda: stamp_ns_of(bench.masks_from("rgb+thermal", 1)[-1]) < START_NS)
    if sync == "exact":
        thermal.clock_ns += MS
        bench.diagnosis(ERROR, "no mask came of them")
    thermal.draw = None
    bench.masks_from("rgb")


def test_a_whole_bad_night(bench, tmp_path):
    """1080p Bayer at 30 Hz, and raw thermal at 9 Hz over the middle of the view."""
    left, top, scale = 320, 28, 2
    (tmp_path / "rig.yaml").write_text(
        "rgb_size: [1920, 1080]\naux_size: [640, 512]\n"
        f"homography: [[{scale}, 0, {left + 0.5}], [0, {scale}, {top + 0.5}], [0, 0, 1]]"
    )
    seen = np.s_[top : top + 512 * scale, left : left + 640 * scale]
    scene = street_scene(seed=3, size=(1920, 1080))
    people = np.zeros((1080, 1920), bool)
    people[seen] = scene.labels[seen] == CLASSES.index("person")
    assert people.sum() > 2000

    @cache
    def bayer(flicker):
        mosaic = scene.rgb[..., 1].copy()
        mosaic[::2, ::2], mosaic[1::2, 1::2] = scene.rgb[::2, ::2, 0], scene.rgb[1::2, 1::2, 2]
        return image_message(mosaic ^ flicker, header(0), "bayer_rggb8")

    @cache
    def counts(flicker):
        heat = cv2.resize(scene.aux[seen], (640, 512), interpolation=cv2.INTER_AREA)
        return (7000 + flicker + heat * (1500 / heat.max())).astype(np.uint16)

    def people_found(sensors):
        mask = bench.masks_from(sensors)[-1]
        labels = pixels_of(mask)
        assert (mask.header.frame_id, labels.shape) == ("camera", (1080, 1920))
        found = labels[seen] == CLASSES.index("person")
        return (found & people[seen]).sum() / (found | people[seen]).sum(), labels

    bench.start(rig=tmp_path / "rig.yaml")
    rgb = bench.camera("rgb/image", lambda index: bayer(index % 3))
    thermal = bench.camera("thermal/image", lambda i: counts(i % 5), hz=9, frame_id="boson")
    overlap, labels = people_found("rgb+thermal")
    assert overlap > 0.4
    assert (labels != 255).all()

    thermal.draw, running = lambda _: counts(0), thermal.draw
    bench.masks_from("rgb")
    bench.until(lambda: "The thermal stream is frozen" in bench.log)
    thermal.draw = running
    assert people_found("rgb+thermal")[0] > 0.4

    rgb.draw, confidences = None, bench.listen("confidence")
    bench.diagnosis(WARN, "The RGB stream has stopped")
    overlap, labels = people_found("thermal")
    assert overlap > 0.4
    assert (labels[:, : left - 4] == 255).all() and (labels[seen][4:-4, 4:-4] != 255).all()
    assert not pixels_of(bench.until(lambda: confidences)[-1])[:, : left - 4].any()
