"""What other cameras, and harsher conditions, would make of a crop."""

import cv2
import numpy as np
from numpy.random import Generator

from rgbt_seg_ros.core.labels import NO_LABEL, has_background
from rgbt_seg_ros.models.card import ModelCard
from rgbt_seg_ros.sensors.normalise import NO_DATA, measure_gain

from .augment import Crop
from .recipe import Augmentation

_GREYS = np.arange(256, dtype=np.float32) / 255
_HEAT = {"person": (20, 90), "car": (-15, 45), "sky": (-110, -30), "road": (-15, 45)}
"""How far a made-up thermal image sets a class from mid-grey. Others stay within 20."""


def jitter_colour(rgb: np.ndarray, strength: float, rng: Generator) -> np.ndarray:
    """Exposure, gamma, white balance and saturation; black stays black."""
    exposure, gamma, saturation = np.exp(rng.uniform(-strength, strength, 3))
    balance = np.exp(rng.uniform(-strength, strength, 3) / 4)
    mixing = saturation * np.eye(3) + (1 - saturation) / 3
    mixed = cv2.transform(rgb, exposure * balance[:, None] * mixing)
    return cv2.LUT(mixed, (255 * _GREYS**gamma + 0.5).astype(np.uint8))


def harsh_rgb(rgb: np.ndarray, chance: float, rng: Generator) -> np.ndarray:
    """Haze, no colour, glare, softness, darkness and burnt-in text."""
    height, width = rgb.shape[:2]
    if rng.random() < chance:
        lift, gamma = rng.uniform(0, 0.45), rng.uniform(0.45, 1)
        curve = 255 * (lift + (1.05 - lift) * _GREYS**gamma)
        colour = rng.uniform(0, 1) * (rng.random() < 0.7)
        faded = cv2.transform(rgb, colour * np.eye(3) + (1 - colour) / 3)
        rgb = cv2.LUT(faded, curve.clip(0, 255).astype(np.uint8))
    elif rng.random() < chance / 2:
        grain = cv2.resize(
            rng.integers(0, 9, (height // 2, width // 2, 3), np.uint8), (width, height)
        )
        rgb = cv2.addWeighted(rgb, rng.uniform(0.12, 0.5), grain, rng.random(), 0)
    if rng.random() < chance / 2:
        glare: np.ndarray = np.zeros((12, 16), np.uint8)
        glare[rng.integers(12, size=2), rng.integers(16, size=2)] = 255
        glare = cv2.resize(cv2.GaussianBlur(glare, (0, 0), 1), (width, height))
        rgb = cv2.addWeighted(rgb, 1, cv2.merge([glare] * 3), rng.uniform(2, 8), 0)
    if rng.random() < chance / 2:
        rgb = cv2.GaussianBlur(rgb, (5, 5), rng.uniform(0.5, 1.6))
    if rng.random() < chance / 4:
        _burn_in_text(rgb, rng)
    return rgb


def made_up_thermal(crop: Crop, classes: tuple[str, ...], rng: Generator) -> np.ndarray:
    """For a frame of RGB alone: a warmth for each class, under the picture's own texture."""
    heat = np.full(256, 128, np.uint8)
    heat[: len(classes)] = [128 + rng.uniform(*_HEAT.get(name, (-20, 20))) for name in classes]
    grey = cv2.cvtColor(crop.rgb, cv2.COLOR_RGB2GRAY)
    texture = rng.choice((-1, 1)) * rng.uniform(0.25, 0.7)
    detail = cv2.addWeighted(
        grey, texture, cv2.blur(grey, (41, 41)), -0.8 * texture, 128 - 25 * texture
    )
    mixed = cv2.addWeighted(cv2.blur(cv2.LUT(crop.labels, heat), (3, 3)), 1, detail, 1, -128)
    return np.maximum(cv2.GaussianBlur(mixed, (3, 3), 0.7), 1) * grey.astype(bool)


def other_thermal_camera(
    crop: Crop, card: ModelCard, how: Augmentation, rng: Generator
) -> np.ndarray:
    """Another contrast curve, a coarser sensor, noise, and a narrower view."""
    thermal, chance = crop.aux, how.other_cameras
    (height, width), seen = thermal.shape, thermal != NO_DATA
    if rng.random() < chance:
        shrink = rng.uniform(0.25, 0.8)
        coarse = cv2.resize(cv2.blur(thermal, (3, 3)), None, fx=shrink, fy=shrink)
        grain = rng.integers(0, rng.integers(1, 12), coarse.shape, np.uint8)
        thermal = cv2.resize(cv2.add(coarse, grain), (width, height))
    if rng.random() < 2 * how.harsh_conditions:
        thermal = _through_gain_control(thermal, seen, card, rng)
    else:
        curve = 0.4 + (_GREYS - 0.4) * np.exp(rng.uniform(-0.25, 0.25)) + rng.uniform(-0.05, 0.05)
        thermal = cv2.LUT(thermal, np.clip(255 * curve, 1, 255).astype(np.uint8))
    if rng.random() < 0.7 * how.harsh_conditions:
        thermal = np.maximum(cv2.bitwise_not(thermal), 1)  # Black-hot.
    if rng.random() < how.harsh_conditions / 10:
        # Covered, fogged or saturated: there is a picture, and it shows nothing.
        blotches = cv2.resize(rng.integers(60, 190, (3, 4), np.uint8), (width, height))
        thermal = cv2.add(blotches, rng.integers(0, rng.integers(1, 40), seen.shape, np.uint8))
    if rng.random() < chance / 2:
        side = np.rot90(seen, int(rng.integers(4)))
        side[: int(rng.uniform(0.1, 0.5) * len(side))] = False
    return thermal * seen


def _through_gain_control(
    greys: np.ndarray, seen: np.ndarray, card: ModelCard, rng: Generator
) -> np.ndarray:
    """As a camera's own processing would leave the scene, and then normalised again."""
    greys, choice = greys.copy(), rng.random()
    if choice < 0.25:
        greys = cv2.createCLAHE(rng.uniform(1.5, 5), (3, 3)).apply(greys)
    elif choice < 0.45:
        greys = cv2.equalizeHist(greys)
    elif choice < 0.65:
        greys = cv2.GaussianBlur(greys, (5, 5), rng.uniform(0.8, 1.6))
    if rng.random() < 0.35:
        amount, side = rng.uniform(0.5, 2), int(rng.choice((5, 9, 21)))
        greys = cv2.addWeighted(greys, 1 + amount, cv2.blur(greys, (side, side)), -amount, 0)
    if rng.random() < 0.2:
        columns = rng.integers(0, rng.integers(3, 16), greys.shape[1], np.uint8)
        greys = cv2.add(greys, np.tile(columns, (len(greys), 1)))
    if rng.random() < 0.25:
        for turn in np.flatnonzero(rng.random(4) < 0.5):
            np.rot90(greys, int(turn))[: rng.integers(4, 36)] = 0
    if rng.random() < 0.15:
        _burn_in_text(greys, rng)
    if rng.random() < 0.2:  # A bonnet that only this camera sees.
        greys[_bonnet(greys.shape, rng)] = rng.integers(200, 256)
    # From the greys as they are, as an 8-bit camera gives them, to linear counts.
    values = np.sinh((_GREYS - 0.5) * rng.uniform(0.1, 7))
    values = np.clip(values, *np.quantile(values, (rng.uniform(0, 0.2), rng.uniform(0.8, 1))))
    measured = (
        np.where(seen, values.take(greys), np.nan) if rng.random() < 0.9 else values.take(greys)
    )
    gain = measure_gain(measured.astype(np.float32))
    return cv2.LUT(greys, card.normalise(values[None].astype(np.float32), gain))


def add_bonnet(crop: Crop, classes: tuple[str, ...], rng: Generator) -> None:
    """The vehicle's own, in both images. It is no car, and no road either."""
    where = _bonnet(crop.labels.shape, rng)
    shine = cv2.resize(
        rng.random((4, 5), np.float32), where.shape[::-1], interpolation=cv2.INTER_CUBIC
    )
    paint = rng.uniform(0, 130) + rng.uniform(0, 30, 3)
    crop.rgb[where] = (paint + rng.uniform(0, 70) * shine[where, None]).clip(0, 255)
    heat = (rng.uniform(150, 250) + rng.uniform(0, 40) * shine[where]).clip(1, 255)
    crop.aux[where] = heat * crop.aux[where].astype(bool)
    crop.labels[where] = 0 if has_background(classes) else NO_LABEL
    crop.hints[:, cv2.resize(where.view(np.uint8), crop.hints.shape[:0:-1]).astype(bool)] = 0


def other_depth_camera(
    crop: Crop, card: ModelCard, how: Augmentation, rng: Generator
) -> np.ndarray:
    """A scale error, which is an offset in log depth, noise, and holes."""
    depth, chance = crop.aux, how.other_cameras
    size, seen = depth.shape[::-1], depth != NO_DATA

    def blotches(*cells: int) -> np.ndarray:
        return cv2.resize(rng.random(cells, np.float32), size, interpolation=cv2.INTER_CUBIC)

    depth = cv2.LUT(depth, np.clip(255 * _GREYS + rng.uniform(-8, 8), 1, 255).astype(np.uint8))
    if rng.random() < chance:
        depth = cv2.add(depth, (rng.uniform(1, 5) * blotches(40, 50)).clip(0).astype(np.uint8))
    if rng.random() < chance:
        seen &= blotches(*rng.integers(4, 24, 2)) > rng.uniform(0.05, 0.35)
    if rng.random() < how.harsh_conditions:
        # Stereo finds no match beside an edge, far away, or on dark and shiny things.
        shadow = cv2.morphologyEx(depth, cv2.MORPH_GRADIENT, np.ones((3, rng.integers(3, 9)))) > 12
        far = depth > rng.uniform(150, 260)
        plain = (crop.rgb[..., 1] < rng.uniform(0, 40)) | (crop.rgb[..., 1] > rng.uniform(235, 270))
        seen &= ~((shadow | far | plain) & (blotches(30, 40) > rng.uniform(0, 0.5)))
    return depth * seen


OTHER_CAMERAS = {"thermal": other_thermal_camera, "depth": other_depth_camera}


def _bonnet(shape: tuple[int, ...], rng: Generator) -> np.ndarray:
    height, width = shape
    across = np.linspace(-1, 1, width) + rng.uniform(-0.6, 0.6)
    top = height * (rng.uniform(0.72, 0.93) + rng.uniform(0, 0.1) * across**2)
    return np.arange(height)[:, None] > top


def _burn_in_text(image: np.ndarray, rng: Generator) -> None:
    text = "".join(rng.choice(list("FLIRCAM0123456789:-+ "), rng.integers(3, 14)))
    place, grey = rng.integers(0, image.shape[1::-1]).tolist(), float(rng.choice((1, 255, 255)))
    cv2.putText(image, text, place, 0, rng.uniform(0.4, 1.1), (grey,) * 3, int(rng.integers(1, 4)))
