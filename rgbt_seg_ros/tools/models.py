"""Opening the models that a tool runs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ..core.errors import UserError
from ..core.modalities import MODALITIES, Modality
from ..evaluation.tally import MaskSource
from ..inference.segmenter import Segmenter


@contextmanager
def open_models(
    models: Sequence[str | Path], modality: Modality, open_model: Callable[[str], Segmenter]
) -> Iterator[list[MaskSource]]:
    """With no `models`, the shipped one for `modality`."""
    default = MODALITIES[modality].default_model
    files = [str(model) for model in models] or [default]
    names = [Path(file).stem for file in files]
    if len(set(names)) < len(names):
        names = [f"{number}: {file}" for number, file in enumerate(files, 1)]
    with ExitStack() as stack:
        sources = []
        for name, file in zip(names, files, strict=True):
            segmenter = stack.enter_context(open_model(file))
            if segmenter.card.modality != modality:
                raise UserError(
                    f"The model '{name}' takes RGB and {segmenter.card.modality}, not {modality}. "
                    f"The shipped model for {modality} is '{default}'."
                )
            sources.append(MaskSource(name, segmenter.card, segmenter))
        yield sources
