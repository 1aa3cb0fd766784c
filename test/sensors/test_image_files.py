"""Picture files, as viewers show them."""

from io import BytesIO

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from rgbt_seg_ros.sensors.image_files import read_depth, read_rgb, read_thermal

PICTURE = cv2.resize(np.random.default_rng(0).integers(0, 255, (3, 4, 3), np.uint8), (64, 48))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tiff", ".webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_once(tmp_path, suffix, orientation):
    exif, path = Image.Exif(), tmp_path / f"a{suffix}"
    exif[0x0112] = orientation
    for read, pixels in ((read_rgb, PICTURE), (read_thermal, PICTURE[..., 0])):
        Image.fromarray(pixels).save(path, exif=exif, lossless=True)
        shown = ImageOps.exif_transpose(Image.open(BytesIO(path.read_bytes())))
        shown = np.array(shown.convert("RGB" if pixels.ndim == 3 else "L"))
        assert read(path).shape == shown.shape and np.abs(read(path) - shown.astype(int)).max() < 3


def test_broken_exif_is_passed_over(tmp_path):
    Image.fromarray(PICTURE).save(tmp_path / "a.png", exif=b"Exif\0\0nonsense")
    assert np.array_equal(read_rgb(tmp_path / "a.png"), PICTURE)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16, np.int32, np.uint16])
def test_a_tiff_of_any_number_type_is_read(tmp_path, dtype):
    values = (PICTURE[..., 0] * 10.25).astype(dtype)
    cv2.imwrite(str(tmp_path / "a.tiff"), values)
    for read in (read_thermal, read_depth):
        assert np.array_equal(read(tmp_path / "a.tiff"), values)
