"""Training's `rgbt-seg` commands. They load torch only when they run."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from rgbt_seg_ros.cli import options
from rgbt_seg_ros.core.files import refuse_overwrite

from . import import_cli
from .adapt import cli as adapt_cli
from .extra import training_extra

commands = Typer()
commands.add_typer(import_cli.commands)
commands.add_typer(adapt_cli.commands)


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
    if chosen.network != "teacher" and os.environ.get("RANK", "0") == "0":
        print(f"Next: rgbt-seg export {out} --out {out.resolve().name}.onnx")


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
    favour: Annotated[
        list[str] | None,
        Option(metavar="CLASS=NUMBER", help="Added to that class's logit. Repeatable."),
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a trained network as one ONNX file, checked against its checkpoint."""
    for path in filter(None, (out, checkpoint)):
        refuse_overwrite(path, overwrite)
    with training_extra():
        from .export import export_run, parse_favoured, parse_size

    parsed, favoured = parse_size(size) if size else None, parse_favoured(favour or ())
    print(export_run(run, out, parsed, data or (), score, checkpoint, favoured=favoured).describe())
