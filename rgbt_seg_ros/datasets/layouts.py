"""Recognises a dataset from what its folder holds."""

from pathlib import Path

from ..core.errors import UserError
from .dataset import Dataset
from .matlab import NYU_FILE, SUN_TOOLBOX, open_nyu, open_sun
from .own import DESCRIPTION, own_layout
from .public import FOLDER_LAYOUTS


def open_dataset(root: Path | str, aux_folder: str | None = None) -> Dataset:
    """`aux_folder` names another rendering of the second sensor; frames without it are left out."""
    root = Path(root).expanduser()
    if root.is_file() and root.name in (DESCRIPTION, NYU_FILE):
        root = root.parent
    if not root.is_dir():
        raise UserError(f"There is no dataset folder at {root}.")
    if (root / DESCRIPTION).is_file():
        return own_layout(root).open(root, aux_folder)
    if (root / NYU_FILE).is_file():
        return open_nyu(root, aux_folder)
    if (root / SUN_TOOLBOX).is_dir():
        images = root / "SUNRGBD" if (root / "SUNRGBD").is_dir() else root
        return open_sun(images, root / SUN_TOOLBOX, aux_folder)
    if (root / "kv1").is_dir() or (root / "kv2").is_dir():
        return open_sun(root, root.resolve().parent / SUN_TOOLBOX, aux_folder)
    for layout in FOLDER_LAYOUTS:
        if layout.fits(root):
            return layout.open(root, aux_folder)
    public = ", ".join(dict.fromkeys(layout.name for layout in FOLDER_LAYOUTS))
    raise UserError(
        f"{root} is not a dataset. It needs {DESCRIPTION} beside SPLIT/rgb, SPLIT/thermal or "
        f"SPLIT/depth, and SPLIT/labels; or else to be the top folder of one of: {public}."
    )
