"""The files that let a run folder explain itself."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from rgbt_seg_ros.core.errors import UserError
from rgbt_seg_ros.core.files import atomic_path

from .recipe import Recipe, load_recipe

_RECIPE, _DATASET = "recipe.yaml", "dataset.txt"
_FREE_ON_RESUME = {"workers", "cache_mb", "precision", "patience", "max_minutes", "validate_every"}


def check_run_folder(run: Path, recipe: Recipe, data: Sequence[Path], resume: bool) -> None:
    """Refuse to write over a run, or to resume it as something else."""
    if not (resume and (run / _RECIPE).is_file()):
        # Hidden files are drafts that a kill left behind.
        if run.is_file() or any(run.glob("[!.]*")):
            raise UserError(f"{run} is not empty. Choose another folder, or --resume a run in it.")
        return
    before, now = asdict(load_recipe(str(run / _RECIPE))), asdict(recipe)
    changed = [key for key in now if now[key] != before[key] and key not in _FREE_ON_RESUME]
    if changed:
        raise UserError(
            f"{run} was started with other values for: {', '.join(changed)}. "
            f"To resume it, give {run / _RECIPE} as the recipe."
        )
    started_on = run_datasets(run)
    if started_on and started_on != [path.resolve() for path in data]:
        before_text, now_text = (", ".join(map(str, paths)) for paths in (started_on, data))
        raise UserError(f"{run} was started on {before_text}, not {now_text}.")


def describe_run(run: Path, recipe: Recipe, data: Sequence[Path]) -> None:
    paths = "\n".join(str(path.resolve()) for path in data)
    for name, text in ((_RECIPE, recipe.to_yaml()), (_DATASET, paths)):
        with atomic_path(run / name) as draft:
            draft.write_text(text, encoding="utf-8")


def run_recipe(run: Path) -> Recipe | None:
    return load_recipe(str(run / _RECIPE)) if (run / _RECIPE).is_file() else None


def run_datasets(run: Path) -> list[Path]:
    """The folders that a run was trained on, if they are all still there."""
    if not (run / _DATASET).is_file():
        return []
    data = [Path(line) for line in (run / _DATASET).read_text(encoding="utf-8").splitlines()]
    return data if all(path.is_dir() for path in data) else []
