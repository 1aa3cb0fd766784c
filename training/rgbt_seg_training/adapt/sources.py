"""A bag's or a folder's varied frames, registered, as a dataset that still lacks its labels."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from threading import Event

import numpy as np

from rgbt_seg_ros.bags import open_bag
from rgbt_seg_ros.core.errors import UserError
from rgbt_seg_ros.core.modalities import DEFAULT_MODALITY, MODALITIES, Modality
from rgbt_seg_ros.core.progress import Progress
from rgbt_seg_ros.datasets.own import DESCRIPTION, depth_scale_of, own_layout
from rgbt_seg_ros.datasets.writing import stored_size, write_pair
from rgbt_seg_ros.evaluation.timings import Timings
from rgbt_seg_ros.inference.preprocessor import Preprocessor
from rgbt_seg_ros.models.card import ModelCard
from rgbt_seg_ros.rigs.warping import registered
from rgbt_seg_ros.sensors.geometry import size_of
from rgbt_seg_ros.sensors.image_files import images_by_stem, read_aux, read_rgb
from rgbt_seg_ros.stream.camera_pair import Views
from rgbt_seg_ros.stream.comparison import Comparison
from rgbt_seg_ros.stream.decoder import Decoder, Picture
from rgbt_seg_ros.stream.pipeline import Pipeline
from rgbt_seg_ros.stream.rig_sources import given_rig
from rgbt_seg_ros.stream.settings import Settings, load_settings
from rgbt_seg_ros.tools.replay.feed import Feed, Ready
from rgbt_seg_ros.tools.replay.options import BagOptions, open_with_settings
from rgbt_seg_ros.tools.replay.window import likely_modality

from .choice import choose, signature

_PERIOD_S = 0.2
"""Frames that are closer in time add nothing to the choice."""


def image_folder(source: Path) -> Path | None:
    """The folder that holds `rgb/`: the source itself, or a dataset's `train`. None for a bag."""
    return next((each for each in (source, source / "train") if (each / "rgb").is_dir()), None)


def modality_of(source: Path, options: BagOptions) -> Modality:
    if (folder := image_folder(source)) is None:
        with open_bag(source) as bag:
            return likely_modality(bag, options.topics)
    if (folder.parent / DESCRIPTION).is_file():
        return own_layout(folder.parent).modality
    return next((name for name in MODALITIES if (folder / name).is_dir()), DEFAULT_MODALITY)


def from_bag(path: Path, options: BagOptions, count: int, out: Path, progress: Progress) -> None:
    """Plays it twice through the node's pipeline, which pairs, registers and checks."""
    with open_bag(path) as bag:
        settings, window = options.resolve(bag)
        with open_with_settings((), settings, window) as (model,):
            segmenter, card = model.segmenter, model.card
            assert segmenter and card

            def fused(doing: str) -> Iterator[Views]:
                feed = Feed(window, Pipeline(settings, segmenter), Timings(), Event())
                last_s = -np.inf
                for item in progress(feed.items(), window.expected_masks(), doing):
                    assert isinstance(item, Ready)
                    time_s = window.time_s(item.log_time_ns)
                    if item.views.rgb and item.views.aux and time_s - last_s >= _PERIOD_S - 1e-6:
                        last_s = time_s
                        yield item.views
                if last_s == -np.inf:
                    why = (fault.text for _, fault in feed.first_faults.values())
                    raise UserError(" ".join(["No frame of the bag has both sensors.", *why]))

            signatures = [_signature(v.rgb, v.aux, card) for v in fused("Choosing")]
            chosen = choose(signatures, count)
            for index, views in enumerate(fused("Writing")):
                if index in chosen:
                    assert views.rgb and views.aux and views.rig
                    rgb, aux = views.rgb.pixels, views.aux.pixels
                    size = stored_size(size_of(rgb), size_of(aux), card.input_size)
                    aux = registered(aux, views.rig, size, _is_depth(card))
                    write_pair(out / chosen[index], f"{index:06}", rgb, aux, card.modality)


def from_folder(
    folder: Path, options: BagOptions, card: ModelCard, count: int, out: Path, progress: Progress
) -> None:
    """Files are paired by name. Any labels beside them are not read."""
    settings = load_settings(options.config, options.namespace) if options.config else Settings()
    changes = {k: str(v) if isinstance(v, Path) else v for k, v in options.parameters.items()}
    settings = replace(settings, **changes)  # type: ignore[arg-type]
    prepare = Preprocessor(card, given_rig(settings), aligned=settings.aligned)
    first, second = (images_by_stem(folder / name) for name in ("rgb", card.modality))
    scale = depth_scale_of(folder / card.modality) if _is_depth(card) else None

    def read(name: str) -> tuple[Picture, Picture]:
        rgb, aux = read_rgb(first[name]), read_aux(second[name], card.modality, scale)
        try:
            aux = prepare.checked(aux, size_of(rgb))[0]
        except UserError as error:
            raise UserError(f"Cannot use {second[name]}. {error}") from error
        decoder = Decoder(card.modality, depth_range_m=card.depth_range_m)
        return Picture(rgb), decoder.assess(aux, 0)

    paired = [name for name in first if name in second]
    pictures = ((name, *read(name)) for name in progress(paired, len(paired), "Choosing"))
    usable = {name: _signature(rgb, aux, card) for name, rgb, aux in pictures if not aux.fault}
    names, chosen, misfits = list(usable), choose(list(usable.values()), count), []
    for index, split in progress(chosen.items(), len(chosen), "Writing"):
        rgb, aux = read(names[index])
        rig = prepare.checked(aux.pixels, size_of(rgb.pixels))[1]
        found = Comparison(rgb, aux, card.modality, card.depth_range_m).agreement(rig)
        misfits += [found.why] * found.verdict.is_against
        size = stored_size(size_of(rgb.pixels), size_of(aux.pixels), card.input_size)
        moved = registered(aux.pixels, rig, size, _is_depth(card))
        write_pair(out / split, names[index], rgb.pixels, moved, card.modality)
    if len(misfits) > len(chosen) / 2:
        raise UserError(
            f"In {len(misfits)} of {len(chosen)} frames, the {card.modality} image {misfits[0]}. "
            f"{MODALITIES[card.modality].registration_advice}."
        )


def _signature(rgb: Picture | None, aux: Picture | None, card: ModelCard) -> np.ndarray:
    assert rgb and aux
    return signature(rgb.pixels, card.normalise(aux.pixels, aux.gain))


def _is_depth(card: ModelCard) -> bool:
    return MODALITIES[card.modality].measures_distance
