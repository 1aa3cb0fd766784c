"""The steady gain of a thermal stream."""

import cv2
import numpy as np
import pytest

from rgbt_seg_ros.demo.scene import street_scene
from rgbt_seg_ros.sensors.normalise import measure_gain, normalise_thermal
from rgbt_seg_ros.sensors.steady_gain import SteadyGain

COUNTS = street_scene().aux.astype(np.uint16) * 8 + 7000
PERIOD_NS = 33_333_333


def steady(frames, period_ns=PERIOD_NS):
    gain = SteadyGain()
    return [normalise_thermal(f, gain.update(f, i * period_ns)) for i, f in enumerate(frames)]


def flicker(greys):
    """The largest change from one frame to the next in the left half, where nothing moves."""
    return np.abs(np.diff(np.array(greys, float)[:, :, :320], axis=0)).mean(axis=(1, 2)).max()


def with_hot_object(frame):
    frame = frame.copy()
    frame[200:440, 400:600] += 3000
    return frame


def test_a_hot_object_that_comes_and_goes_does_not_flicker():
    frames = [COUNTS, with_hot_object(COUNTS)] * 5
    assert flicker(steady(frames)) < flicker([normalise_thermal(frame) for frame in frames]) / 10


def test_a_jump_in_the_sensors_offset_does_not_show():
    assert flicker(steady([COUNTS + np.uint16(step) for step in (0, 30, 5, 400, 0)])) == 0


def test_dead_pixels_do_not_move_the_gain():
    spotted = COUNTS.copy()
    spotted.ravel()[np.random.default_rng(0).choice(COUNTS.size, 600)] = [0, 65535] * 300
    clean, dead = steady([COUNTS, spotted])
    assert np.abs(clean.astype(int) - dead)[spotted == COUNTS].max() <= 1


@pytest.mark.parametrize(
    "new_scene",
    [
        (COUNTS - 7000) * 4 + 9000,
        (COUNTS[::-1] - 7000) // 4 + 3000,
        cv2.resize(COUNTS, (320, 256)),
        street_scene().aux,
    ],
    ids=["hotter", "flatter", "resized", "8-bit"],
)
def test_a_new_scene_is_followed_at_once(new_scene):
    greys = steady([COUNTS] * 3 + [new_scene])[-1]
    assert np.abs(greys.astype(int) - normalise_thermal(new_scene)).max() <= 1


@pytest.mark.parametrize("period_ns", [PERIOD_NS, 0])
def test_the_gain_settles_on_what_stays(period_ns):
    gain, hot = SteadyGain(), with_hot_object(COUNTS)
    gain.update(COUNTS, 0)
    settled = [gain.update(hot, index * period_ns) for index in range(1, 150)][-1]
    assert settled.spread == pytest.approx(measure_gain(hot).spread, rel=0.03)


def test_history_ends_at_a_blank_frame_a_backward_stamp_or_a_reset():
    hot = with_hot_object(COUNTS)
    blank, backward, reset = gains = SteadyGain(), SteadyGain(), SteadyGain()
    for gain in gains:
        gain.update(COUNTS, 10)
    assert blank.update(np.full_like(COUNTS, 8000), 11).blank
    reset.reset()
    assert (
        blank.update(hot, 12)
        == backward.update(hot, 9)
        == reset.update(hot, 12)
        == measure_gain(hot)
    )


def test_nan_pixels_are_left_out():
    kelvin = COUNTS.astype(np.float32) / 25
    kelvin[:100], kelvin[100:110] = np.nan, np.inf
    assert flicker(steady([kelvin, kelvin + 1])) < 0.1


def test_real_frames_keep_their_brightness_and_contrast(real_data):
    paths = sorted((real_data / "thermal16").glob("*.png"))
    greys = steady([cv2.imread(str(path), cv2.IMREAD_UNCHANGED) for path in paths])
    assert np.abs(np.diff([frame.mean() for frame in greys])).max() < 0.5
    assert min(frame.std() for frame in greys) > 20
