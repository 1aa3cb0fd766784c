import pickle

import cv2
import numpy as np
import pytest
from PIL import Image

from rgbt_seg_ros.core.errors import UserError
from rgbt_seg_ros.datasets import open_dataset
from rgbt_seg_ros.sensors.image_files import (
    read_depth,
    read_labels,
    read_rgb,
    read_thermal,
    write_image,
)

RANDOM = np.random.default_rng(0)
RGB = RANDOM.integers(0, 256, (12, 16, 3), np.uint8)
THERMAL = RANDOM.integers(0, 256, (12, 16), np.uint8)
DEPTH_MM = RANDOM.integers(500, 8000, (12, 16), np.uint16)
IDS = RANDOM.integers(0, 3, (12, 16), np.uint8)
IDS_FROM_ONE = IDS - np.uint8(1)


def write_frames(root, folders, names=("a", "b"), images=(RGB, THERMAL, IDS)):
    for name in names:
        for folder, image in zip(folders, images, strict=True):
            write_image(root / folder / f"{name}.png", image)


def own(root, description="modality: thermal\nclasses: [ground, car, person]\n", **frames):
    write_frames(root / "train", ("rgb", "thermal", "labels"), **frames)
    (root / "dataset.yaml").write_text(description)
    return root


def assert_frame(sample, aux, labels):
    frame = pickle.loads(pickle.dumps(sample)).read()
    for got, expected in zip((frame.rgb, frame.aux, frame.labels), (RGB, aux, labels), strict=True):
        np.testing.assert_array_equal(got, expected)
        assert got.dtype == expected.dtype and got.flags.c_contiguous


def test_the_last_tenth_is_held_out_when_there_is_no_val_split(tmp_path):
    dataset = open_dataset(own(tmp_path, names=[f"{n:02}" for n in range(20)]))
    train, val = dataset.training_splits()
    assert len(train) == 18 and [sample.name for sample in val] == ["18", "19"]
    assert_frame(train[0], THERMAL, IDS)
    assert dataset.count_pixels(val).tolist() == [np.bincount(IDS.ravel()).tolist()] * 2


def test_all_faults_are_reported_together_by_file(tmp_path):
    train = own(tmp_path, names="abcdefgh") / "train"
    (train / "thermal/a.png").unlink()
    (train / "rgb/b.png").unlink()
    write_image(train / "labels/c.png", IDS[:6] + 7)
    write_image(train / "thermal/d.png", THERMAL[:6])
    (train / "rgb/e.png").write_bytes(b"not an image")
    write_image(train / "thermal/f.png", THERMAL[::2, ::2])
    dataset = open_dataset(tmp_path)
    with pytest.raises(UserError) as raised:
        dataset.count_pixels(dataset.samples("train"))
    expected = ["thermal/a.* is missing", "rgb/b.* is missing", "labels/c.png is 16x6"]
    expected += ["labels/c.png holds label 9", "thermal/d.png is 16x6", "rgb/e.png", "f: the"]
    lines = str(raised.value).splitlines()[1:]
    assert [part in line for part, line in zip(expected, lines, strict=True)] == [True] * 7


def test_a_coarser_second_camera_is_no_fault(tmp_path):
    dataset = open_dataset(own(tmp_path, images=(RGB, THERMAL[::2, ::2], IDS)))
    assert dataset.count_pixels(dataset.samples("train")).sum() == 2 * IDS.size


def test_frames_without_the_other_rendering_are_left_out(tmp_path):
    write_image(own(tmp_path) / "train/original/b.png", 255 - THERMAL)
    (sample,) = open_dataset(tmp_path, "original").samples("train")
    assert_frame(sample, 255 - THERMAL, IDS)
    with pytest.raises(UserError, match="no folder SPLIT/orignal"):
        open_dataset(tmp_path, "orignal")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("classes: [a, b]", "modality"),
        ("modality: thermal", "`classes` must list"),
        ("modality: thermal\nclasses: a, b", "`classes` must list"),
        ("modality: thermal\nclasses: [a, no]", "Class 1 .* quotes"),
        ("modality: thermal\nclasses: [a, a]", "listed 2 times"),
        ("modality: thermal\nclasses: [a, b]\npalette: [red, blue, lime]", "2 colours"),
        ("modality: thermal\nclasses: [a, b]\npalette: [[1, 2, 3], [0.5, 1, 0]]", "2 colours"),
        ("modality: depth\nclasses: [a, b]\ndepth_scale: 1000", "0.001 for millimetres"),
        ("modality: depth\nclasses: [a, b]\ndepthscale: 0.1", "Did you mean 'depth_scale'"),
    ],
)
def test_a_wrong_description_names_its_fault(tmp_path, text, message):
    with pytest.raises(UserError, match=f"dataset.yaml: .*{message}"):
        open_dataset(own(tmp_path, text))


