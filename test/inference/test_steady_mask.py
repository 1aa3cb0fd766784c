import numpy as np
import pytest

from rgbt_seg_ros import Segmenter
from rgbt_seg_ros.demo.scene import street_scene
from rgbt_seg_ros.inference.preprocessor import NetworkInputs
from rgbt_seg_ros.inference.steady_mask import SteadyMask
from rgbt_seg_ros.sensors.geometry import Letterbox

CLASSES = "unlabeled", "car", "person"
NOTHING, CAR, PERSON = range(3)
SIZE, SPOT = (160, 120), np.s_[48:64, 72:88]


def step(steady, label, confidence=130, warmth=0, light=0, everywhere=False):
    """What becomes of a spot's new class, and its confidence."""
    rgb, aux = np.full((120, 160, 3), 80, np.uint8), np.full((120, 160), 100, np.uint8)
    where = np.s_[:] if everywhere else SPOT
    rgb[where] += light
    aux[where] += warmth
    labels = np.zeros((60, 80), np.uint8)
    labels[24:32, 36:44] = label
    inputs = NetworkInputs(rgb, aux, Letterbox.fit(SIZE, SIZE))
    labels, sureness = steady.update(inputs, labels, np.full((30, 40), confidence, np.uint8))
    return labels[28, 40], sureness[len(sureness) * 28 // 60, sureness.shape[1] // 2]


@pytest.fixture
def steady():
    step(begun := SteadyMask(CLASSES), NOTHING)
    return begun


def test_an_unsure_change_in_a_still_view_is_held_and_claims_no_more_confidence(steady):
    assert step(steady, CAR, confidence=140) == (NOTHING, 115)


@pytest.mark.parametrize(
    "change", [{"confidence": 200}, {"warmth": 20}, {"light": 20}, {"light": 20, "everywhere": 1}]
)
def test_a_sure_or_visible_change_passes_at_once(steady, change):
    assert step(steady, CAR, **change)[0] == CAR


def test_a_person_is_never_delayed_and_goes_when_the_picture_says_so(steady):
    assert step(steady, PERSON, confidence=60) == (PERSON, 60)
    assert step(steady, NOTHING, warmth=20)[0] == NOTHING


def test_a_slow_change_adds_up(steady):
    labels = [step(steady, CAR, warmth=warmth)[0] for warmth in range(0, 16, 3)]
    assert labels == 3 * [NOTHING] + 3 * [CAR]


@pytest.mark.slow
def test_noise_flips_under_half_as_many_pixels_and_no_person_is_lost():
    frame, rng = street_scene(seed=2), np.random.default_rng(0)
    with Segmenter("street") as segmenter:
        steady, plain, held = SteadyMask(segmenter.card.classes), [], []
        for _ in range(6):
            pair = [
                rng.normal(each, 3).clip(0, 255).astype(np.uint8) for each in (frame.rgb, frame.aux)
            ]
            plain.append(segmenter.segment(*pair).labels)
            held.append(segmenter.segment(*pair, steady=steady).labels)
    plain, held = np.array(plain), np.array(held)
    assert np.count_nonzero(np.diff(held, axis=0)) < np.count_nonzero(np.diff(plain, axis=0)) / 2
    assert (held[plain == PERSON] == PERSON).all()
