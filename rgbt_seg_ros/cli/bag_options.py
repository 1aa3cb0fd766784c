"""Options that the commands which read a bag share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

_FOUND = "Found by itself where only one fits."

Bag = Annotated[Path, Argument(help="A ROS 2 bag's folder, or a .mcap, .db3 or .bag file.")]
RgbTopic = Annotated[str | None, Option("--rgb-topic", help=f"The RGB topic. {_FOUND}")]
ThermalTopic = Annotated[str | None, Option("--thermal-topic", help=f"The thermal topic. {_FOUND}")]
DepthTopic = Annotated[str | None, Option("--depth-topic", help=f"The depth topic. {_FOUND}")]
Start = Annotated[float, Option("--start", help="Seconds into the bag to start at.")]
End = Annotated[float | None, Option("--end", help="Seconds into the bag to stop at.")]
