import os
import re
import resource
import shutil
import sqlite3
import struct
from contextlib import closing
from itertools import islice

import numpy as np
import pytest
from mcap import writer as mcap
from mcap.reader import make_reader
from rosbags import rosbag1, rosbag2
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from rgbt_seg_ros.bags import Record, find_topic, open_bag
from rgbt_seg_ros.bags.channel import IMAGE, Channel, standard_types
from rgbt_seg_ros.bags.topics import role_in_name
from rgbt_seg_ros.bags.writer import BagWriter, stored_image
from rgbt_seg_ros.core.errors import UserError
from rgbt_seg_ros.sensors.messages import decode_depth, decode_rgb, stamp_ns_of
from rgbt_seg_ros.stream.sampling import sample_pairs
from support.bags import RGB, THERMAL, record, stamp, walk
from support.streams import rgb_picture, thermal_picture

PICTURES = np.random.default_rng(0).integers(0, 256, (40, 200, 200, 3), np.uint8)
TYPES = standard_types()
FORMS = ["mcap", "mcap-storage", "mcap-message", "mcap-file", "sqlite3", "sqlite3-message"]
FORMS += ["sqlite3-file", "ros1", "ros1-lz4"]


def write(folder, form, indices=range(40)):
    """Gives the bag and its one storage file."""
    kind, _, compression = form.partition("-")
    path = folder / ("drive.bag" if kind == "ros1" else "drive")
    if kind == "ros1":
        writer = rosbag1.Writer(path)
        if compression:
            writer.set_compression(writer.CompressionFormat.LZ4)
    else:
        writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[kind.upper()])
        mode = rosbag2.CompressionMode[(compression or "none").upper()]
        writer.set_compression(mode, rosbag2.CompressionFormat.ZSTD)
    with writer:
        connection = writer.add_connection(RGB, IMAGE, typestore=standard_types(kind == "ros1"))
        for index in indices:
            data = TYPES.serialize_cdr(stored_image(PICTURES[index], stamp(index), "c"), IMAGE)
            data = TYPES.cdr_to_ros1(data, IMAGE) if kind == "ros1" else data
            writer.write(connection, stamp(index), data)
    return path, path if kind == "ros1" else next(path.glob("drive*"))


