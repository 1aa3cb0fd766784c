import numpy as np
import pytest

from rgbt_seg_ros.sensors.label_counts import label_histogram


@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (7, 5), (40, 60)])
def test_counting_runs_equals_counting_pixels(shape):
    ids = np.random.default_rng(0).choice(np.uint8([0, 3, 255]), (2, *shape), p=(0.8, 0.1, 0.1))
    first, second = ids[0], ids[1, :, ::-1]
    expected = np.zeros((256, 256), int)
    np.add.at(expected, (first, second), 1)
    assert np.array_equal(label_histogram(first, second), expected)
    assert np.array_equal(label_histogram(second), expected.sum(0))
