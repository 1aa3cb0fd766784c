"""Small recordings in which a hot person walks across the view, for the bag and replay tests."""

import numpy as np

from rgbt_seg_ros.bags import open_bag
from rgbt_seg_ros.bags.writer import BagWriter
from rgbt_seg_ros.core.units import SECOND
from rgbt_seg_ros.sensors.messages import decode_labels, stamp_ns_of
from support.streams import PERSON, START_NS, rgb_picture, thermal_picture

RGB, THERMAL, TRUTH = "/rgb/image", "/thermal/image", "/ground_truth"


def stamp(index, hz=10):
    return START_NS + index * SECOND // hz


def box(index):
    return 3 * index % 140, 30, 10, 30


def truth_picture(index):
    x, y, width, height = box(index)
    labels = np.zeros((120, 160), np.uint8)
    labels[y : y + height, x : x + width] = PERSON
    return labels


def walk(frames=20, topics=(RGB, THERMAL, TRUTH), hz=10):
    """Topic, picture and stamp of every message, in order."""
    for index in range(frames):
        pictures = (
            rgb_picture(index, person=box(index)),
            thermal_picture(index, person=box(index)),
            truth_picture(index),
        )
        yield from ((t, p, stamp(index, hz)) for t, p in zip(topics, pictures, strict=True) if t)


def record(path, messages):
    with BagWriter(path) as bag:
        for message in messages:
            bag.write_image(*message)
    return path


def masks_in(path, topic="/segmentation/mask"):
    with open_bag(path) as bag:
        messages = [record.message() for record in bag.records([topic])]
    return {stamp_ns_of(message): decode_labels(message) for message in messages}