def read(path, **window):
    """The indices of the frames, each checked against what was written, and the warnings."""
    with open_bag(path) as bag:
        found = []
        for stored in bag.records([RGB], **window):
            found.append((stored.log_time_ns - stamp(0)) // (stamp(1) - stamp(0)))
            assert np.array_equal(decode_rgb(stored.message()), PICTURES[found[-1]])
        return found, " ".join(bag.warnings)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_whole_or_as_a_bare_file(tmp_path, form):
    path, file = write(tmp_path, form)
    assert read(path) == read(file) == (list(range(40)), "")
    assert read(path, start_s=1, end_s=1.5) == ([10, 11, 12, 13, 14], "")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("zeros", [0, 100_000])
def test_a_cut_recording_yields_what_is_readable_and_is_left_alone(tmp_path, form, zeros):
    path, file = write(tmp_path, form)
    size = file.stat().st_size * 3 // 5
    os.truncate(file, size)
    os.truncate(file, size + zeros)
    (tmp_path / "drive/metadata.yaml").unlink(missing_ok=True)
    before = contents(tmp_path)
    with open_bag(path) as bag:
        times_ns = [stored.log_time_ns for stored in bag.records([RGB])]
    assert 17 <= len(times_ns) <= 25 and times_ns == [stamp(n) for n in range(len(times_ns))]
    assert f"ends at {(len(times_ns) - 1) / 10:.3f} s" in bag.warnings[0]
    assert read(path, end_s=1.5)[0] == list(range(15))
    assert contents(tmp_path) == before


@pytest.mark.parametrize("form", ["mcap", "mcap-storage", "ros1", "ros1-lz4"])
def test_a_sound_file_is_read_by_its_index(tmp_path, form, monkeypatch):
    monkeypatch.setattr("rgbt_seg_ros.bags.storage._SCANS", {".mcap": None, ".bag": None})
    assert read(write(tmp_path, form)[0]) == (list(range(40)), "")


def write_mcap(path, order=(), **options):
    """With the format's own library, whose options leave out any part of the index."""
    with path.open("wb") as file:
        writer = mcap.Writer(file, chunk_size=500_000, **options)
        writer.start("ros2")
        schema = writer.register_schema(IMAGE, "ros2msg", b"")
        channels = {t: writer.register_channel(t, "cdr", schema) for t in (RGB, THERMAL)}
        for topic, n in order or [(RGB, n) for n in range(40)]:
            data = TYPES.serialize_cdr(stored_image(PICTURES[n], stamp(n), "c"), IMAGE)
            writer.add_message(channels[topic], stamp(n), bytes(data), stamp(n))
        writer.finish()
    return path


@pytest.mark.parametrize(
    "options",
    [
        {"index_types": mcap.IndexType.CHUNK},
        {"index_types": mcap.IndexType.CHUNK, "use_statistics": False},
        {"index_types": mcap.IndexType.MESSAGE},
        {"index_types": mcap.IndexType.NONE, "use_chunking": False},
        {"use_statistics": False},
        {"repeat_channels": False},
        {"repeat_schemas": False},
    ],
    ids=str,
)
def test_an_mcap_file_with_part_of_an_index_reads_whole(tmp_path, options):
    assert read(write_mcap(tmp_path / "a.mcap", **options)) == (list(range(40)), "")


@pytest.mark.parametrize("lie", ["total", "by channel", "times", "chunk times", "chunk left out"])
def test_an_mcap_file_whose_summary_is_wrong_reads_whole(tmp_path, lie):
    path = write_mcap(tmp_path / "a.mcap")
    content = bytearray(path.read_bytes())
    with path.open("rb") as file:
        chunk = make_reader(file).get_summary().chunk_indexes[3]
    times = struct.pack("<QQ", chunk.message_start_time, chunk.message_end_time)
    statistics, listed = content.rindex(struct.pack("<QHI", 40, 1, 2)), content.rindex(times)
    place, wrong = {
        "total": (statistics, bytes(8)),
        "by channel": (statistics + 48, bytes(8)),
        "times": (statistics + 26, struct.pack("<QQ", stamp(5), stamp(9))),
        "chunk times": (listed, bytes(16)),
        "chunk left out": (listed - 9, b"\x80"),
    }[lie]
    content[place : place + len(wrong)] = wrong
    path.write_bytes(content)
    assert read(path) == (list(range(40)), "")


@pytest.mark.parametrize("field", ["chunk_count=", "conn_count=", "end_time=", "index_pos="])
@pytest.mark.parametrize("value", [0, 2])
def test_a_ros1_bag_whose_index_is_wrong_reads_whole(tmp_path, field, value):
    path, _ = write(tmp_path, "ros1")
    content = path.read_bytes()
    wrong = field.encode() + struct.pack("<I", value)
    path.write_bytes(re.sub(field.encode() + b"....", lambda _: wrong, content, flags=re.DOTALL))
    assert read(path)[0] == list(range(40))


def test_a_file_written_topic_by_topic_is_read_in_time_order(tmp_path):
    order = [(topic, n) for topic in (RGB, THERMAL) for n in range(10)]
    with open_bag(write_mcap(tmp_path / "a.mcap", order, use_chunking=False)) as bag:
        times_ns = [stored.log_time_ns for stored in bag.records([RGB, THERMAL])]
    assert times_ns == [stamp(n // 2) for n in range(20)]


@pytest.mark.parametrize("form", ["mcap-storage", "ros1-lz4"])
@pytest.mark.parametrize("chunk", [0, 2])
def test_reading_goes_on_past_a_damaged_chunk(tmp_path, form, chunk):
    path, file = write(tmp_path, form)
    content = bytearray(file.read_bytes())
    magic = b"\x04\x22\x4d\x18" if form == "ros1-lz4" else b"\x28\xb5\x2f\xfd"
    content[[found.start() for found in re.finditer(re.escape(magic), content)][chunk]] ^= 0xFF
    file.write_bytes(content)
    found, warnings = read(path)
    assert found == [n for n in range(40) if n // 9 != chunk] and "damaged" in warnings


def test_files_that_the_metadata_forgets_are_read(tmp_path):
    path, file = write(tmp_path, "mcap", range(20))
    file.rename(path / "drive_0.mcap")
    metadata = path / "metadata.yaml"
    metadata.write_text(metadata.read_text().replace(file.name, "drive_0.mcap"))
    write(tmp_path / "more", "mcap", range(20, 40))[1].rename(path / "drive_1.mcap")
    assert read(path) == (list(range(40)), "")
    shutil.copy(path / "drive_0.mcap", path / "converted.mcap")
    found, warnings = read(path)
    assert found == list(range(40)) and "converted.mcap is not in metadata.yaml" in warnings


@pytest.mark.parametrize("is_ros1", [False, True])
def test_a_message_that_does_not_parse_says_why(is_ros1):
    cut = Record(Channel(RGB, IMAGE, is_ros1), 9, b"\0\1" + bytes(8))
    with pytest.raises(UserError, match=r"/rgb/image is damaged: its 10 bytes do not parse as"):
        cut.message()


def test_a_split_bag_whose_last_file_is_cut(tmp_path):
    (split := tmp_path / "split").mkdir()
    for number, indices in {2: range(10), 9: range(10, 20), 10: range(20, 40)}.items():
        write(tmp_path / str(number), "mcap", indices)[1].rename(split / f"a_{number}.mcap")
    os.truncate(split / "a_10.mcap", int(5.5 * PICTURES[0].size))
    (split / "a_11.mcap").touch()
    found, warnings = read(split)
    assert found == list(range(25)) and "a_10.mcap is cut off" in warnings


def test_a_humble_database_with_its_last_messages_in_the_journal(tmp_path):
    _, file = write(tmp_path, "sqlite3", range(39))
    data = TYPES.serialize_cdr(stored_image(PICTURES[39], stamp(39), "c"), IMAGE)
    with closing(sqlite3.connect(file, isolation_level=None)) as database:
        database.executescript("DROP TABLE message_definitions; UPDATE schema SET schema_version=3")
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("INSERT INTO messages VALUES (99, 1, ?, ?)", (stamp(39), data))
        shutil.copytree(file.parent, tmp_path / "crashed #2")
    before = contents(tmp_path)
    assert read(tmp_path / "crashed #2") == (list(range(40)), "")
    assert contents(tmp_path) == before
    assert read(file.parent.rename(tmp_path / "50% #3"))[0] == list(range(40))


@pytest.mark.parametrize("name", ["a.mcap", "a.db3", "a.bag", "a.db3.zstd", "a.txt"])
def test_a_file_that_is_no_bag(tmp_path, name):
    (tmp_path / name).write_bytes(b"something else entirely" * 100)
    with pytest.raises(UserError, match="not a bag"):
        read(tmp_path / name)


def test_what_was_written_before_the_disk_filled_is_readable(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (3_000_000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            record(tmp_path / "bag", ((RGB, p, stamp(n)) for n, p in enumerate(PICTURES)))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    found, warnings = read(tmp_path / "bag")
    assert found == list(range(18)) and "cut off" in warnings


def test_a_bug_of_ours_is_not_called_damage(tmp_path, monkeypatch):
    path, _ = write(tmp_path, "mcap")
    monkeypatch.setattr("rgbt_seg_ros.bags.storage.Channel", None)
    with pytest.raises(TypeError):
        read(path)


@pytest.mark.parametrize("is_ros1", [False, True])
def test_messages_of_a_users_own_type_are_copied(tmp_path, is_ros1):
    types, kind = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.LATEST), "car/msg/Speed"
    types.register(get_types_from_msg("std_msgs/Header header\nfloat64 speed", kind))
    time = types.types["builtin_interfaces/msg/Time"](5, 6)
    header = types.types["std_msgs/msg/Header"](*[7] * is_ros1, time, "wheel")
    path = tmp_path / ("in.bag" if is_ros1 else "in")
    with rosbag1.Writer(path) if is_ros1 else rosbag2.Writer(path, version=8) as writer:
        serialise = types.serialize_ros1 if is_ros1 else types.serialize_cdr
        connection = writer.add_connection("/speed", kind, typestore=types)
        writer.write(connection, 9, serialise(types.types[kind](header, 2.5), kind))
    with open_bag(path) as bag, BagWriter(tmp_path / "out") as out:
        out.copy(next(bag.records(["/speed"])))
    with AnyReader([tmp_path / "out"]) as reader:
        copied = reader.deserialize(next(reader.messages())[2], kind)
    assert (copied.header.stamp.nanosec, copied.header.frame_id, copied.speed) == (6, "wheel", 2.5)


def test_topics_are_found_by_name_and_content(tmp_path):
    colour, plane = rgb_picture(0), thermal_picture(0)
    topics = {"/cam0/image_raw": colour, "/cam1/image_raw": plane, "/segmentation/color": colour}
    topics |= {"/aligned_depth_to_color/image": plane, "/left/depth": plane}
    with open_bag(record(tmp_path / "bag", [(*item, 1) for item in topics.items()])) as bag:
        assert find_topic(bag, "rgb") == "/cam0/image_raw"
        assert find_topic(bag, "thermal") == "/cam1/image_raw"
        assert find_topic(bag, "depth", "left/depth") == "/left/depth"
        with pytest.raises(UserError, match=r"--depth-topic:\n  /aligned.*\n  /left/depth \(1 m"):
            find_topic(bag, "depth")
        with pytest.raises(UserError, match=r"(?s)no images on /typo.*/cam0/image_raw"):
            find_topic(bag, "rgb", "/typo")


@pytest.mark.parametrize("topic", ["/oak/stereo/image_raw", "/thermal_rig/stereo/image_raw"])
def test_a_16_bit_topic_is_thermal_only_if_its_values_are(tmp_path, topic):
    depth_mm = np.tile(np.arange(160, dtype=np.uint16) * 20 + 500, (120, 1))
    depth_mm[:, :10] = 0
    with open_bag(record(tmp_path / "depth", [(topic, depth_mm, 1)])) as bag:
        with pytest.raises(UserError, match=f"If {topic} is depth.*--depth-topic"):
            find_topic(bag, "thermal")
        assert find_topic(bag, "thermal", topic) == topic
    with open_bag(record(tmp_path / "heat", [(topic, thermal_picture(0), 1)])) as bag:
        assert find_topic(bag, "thermal") == topic


@pytest.mark.parametrize(
    ("topic", "role"),
    [
        ("/thermal_rig/rgb/image", "rgb"),
        ("/thermal/image_color/compressed", "thermal"),
        ("/camera/image_color", "rgb"),
        ("/rgbd/depth_registered/image/compressedDepth", "depth"),
        ("/segmentation/ground_truth", "truth"),
        ("/segmentation/labels", "other"),
        ("/depthai/left/image", None),
        ("/device_0/sensor_0/Infrared_1/image/data", "other"),
    ],
)
def test_what_a_topics_name_says(topic, role):
    assert role_in_name(topic) == role


def test_a_type_that_the_bag_does_not_define_is_copied_as_it_is(tmp_path):
    with BagWriter(tmp_path / "out") as out:
        out.copy(Record(Channel("/speed", "car/msg/Speed", is_ros1=False), 9, b"\0\1\0\0fast"))
    with AnyReader([tmp_path / "out"]) as reader:
        assert [stored[1:] for stored in reader.messages()] == [(9, b"\0\1\0\0fast")]


def test_sampled_pairs_are_the_nearest_and_spread_over_the_bag(tmp_path):
    fast, slow = walk(60, (RGB, None, None), 30), walk(18, (None, THERMAL, None), 9)
    late = [(topic, image, at_ns - 10**9, "c", at_ns) for topic, image, at_ns in slow]
    path = record(tmp_path / "bag", [*fast, *late])
    pairs = sample_pairs(path, "thermal", 3, offset_ns=10**9)
    stamps = [(stamp_ns_of(rgb), stamp_ns_of(aux) + 10**9) for rgb, aux in pairs]
    assert stamps == [(stamp(r, 30), stamp(t, 9)) for r, t in ((0, 0), (27, 8), (57, 17))]


def test_real_ros1_bags_agree(real_data):
    depths = []
    for name in ("raw.bag", "compressedDepth.bag"):
        with open_bag(real_data / "spot_bags" / name) as bag:
            (first,) = islice(bag.records([find_topic(bag, "depth")]), 1)
            depths.append(decode_depth(first.message()))
    assert depths[0].any() and np.array_equal(*depths)
