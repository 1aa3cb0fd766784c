"""Pairing and fallback on timetables of arrivals, with no images and no clock."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rgbt_seg_ros.core.units import MS, SECOND
from rgbt_seg_ros.stream.selector import Selector
from rgbt_seg_ros.stream.settings import Settings
from support.streams import START_NS, message, ticks

PERIOD_NS = SECOND // 30


def stream(sensor, stamps, late_ms=0, clock_ns=0):
    """Rows of arrival, sensor, stamp and content."""
    return [(s + round(late_ms * MS), sensor, s + clock_ns, s) for s in stamps]


def play(*streams, **settings):
    """Each pair with the time at which it was given, polling at deadlines as the node does."""
    selector, given_at = Selector(Settings(**settings)), []
    rows = sorted((row for rows in streams for row in rows), key=lambda row: row[0])
    for arrival_ns, sensor, stamp_ns, content in rows:
        while (due_ns := selector.deadline_ns()) is not None and due_ns <= arrival_ns:
            given_at += [(due_ns, pair) for pair in selector.poll(due_ns)]
        pairs = selector.add(sensor, message(np.array([[content]]), stamp_ns), arrival_ns)
        given_at += [(arrival_ns, pair) for pair in pairs]
    return given_at + [(rows[-1][0], pair) for pair in selector.finish()]


def modes(given_at):
    """The sensors in use, each time that changes."""
    names = ["both" if p.fused else "rgb" if p.rgb else "aux" for _, p in given_at]
    return [name for before, name in pairwise([None, *names]) if name != before]


def without(stamps, from_s, to_s):
    return [s for s in stamps if not from_s * SECOND <= s - START_NS < to_s * SECOND]


@given(
    slow=st.sampled_from(["rgb", "aux"]),
    late=st.sampled_from([(0, 0), (100, 0), (0, 100)]),
    phase_ms=st.floats(0, 111),
    jitter_ms=st.floats(0, 4),
    seed=st.integers(0, 1000),
)
def test_each_slow_frame_gets_the_nearest_fast_one(slow, late, phase_ms, jitter_ms, seed):
    fast = "aux" if slow == "rgb" else "rgb"
    fast_stamps = ticks(30, 4.1, -10, jitter_ms, seed)
    slow_stamps = ticks(9, 4, phase_ms, jitter_ms, seed + 1)
    given_at = play(stream(fast, fast_stamps, late[0]), stream(slow, slow_stamps, late[1]))

    assert modes(given_at) == ["both"]
    found = [(getattr(p, slow).stamp_ns, getattr(p, fast).stamp_ns) for _, p in given_at]
    assert [s for s, _ in found] == slow_stamps
    assert all(abs(s - f) == min(abs(s - other) for other in fast_stamps) for s, f in found)


@given(phase_ms=st.floats(-16, 16), jitter_ms=st.floats(0, 2), late_ms=st.sampled_from([0, 100]))
def test_equal_rates_give_each_rgb_frame_one_mask(phase_ms, jitter_ms, late_ms):
    rgb = ticks(30, 3, 0, jitter_ms)
    given_at = play(
        stream("rgb", rgb), stream("aux", ticks(30, 3, phase_ms, jitter_ms, 1), late_ms)
    )
    stamps = [pair.rgb.stamp_ns for _, pair in given_at]
    assert modes(given_at) == ["both"]
    assert stamps == sorted(set(stamps))
    assert stamps[-80:] == rgb[-80:]


def test_no_waiting_once_no_nearer_frame_can_come():
    given_at = play(stream("rgb", ticks(30, 3.1)), stream("aux", ticks(10, 3, phase_ms=10)))
    assert all(at_ns == pair.aux.arrival_ns for at_ns, pair in given_at[4:])


def test_a_fixed_offset_is_taken_out():
    stamps = ticks(30, 1)
    given_at = play(stream("rgb", stamps), stream("aux", stamps, 1, -37 * SECOND), time_offset=37)
    assert [(p.rgb.stamp_ns, p.aux.stamp_ns) for _, p in given_at] == [(s, s) for s in stamps]


@pytest.mark.parametrize("late", [(0, 0), (100, 0), (0, 100)])
@pytest.mark.parametrize("aux_hz", [9, 30])
@pytest.mark.parametrize("jump_s", [-2, -0.3, 0.5, 3600])
def test_a_clock_jump_costs_two_frames_at_most_and_is_never_crossed(jump_s, aux_hz, late):
    def laps(sensor, hz, late_ms):
        jump_ns = round(jump_s * SECOND)
        return [
            row
            for lap in range(3)
            for row in stream(
                sensor, [s + lap * 2 * SECOND for s in ticks(hz, 2)], late_ms, lap * jump_ns
            )
        ]

    given_at = play(laps("rgb", 30, late[0]), laps("aux", aux_hz, late[1]))
    assert modes(given_at) == ["both"]
    assert len(given_at) >= 6 * aux_hz - 2 * 2
    for _, pair in given_at:
        rgb_true, aux_true = (np.frombuffer(f.message.data, int)[0] for f in (pair.rgb, pair.aux))
        assert abs(rgb_true - aux_true) <= 0.6 * PERIOD_NS


@pytest.mark.parametrize("aux_hz", [9, 30])
@pytest.mark.parametrize("dead", ["rgb", "aux"])
@pytest.mark.parametrize("from_s", [1.0, 1.04, 1.08])
def test_the_other_sensor_carries_on_within_three_periods_and_fusion_resumes(dead, aux_hz, from_s):
    hz = {"rgb": 30, "aux": aux_hz}
    stamps = {sensor: ticks(rate, 4) for sensor, rate in hz.items()}
    stamps[dead] = without(stamps[dead], from_s, 2)
    given_at = play(*(stream(sensor, s) for sensor, s in stamps.items()))

    assert modes(given_at) == ["both", "aux" if dead == "rgb" else "rgb", "both"]
    last_ns = max(s for s in stamps[dead] if s < START_NS + 2 * SECOND)
    at_ns, first = next((at_ns, pair) for at_ns, pair in given_at if not pair.fused)
    assert at_ns <= max(last_ns + 3 * SECOND / hz[dead], first.main.arrival_ns + PERIOD_NS)
    masks = [pair.main.stamp_ns for _, pair in given_at]
    assert masks == sorted(set(masks))


@pytest.mark.parametrize(
    ("rgb", "aux", "left"),
    [
        ({}, {"late_ms": 400}, "rgb"),
        ({"late_ms": 400}, {}, "aux"),
        ({}, {"clock_ns": -900 * SECOND}, "rgb"),
        ({}, {"clock_ns": 37 * SECOND}, "rgb"),
    ],
)
def test_a_late_stream_or_another_clock_is_lost(rgb, aux, left):
    given_at = play(stream("rgb", ticks(30, 3), **rgb), stream("aux", ticks(9, 3), **aux))
    given_at = [(at_ns, pair) for at_ns, pair in given_at if at_ns < START_NS + 3 * SECOND]
    assert modes(given_at) == [left]
    assert len(given_at) >= 2.5 * (30 if left == "rgb" else 9)


@pytest.mark.parametrize(("unstamped", "left"), [("aux", "rgb"), ("rgb", "aux")])
def test_zero_stamps_leave_the_other_sensor(unstamped, left):
    zeros = [(arrival, unstamped, 0, arrival) for arrival in ticks(30, 2, 1)]
    given_at = play(stream(left, ticks(30, 2)), zeros)
    assert modes(given_at[-45:]) == [left]
    assert not any(pair.fused for _, pair in given_at)


def test_a_core_that_repeats_frames_is_a_slow_camera_with_the_first_stamps():
    stamps = ticks(30, 3)
    repeating = [(s, "aux", s, index * 9 // 30) for index, s in enumerate(stamps)]
    firsts = [b[2] for a, b in pairwise([(None,) * 4, *repeating]) if a[3] != b[3]]
    given_at = play(stream("rgb", stamps), repeating)
    assert modes(given_at) == ["both"]
    assert [pair.aux.stamp_ns for _, pair in given_at] == firsts


def test_a_still_simulator_is_frozen_unless_it_says_otherwise():
    stamps = ticks(30, 2)
    still = [(s, "aux", s, 0) for s in stamps]
    assert modes(play(stream("rgb", stamps), still)) == ["both", "rgb"]
    assert modes(play(stream("rgb", stamps), still, skip_repeats=False)) == ["both"]


@pytest.mark.parametrize("aux_hz", [9, 30])
@pytest.mark.parametrize("speed", [0.1, 1, 20])
@pytest.mark.parametrize("pause_at_ms", [1000, 1010, 1100, 1150])
def test_playback_speed_and_pauses_lose_nothing(aux_hz, speed, pause_at_ms):
    def played(sensor, stamps):
        pause_ns = START_NS + pause_at_ms * MS
        return [(int(s / speed) + (s > pause_ns) * 5 * SECOND, sensor, s, s) for s in stamps]

    aux = ticks(aux_hz, 2, phase_ms=3)
    given_at = play(played("rgb", ticks(30, 2.1)), played("aux", aux))
    assert [pair.aux.stamp_ns for _, pair in given_at if pair.fused] == aux
    assert modes(given_at[4 : len(aux)]) == ["both"]


def test_one_dropped_frame_is_no_loss():
    stamps = ticks(30, 2)
    given_at = play(stream("rgb", stamps), stream("aux", stamps[:30] + stamps[31:], 2))
    assert modes(given_at) == ["both"]
    assert len(given_at) == len(stamps) - 1


def test_a_stream_that_keeps_failing_does_not_flap():
    stamps = ticks(30, 10)
    flaky = [s for index, s in enumerate(stamps) if index < 30 or index % 10 < 5]
    assert len(modes(play(stream("rgb", stamps), stream("aux", flaky)))) <= 4


@pytest.mark.parametrize("frames", [2, 300])
@pytest.mark.parametrize("speed", [1, 1000])
def test_one_stream_alone_loses_no_frame(frames, speed):
    stamps = ticks(30, frames / 30)
    given_at = play([(s // speed, "rgb", s, s) for s in stamps])
    assert [pair.rgb.stamp_ns for _, pair in given_at] == stamps


def test_a_recording_too_short_to_pair_still_gives_a_mask():
    assert modes(play(stream("rgb", [START_NS]), stream("aux", [START_NS + SECOND]))) == ["rgb"]


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 300), st.integers(0, 2000)), max_size=60))
def test_after_any_nonsense_good_streams_fuse_again(rows):
    arrival_ns, nonsense = START_NS, []
    for is_rgb, wait_ms, stamp_ms in reversed(rows):
        arrival_ns -= wait_ms * MS + 1
        nonsense.append((arrival_ns, "rgb" if is_rgb else "aux", START_NS + stamp_ms * MS, wait_ms))
    stamps = ticks(30, 4)
    given_at = play(nonsense, stream("rgb", stamps), stream("aux", stamps, 1))
    assert [p.rgb.stamp_ns for _, p in given_at[-30:] if p.fused] == stamps[-30:]
