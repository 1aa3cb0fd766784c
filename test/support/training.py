"""What the tests that train share."""

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

SMALL = [
    *("pretrained=false", "input_size=[160,120]", "crop_size=[96,96]", "batch_size=4"),
    *("precision=32-true", "augment.generated_scenes=0", "encoder_rate=1", "learning_rate=0.004"),
]


def events(run):
    return EventAccumulator(str(run / "tensorboard")).Reload()
