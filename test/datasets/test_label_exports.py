"""One mask, as labelling tools and image editors save it; and names as people write them."""

import pickle
import unicodedata

import cv2
import numpy as np
import pytest
from PIL import Image

from rgbt_seg_ros.core.errors import UserError
from rgbt_seg_ros.datasets import open_dataset
from rgbt_seg_ros.datasets.classes import class_sets
from rgbt_seg_ros.datasets.lists import read_split_list
from rgbt_seg_ros.sensors.image_files import read_labels, write_image

IDS = np.kron(np.array([[0, 1, 2, 255], [2, 0, 0, 1]], np.uint8), np.ones((8, 8), np.uint8))
CLASSES = "classes: [background, car, person]\n"
PALETTE = "palette: [black, '#fa3253', '#33ddff']\n"
LABELMAP = (
    "# label:color_rgb:parts:actions\r\nPerson:51,221,255::\r\nbackground:0,0,0::\r\n"
    "car:250,50,83::\r\ndog:1,2,3::\r\nignored:9,9,99::\r\n"
)
VOC = [(0, 0, 0), (128, 0, 0), (0, 128, 0), (224, 224, 192)]
OURS = [(0, 0, 0), (250, 50, 83), (51, 221, 255), (224, 224, 192)]


def coloured(colours=OURS):
    return np.array(colours, np.uint8)[np.minimum(IDS, 3)]


def paletted(colours, order=(0, 1, 2, 255)):
    """`order` gives the index that each of `colours` gets."""
    image = Image.fromarray(np.array(order, np.uint8)[np.minimum(IDS, 3)])
    palette = np.zeros((max(order) + 1, 3), np.uint8)
    palette[list(order)] = colours
    image.putpalette(palette.tobytes())
    return image


def dataset(root, *masks, description=CLASSES, suffix=".png", **saving):
    (root / "dataset.yaml").write_text(f"modality: rgb\n{description}")
    (root / "test/labels").mkdir(parents=True, exist_ok=True)
    for name, mask in enumerate(masks):
        write_image(root / f"test/rgb/{name}.png", np.zeros((*IDS.shape, 3), np.uint8))
        path = root / f"test/labels/{name}{suffix}"
        if suffix == ".npy":
            np.save(path, mask)
        elif isinstance(mask, Image.Image):
            mask.save(path, **saving)
        else:
            cv2.imwrite(
                str(path), mask if mask.ndim == 2 else mask[..., [2, 1, 0, 3][: mask.shape[2]]]
            )
    return open_dataset(root)


def labels(*arguments, **options):
    sample = dataset(*arguments, **options).samples("test")[-1]
    return pickle.loads(pickle.dumps(sample)).read().labels


GREYS, SIGNED = [(v,) * 3 for v in (0, 1, 2, 255)], IDS.view(np.int8).astype(np.int32)
CLEAN = {
    "colours": (coloured(), PALETTE, {}),
    "white to ignore": (coloured([*OURS[:3], (255,) * 3]), PALETTE, {}),
    "16-bit colours": (coloured().astype(np.uint16) * 257, PALETTE, {}),
    "16-bit ids in RGB": (np.dstack([IDS] * 3).astype(np.uint16), "", {}),
    "widened ids": (np.dstack([IDS] * 3).astype(np.uint16) * 257, "", {}),
    "65535 to ignore": (SIGNED.astype(np.uint16), "", {}),
    "labelme's array": (SIGNED, "", {"suffix": ".npy"}),
    "signed TIFF": (SIGNED, "", {"suffix": ".tiff"}),
    "float64 TIFF": (IDS.astype(float), "", {"suffix": ".tiff"}),
    "labelme's palette": (paletted(VOC), "", {}),
    "labelme's, beside ours": (paletted(VOC), PALETTE, {}),
    "a shortened palette": (paletted(VOC, (0, 1, 2, 3)), "", {}),
    "renumbered greys": (paletted(GREYS, (2, 0, 3, 1)), "", {}),
    "renumbered colours": (paletted(OURS, (2, 0, 3, 1)), PALETTE, {}),
    "greys for display": (paletted([(v,) * 3 for v in (0, 100, 200, 255)]), "", {}),
    "transparent to ignore": (np.dstack([coloured(), (IDS != 255) * np.uint8(255)]), PALETTE, {}),
    "an unpainted layer": (np.dstack([coloured() | (IDS == 0)[..., None], IDS]), PALETTE, {}),
    "lossless WebP": (Image.fromarray(IDS), "", {"suffix": ".webp", "lossless": True}),
}


@pytest.mark.parametrize("form", CLEAN)
def test_every_form_gives_the_same_ids(tmp_path, form):
    mask, palette, options = CLEAN[form]
    found = labels(tmp_path, mask, description=CLASSES + palette, **options)
    assert found.dtype == np.uint8 and np.array_equal(found, IDS)


@pytest.mark.parametrize("form", ["renumbered greys", "16-bit ids in RGB", "labelme's palette"])
def test_ids_need_no_dataset(tmp_path, form):
    dataset(tmp_path, CLEAN[form][0])
    assert np.array_equal(read_labels(tmp_path / "test/labels/0.png"), IDS)


