"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Model = Annotated[str, Option("--model", help="A shipped model's name, or a model file.")]
Backend = Annotated[str, Option("--backend", help="auto, tensorrt, openvino or onnxruntime.")]
Precision = Annotated[
    str, Option("--precision", help="auto (the back end's choice), fp32, fp16, bf16 or int8.")
]
Data = Annotated[Path, Option("--data", help="A dataset folder.")]
Split = Annotated[str, Option("--split", help="The dataset's split.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else on stdout.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results.")]
