"""Image and CompressedImage messages, in every form that drivers send."""

import gzip
import struct
import sys
import zlib
from contextlib import suppress

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sensor_msgs.msg import CompressedImage, Image

from rgbt_seg_ros.bags import open_bag
from rgbt_seg_ros.core.errors import UserError
from rgbt_seg_ros.node.messages import header, image_message, jpeg_message
from rgbt_seg_ros.sensors.encodings import ENCODINGS
from rgbt_seg_ros.sensors.messages import decode_depth, decode_labels, decode_rgb, decode_thermal
from rgbt_seg_ros.sensors.zstd_transport import zstd

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:PIL.TiffImagePlugin")

DECODERS = (decode_rgb, decode_thermal, decode_depth, decode_labels)
COLOUR_ENCODINGS = [name for name, encoding in ENCODINGS.items() if not encoding.is_plane]
ROWS, COLUMNS = np.mgrid[:48, :64]
PICTURE = np.dstack([230 - COLUMNS, 90 + ROWS, 20 + (ROWS + COLUMNS) // 2]).astype(np.uint8)
COUNTS = (7000 + 20 * ROWS + 7 * COLUMNS).astype(np.uint16)


def raw(pixels, encoding, padding=0, big_endian=False):
    rows = pixels.astype(pixels.dtype.newbyteorder(">" if big_endian else "<"))
    rows = np.ascontiguousarray(rows).reshape(len(pixels), -1).view(np.uint8)
    rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=0xAB)
    height = int(len(pixels) / {"nv12": 1.5, "nv21": 1.5, "nv24": 3}.get(encoding, 1))
    if encoding == "nv24":  # A chroma row has twice the bytes, and twice the padding.
        chroma = np.pad(pixels[height:].reshape(height, -1), ((0, 0), (0, 2 * padding)))
        rows[height:] = chroma.reshape(2 * height, -1)
    message = Image(height=height, width=pixels.shape[1], encoding=encoding, step=rows.shape[1])
    message.is_bigendian = int(big_endian)
    message.data.frombytes(rows.tobytes())
    return message


def compressed(image_format, data):
    message = CompressedImage(format=image_format)
    message.data.frombytes(data)
    return message


def encoded(suffix, pixels):
    return cv2.imencode(suffix, pixels)[1].tobytes()


def stored_as(rgb, encoding):
    """What a camera with this encoding would send, worked out without OpenCV."""
    if encoding in ("uyvy", "yuv422", "yuyv", "yuv422_yuy2", "nv12", "nv21", "nv24"):
        bt601 = [[0.257, 0.504, 0.098], [-0.148, -0.291, 0.439], [0.439, -0.368, -0.071]]
        y, u, v = (
            np.rint(rgb @ np.transpose(bt601) + (16, 128, 128)).astype(np.uint8).transpose(2, 0, 1)
        )
        if encoding == "nv24":
            return np.vstack([y, np.dstack([u, v]).reshape(-1, y.shape[1])])
        chroma = np.dstack([c[:, ::2] for c in ((v, u) if encoding == "nv21" else (u, v))])
        chroma = chroma.reshape(y.shape)
        if encoding.startswith("nv"):
            return np.vstack([y, chroma[::2]])
        return np.dstack([chroma, y] if encoding in ("uyvy", "yuv422") else [y, chroma])
    if "16" in encoding:
        rgb = rgb.astype(np.uint16) * 257
    planes = dict(zip("rgba", [*rgb.transpose(2, 0, 1), np.zeros_like(rgb[..., 0])], strict=True))
    if encoding.startswith("bayer"):
        mosaic = np.empty_like(planes["r"])
        for index, colour in enumerate(encoding[6:10]):
            cells = np.s_[index // 2 :: 2, index % 2 :: 2]
            mosaic[cells] = planes[colour][cells]
        return mosaic
    order = "bgra"[: int(encoding[-1])] if "UC" in encoding else encoding.rstrip("168")
    return np.dstack([planes[colour] for colour in order])


def zstd_packed(image, compress=gzip.compress):
    name = image.encoding.encode()
    fields = image.height, image.width, image.is_bigendian, image.step, len(name)
    return struct.pack("<IIBII", *fields) + name + compress(bytes(image.data))


def rvl(depth):
    """The codec as its paper states it, one pixel at a time."""
    pixels, nibbles, previous, place = depth.astype(np.int16).ravel().tolist(), [], 0, 0

    def put(number):
        while number > 7:
            nibbles.append(number & 7 | 8)
            number >>= 3
        nibbles.append(number)

    while place < len(pixels):
        start = next((i for i in range(place, len(pixels)) if pixels[i]), len(pixels))
        end = next((i for i in range(start, len(pixels)) if not pixels[i]), len(pixels))
        put(start - place)
        put(end - start)
        for value in pixels[start:end]:
            put((value - previous << 1) ^ (value - previous >> 31))
            previous = value
        place = end
    digits = "".join(f"{nibble:x}" for nibble in nibbles) + "0" * (-len(nibbles) % 8)
    words = np.frombuffer(bytes.fromhex(digits), ">u4").astype("<u4")
    return struct.pack("<II", depth.shape[1], depth.shape[0]) + words.tobytes()


def difference(first, second):
    assert first.shape == second.shape
    return np.abs(first.astype(float) - second).max()


@pytest.mark.parametrize("encoding", COLOUR_ENCODINGS)
@pytest.mark.parametrize(("padding", "big_endian"), [(0, False), (5, True)])
def test_every_colour_encoding_gives_the_same_picture(encoding, padding, big_endian):
    rgb = decode_rgb(raw(stored_as(PICTURE, encoding), encoding, padding, big_endian))
    assert rgb.dtype == np.uint8
    assert difference(rgb, PICTURE) <= (0 if ENCODINGS[encoding].channels > 2 else 3)


@given(
    st.data(),
    st.sampled_from(["mono8", "8UC1", "mono16", "16UC1", "32FC1"]),
    st.integers(0, 9),
    st.booleans(),
)
def test_planes_survive_any_padding_and_byte_order(data, encoding, padding, big_endian):
    shape = st.tuples(st.integers(1, 9), st.integers(1, 9))
    plane = data.draw(arrays(ENCODINGS[encoding].dtype, shape))
    message = raw(plane, encoding, padding, big_endian)
    for decode in (decode_thermal, decode_labels if plane.itemsize == 1 else decode_depth):
        assert decode(message).dtype == plane.dtype
        np.testing.assert_array_equal(decode(message), plane)


def test_a_mono_camera_can_stand_in_for_rgb():
    grey = PICTURE[..., 0]
    assert difference(decode_rgb(raw(grey, "mono8")), np.dstack([grey] * 3)) == 0


def test_the_stated_bit_depth_scales_and_is_checked():
    message = raw(np.rint(PICTURE * (4095 / 255)).astype(np.uint16), "rgb16")
    assert difference(decode_rgb(message, bit_depth=12), PICTURE) == 0
    with pytest.raises(UserError, match="12-bit values, but its bit depth is set to 10"):
        decode_rgb(message, bit_depth=10)


@pytest.mark.parametrize(
    ("image_format", "suffix", "stored"),
    [
        ("jpeg", ".jpg", "bgr8"),
        ("rgb8; jpeg compressed bgr8", ".jpg", "bgr8"),
        ("rgb8; jpeg compressed rgb8", ".jpg", "rgb8"),
        ("bgra8; png compressed bgra8", ".png", "bgra8"),
        ("rgb16; png compressed bgr16", ".png", "bgr16"),
        ("bayer_rggb8; png compressed ", ".png", "bayer_rggb8"),
        ("bayer_grbg8; png compressed mono8", ".png", "bayer_grbg8"),
        ("bayer_rggb8; jpeg compressed bgr8", ".jpg", "bgr8"),
        ("bayer_bggr16; tiff compressed ", ".tiff", "bayer_bggr16"),
        *((f"{e}; tiff compressed ", ".tiff", e) for e in ("bgr8", "rgb8", "rgba8", "rgb16")),
        ("8UC3; png compressed ", ".png", "bgr8"),
    ],
)
def test_compressed_colour_follows_the_stored_order(image_format, suffix, stored):
    message = compressed(image_format, encoded(suffix, stored_as(PICTURE, stored)))
    assert difference(decode_rgb(message), PICTURE) <= 5


@pytest.mark.parametrize("compress", [gzip.compress, zstd.compress])
def test_the_zstd_transport_is_lossless(compress):
    for decode, pixels, name in ((decode_rgb, PICTURE, "rgb8"), (decode_depth, COUNTS, "16UC1")):
        data = zstd_packed(raw(pixels, name, padding=3, big_endian=True), compress)
        assert difference(decode(compressed("zstd", data)), pixels) == 0


def test_a_zstd_image_is_not_unpacked_past_its_stated_size():
    data = zstd_packed(raw(COUNTS, "mono16"), lambda _: gzip.compress(bytes(1 << 22), 1))
    with pytest.raises(UserError, match="damaged"):
        decode_thermal(compressed("zstd", data))


@pytest.mark.parametrize("encoding", ["nv12", "nv24"])
def test_a_planar_step_may_count_the_chroma(encoding):
    message = raw(stored_as(PICTURE, encoding), encoding)
    message.step = len(message.data) // message.height
    assert difference(decode_rgb(message), PICTURE) <= 3


@pytest.mark.parametrize(
    ("decode", "image_format"),
    [
        (decode_thermal, "mono16; jpeg compressed mono8"),
        (decode_thermal, "16UC1; jpeg compressed "),
        (decode_rgb, "bayer_rggb8; jpeg compressed mono8"),
        (decode_rgb, "bayer_grbg16; jpeg compressed "),
    ],
)
def test_what_jpeg_transport_has_destroyed_is_refused(decode, image_format):
    with pytest.raises(UserError, match=r"JPEG transport.*format to png"):
        decode(compressed(image_format, encoded(".jpg", PICTURE[..., 0])))


@pytest.mark.parametrize("size", [(256, 192), (160, 120), (640, 512)])
@pytest.mark.parametrize("encoding", ["yuv422_yuy2", "mono16"])
@pytest.mark.parametrize(("palette", "between", "order"), [(0, 0, 1), (1, 2, 1), (0, 0, -1)])
def test_a_stacked_frame_gives_its_counts(size, encoding, palette, between, order):
    counts, greys = cv2.resize(COUNTS + 11_000, size), cv2.resize(PICTURE[..., 0] - 100, size)
    colours = cv2.applyColorMap(greys, cv2.COLORMAP_INFERNO) if palette else np.dstack([greys] * 3)
    preview = stored_as(colours, "yuyv").copy().view("<u2")[..., 0]
    words = np.vstack([preview, np.zeros((between, size[0]), np.uint16), counts][::order])
    sent = words if encoding == "mono16" else words.view(np.uint8).reshape(*words.shape, 2)
    assert np.array_equal(decode_thermal(raw(sent, encoding)), counts)


@pytest.mark.parametrize("offset", [0, 25_000, 45_000])
def test_an_upright_camera_is_not_taken_for_a_stacked_one(offset):
    counts = cv2.resize(COUNTS + offset, (256, 384))
    assert np.array_equal(decode_thermal(raw(counts, "mono16")), counts)
    for encoding in ("yuyv", "uyvy"):
        greys = stored_as(np.dstack([(counts >> 8).astype(np.uint8)] * 3), encoding)
        assert decode_thermal(raw(greys, encoding)).shape == (384, 256)


def test_a_16_bit_png_keeps_its_counts():
    message = compressed("mono16; png compressed mono16", encoded(".png", COUNTS))
    assert difference(decode_thermal(message), COUNTS) == 0


def test_grey_in_three_channels_is_thermal_and_a_palette_is_not():
    grey = PICTURE[..., 0]
    three = np.dstack([grey] * 3)
    assert difference(decode_thermal(raw(three, "bgr8")), grey) == 0
    assert difference(decode_thermal(compressed("jpeg", encoded(".jpg", three))), grey) <= 2
    with pytest.raises(UserError, match=r"false-colour.*white-hot"):
        decode_thermal(raw(cv2.applyColorMap(grey, cv2.COLORMAP_INFERNO), "bgr8"))


@pytest.mark.parametrize("size", [(640, 512), (320, 256), (160, 120)])
@pytest.mark.parametrize("on_top", [True, False])
def test_telemetry_rows_are_cropped_from_either_end(size, on_top):
    picture = cv2.resize(COUNTS, size)
    telemetry = np.zeros((2, size[0]), np.uint16)
    telemetry[0, :20] = 30_000
    sent = np.vstack([telemetry, picture] if on_top else [picture, telemetry])
    assert difference(decode_thermal(raw(sent, "mono16")), picture) == 0


@given(
    arrays(
        np.uint16,
        st.tuples(st.integers(1, 12), st.integers(1, 12)),
        elements=st.just(0) | st.integers(0, 65535),
        fill=st.nothing(),
    ),
    st.sampled_from(["png", "rvl"]),
    st.booleans(),
)
def test_compressed_depth_is_lossless(depth_mm, codec, named):
    payload = rvl(depth_mm) if codec == "rvl" else encoded(".png", depth_mm)
    image_format = "16UC1; compressedDepth" + f" {codec}" * named
    assert difference(decode_depth(compressed(image_format, bytes(12) + payload)), depth_mm) == 0


@pytest.mark.parametrize("codec", ["png", "rvl"])
def test_compressed_float_depth_is_inverse_depth(codec):
    a, b = 10_100.0, -1009.0
    depth_m = np.linspace(0.5, 8, 12).reshape(3, 4)
    values = np.rint(a / depth_m + b).astype(np.uint16)
    values[1, 1], depth_m[1, 1] = 0, np.nan
    payload = rvl(values) if codec == "rvl" else encoded(".png", values)
    message = compressed(f"32FC1; compressedDepth {codec}", struct.pack("<iff", 0, a, b) + payload)
    assert decode_depth(message).dtype == np.float32
    np.testing.assert_allclose(decode_depth(message), depth_m, rtol=1e-3)


WHOLE = {
    "jpeg": encoded(".jpg", PICTURE),
    "png": encoded(".png", COUNTS),
    "tiff": encoded(".tiff", COUNTS),
    "zstd": zstd_packed(raw(COUNTS, "mono16")),
    "16UC1; compressedDepth png": bytes(12) + encoded(".png", COUNTS),
    "16UC1; compressedDepth rvl": bytes(12) + rvl(COUNTS),
}


@pytest.mark.parametrize("image_format", WHOLE)
@given(share=st.floats(0, 0.9))
def test_a_truncated_compressed_image_is_refused(image_format, share):
    data = WHOLE[image_format]
    with pytest.raises(UserError, match=r"truncated|empty"):
        decode_rgb(compressed(image_format, data[: int(share * len(data))]))


@pytest.mark.parametrize("image_format", WHOLE)
@given(damage=st.lists(st.tuples(st.floats(0, 1), st.integers(0, 255)), min_size=1, max_size=6))
def test_damaged_bytes_give_an_image_or_a_user_error(image_format, damage):
    data = bytearray(WHOLE[image_format])
    for place, value in damage:
        data[int(place**3 * (len(data) - 1))] = value
    with suppress(UserError):
        assert decode_rgb(compressed(image_format, data)).shape[2] == 3


@given(
    st.sampled_from([*ENCODINGS, "", "nv42"]),
    st.tuples(*[st.integers(0, 6)] * 2),
    st.integers(0, 50),
    st.integers(0, 400),
)
def test_any_header_gives_an_image_of_its_size_or_a_user_error(encoding, size, step, length):
    message = Image(width=size[0], height=size[1], encoding=encoding, step=step)
    message.data.frombytes(bytes(length))
    for decode in DECODERS:
        with suppress(UserError):
            assert decode(message).shape[1::-1] == size


def test_a_truncated_raw_image_says_how_much_is_missing():
    message = raw(PICTURE, "rgb8")
    del message.data[100:]
    with pytest.raises(UserError, match="holds 100 of 9216 bytes"):
        decode_rgb(message)


@pytest.mark.parametrize("size", [(8193, 2), (60_000, 60_000)])
def test_a_huge_image_is_refused_by_its_header(size):
    png = bytearray(encoded(".png", COUNTS))
    png[16:24] = struct.pack(">II", *size)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    for message in (
        Image(width=size[0], height=size[1], encoding="mono16", step=2 * size[0]),
        compressed("png", png),
        compressed("16UC1; compressedDepth rvl", bytes(12) + struct.pack("<III", *size, 0)),
    ):
        with pytest.raises(UserError, match="8192 pixels a side"):
            decode_depth(message)


@pytest.mark.parametrize(
    ("decode", "message", "complaint"),
    [
        (decode_depth, raw(PICTURE[..., 0], "mono8"), "Depth must be"),
        (decode_rgb, raw(COUNTS.astype(np.float32), "32FC1"), "not a colour image"),
        (decode_labels, raw(PICTURE, "rgb8"), "Labels must be"),
        (decode_labels, compressed("jpeg", encoded(".jpg", PICTURE[..., 0])), "cannot be JPEG"),
    ],
)
def test_the_wrong_kind_of_image_is_refused(decode, message, complaint):
    with pytest.raises(UserError, match=complaint):
        decode(message)


def test_without_cv_bridge_an_unknown_encoding_lists_ours(monkeypatch):
    monkeypatch.setitem(sys.modules, "cv_bridge", None)
    with pytest.raises(UserError, match=r"'64FC1' is not supported.*bayer_rggb8"):
        decode_depth(raw(COUNTS.astype(float), "64FC1"))


@pytest.fixture
def bridge():
    return pytest.importorskip("cv_bridge").CvBridge()


@pytest.mark.parametrize(
    "encoding", [n for n in COLOUR_ENCODINGS if n.startswith(("r", "b", "yuv"))]
)
def test_cv_bridge_decodes_the_same_picture(bridge, encoding):
    message = raw(stored_as(PICTURE, encoding), encoding)
    assert difference(decode_rgb(message), bridge.imgmsg_to_cv2(message, "rgb8")) <= (
        "16" in encoding
    )


@pytest.mark.parametrize("encoding", ["16SC1", "32SC1", "64FC1"])
def test_cv_bridge_takes_what_our_table_lacks(bridge, encoding):
    dtype = {"16SC1": np.int16, "32SC1": np.int32, "64FC1": np.float64}[encoding]
    assert difference(decode_thermal(raw(COUNTS.astype(dtype), encoding)), COUNTS) == 0


def test_cv_bridge_reads_what_the_node_publishes(bridge):
    for pixels in (PICTURE[:, :61, 0], PICTURE[:, :61]):
        assert difference(bridge.imgmsg_to_cv2(image_message(pixels, header(0))), pixels) == 0
    overlay = jpeg_message(PICTURE, header(0), 95)
    assert difference(bridge.compressed_imgmsg_to_cv2(overlay, "rgb8"), PICTURE) <= 5


def test_signed_depth_has_no_unit_and_is_refused(bridge):
    with pytest.raises(UserError, match="not '32SC1'"):
        decode_depth(raw(COUNTS.astype(np.int32), "32SC1"))


def test_real_frames_agree_in_all_three_transports(real_data):
    messages = {}
    for name in ("raw", "compressed", "compressedDepth"):
        with open_bag(real_data / "spot_bags" / f"{name}.bag") as bag:
            messages |= {record.topic: record.message() for record in bag.records(list(bag.topics))}
    for transport in ("compressed", "compressedDepth"):
        topic = "/spot/depth/frontleft/image"
        depth_mm = decode_depth(messages[topic])
        # The compressedDepth publisher drops whatever lies past its depth_max, 10 m.
        kept = np.where(depth_mm > 10_000, 0, depth_mm) if "Depth" in transport else depth_mm
        assert depth_mm.any()
        assert difference(decode_depth(messages[f"{topic}/{transport}"]), kept) == 0
    for camera in ("hand_mono", "frontleft", "hand_color"):
        topic = f"/spot/camera/{camera}/image"
        exact, jpeg = decode_rgb(messages[topic]), decode_rgb(messages[f"{topic}/compressed"])
        errors = exact.astype(int) - jpeg
        # JPEG smooths these cameras' noise, but shifts no channel as a wrong order would.
        assert np.abs(errors).mean() < 6 and np.abs(errors.mean(axis=(0, 1))).max() < 1