def test_a_description_as_people_type_it(tmp_path):
    text = "name: mine\nmodality: Depth\nclasses: {1: b, 0: a, 2: 7}\ndepth_scale: 1e-1\n"
    own(tmp_path, text + "palette: ['#ff0000', blue, [1, 2, 3]]")
    (tmp_path / "train/thermal").rename(tmp_path / "train/depth")
    dataset = open_dataset(tmp_path)
    assert dataset.classes == ("a", "b", "7")
    assert dataset.palette == ((255, 0, 0), (0, 0, 255), (1, 2, 3))
    np.testing.assert_allclose(dataset.samples("train")[0].read().aux, THERMAL / 10, rtol=1e-6)


@pytest.mark.parametrize("mode", ["P", "RGB", "RGBA", "LA", "I;16"])
def test_labels_keep_their_ids_however_they_are_saved(tmp_path, mode):
    image = Image.fromarray(IDS)
    if mode == "P":
        image.putpalette([200, 10, 10, 0, 90, 0, 5, 5, 250])
    image.convert(mode).save(tmp_path / "ids.png")
    labels = read_labels(tmp_path / "ids.png")
    assert labels.dtype == np.uint8 and np.array_equal(labels, IDS)


@pytest.mark.parametrize(
    ("read", "name", "image", "message"),
    [
        (read_labels, "a.png", RGB, "holds colours"),
        (read_labels, "a.jpg", IDS, "JPEG"),
        (read_labels, "a.png", DEPTH_MM, "not class ids"),
        (read_thermal, "a.png", RGB, "false-colour"),
        (read_depth, "a.png", THERMAL, "unit is unknown"),
        (read_rgb, "a.png", RGB.astype(np.uint16) * 4, "12 bits at most"),
        (read_rgb, "a.png", np.zeros((1, 8193), np.uint8), "limit is 8192"),
    ],
)
def test_ambiguous_images_are_refused(tmp_path, read, name, image, message):
    write_image(tmp_path / name, image)
    with pytest.raises(UserError, match=message):
        read(tmp_path / name)


@pytest.mark.parametrize("name", ["cut.jpg", "cut.png"])
@pytest.mark.parametrize("kept", [0, 0.7])
def test_a_truncated_image_is_refused(tmp_path, name, kept):
    path = tmp_path / name
    write_image(path, np.tile(RGB, (8, 8, 1)))
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(UserError, match=f"Cannot read .*{name}"):
        read_rgb(path)


def test_other_forms_of_sensor_files(tmp_path):
    write_image(tmp_path / "grey.png", np.dstack([THERMAL] * 3))
    write_image(tmp_path / "wide.png", RGB.astype(np.uint16) * 257)
    write_image(tmp_path / "metres.tiff", DEPTH_MM / np.float32(1000))
    np.save(tmp_path / "millimetres.npy", DEPTH_MM.astype(np.int64))
    assert np.array_equal(read_thermal(tmp_path / "grey.png"), THERMAL)
    assert np.array_equal(read_rgb(tmp_path / "wide.png"), RGB)
    assert np.array_equal(read_depth(tmp_path / "metres.tiff"), DEPTH_MM / np.float32(1000))
    assert read_depth(tmp_path / "millimetres.npy").dtype == np.uint16


def mfnet(root, train):
    for name in "abc":
        write_image(root / f"labels/{name}.png", IDS)
        (root / "images").mkdir(exist_ok=True)
        Image.fromarray(np.dstack([RGB, THERMAL])).save(root / f"images/{name}.png")
    (root / "train.txt").write_bytes(train)
    (root / "test.txt").write_text("c\n")
    return open_dataset(root)


@pytest.mark.parametrize(
    "train",
    [
        b"a\na_flip\nb\nb_flip\n",
        b"\xef\xbb\xbfa.png \r\n\r\nb.PNG",
        b"# by day\nimages/a.png\tlabels/a.png\nimages\\b.png,labels\\b.png\n",
    ],
)
def test_mfnet_and_its_split_lists(tmp_path, train):
    samples = mfnet(tmp_path, train).samples("train")
    assert [sample.name for sample in samples] == ["a", "b"]
    assert_frame(samples[1], THERMAL, IDS)


def test_a_test_frame_in_the_train_list_is_refused(tmp_path):
    with pytest.raises(UserError, match="share frames:\n  c"):
        mfnet(tmp_path, b"a\nc\n").training_splits()


ROTATED_DEPTH = (DEPTH_MM << 3) | (DEPTH_MM >> 13)


