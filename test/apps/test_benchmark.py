"""The benchmark's own arithmetic and wiring. No test here depends on how long anything takes."""

import json

import pytest

from rgbt_seg_ros.apps.benchmark import offline
from rgbt_seg_ros.apps.benchmark.timing import Plan, against, race


def test_runners_take_turns_on_the_same_frames():
    calls = []
    times = race({name: lambda n, name=name: calls.append((name, n)) for name in "ab"}, 8)
    assert [len(each) for each in times.values()] == [8, 8]
    assert {n for name, n in calls if name == "a"} == {n for name, n in calls if name == "b"}
    assert calls.index(("b", 0)) < calls.index(("a", 1))


def test_a_slow_runner_makes_a_tenth_of_the_calls():
    times = race({"ours": abs, "eager": abs}, 80, slow=["eager"])
    assert [len(each) for each in times.values()] == [80, 8]


def test_a_ratio_is_of_medians():
    figures = against({"call": [3, 3, 100], "engine": [2, 2, 2]}, "call", "engine")
    assert (figures["median_ms"], figures["engine_ms"], figures["ratio"]) == (3, 2, 1.5)


@pytest.mark.slow
def test_json_holds_the_chosen_sections_alone(cli):
    result = cli("benchmark", "--only", "calls", "--only", "steps", "--frames", 10, "--json")
    figures = json.loads(result.stdout)
    assert "node" not in figures
    assert {"street 320x240", "street 640x480", "indoor 1920x1080"} <= set(figures["calls"])
    assert figures["steps"]["overlay"]["median_ms"] > 0
    assert "Did you mean 'node'" in cli("benchmark", "--only", "nod").stderr


@pytest.mark.slow
def test_each_offline_command_is_set_against_its_bare_loop(monkeypatch):
    monkeypatch.setattr(offline, "SIZES", [(320, 240)])
    monkeypatch.setattr(offline, "_REPEATS", 1)
    rows = offline.measure_offline(Plan("onnxruntime", "auto", 1, frames=10, pairs=10))
    assert list(rows) == [f"{command} 320x240" for command in ("predict", "evaluate", "replay")]
    for row in rows.values():
        assert min(row.values()) > 0
        assert row["ratio"] == pytest.approx(row["frame_ms"] / row["bare_ms"])
