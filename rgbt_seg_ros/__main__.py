"""`python -m rgbt_seg_ros` is `rgbt-seg`, for launchers such as torchrun that take a module."""

from .cli.main import main

main()
