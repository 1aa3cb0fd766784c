"""Video topics, encoded here with FFmpeg's real encoders."""

from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from rgbt_seg_ros.bags import find_topic, open_bag
from rgbt_seg_ros.bags.channel import (
    COMPRESSED_IMAGE,
    FFMPEG_PACKET,
    THEORA_PACKET,
    standard_types,
)
from rgbt_seg_ros.bags.record import stored_header
from rgbt_seg_ros.bags.writer import BagWriter
from rgbt_seg_ros.core.errors import UserError
from rgbt_seg_ros.sensors.messages import decode_rgb, decode_thermal, stamp_ns_of
from support.bags import RGB, stamp

av = pytest.importorskip("av")

FOXGLOVE = "foxglove_msgs/msg/CompressedVideo"
TOPIC, FRAMES = "/rgb/image/video", 24


def colour(index):
    return 200, 30 + 8 * index, 60


def encode(encoder, b_frames=0, pixel_format="yuv420p", **settings):
    """Each packet, with the index of its picture. Every eighth is a keyframe."""
    context = av.CodecContext.create(encoder, "w")
    context.width, context.height, context.pix_fmt = 64, 48, pixel_format
    context.time_base, context.thread_count = Fraction(1, 10), 1
    tuning = f"keyint=8:bframes={b_frames}:b-adapt=0:scenecut=0:qp=5"
    context.options = {
        "libx264": {"x264-params": tuning},
        "libx265": {"x265-params": f"{tuning}:log-level=0:open-gop=0"},
        "libvpx-vp9": {"lossless": "1", "g": "8", "deadline": "realtime", "lag-in-frames": "0"},
    }[encoder]
    for name, value in settings.items():
        setattr(context, name, value)
    packets = []
    for index in range(FRAMES):
        frame = av.VideoFrame.from_ndarray(np.full((48, 64, 3), colour(index), np.uint8), "rgb24")
        frame = frame.reformat(
            format=pixel_format, dst_colorspace="ITU709" if settings else "ITU601"
        )
        frame.pts = index
        packets += context.encode(frame)
    return [(packet.pts, bytes(packet)) for packet in packets + context.encode(None)]


def write(path, packets, kind=FOXGLOVE, name="h264", still=None):
    with BagWriter(path) as bag:
        if still:
            bag.write_image(still, np.full((48, 64, 3), colour(0), np.uint8), stamp(0))
        for number, (index, packet) in enumerate(packets):
            header, data = stored_header(stamp(index), "lens"), np.frombuffer(packet, np.uint8)
            fields = {
                FOXGLOVE: (header.stamp, "lens", data, name),
                FFMPEG_PACKET: (header, 64, 48, name, index, 0, False, data),
                COMPRESSED_IMAGE: (header, name, data),
                THEORA_PACKET: (header, data, 0, 0, 0, number),
            }
            bag.write(TOPIC, standard_types().types[kind](*fields[kind]), stamp(number))
    return path


