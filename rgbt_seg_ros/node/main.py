"""The `segmentation_node` executable."""

import gc
import logging
import os
import signal
import sys
import traceback
from pathlib import Path
from tempfile import TemporaryFile
from threading import Event
from typing import Any

from ..core.allocator import keep_freed_memory
from ..core.errors import BackendError, UserError
from ..core.faults import Code, Fault, Level
from .environment import allocator_variables, share_one_heap, transport_variables
from .log import ToRosLog


def require_ros() -> None:
    try:
        import rclpy  # noqa: F401
    except ImportError as error:
        raise UserError(
            f"Cannot import rclpy ({error}). Source your ROS 2 install, or on a machine "
            "without one, install this package with its `ros` extra."
        ) from error


def start_ros(**options: Any) -> None:
    """`rclpy.init`, with no signal handlers, and with one message if it fails."""
    import rclpy
    from rclpy.signals import SignalHandlerOptions

    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO, **options)
    except RuntimeError as error:
        _check_log_folder()
        raise UserError(f"ROS refused the arguments: {error}") from error


def _check_log_folder() -> None:
    home = os.environ.get("ROS_HOME") or "~/.ros"
    folder = Path(os.environ.get("ROS_LOG_DIR") or f"{home}/log").expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UserError(
            f"ROS cannot write its log in {folder} ({error.strerror}). "
            "Point ROS_LOG_DIR at a writable folder."
        ) from error


def main() -> None:
    stopping = Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    os.environ.update(transport_variables())
    if allocator_variables():
        keep_freed_memory()
    share_one_heap()
    exit_code = 1
    try:
        require_ros()
        exit_code = _run(stopping)
    except (UserError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
    except Exception:
        traceback.print_exc()
    sys.stdout.flush()
    sys.stderr.flush()
    # Python would wait for a thread that is hung or is still building an engine.
    os._exit(exit_code)


def _run(stopping: Event) -> int:
    import rclpy
    from rclpy.executors import SingleThreadedExecutor

    from .segmentation_node import SegmentationNode

    start_ros()
    node = SegmentationNode(stopping)
    logger = logging.getLogger("rgbt_seg_ros")
    logger.handlers, logger.propagate = [ToRosLog(node.get_logger())], False
    logger.setLevel(logging.INFO)
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    try:
        for transition in (node.trigger_configure, node.trigger_activate):
            if node.parameters.autostart and not stopping.is_set():
                transition()
            if node.failure and not stopping.is_set():
                raise node.failure
        # A full collection through everything that was imported would stall a frame.
        gc.freeze()
        while not stopping.is_set():
            executor.spin_once(timeout_sec=0.25)
        node.unload()
        return 0
    except BackendError as error:
        node.say(Fault(Code.BACKEND_FAILED, Level.ERROR, str(error)))
        return 1
    finally:
        # This tells peers that we have gone, and removes the shared-memory segment.
        executor.shutdown()
        node.destroy_node()
        rclpy.shutdown()
