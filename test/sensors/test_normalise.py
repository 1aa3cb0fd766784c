import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rgbt_seg_ros.demo.scene import street_scene
from rgbt_seg_ros.sensors.normalise import measure_gain, normalise_depth, normalise_thermal

THERMAL = street_scene().aux


def noise(level=8000, deviation=5):
    return np.random.default_rng(0).normal(level, deviation, (480, 640)).astype(np.uint16)


@given(gain=st.integers(2, 200), offset=st.integers(0, 14000))
def test_gain_and_offset_do_not_matter(gain, offset):
    counts = THERMAL.astype(np.uint16) * gain + offset
    assert np.abs(normalise_thermal(counts).astype(int) - normalise_thermal(THERMAL)).max() <= 1


def test_kelvin_gives_the_greys_of_counts_and_nan_gives_no_data():
    kelvin = THERMAL.astype(np.float32) / 10 + 273
    kelvin[7, 7] = np.nan
    greys = normalise_thermal(kelvin)
    assert greys[7, 7] == 0
    assert np.abs(greys[8:].astype(int) - normalise_thermal(THERMAL)[8:]).max() <= 1


def test_a_small_warm_figure_stands_out_beside_something_far_hotter():
    counts = noise()
    counts[200:230, 300:310] += 300
    counts[400:420, 100:120] = 60000
    greys = normalise_thermal(counts)
    assert np.percentile(greys, 99) + 60 < greys[215, 305] < greys[410, 110]
    assert not measure_gain(counts).blank


@pytest.mark.parametrize("deviation", [0, 0.3, 5, 50])
def test_a_blank_frame_stays_flat(deviation):
    counts = noise(deviation=deviation)
    assert measure_gain(counts).blank
    assert normalise_thermal(counts).std() < 6


def test_depth_units_agree_and_invalid_values_are_no_data():
    metres = np.array([[0, np.nan, np.inf, -np.inf, 0.1, 1, 4, 60]], np.float32)
    millimetres = np.array([[0, 0, 0, 0, 100, 1000, 4000, 60000]], np.uint16)
    assert normalise_depth(metres).tolist() == [[0, 0, 0, 0, 1, 84, 179, 255]]
    assert normalise_depth(millimetres).tolist() == normalise_depth(metres).tolist()
