"""`rgbt-seg`: gathers the commands and turns a user's mistake into one message."""

import logging
import pkgutil
import sys
import warnings
from importlib import import_module
from importlib.metadata import entry_points, version
from typing import Annotated

import typer

from .. import cli
from ..core.allocator import keep_freed_memory
from ..core.errors import BackendError, UserError, describe_os_error


def _print_version(asked: bool) -> None:
    if asked:
        print(f"rgbt-seg {version('rgbt_seg_ros')}")
        raise typer.Exit


def _global_options(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the release."),
    ] = False,
) -> None:
    """Typer takes the options that come before a command from this signature."""


def build_app() -> typer.Typer:
    """Every module here with a `commands` group joins, and so does every plug-in."""
    app = typer.Typer(
        help="Real-time RGB-thermal and RGB-depth semantic segmentation.",
        no_args_is_help=True,
        callback=_global_options,
        context_settings={"help_option_names": ["-h", "--help"]},
        pretty_exceptions_enable=False,
    )
    for found in pkgutil.iter_modules(cli.__path__):
        module = import_module(f"{cli.__name__}.{found.name}")
        if hasattr(module, "commands"):
            app.add_typer(module.commands)
    for plugin in entry_points(group="rgbt_seg.commands"):
        app.add_typer(plugin.load())
    return app


def main() -> None:
    handler = logging.StreamHandler()
    for package in ("rgbt_seg_ros", "rgbt_seg_training"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(logging.INFO)
    # Pillow's remarks on an odd or huge file would only precede our own error.
    warnings.filterwarnings("ignore", module="PIL")
    keep_freed_memory()
    try:
        build_app()()
    except (UserError, BackendError) as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {describe_os_error(error)}")
    except MemoryError:
        sys.exit("Error: Out of memory. Use smaller images, or a smaller model or batch.")
