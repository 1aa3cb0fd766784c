"""The environment in which a process moves images quickly. Needs neither ROS nor numpy."""

import ctypes
import os
import platform
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from ..allocator import MMAP_THRESHOLD_BYTES, TRIM_THRESHOLD_BYTES

NODE_COMMAND = (sys.executable, "-m", "rgbt_seg_ros.node")
PROFILE_VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE"
SHARED_MEMORY_NEEDED_BYTES = 48 << 20
"""The profile's segment, and some to spare. A container has 64 MB in all unless told otherwise."""

_OWN_PROFILE = (PROFILE_VARIABLE, "FASTDDS_DEFAULT_PROFILES_FILE", "FASTDDS_BUILTIN_TRANSPORTS")
_ALLOCATOR = {
    "MALLOC_MMAP_THRESHOLD_": str(MMAP_THRESHOLD_BYTES),
    "MALLOC_TRIM_THRESHOLD_": str(TRIM_THRESHOLD_BYTES),
}


def config_folder() -> Path:
    """The shipped `config/`, in a checkout or under an install prefix."""
    return next(
        folder
        for parent in Path(__file__).resolve().parents
        for folder in (parent / "config", parent / "share" / "rgbt_seg_ros" / "config")
        if (folder / "fastdds.xml").is_file()
    )


def shipped_profile(environ: Mapping[str, str] = os.environ) -> Path:
    """ROS confines only the UDP transport that it adds itself, so localhost has its own profile."""
    local = environ.get("ROS_LOCALHOST_ONLY") == "1" or (
        environ.get("ROS_AUTOMATIC_DISCOVERY_RANGE") == "LOCALHOST"
    )
    return config_folder() / ("fastdds_localhost.xml" if local else "fastdds.xml")


def has_shared_memory() -> bool:
    folder = Path("/dev/shm")
    return folder.is_dir() and shutil.disk_usage(folder).free >= SHARED_MEMORY_NEEDED_BYTES


def transport_variables(environ: Mapping[str, str] = os.environ) -> dict[str, str]:
    """Selects the shipped Fast DDS profile, unless the user has their own."""
    own = any(map(environ.get, _OWN_PROFILE)) or Path("DEFAULT_FASTRTPS_PROFILES.xml").exists()
    if own or not has_shared_memory():
        return {}
    return {PROFILE_VARIABLE: str(shipped_profile(environ))}


def allocator_variables(environ: Mapping[str, str] = os.environ) -> dict[str, str]:
    """Raises glibc's thresholds, unless the user has set them."""
    own = any(map(environ.get, _ALLOCATOR)) or "glibc.malloc" in environ.get("GLIBC_TUNABLES", "")
    return {} if own else dict(_ALLOCATOR)


def release_freed_memory() -> None:
    """With the thresholds raised, glibc would keep all that loading a model once needed."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def child_environment(**changes: str) -> dict[str, str]:
    """For starting the node or a camera.

    It builds on the whole of this process's own, because the rclpy wheels set LD_LIBRARY_PATH and
    a marker variable, and a child needs both or neither.
    """
    environ = {**os.environ, **changes}
    return environ | transport_variables(environ) | allocator_variables(environ)


def localhost_only(domain_id: int) -> dict[str, str]:
    """Keeps topics on this machine, on Humble and Jazzy alike."""
    return {
        "ROS_DOMAIN_ID": str(domain_id),
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
        "ROS_STATIC_PEERS": "",
        "ROS_LOCALHOST_ONLY": "1" if os.environ.get("ROS_DISTRO") == "humble" else "",
    }
