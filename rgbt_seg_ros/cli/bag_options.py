"""Options that the commands which read a bag share."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

if TYPE_CHECKING:
    from ..tools.replay import BagOptions

_FOUND = "Found by itself where only one fits."

Bag = Annotated[Path, Argument(help="A ROS 2 bag's folder, or a .mcap, .db3 or .bag file.")]
RgbTopic = Annotated[str | None, Option("--rgb-topic", help=f"The RGB topic. {_FOUND}")]
ThermalTopic = Annotated[str | None, Option("--thermal-topic", help=f"The thermal topic. {_FOUND}")]
DepthTopic = Annotated[str | None, Option("--depth-topic", help=f"The depth topic. {_FOUND}")]
Start = Annotated[float, Option("--start", help="Seconds into the bag to start at.")]
End = Annotated[float | None, Option("--end", help="Seconds into the bag to stop at.")]
Config = Annotated[Path | None, Option(help="The node's parameter file. Options win over it.")]
Namespace = Annotated[
    str | None, Option(help="The node to read --config for, where it fits several.")
]
Camera = Annotated[str | None, Option(help="The pair to read, of a node's several cameras.")]
Backend = Annotated[str | None, Option(help="auto, tensorrt, openvino or onnxruntime.")]
Precision = Annotated[str | None, Option(help="auto, fp32, fp16, bf16 or int8.")]


def chosen(
    topics: Mapping[str, str | None],
    config: Path | None,
    namespace: str | None,
    camera: str | None,
    start_s: float,
    end_s: float | None,
    **parameters: Any,
) -> "BagOptions":
    from ..tools.replay import BagOptions

    given = {name: value for name, value in parameters.items() if value}
    return BagOptions(topics, config, namespace, given, start_s, end_s, camera=camera)
