"""Each pair's settings, and how pairs share an engine."""

import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from threading import Thread

import pytest

from rgbt_seg_ros.core.errors import UserError
from rgbt_seg_ros.core.fair_lock import FairLock
from rgbt_seg_ros.demo.scene import street_scene
from rgbt_seg_ros.stream.engines import Engines
from rgbt_seg_ros.stream.settings import Settings, load_pairs, settings_by_pair


def test_a_pair_takes_the_nodes_settings_unless_it_has_its_own():
    given = {"cameras": ["front", "rear"], "max_age": 1, "rear.max_age": 2, "rear.depth_topic": "d"}
    front, rear = settings_by_pair(given).values()
    assert (front.max_age, front.model, rear.max_age, rear.model) == (1, "street", 2, "indoor")
    assert (rear.topic("rgb", "rear"), rear.topic("depth", "rear")) == ("rear/rgb/image", "d")
    assert settings_by_pair({}) == {"": Settings()}


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ("cameras: [a, a]", "names 'a' twice"),
        ("cameras: [front left]", "cannot be part of a topic"),
        ("cameras: [a], a: {max_age: soon}", "a: max_age must be a number"),
        ("cameras: [a], a: {max_agee: 1}", "Did you mean 'a.max_age'"),
        ("cameras: [a], b: {max_age: 1}", "'b' is not among the cameras"),
        ("cameras: [a], a: {autostart: false}", "the whole node's"),
    ],
)
def test_a_mistake_is_named(tmp_path, parameters, words):
    (tmp_path / "a.yaml").write_text(f"/**: {{ros__parameters: {{{parameters}}}}}")
    with pytest.raises(UserError, match=words):
        load_pairs(tmp_path / "a.yaml")


def test_a_pairs_rig_is_found_beside_the_config(tmp_path):
    (tmp_path / "rig.yaml").touch()
    (tmp_path / "a.yaml").write_text("/**: {ros__parameters: {cameras: [a], a: {rig: rig.yaml}}}")
    assert load_pairs(tmp_path / "a.yaml")["a"].rig == str(tmp_path / "rig.yaml")


def test_a_lock_for_two_lets_no_third_in():
    lock = FairLock(2)
    third = Thread(target=lock.__enter__)
    with lock, lock:
        third.start()
        third.join(0.05)
        assert third.is_alive()
    third.join()


@pytest.mark.slow
def test_pairs_that_run_at_once_each_get_their_own_mask():
    if not find_spec("openvino"):
        pytest.skip("OpenVINO is not installed")
    engines, settings = Engines(), Settings(cameras=("a", "b", "c"), backend="openvino")
    pairs = [engines.load(settings) for _ in settings.cameras]
    assert [pair.backend for pair in pairs] == [pairs[0].backend] * pairs[0].backend.concurrency

    def masks(number, count=8):
        scene = street_scene(seed=number)
        return {pairs[number](scene.rgb, scene.aux).labels.tobytes() for _ in range(count)}

    alone = [masks(number, 1) for number in range(3)]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(masks, range(3))) == alone
    assert len(set.union(*alone)) == 3


def test_a_flood_gets_the_engine_only_after_those_that_waited():
    lock, order = FairLock(), []

    def use(name):
        with lock:
            order.append(name)

    with lock:
        for count, name in enumerate(("left", "right"), 1):
            Thread(target=use, args=(name,)).start()
            while len(lock._waiting) < count:
                time.sleep(0.001)
    use("flood")
    assert order == ["left", "right", "flood"]
