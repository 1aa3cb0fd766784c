"""Messages, timetables and a tiny model for the stream and node tests."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import onnx

from rgbt_seg_ros.core.labels import default_palette
from rgbt_seg_ros.core.units import MS, SECOND
from rgbt_seg_ros.export.guard import store_guard
from rgbt_seg_ros.models.card import CARD_KEY, ModelCard

START_NS = 1000 * SECOND
CLASSES = ("unlabeled", "car", "person", "road")
PERSON = CLASSES.index("person")
CARD = ModelCard(
    name="hot-spot",
    network="test double",
    modality="thermal",
    input_size=(160, 120),
    classes=CLASSES,
    palette=default_palette(CLASSES),
    normalisation="adaptive",
    single_sensor=True,
)


def write_hot_spot_model(path, background=0, **card_changes):
    """A test double for a trained network: whatever is hot, or pure red, is a person."""
    graph = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]>
        hot_spot (uint8[1,120,160,3] rgb, uint8[1,120,160,1] aux)
            => (uint8[1,120,160] labels, uint8[1,120,160] confidence)
        <float[3] redness = {{1, -1, -1}}, float[1] one = {{1}}, float limit = {{180}},
         float person = {{{PERSON}}}, float sure = {{240}}, float back = {{{background}}}>
        {{
            colour = Cast<to=1>(rgb)
            heat = Cast<to=1>(aux)
            red = MatMul(colour, redness)
            hot = MatMul(heat, one)
            score = Max(red, hot)
            found = Greater(score, limit)
            id = Where(found, person, back)
            labels = Cast<to=2>(id)
            level = Max(id, sure)
            confidence = Cast<to=2>(level)
        }}""")
    onnx.helper.set_model_props(graph, {CARD_KEY: replace(CARD, **card_changes).to_json()})
    store_guard(graph)
    onnx.save(graph, path)
    return path


def rgb_picture(seed, size=(160, 120), person=None):
    """A grey ramp with noise. `person` is a box of x, y, width and height."""
    ramp = np.linspace(60, 160, size[0]).astype(np.uint8)[None, :, None]
    picture = np.repeat(np.repeat(ramp, size[1], 0), 3, 2)
    picture[:2] += np.random.default_rng(seed).integers(0, 4, (2, size[0], 3), np.uint8)
    if person:
        x, y, width, height = person
        picture[y : y + height, x : x + width] = (255, 0, 0)
    return picture


def thermal_picture(seed, size=(160, 120), person=None):
    noise = np.random.default_rng(seed).integers(0, 4, size[::-1])
    picture = (np.linspace(7000, 7200, size[0]) + noise).astype(np.uint16)
    if person:
        x, y, width, height = person
        picture[y : y + height, x : x + width] += 2000
    return picture


def message(pixels, stamp_ns, frame_id="camera", encoding=None):
    """What the stream code reads of a sensor_msgs/Image."""
    sec, nanosec = divmod(stamp_ns, SECOND)
    stamp = SimpleNamespace(sec=sec, nanosec=nanosec)
    return SimpleNamespace(
        header=SimpleNamespace(stamp=stamp, frame_id=frame_id),
        height=pixels.shape[0],
        width=pixels.shape[1],
        encoding=encoding or ("rgb8" if pixels.ndim == 3 else "mono16"),
        is_bigendian=0,
        step=pixels.strides[0],
        data=pixels.tobytes(),
    )


def ticks(hz, seconds, phase_ms=0.0, jitter_ms=0.0, seed=0):
    """The stamps of a camera."""
    count = round(hz * seconds)
    jitter = np.random.default_rng(seed).uniform(-jitter_ms, jitter_ms, count)
    return [START_NS + round((1000 * i / hz + phase_ms + jitter[i]) * MS) for i in range(count)]
