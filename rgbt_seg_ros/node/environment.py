"""The environment in which a process moves images quickly. Needs neither ROS nor numpy."""

import ctypes
import os
import platform
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from ..core.allocator import MMAP_THRESHOLD_BYTES, TRIM_THRESHOLD_BYTES

NODE_COMMAND = (sys.executable, "-m", "rgbt_seg_ros.node")
PROFILE_VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE"
SHARED_MEMORY_NEEDED_BYTES = 48 << 20
"""The profile's segment, and some to spare. A container has 64 MB in all unless told otherwise."""

_FAST_DDS = "rmw_fastrtps_cpp"
_NEWER_PROFILE_VARIABLE = "FASTDDS_DEFAULT_PROFILES_FILE"
_OWN_PROFILE = (PROFILE_VARIABLE, _NEWER_PROFILE_VARIABLE, "FASTDDS_BUILTIN_TRANSPORTS")
_CYCLONE_BUFFER = (
    '<CycloneDDS><Domain><Internal><SocketReceiveBufferSize max="10MB"/></Internal></Domain>'
    "</CycloneDDS>"
)
_ADVICE = {
    "cyclonedds": "Cyclone DDS's receive buffer is too small for them. Run `sudo sysctl -w "
    "net.core.rmem_max=2147483647 net.ipv4.ipfrag_time=3 net.ipv4.ipfrag_high_thresh=134217728`, "
    'and add <SocketReceiveBufferSize min="10MB"/> under <Internal> in CYCLONEDDS_URI.',
    "zenoh": "Under Zenoh, check that rmw_zenohd is running, and publish the images reliably.",
}
_M_ARENA_MAX = -8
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


def middleware(environ: Mapping[str, str] = os.environ) -> str:
    """`fastrtps`, `cyclonedds`, `zenoh` or another, as in the name of its rmw package."""
    name = environ.get("RMW_IMPLEMENTATION") or _FAST_DDS
    return name.removeprefix("rmw_").partition("_")[0]


def shipped_profile(environ: Mapping[str, str] = os.environ) -> Path:
    """ROS confines only the UDP transport that it adds itself, so localhost has its own profile.

    Humble ignores the discovery range: it would add no UDP, and that profile has none.
    """
    by_range = environ.get("ROS_AUTOMATIC_DISCOVERY_RANGE") == "LOCALHOST"
    local = environ.get("ROS_LOCALHOST_ONLY") == "1" or (by_range and not _is_humble(environ))
    return config_folder() / ("fastdds_localhost.xml" if local else "fastdds.xml")


def large_image_advice(environ: Mapping[str, str] = os.environ) -> str:
    """Why the middleware in use loses large images, and the fix."""
    if middleware(environ) != "fastrtps":
        return _ADVICE.get(middleware(environ), "Enlarge the middleware's receive buffers.")
    fix = (
        "Fast DDS's default shared-memory segment is too small for them. "
        f"Start the camera's driver with {_profile_variable(environ)}={shipped_profile(environ)}"
    )
    return f"{fix}." if has_shared_memory() else f"{fix}, and enlarge /dev/shm (--shm-size=1g)."


def has_shared_memory() -> bool:
    folder = Path("/dev/shm")
    return folder.is_dir() and shutil.disk_usage(folder).free >= SHARED_MEMORY_NEEDED_BYTES


def transport_variables(environ: Mapping[str, str] = os.environ) -> dict[str, str]:
    """Selects the shipped Fast DDS profile, unless the user has their own."""
    own = any(map(environ.get, _OWN_PROFILE)) or Path("DEFAULT_FASTRTPS_PROFILES.xml").exists()
    if own or middleware(environ) != "fastrtps" or not has_shared_memory():
        return {}
    return {_profile_variable(environ): str(shipped_profile(environ))}


def allocator_variables(environ: Mapping[str, str] = os.environ) -> dict[str, str]:
    """Raises glibc's thresholds, unless the user has set them."""
    own = any(map(environ.get, _ALLOCATOR)) or "glibc.malloc" in environ.get("GLIBC_TUNABLES", "")
    return {} if own else dict(_ALLOCATOR)


def share_one_heap(environ: Mapping[str, str] = os.environ) -> None:
    """Each activation starts new threads, to which glibc would give heaps of their own. It cannot
    be made to trim those, so memory would grow by a few megabytes a cycle."""
    if platform.libc_ver()[0] == "glibc" and "MALLOC_ARENA_MAX" not in environ:
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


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


def localhost_only(domain_id: int, environ: Mapping[str, str] = os.environ) -> dict[str, str]:
    """Keeps topics on this machine, whatever the shell is set up for. Set it before rclpy loads.

    Cyclone refuses to start if the user's URI names `lo` as well, and Zenoh ignores all of this
    and waits for a router, so there Fast DDS, which every ROS install has, takes its place.
    """
    is_cyclone = middleware(environ) == "cyclonedds"
    return {
        "RMW_IMPLEMENTATION": environ["RMW_IMPLEMENTATION"] if is_cyclone else _FAST_DDS,
        "ROS_DOMAIN_ID": str(domain_id),
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
        "ROS_LOCALHOST_ONLY": "1" if _is_humble(environ) else "",
        "CYCLONEDDS_URI": _CYCLONE_BUFFER,
        **dict.fromkeys(("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER"), ""),
    }


def stay_on_this_machine() -> None:
    """For this process and its children, in a domain of their own."""
    for name in _OWN_PROFILE:
        os.environ.pop(name, None)
    os.environ.update(localhost_only(domain_id=1 + os.getpid() % 100))


def _is_humble(environ: Mapping[str, str]) -> bool:
    return environ.get("ROS_DISTRO") == "humble"


def _profile_variable(environ: Mapping[str, str]) -> str:
    """Kilted renamed it. Releases are named in alphabetical order."""
    return _NEWER_PROFILE_VARIABLE if environ.get("ROS_DISTRO", "") >= "k" else PROFILE_VARIABLE