def read(path, tolerance=4, **window):
    """The indices of the pictures, each checked against its stamp, and the errors."""
    found, errors = [], []
    with open_bag(path) as bag:
        records = list(bag.records([find_topic(bag, "rgb")], **window))
    assert [r.log_time_ns for r in records] == sorted(r.log_time_ns for r in records)
    for record in records:
        try:
            image = record.message()
        except UserError as error:
            errors.append(str(error))
            continue
        found.append((stamp_ns_of(image) - stamp(0)) // (stamp(1) - stamp(0)))
        assert np.abs(decode_rgb(image).astype(int) - colour(found[-1])).max() <= tolerance
        assert image.header.frame_id == "lens"
    return found, errors


@pytest.mark.parametrize(
    ("encoder", "b_frames", "kind", "name"),
    [
        ("libx264", 0, FOXGLOVE, "h264"),
        ("libx265", 0, FOXGLOVE, "h265"),
        ("libx264", 2, FFMPEG_PACKET, "h264_nvenc"),
        ("libx265", 2, FFMPEG_PACKET, "hevc;yuv420p;bgr8;rgb8"),
        ("libvpx-vp9", 0, FOXGLOVE, "vp9"),
        ("libx264", 0, COMPRESSED_IMAGE, "h264"),
    ],
)
def test_video_reads_as_images_under_their_own_stamps(tmp_path, encoder, b_frames, kind, name):
    path = write(tmp_path / "bag", encode(encoder, b_frames), kind, name)
    assert read(path) == (list(range(FRAMES)), [])
    assert set(range(13, FRAMES)) <= set(read(path, start_s=1.3)[0]) <= set(range(11, FRAMES))


def test_a_streams_own_colour_space_is_honoured(tmp_path):
    assert len(read(write(tmp_path / "bag", encode("libx264", colorspace=1)))[0]) == FRAMES


def test_theora_is_read_with_the_full_range_that_its_publisher_uses(tmp_path):
    """libtheora encoded the file, from three pictures in OpenCV's YCrCb."""
    with av.open(Path(__file__).with_name("three_colours.ogv")) as file:
        laced, headers = file.streams[0].codec_context.extradata, []
        while laced:
            end = 2 + int.from_bytes(laced[:2], "big")
            headers.append((0, laced[2:end]))
            laced = laced[end:]
        packets = list(enumerate(bytes(packet) for packet in file.demux() if packet.size))
    assert read(write(tmp_path / "bag", headers + packets, THEORA_PACKET)) == ([0, 1, 2], [])


@pytest.mark.parametrize("encoder", ["libx264", "libx265"])
def test_a_recording_that_starts_between_keyframes(tmp_path, encoder):
    path = write(tmp_path / "bag", encode(encoder)[3:], name=encoder)
    assert read(path) == (list(range(8, FRAMES)), [])


def test_a_damaged_packet_costs_the_images_up_to_the_next_keyframe(tmp_path):
    packets = encode("libx264")
    packets[10] = 10, packets[10][1][:-6]
    found, errors = read(write(tmp_path / "bag", packets))
    assert found == [*range(10), *range(16, FRAMES)] and len(errors) == 6


def test_packets_that_give_no_image_say_why(tmp_path):
    found, errors = read(write(tmp_path / "bag", encode("libx264")[1:7]))
    assert not found and len(errors) == 6 and "no keyframe" in errors[0]
    assert "'dirac' video" in read(write(tmp_path / "other", [(0, b"1")], name="dirac"))[1][0]


def test_grey_video_is_thermal_unless_it_was_16_bit(tmp_path):
    packets = encode("libx265", pixel_format="gray")
    with open_bag(write(tmp_path / "grey", packets, name="h265")) as bag:
        assert decode_thermal(next(bag.records([TOPIC])).message()).shape == (48, 64)
    cut = write(tmp_path / "cut", packets, FFMPEG_PACKET, "hevc;gray;mono8;mono16")
    assert "cut the mono16 images" in read(cut)[1][0]


def test_a_copy_holds_the_packets_themselves(tmp_path):
    packets = encode("libx264", 2)[3:]
    with open_bag(write(tmp_path / "bag", packets)) as bag, BagWriter(tmp_path / "copy") as copy:
        for record in bag.records([TOPIC]):
            copy.copy(record)
    with open_bag(tmp_path / "copy") as bag:
        stored = [each for record in bag.records([TOPIC]) for each in record.originals()]
    assert [bytes(each.message().data) for each in stored] == [data for _, data in packets]


def test_without_pyav_the_topic_and_the_fix_are_named(tmp_path, monkeypatch):
    packets = encode("libx264")
    monkeypatch.setattr("rgbt_seg_ros.bags.video.find_spec", lambda name: None)
    with pytest.raises(UserError, match=f"{TOPIC} is video.*pip install av"):
        read(write(tmp_path / "video", packets))
    with open_bag(write(tmp_path / "both", packets, still=RGB)) as bag:
        assert find_topic(bag, "rgb") == RGB
