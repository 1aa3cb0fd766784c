import numpy as np

from rgbt_seg_ros.bags import open_bag
from rgbt_seg_ros.sensors.messages import stamp_ns_of
from support.bags import RGB, THERMAL, masks_in
from support.node import pixels_of

# isort: split
from sensor_msgs.msg import Image


def test_the_live_node_gives_the_masks_of_a_replay(cli, bench, generated_dataset, tmp_path):
    cli(
        "pack",
        "--data",
        generated_dataset,
        "--split",
        "train",
        "--out",
        tmp_path / "in",
        "--rate",
        0.1,
    )
    cli(
        "replay",
        tmp_path / "in",
        "--out",
        tmp_path,
        "--backend",
        "onnxruntime",
        "--precision",
        "fp32",
    )
    replayed, heard = masks_in(tmp_path / "bag"), bench.heard["mask"]

    publishers = {t: bench.ros.create_publisher(Image, t.lstrip("/"), 10) for t in (RGB, THERMAL)}
    bench.start(backend="onnxruntime", precision="fp32")
    bench.until(lambda: all(p.get_subscription_count() for p in publishers.values()))
    bench.until(lambda: bench.heard["diagnostics"])
    with open_bag(tmp_path / "in") as bag:
        for sent, stored in enumerate(bag.records(publishers), 1):
            publishers[stored.topic].publish(stored.serialised())
            bench.until(lambda sent=sent: len(heard) == sent // 2)

    assert [stamp_ns_of(mask) for mask in heard] == list(replayed) and len(replayed) == 6
    for mask in heard:
        assert np.array_equal(pixels_of(mask), replayed[stamp_ns_of(mask)])
