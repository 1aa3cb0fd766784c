"""What `extract` hands to CVAT, and CVAT's exports as a dataset's labels."""

import json
from zipfile import ZipFile

import cv2
import numpy as np
import pytest

from rgbt_seg_ros import UserError
from rgbt_seg_ros.datasets import open_dataset
from rgbt_seg_ros.datasets.cvat_upload import write_upload
from rgbt_seg_ros.sensors.image_files import write_image
from support.cvat import write_export

CLASSES = ("unlabeled", "car", "person")
MASK = np.zeros((24, 32), np.uint8)
MASK[2:6, 2:6], MASK[10:20, 4:8], MASK[10:20, 20:24], MASK[22:] = 1, 2, 2, 255
PICTURE = np.dstack([MASK] * 3)


@pytest.fixture
def root(tmp_path):
    (tmp_path / "dataset.yaml").write_text(
        f"modality: thermal\nclasses: {list(CLASSES)}\npalette: [black, blue, red]"
    )
    for name in "abc":
        for folder in ("rgb", "thermal", "labels", "model_labelled"):
            write_image(tmp_path / f"train/{folder}/{name}.png", MASK)
    return tmp_path


def labels_of(root):
    return {sample.name: sample.read().labels for sample in open_dataset(root).samples("train")}


@pytest.mark.parametrize("unpacked_to", [None, "task", "."])
def test_an_export_is_read_where_it_lies_and_brings_its_new_class(root, unpacked_to):
    corrected = np.where(MASK == 1, np.uint8(3), MASK)
    write_image(root / "train/labels/c.png", MASK[::-1])
    masks = {"upload/a": corrected, "b": MASK, "c": MASK}
    write_export(root / "task.zip", (*CLASSES, "forklift"), masks)
    if unpacked_to:
        with ZipFile(root / "task.zip") as archive:
            archive.extractall(root / unpacked_to)
        (root / "task.zip").unlink()
    dataset = open_dataset(root)
    assert dataset.classes == (*CLASSES, "forklift") and len(set(dataset.palette)) == 4
    np.testing.assert_equal(labels_of(root), {"a": corrected, "c": MASK[::-1]})


def test_faulty_exports_are_named(root):
    write_export(root / "first.zip", CLASSES, {"a": MASK[::-1]})
    write_image(root / "val/rgb/a.png", MASK)
    with pytest.raises(UserError, match="a frame of 'train' or of 'val'"):
        labels_of(root)
    write_export(root / "second.zip", CLASSES, {"a": MASK})
    with pytest.raises(UserError, match="both hold a mask for a"):
        open_dataset(root)
    (root / "second.zip").write_bytes((root / "first.zip").read_bytes()[:100])
    with pytest.raises(UserError, match=r"second\.zip: it is damaged"):
        open_dataset(root)


@pytest.mark.parametrize("classes", [CLASSES, ("wall", "floor", "person")])
def test_the_upload_holds_the_masks_with_an_object_for_each_patch(root, classes):
    (root / "dataset.yaml").write_text(f"modality: thermal\nclasses: {list(classes)}")
    write_upload(root / "upload", classes, "thermal", [("a", PICTURE, MASK, MASK[::-1])])
    (root / "upload/masks.zip").rename(root / "masks.zip")
    np.testing.assert_equal(labels_of(root), {"a": MASK[::-1]})
    names = [label["name"] for label in json.loads((root / "upload/labels.json").read_text())]
    assert names == ["background", *classes[classes == CLASSES :], "ignore"]
    with ZipFile(root / "masks.zip") as masks, ZipFile(root / "upload/rgb.zip") as pictures:
        objects = cv2.imdecode(np.frombuffer(masks.read("SegmentationObject/a.png"), "u1"), 1)
        assert pictures.namelist() == ["a.jpg", "related_images/a_jpg/thermal.jpg"]
    colours = set(map(tuple, objects[..., ::-1].reshape(-1, 3).tolist()))
    assert len(colours) == 5 and {(128, 0, 0), (0, 128, 0), (128, 128, 0), (0, 0, 128)} < colours
