"""Training's `rgbt-seg` commands. They load torch only when they run."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from rgbt_seg_ros.cli import options
from rgbt_seg_ros.core.errors import UserError
from rgbt_seg_ros.core.files import refuse_overwrite

from . import import_cli

commands = Typer()
commands.add_typer(import_cli.commands)


@contextmanager
def training_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise UserError(
            f"This command needs {error.name}. In the checkout, run: pip install '.[train]'"
        ) from error


@commands.command()
def train(
    recipe: Annotated[str, Argument(help="A shipped recipe's name, or a YAML file.")],
    data: Annotated[list[Path], Option(help="A dataset folder. Repeatable; the first validates.")],
    out: Annotated[Path, Option(help="The run folder.")],
    overrides: Annotated[list[str] | None, Argument(metavar="[KEY=VALUE]...")] = None,
    resume: Annotated[bool, Option("--resume", help="Continue the run in --out.")] = False,
) -> None:
    """Train a network on one dataset or several."""
    with training_extra():
        from .recipe import load_recipe

        chosen = load_recipe(recipe, overrides or ())
        from .trainer import train_run

    train_run(chosen, data, out, resume)


@commands.command()
def export(
    run: Annotated[str, Argument(help="A run folder, a checkpoint or a shipped model's name.")],
    out: Annotated[Path, Option(help="The ONNX file to write.")],
    size: Annotated[str | None, Option(help="Another input size, as WIDTHxHEIGHT.")] = None,
    data: Annotated[
        list[Path] | None,
        Option(
            help="A dataset that calibrates int8; the first also confidence. Default: the run's."
        ),
    ] = None,
    score: Annotated[
        str | None, Option(help="Score the file on this split, and note that in its card.")
    ] = None,
    checkpoint: Annotated[
        Path | None, Option(help="Also write a half-size safetensors file to fine-tune from.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a trained network as one ONNX file, checked against its checkpoint."""
    for path in filter(None, (out, checkpoint)):
        refuse_overwrite(path, overwrite)
    with training_extra():
        from .export import export_run, parse_size

    export_run(run, out, parse_size(size) if size else None, data or (), score, checkpoint)