@pytest.mark.parametrize(
    ("folders", "classes", "stored_aux", "aux", "labels"),
    [
        ("test/vi test/ir test/Segmentation_labels", 9, THERMAL, THERMAL, IDS),
        ("test/rgb test/thermal test/labels", 5, THERMAL, THERMAL, IDS),
        ("test/Visible test/Infrared test/Label", 15, np.dstack([THERMAL] * 3), THERMAL, IDS),
        ("RGB Depth Label", 40, DEPTH_MM, DEPTH_MM, IDS_FROM_ONE),
        ("test/rgb test/depth test/labels_40", 40, DEPTH_MM, DEPTH_MM, IDS_FROM_ONE),
        ("image/test depth/test seg40/test", 40, DEPTH_MM, DEPTH_MM, IDS),
        ("RGB Depth labels", 37, ROTATED_DEPTH, DEPTH_MM, IDS_FROM_ONE),
    ],
)
def test_public_folder_layouts(tmp_path, folders, classes, stored_aux, aux, labels):
    write_frames(tmp_path, folders.split(), images=(RGB, stored_aux, IDS))
    (tmp_path / "test.txt").write_text("RGB/a.jpg Label/a.png\nRGB/b.jpg Label/b.png\n")
    if classes == 5:
        (tmp_path / "test/thermal_raw").mkdir()
    dataset = open_dataset(tmp_path)
    assert len(dataset.classes) == classes and len(dataset.samples("test")) == 2
    assert_frame(dataset.samples("test")[0], aux, labels)


def test_nyu_labelled_mat(tmp_path):
    h5py, io = pytest.importorskip("h5py"), pytest.importorskip("scipy.io")
    depth_m = DEPTH_MM / np.float32(1000)
    with h5py.File(tmp_path / "nyu_depth_v2_labeled.mat", "w") as file:
        for key, image in {
            "images": RGB,
            "depths": depth_m,
            "labels": IDS * np.uint16(400),
        }.items():
            file[key] = np.stack([0 * image.T, image.T, 0 * image.T])
    with pytest.raises(UserError, match=r"Put splits\.mat"):
        open_dataset(tmp_path)
    io.savemat(tmp_path / "splits.mat", {"trainNdxs": [[1], [3]], "testNdxs": [[2]]})
    io.savemat(tmp_path / "classMapping40.mat", {"mapClass": np.arange(1, 895) // 400})
    (sample,) = open_dataset(tmp_path).samples("test")
    assert_frame(sample, depth_m, IDS_FROM_ONE)


def test_sun_rgbd_with_its_toolbox(tmp_path):
    h5py, io = pytest.importorskip("h5py"), pytest.importorskip("scipy.io")
    toolbox, server = tmp_path / "SUNRGBDtoolbox", "/n/fs/sun3d/data/SUNRGBD"
    for folder in ("Metadata", "traintestSUNRGBD"):
        (toolbox / folder).mkdir(parents=True)
    scenes = ["kv1/one", "kv2/two"]
    write_frames(tmp_path / "SUNRGBD/kv2/two", ("image", "depth_bfx"), "a", (RGB, ROTATED_DEPTH))
    fields = [(name, object) for name in ("rgbpath", "rgbname", "depthname")]
    meta = np.array([(f"{server}/{s}//image/a.png", "a.png", "a.png") for s in scenes], fields)
    io.savemat(toolbox / "Metadata/SUNRGBDMeta.mat", {"SUNRGBDMeta": meta})
    test, train = (np.array([f"{server}/{scene}/"], object) for scene in scenes)
    io.savemat(toolbox / "traintestSUNRGBD/allsplit.mat", {"alltrain": train, "alltest": test})
    with h5py.File(toolbox / "Metadata/SUNRGBD2Dseg.mat", "w") as file:
        masks = [[file.create_dataset(str(n), data=IDS.T * float(n)).ref] for n in (0, 1)]
        file.create_dataset("SUNRGBD2Dseg/seglabel", data=masks, dtype=h5py.ref_dtype)
    for root in (tmp_path, tmp_path / "SUNRGBD"):
        (sample,) = open_dataset(root).samples("train")
        assert_frame(sample, DEPTH_MM, IDS_FROM_ONE)


def test_an_unknown_folder_lists_the_layouts(tmp_path):
    with pytest.raises(
        UserError, match=r"dataset\.yaml .* MFNet, FLIR's boxes, MSRS, PST900, FMB, NYUv2, SUN"
    ):
        open_dataset(tmp_path)


def test_real_mfnet_files_agree_with_their_jpeg_copies(real_data):
    native = open_dataset(real_data / "mfnet_native").samples("test")[0].read()
    copy = open_dataset(real_data / "street", "thermal_original").samples("test")[0].read()
    assert cv2.absdiff(native.rgb, copy.rgb).mean() < 2
    assert cv2.absdiff(native.aux, copy.aux).mean() < 2
    assert (native.labels == copy.labels).mean() > 0.99
