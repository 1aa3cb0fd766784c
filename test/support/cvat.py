"""A stand-in for CVAT's "Segmentation mask 1.1" export, in colours and an order of its own."""

from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from rgbt_seg_ros.sensors.image_files import encode_image


def write_export(path, classes, masks):
    """`masks` hold ids of `classes`, whose first is the background, by frame name."""
    table = np.random.default_rng(0).integers(1, 250, (256, 3), np.uint8)
    table[0] = 0
    names = dict(enumerate(["background", *classes[1:]])) | {255: "ignore"}
    lines = sorted(f"{name}:{','.join(map(str, table[n]))}::" for n, name in names.items())
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        archive.writestr("labelmap.txt", "\n".join(["# label:color_rgb:parts:actions", *lines]))
        archive.writestr("ImageSets/Segmentation/default.txt", "\n".join(masks))
        for name, ids in masks.items():
            archive.writestr(f"SegmentationClass/{name}.png", encode_image(table[ids], ".png"))