@pytest.mark.parametrize(
    ("masks", "options", "complaint"),
    [
        ([Image.fromarray(IDS)], {"suffix": ".webp"}, "Lossy WebP"),
        ([Image.fromarray(IDS).convert("LA")], {"suffix": ".webp", "exif": b"x"}, "Lossy WebP"),
        ([Image.fromarray(IDS)], {"suffix": ".tiff", "compression": "jpeg"}, "JPEG"),
        ([paletted([*GREYS[:3], (9, 9, 9)], (2, 0, 1, 3))], {}, "holds label 9"),
        ([coloured()], {}, "no class's: 2, such as #33ddff.*labelmap.txt"),
        ([cv2.blur(coloured(), (2, 2))], {"description": CLASSES + PALETTE}, "anti-aliasing"),
        ([paletted(VOC), paletted(VOC, (0, 2, 1, 3))], {}, "palette was renumbered"),
    ],
)
def test_what_cannot_be_read_cleanly_is_refused(tmp_path, masks, options, complaint):
    with pytest.raises(UserError, match=complaint):
        labels(tmp_path, *masks, **options)


def test_cvats_labelmap_goes_by_name(tmp_path):
    (tmp_path / "labelmap.txt").write_text(LABELMAP)
    mask = coloured([*OURS[:3], (9, 9, 99)])
    assert np.array_equal(labels(tmp_path, mask), IDS)
    found = labels(tmp_path, mask, description="classes: [car, person]")
    assert np.array_equal(found, np.where(np.isin(IDS, (1, 2)), IDS - 1, 255))
    assert dataset(tmp_path, description="").classes == ("background", "Person", "car", "dog")
    with pytest.raises(UserError, match=r"'dog' of labelmap\.txt"):
        labels(tmp_path, coloured([*OURS[:3], (1, 2, 3)]))


def test_an_uncorrected_mask_is_known_after_a_trip_through_cvat(tmp_path):
    write_image(tmp_path / "test/model_labelled/0.png", IDS)
    with pytest.raises(UserError, match="uncorrected"):
        labels(tmp_path, coloured(), description=CLASSES + PALETTE)


def test_the_tools_names_for_background_and_ignore(tmp_path):
    described = dataset(tmp_path, description="classes: [__ignore__, _background_, car, Person]")
    sets = class_sets(described.classes, {}, ("unlabeled", "car", "person", "road"))
    assert sets == [{0, 3}, {1}, {2}]
    found = labels(tmp_path, np.minimum(IDS, 3), description="classes: [bg, car, person, ignore]")
    assert np.array_equal(found, IDS)


def test_masks_of_0_and_255_give_no_score_until_they_are_explained(cli, tmp_path):
    binary, classes = (IDS == 2) * np.uint8(255), "classes: [background, person]\n"
    write_image(tmp_path / "nothing/0.png", 0 * IDS)
    words = "evaluate", "--data", tmp_path, "--predictions", tmp_path / "nothing", "--min-miou", 90
    unexplained = dataset(tmp_path, binary, description=classes)
    done = cli(*words)
    assert done.returncode == 1 and "one class alone" in done.stderr and not done.stdout
    with pytest.raises(UserError, match=r"palette: \[black, white\]"):
        unexplained.count_pixels(unexplained.samples("test"))
    found = labels(tmp_path, binary, description=classes + "palette: [black, white]")
    assert np.array_equal(found, IDS == 2) and cli(*words).returncode == 3


@pytest.mark.parametrize("suffix", [".png", ".npy"])
def test_a_brush_with_soft_edges(tmp_path, suffix):
    opacity = cv2.blur((IDS == 2) * np.uint8(255), (3, 1))
    description = "classes: [background, person]\npalette: [black, white]"
    assert np.array_equal(
        labels(tmp_path, opacity, description=description, suffix=suffix), IDS == 2
    )


def test_a_black_and_white_palette(tmp_path):
    mask = Image.fromarray((IDS == 2).astype(np.uint8))
    mask.putpalette([0, 0, 0, 255, 255, 255])
    assert np.array_equal(labels(tmp_path, mask, description="classes: [bg, a]"), IDS == 2)
    renumbered = paletted(GREYS, (0, 1, 2, 3))
    assert np.array_equal(labels(tmp_path, renumbered, mask), (IDS == 2) * 255)


def test_a_class_shown_in_white_does_not_take_ignored_pixels(tmp_path):
    ids = (IDS == 255) * np.uint8(255)
    found = labels(tmp_path, ids, description=CLASSES + "palette: [black, red, white]")
    assert np.array_equal(found, ids)


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("day 1", "day 1"),
        ("day", "day"),
        ("day 1 7", "day 1"),
        ("day labels/day.png", "day"),
        ("my images/day 1.jpg my labels/day 1.png", "day 1"),
        ('"day 1",x', "day 1"),
        ("day 2.png", "day 2"),
        ("lost frame\t3", "lost frame"),
        ("cafe\u0301, 2", "caf\u00e9"),
    ],
)
def test_a_name_in_a_list_may_hold_spaces(tmp_path, line, name):
    (tmp_path / "test.txt").write_text(line, "utf-8")
    assert read_split_list(tmp_path / "test.txt", {"day", "day 1", "caf\u00e9"}) == [name]


def test_accents_match_however_they_are_stored(tmp_path):
    dataset(tmp_path, IDS)
    for folder, form in (("rgb", "NFD"), ("labels", "NFC")):
        file = tmp_path / f"test/{folder}/0.png"
        file.rename(file.with_stem(unicodedata.normalize(form, "rue é")))
    (sample,) = open_dataset(tmp_path).samples("test")
    assert np.array_equal(sample.read().labels, IDS)
