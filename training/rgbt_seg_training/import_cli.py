"""`rgbt-seg import-cainet`. It loads torch only when it runs."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer, echo

from rgbt_seg_ros.cli import options
from rgbt_seg_ros.core.errors import UserError
from rgbt_seg_ros.core.files import refuse_overwrite

from .extra import training_extra

commands = Typer()


@commands.command()
def import_cainet(
    weights: Annotated[Path, Argument(help="The authors' model.pth, for MFNet or PST900.")],
    out: Annotated[Path, Option(help="The run folder.")],
    overwrite: options.Overwrite = False,
) -> None:
    """Turn a checkpoint that CAINet's authors published into a run."""

    if out.is_file():
        raise UserError(f"{out} is a file; --out takes a folder.")
    refuse_overwrite(out, overwrite)
    with training_extra():
        from .checkpoint import BEST
        from .networks.cainet.release import import_release

    import_release(weights, out.resolve().name).save(out / BEST)
    echo(f"Saved {out / BEST}. Next: rgbt-seg export {out} --out {out}.onnx")
